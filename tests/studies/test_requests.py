"""Each distinct request is asked once; draws nest; and a checkpoint serves a study that grows."""

import dataclasses
import itertools
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from scipy import stats

import iclbounds as ib
from iclbounds import studies
from iclbounds.adapters import FunctionModel
from iclbounds.studies import Finding, Request, sampler
from tests.stored_runs import REVIEWS, RUNS, SETS, TEMPLATES, Hashing
from tests.studies.test_study import WORDINGS, Drawn
from tests.support import n_answers

TASK = [(f"x{i}", f"y{i}") for i in range(5000)]
EVERYTHING = {"labels": True, "templates": TEMPLATES, "shuffle": True, "candidates": SETS}


def calls(model):
    return Counter(map(repr, model.scored))


@pytest.mark.parametrize("more", [{"n_prompts": 400}, {"n_demos": [0, 1, 2, 4, 8, 16, 32]}])
@pytest.mark.slow
def test_a_study_that_grows_scores_only_what_is_new_and_equals_a_fresh_one(more, tmp_path):
    first, grown, fresh = Hashing(), Hashing(), Hashing()
    given = {"task": TASK, **WORDINGS, "n_gradients": 0, "shuffle": True}
    studies.run_study(first, **given, checkpoint=tmp_path / "c")
    study = studies.run_study(grown, **given | more, checkpoint=tmp_path / "c")
    assert study == studies.run_study(fresh, **given | more)
    assert calls(grown).keys() - calls(first).keys() == calls(fresh).keys() - calls(first).keys()
    assert max(calls(grown).values()) == 1
    assert len(calls(grown).keys() & calls(first).keys()) <= 64  # the probe


def test_the_comparison_with_the_predictor_grows_too(tmp_path):
    def compare(model, **options):
        tasks = ib.TaskModel.arithmetic(max_operand=2, noise=0.2)
        return studies.compare_to_predictor(model, tasks, true_task="add", **options)

    small = compare(Hashing(), n_demos=[3], n_prompts=5, checkpoint=tmp_path / "c")
    large = compare(Hashing(), n_demos=[3, 6], n_prompts=8, checkpoint=tmp_path / "c")
    assert large == compare(Hashing(), n_demos=[3, 6], n_prompts=8)
    assert large.model_error[6].samples[:5, :1].tolist() == small.model_error[6].samples.tolist()


def test_no_request_reaches_the_model_twice():
    model = Hashing()
    study = studies.run_study(
        model, REVIEWS, **WORDINGS, **EVERYTHING, n_prompts=30, n_demos=[0, 1, 4]
    )
    assert len(study.measurements) == 10
    assert max(calls(model).values()) == 1


def test_each_prompt_is_tokenised_once(monkeypatch):
    pytest.importorskip("torch")
    from iclbounds.adapters import LanguageModel
    from iclbounds.text.vocabulary import Vocabulary
    from tests.tiny_models import tiny_model, tokenizer

    texts, tokenise = Counter(), Vocabulary.tokenise

    def counting(self, pieces):
        texts["".join(piece.text for piece in pieces)] += 1
        return tokenise(self, pieces)

    monkeypatch.setattr(Vocabulary, "tokenise", counting)
    sizes = {"n_prompts": 3, "n_other": 0, "n_gradients": 1, "n_paths": 1, "n_demos": [0, 2]}
    model = LanguageModel(tiny_model("llama"), tokenizer())
    studies.run_study(model, REVIEWS, correct="Rate.", **EVERYTHING, **sizes)
    assert len(texts) > 50
    assert max(texts.values()) == 1


def test_a_resume_reads_its_draws_and_does_not_repeat_them(tmp_path, monkeypatch):
    given = {
        "task": REVIEWS,
        **WORDINGS,
        **EVERYTHING,
        "n_prompts": 5,
        "checkpoint": tmp_path / "c",
    }
    study = studies.run_study(Hashing(), **given)
    monkeypatch.setattr(sampler.Sampler, "_uniforms", None)
    assert studies.run_study(Hashing(), **given) == study


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.slow
def test_a_kill_at_any_moment_gives_the_same_result(name, tmp_path):
    expected = RUNS[name](Hashing(), checkpoint=(file := tmp_path / "c"))
    data = file.read_bytes()
    ends = list(itertools.accumulate(map(len, data.splitlines(keepends=True))))
    assert len(ends) >= 3
    for size in [*ends, *(end - 9 for end in ends[1:])]:
        file.write_bytes(data[:size])
        kept, model = n_answers(file), Hashing()
        assert RUNS[name](model, checkpoint=file) == expected
        assert n_answers(file) >= kept
    with ThreadPoolExecutor(3) as threads:
        assert RUNS[name](Hashing(), executor=threads) == expected


def test_the_draws_are_uniform_over_queries_and_over_orders_of_the_other_rows():
    task = [("a", 1), ("A", 2), ("b", 3), ("c", 4), ("d", 5)]
    studies.run_study(Hashing(), task, n_demos=[2], n_prompts=6000, also=[drawn := Drawn()])
    seen = Counter((p.answer, *(y for _, y in p.demos)) for p in drawn.prompts[0])
    expected = {}
    for query in range(1, 6):
        others = [y for y in range(1, 6) if y != query and {y, query} != {1, 2}]
        orders = list(itertools.permutations(others, 2))
        expected |= {(query, *order): 6000 / 5 / len(orders) for order in orders}
    assert seen.keys() == expected.keys()
    assert stats.chisquare([seen[key] for key in expected], list(expected.values())).pvalue > 0.001


class Changed(Hashing):
    def __init__(self, where):
        super().__init__()
        self.where = where

    def with_template(self, template):
        twin = Changed(self.where)
        twin.metadata["template"] = template
        return twin

    def q(self, prompt, *more):
        return super().q(prompt, *more) / (1 + self.where(self, prompt, more))


@pytest.mark.parametrize(
    "where",
    [
        lambda model, prompt, more: len(prompt.demos) == 1,
        lambda model, prompt, more: prompt.repeat,
        lambda model, prompt, more: "=" in model.metadata["template"],
        lambda model, prompt, more: more == (0,),
        lambda model, prompt, more: more == ("b",),
        lambda model, prompt, more: more == ("half",),
    ],
    ids=["one N", "one format", "one template", "tokens", "gradients", "paths"],
)
@pytest.mark.slow
def test_a_model_that_differs_in_one_place_does_not_resume(where, tmp_path):
    given = {
        "task": REVIEWS,
        **WORDINGS,
        **EVERYTHING,
        "n_prompts": 4,
        "checkpoint": tmp_path / "c",
    }
    studies.run_study(Hashing(), **given)
    with pytest.raises(ib.InputError, match="another model"):
        studies.run_study(Changed(where), **given)


def test_a_model_that_writes_other_chains_does_not_resume(tmp_path):
    class Terse(Hashing):
        def generate(self, prompts, max_tokens):
            return ["?"] * len(prompts)

    RUNS["chains"](Hashing(), checkpoint=tmp_path / "c")
    with pytest.raises(ib.InputError, match=r"another model.*had the text"):
        RUNS["chains"](Terse(), checkpoint=tmp_path / "c")


def test_prompts_that_print_alike_or_compare_equal_are_other_requests():
    long = [pd.Series({"text": "a" * 99 + end}) for end in "bc"]
    assert repr(long[0]) == repr(long[1])
    queries = [*long, 1, 1.0, True, "1", (1,), {"a": 1, "b": 2}, {"b": 2, "a": 1}]
    assert len({Request("log_prob", ib.Prompt([], query, "y")) for query in queries}) == len(
        queries
    )


class Reversed:
    """A user's own measurement, which inherits nothing."""

    def requests(self, draws):
        for prompt in draws.prompts():
            yield Request("log_prob", dataclasses.replace(prompt, demos=prompt.demos[::-1]))

    def rows(self, draws, answers):
        for index, request in enumerate(self.requests(draws)):
            yield {"prompt": index, "log_prob": answers[request]}

    def findings(self, result):
        least = min(row["log_prob"] for row in result.measurements["reversed"])
        yield Finding(
            f"At worst {least:.3f}.", "worst", [{"least": least}], "<Backwards>", "A note."
        )


def test_a_users_measurement_is_stored_exported_and_reported_without_its_class(tmp_path):
    model = FunctionModel(lambda pairs: [-len(text) / 1000 for text, _ in pairs], name="f")
    study = studies.run_study(model, TASK[:10], n_demos=[2], also=[Reversed()])
    assert "At worst -0.023." in study.answers  # two lines of nine characters, and "x0 ->"
    studies.write_study(study, tmp_path / "s.json")
    opened = studies.read_study(tmp_path / "s.json")
    assert (opened, opened.tables, opened.answers) == (study, study.tables, study.answers)
    assert "reversed" in dataclasses.replace(opened, delta=0.1).tables
    studies.write_report(opened, tmp_path / "r.html")
    assert "&lt;Backwards&gt;" in (tmp_path / "r.html").read_text()
    studies.write_tables(opened, tmp_path)
    assert len(pd.read_csv(tmp_path / "reversed.csv")) == 200
    assert "reversed" not in studies.run_study(model, TASK[:10]).tables


class Asking(studies.Measurement):
    def __init__(self, request, table="mine"):
        self.request, self.table = request, table

    def requests(self, draws):
        return [self.request(draws.prompts()[0])]


@pytest.mark.parametrize(
    ("also", "message"),
    [
        (Reversed, "an object with requests"),
        (Asking(None, "loss"), "'loss' is taken"),
        (Asking(lambda prompt: prompt), "must be a Request"),
        (Asking(lambda prompt: Request("guess", prompt)), "op must be one of"),
        (Asking(lambda prompt: Request("path", prompt)), "prompts must be 2 for 'path'"),
        (Asking(lambda prompt: Request("log_prob", prompt, {"seed": 1})), "no option 'seed'"),
        (Asking(lambda prompt: Request("generate", prompt)), "mine cannot .* no method generate"),
    ],
)
def test_a_bad_measurement_is_refused_before_any_work(also, message):
    never = FunctionModel(lambda pairs: pytest.fail("it was asked"), name="never")
    with pytest.raises(ib.InputError, match=message):
        studies.run_study(never, TASK[:9], also=[also])
