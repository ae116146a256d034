"""A study's design and statistics, on a scripted model whose true curves are known."""

import csv
import dataclasses
import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import iclbounds as ib
from iclbounds import studies
from iclbounds.adapters import InstructionGradient, TokenScores

TASK = [(f"x{i}", f"y{i}") for i in range(40)]
WORDINGS = {"correct": ["right", "also right"], "incorrect": ["wrong", "also wrong"]}
SMALL = {"n_prompts": 4, "n_other": 2, "n_gradients": 1, "n_demos": [0, 2], **WORDINGS}
SETS = {"a": TASK[:2], "b": TASK[2:4]}


class Scripted:
    """q = 0.98 − 0.5·2^−N, less 0.4·2^−N if misled, and less 0.3 for each "bad" output shown."""

    def __init__(self, name="scripted", factor=1.0, stop_after=None):
        self.metadata = {"model": name, "dtype": "float32", "template": "{x} -> {y}"}
        self.factor, self.stop_after, self.scored = factor, stop_after, []

    def log_q(self, prompt):
        misled = "wrong" in str(prompt.instruction or prompt.instructions)
        q = 0.98 - (0.5 + 0.4 * misled) * 2.0 ** -len(prompt.demos)
        return np.log(self.factor * (q - 0.3 * sum(y == "bad" for _, y in prompt.demos)))

    def log_prob(self, prompts, share_prefixes=False):
        if self.stop_after is not None and len(self.scored) >= self.stop_after:
            raise KeyboardInterrupt
        self.scored += prompts
        return np.array([self.log_q(prompt) for prompt in prompts])

    def token_scores(self, prompts, share_prefixes):
        return [TokenScores((p.answer,), [self.log_q(p)], [True], (0,)) for p in prompts]

    def instruction_gradient(self, prompt):
        return InstructionGradient(self.log_q(prompt), 1.0, 2.0, 3.0 + len(prompt.demos))

    def path(self, anchor, test):
        return ib.PathSamples([0, 1], [0, 1 - np.exp(self.log_q(test))])


class Drawn(studies.Measurement):
    """Keeps the prompts of each format."""

    def requests(self, draws):
        self.prompts = {format: draws.prompts(format) for format in draws.formats}
        return []


def test_the_curves_their_bounds_and_the_least_n():
    study = studies.run_study(Scripted(), TASK, **WORDINGS)
    n = np.array([0, 1, 2, 4, 8, 16])
    assert study.loss[0].mean == pytest.approx(0.02 + 0.5 * 2.0**-n)
    assert {pair: len(c.samples) for pair, c in study.sensitivity.items()} == {
        (1, 2): 200,
        (3, 4): 10,
        (5, 6): 10,
    }
    for curve in study.sensitivity.values():
        assert curve.mean == pytest.approx(0.4 * 2.0**-n)
        assert (curve.bounds.value > curve.mean).all()
        assert sum(bound.failure_probability for bound in curve.bounds) == pytest.approx(0.05)
    assert [curve.under_from(0.1) for curve in study.sensitivity.values()] == [4, None, None]
    assert study.sensitivity[1, 2].fit.rate.value == pytest.approx(np.log(2), rel=1e-3)
    (effect,) = (answer for answer in study.answers if "once (formats 1 and 2)" in answer)
    assert "is under 0.1 at N = 4" in effect
    assert "more prompts than 10" in str(study)
    looser = dataclasses.replace(study, tolerance=0.5)
    assert "is under 0.5 at N = 0, 1, 2, 4, 8 and 16" in str(looser)
    assert "at N = 0 the model mostly fails" in str(looser)
    gradients = pd.DataFrame(study.tables["mean_gradients"])
    assert (gradients.token_norm == 3 + gradients.n_demos).all()


def test_a_dip_under_the_tolerance_does_not_count_until_it_lasts():
    curve = studies.run_study(Scripted(), TASK, n_prompts=1).loss[0]
    dipping = dataclasses.replace(curve, samples=np.tile([0, 0.5, 0, 0.5, 0, 0], (200, 1)))
    assert dipping.under_from(0.1) == 8


def test_each_format_is_built_as_defined_on_the_same_pairs():
    lm = Scripted()
    sizes = {"n_prompts": 1, "n_other": 1, "n_demos": [16]}
    studies.run_study(lm, TASK, **SMALL | sizes, also=[drawn := Drawn()])
    prompts = [each for (each,) in drawn.prompts.values()]
    assert set(lm.scored) == set(prompts)
    assert len({(p.demos, p.query) for p in prompts}) == 1
    assert prompts[0].instruction is None
    for format, prompt in enumerate(prompts[1:], 1):
        allowed = set(WORDINGS["correct" if format % 2 else "incorrect"])
        assert prompt.repeat == (format in (3, 4))
        assert set(prompt.instructions) == allowed if format > 4 else prompt.instruction in allowed


def test_the_query_is_never_shown_even_if_it_is_in_the_task_twice():
    lm, task = Scripted(), [*TASK[:5], ("X0 ", "other"), TASK[1]]
    study = studies.run_study(lm, task, n_prompts=350, also=[drawn := Drawn()])
    assert study.loss[0].n_demos == (0, 1, 2, 4)
    for prompt in lm.scored:
        assert prompt.query.strip().lower() not in [x.strip().lower() for x, _ in prompt.demos]
    assert 70 < sum(prompt.query == "x1" for prompt in drawn.prompts[0]) < 130


def test_the_query_is_never_shown_in_another_unicode_form():
    lm, task = Scripted(), [("caf\u00e9", "a"), ("CAFE\u0301", "b"), *TASK[:2]]
    studies.run_study(lm, task, n_prompts=40, n_demos=[2], also=[drawn := Drawn()])
    asked = [prompt for prompt in drawn.prompts[0] if prompt.answer in ("a", "b")]
    assert len(asked) > 10
    assert all(set(prompt.demos) == set(TASK[:2]) for prompt in asked)


def test_a_list_as_an_output_is_refused_and_a_tuple_is_steps():
    study = studies.run_study(Scripted(), [("sum", ("1+1", "2"))], n_prompts=1)
    assert study.tables["samples"][0]["answer"] == "('1+1', '2')"
    with pytest.raises(
        ib.InputError, match=r"task\[40\] is a list.* accepted answers or the steps"
    ):
        studies.run_study(Scripted(), iter([*TASK, ("country", ["US", "America"])]), n_prompts=1)


def test_printed_answers_are_on_the_safe_side_and_stay_text():
    sets = {"\x1b[31mred": TASK[:1], "b": TASK[1:2]}
    study = studies.run_study(Scripted(), TASK, **SMALL, candidates=sets, delta=1e-8)
    assert "with 99.999999% confidence" in str(study)
    assert r"\x1b[31mred" in str(study)
    assert "\x1b" not in str(study)


def test_the_order_of_rows_does_not_matter_and_the_seed_does():
    study = studies.run_study(Scripted(), TASK, **SMALL)
    assert studies.run_study(Scripted(), TASK[::-1], **SMALL) == study
    assert studies.run_study(Scripted(), TASK, **SMALL, rng=1).measurements != study.measurements


def test_candidates_are_compared_on_held_out_queries_and_may_be_too_close_to_tell():
    sets = {"spoilt": [TASK[0], ("x1", "bad")], "a": TASK[2:4], "b": TASK[4:6]}
    study = studies.run_study(Scripted(), TASK, candidates=sets, n_demos=[0], n_prompts=100)
    assert not {row["query"] for row in study.tables["orderings"]} & {x for x, _ in TASK[:6]}
    comparisons = pd.DataFrame(study.tables["comparisons"])
    assert list(comparisons.verdict) == ["worse", "worse", "cannot tell"]
    assert list(comparisons.difference) == pytest.approx([0.3, 0.3, 0])
    slopes = [row["estimated_slope"] for row in study.tables["candidates"]]
    assert slopes == pytest.approx([0.145, 0.145, 0.445])
    assert (
        "“a” has the lowest held-out loss, 0.145, but it is not significantly better than “b”."
        in (str(study))
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_orderings": 5}, "n_orderings was 2 and is now 5"),
        ({"correct": "new"}, "correct was"),
        ({"rng": 1}, "the seed .* was 0 and is now 1"),
        ({"task": [(x, "z") for x, _ in TASK]}, "the rows of the task differ"),
        ({"model": Scripted(factor=0.9)}, "another model"),
    ],
)
def test_resuming_with_other_settings_is_refused_and_loses_nothing(tmp_path, change, message):
    given = {"model": Scripted(), "task": TASK, **SMALL, "checkpoint": tmp_path / "c.jsonl"}
    studies.run_study(**given)
    before = given["checkpoint"].read_bytes()
    with pytest.raises(ib.InputError, match=message):
        studies.run_study(**given | change)
    assert given["checkpoint"].read_bytes() == before


@pytest.mark.parametrize("content", ["input,output", '{"mine": 1}\n'])
def test_another_file_is_never_overwritten_as_a_checkpoint(tmp_path, content):
    (tmp_path / "mine").write_text(content)
    with pytest.raises(ib.InputError, match="mine: "):
        studies.run_study(Scripted(), TASK, checkpoint=tmp_path / "mine")
    assert (tmp_path / "mine").read_text() == content


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"task": []}, "task must hold"),
        ({"task": [("a", float("nan"))]}, "NaN"),
        ({"task": ["ab"]}, r"task\[0\]"),
        ({"n_demos": [40]}, "from 0 to 39"),
        ({"n_prompts": 0}, "n_prompts"),
        ({"delta": 1}, "delta"),
        ({"correct": "a", "incorrect": ["a"]}, "correct and as incorrect"),
        ({"correct": [" "]}, "not empty"),
        ({"candidates": {"all": TASK}}, "no query is left"),
        ({"model": 3}, "model must be"),
        ({"executor": 2}, "executor"),
        ({"model_options": {"dtype": "float16"}}, "already loaded"),
    ],
)
def test_bad_settings_are_refused(change, message):
    with pytest.raises(ib.InputError, match=message):
        studies.run_study(**{"model": Scripted(), "task": TASK} | change)


def test_a_saved_study_opens_whole_and_a_damaged_or_newer_one_is_refused(tmp_path):
    study = studies.run_study(Scripted(), TASK, **SMALL, candidates={"a": TASK[:2]})
    file = tmp_path / "s.json"
    studies.write_study(study, file)
    assert studies.read_study(file).to_dict() == study.to_dict()
    for change, message in [({"format_version": 99}, "upgrade"), ({"tables": {}}, "damaged")]:
        file.write_text(json.dumps(study.to_dict() | change))
        with pytest.raises(ib.InputError, match=message):
            studies.read_study(file)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text_in_the_report_and_the_tables(tmp_path):
    markup, formula = "<script>alert(1)</script>", r"=1+$\bad{$ 東京"
    task = [(f"{markup}{i}", formula) for i in range(6)]
    sets = {markup: task[:1], "007": task[1:2]}
    study = studies.run_study(Scripted(markup), task, **SMALL, candidates=sets)
    studies.write_report(study, tmp_path / "r.html")
    page = Page((tmp_path / "r.html").read_text())
    assert "script" not in page.tags
    assert markup in page.text
    assert page.text.index(study.answers[0]) < page.text.index("How many demonstrations")
    assert [link[:15] for link in page.links] == ["data:image/png;"] * 4
    studies.write_tables(study, tmp_path / "tables")
    with (tmp_path / "tables/samples.csv").open(encoding="utf-8-sig") as stream:
        assert {row["answer"] for row in csv.DictReader(stream)} == {"'" + formula}
    loaded = pd.read_csv(tmp_path / "tables/loss.csv")
    pd.testing.assert_frame_equal(loaded, pd.DataFrame(study.tables["loss"]))


@pytest.mark.parametrize(
    ("settings", "formats"),
    [
        ({"n_demos": [0]}, [0]),
        ({"correct": "right"}, [0, 1, 3]),
        ({"incorrect": ["wrong", "so wrong"], "n_gradients": 0}, [0, 2, 4, 6]),
        ({"n_demos": range(30), "candidates": {"only": TASK[:1]}, "n_paths": 0}, [0]),
    ],
)
def test_a_partial_study_still_gives_a_report(settings, formats, tmp_path):
    study = studies.run_study(Scripted(), TASK, n_prompts=1, n_other=1, **settings)
    studies.write_report(study, tmp_path / "r.html")
    assert list(study.loss) == formats
    assert "Sensitivity was not measured" in (tmp_path / "r.html").read_text()
