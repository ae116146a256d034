"""Labels, templates and orders, on scripted models whose truth is known."""

import math
import zlib

import numpy as np
import pandas as pd
import pytest

import iclbounds as ib
from iclbounds import studies
from iclbounds.adapters import FunctionModel

REVIEWS = [(f"{kind} {i}", kind) for i in range(10) for kind in ("good", "bad", "fair")]
SIZES = {"n_demos": [0, 8], "n_prompts": 100}


def scripted(probability, **layout):
    """Return a model from a function of the lines before the answer, and the answer."""

    def score(pairs):
        return [math.log(probability(text.split("\n"), answer.strip())) for text, answer in pairs]

    return FunctionModel(score, name="scripted", **layout)


def only_the_format(lines, _answer):
    return (1 - 0.99 ** len(lines) / len(lines)) / 3


def the_task(lines, answer):
    return 0.2 + 0.05 * sum("->" in line for line in lines[:-1]) * lines[-1].startswith(answer)


def test_a_model_that_learns_only_the_format_has_a_falling_loss_and_a_flat_label_loss(tmp_path):
    study = studies.run_study(scripted(only_the_format), REVIEWS, labels=True, **SIZES)
    assert study.loss[0].mean[0] - study.loss[0].mean[1] > 0.25
    assert study.label_loss[0].mean == pytest.approx([2 / 3, 2 / 3])
    assert study.label_error[0].mean == pytest.approx([2 / 3, 2 / 3])
    assert (
        "does not clearly beat always giving the commonest label, which is wrong on 0.667"
        in str(study)
    )
    studies.write_study(study, tmp_path / "s.json")
    assert studies.read_study(tmp_path / "s.json") == study
    studies.write_tables(study, tmp_path)
    assert (tmp_path / "label_error.csv").exists()


def test_a_model_that_learns_the_task_beats_chance():
    labels = ["bad", "fair", "good", "unused"]
    study = studies.run_study(scripted(the_task), REVIEWS, labels=labels, correct="Rate.", **SIZES)
    assert study.label_error[0].mean == pytest.approx([3 / 4, 0])
    assert study.label_loss[0].mean == pytest.approx([3 / 4, 1 / 2])
    assert list(study.label_error) == [0, 1, 3]
    assert "is better than always giving the commonest label, which is wrong on 0.667" in str(study)


def test_labels_are_suggested_where_outputs_are_few():
    assert "--labels" in str(studies.run_study(scripted(the_task), REVIEWS, **SIZES))
    distinct = [(x, x) for x, _ in REVIEWS]
    assert "--labels" not in str(studies.run_study(scripted(the_task), distinct, **SIZES))


def test_all_labels_share_a_pass_and_equal_plain_ones():
    pytest.importorskip("torch")
    from iclbounds.adapters import LanguageModel
    from tests.tiny_models import CAPITALS, plain_log_prob, tiny_model, tokenizer

    model, widths = tiny_model("llama"), []
    lm, cities = LanguageModel(model, tokenizer()), [y for _, y in CAPITALS]
    model.model.layers[0].register_forward_pre_hook(
        lambda _, inputs: widths.append(inputs[0].shape)
    )
    study = studies.run_study(lm, CAPITALS, labels=True, n_demos=[0], n_prompts=50)
    assert sum(shape[0] for shape in widths) < 3 * 50  # a row for the loss, and one for all labels
    row = study.tables["labels"][0]
    q = {
        y: math.exp(plain_log_prob(model, tokenizer(), f"{row['query']} ->", f" {y}\n"))
        for y in cities
    }
    assert 1 - row["loss"] == pytest.approx(q[row["answer"]] / sum(q.values()), rel=1e-3)


def by_template(lines, _answer):
    return 0.9 if "=" in lines[-1] else 0.5


def test_templates_are_compared_on_the_same_prompts():
    templates = ["{x}: {y}", "{x} = {y}", "{x} -> {y}"]
    study = studies.run_study(scripted(by_template), REVIEWS, templates=templates, **SIZES)
    compared = pd.DataFrame(study.tables["template_comparisons"]).query("n_demos == 8")
    assert list(compared.verdict) == ["worse", "cannot tell", "better"]
    assert list(compared.difference) == pytest.approx([0.4, 0, -0.4])
    assert "“{x} = {y}” has the lowest loss, 0.1, and is better than each" in str(study)
    assert pd.DataFrame(study.tables["templates"]).groupby("prompt")["query"].nunique().max() == 1


def by_last_demonstration(lines, _answer):
    return 0.9 if lines[-2:][0].startswith("good") else 0.4


def test_a_set_and_its_reverse_differ_only_in_fixed_orders():
    model, sets = scripted(by_last_demonstration), {"a": REVIEWS[:2], "b": REVIEWS[1::-1]}
    as_sets = studies.run_study(model, REVIEWS, candidates=sets, **SIZES)
    assert "contain the same demonstrations" in str(as_sets)
    (row, _) = as_sets.tables["candidates"]
    assert 0.1 < row["order_low"] < 0.5 / 2 < row["order_high"]
    fixed = studies.run_study(model, REVIEWS, candidates=sets, fixed_orders=True, **SIZES)
    (row,) = fixed.tables["comparisons"]
    assert (row["difference"], row["verdict"]) == (pytest.approx(0.5), "worse")


def noise(lines, answer):
    """A probability that is uniform on (0, 1), and drawn anew for each text."""
    return (
        np.random.default_rng(zlib.crc32(f"{lines}{answer}".encode())).random() + 1e-9
    ) / 1.000001


@pytest.mark.slow
def test_verdicts_and_intervals_hold_together():
    wrong_verdicts = misses = 0
    for seed in range(40):
        given = {"n_demos": [6, 8], "n_prompts": 30, "delta": 0.2, "rng": seed}
        templates = ["{x}: {y}", "{x} = {y}", "{x} > {y}"]
        study = studies.run_study(
            scripted(noise), REVIEWS, templates=templates, shuffle=True, **given
        )
        verdicts = {row["verdict"] for row in study.tables["template_comparisons"]}
        wrong_verdicts += verdicts != {"cannot tell"}
        misses += not all(row["low"] < 1 / 3 < row["high"] for row in study.tables["order_effect"])
    assert max(wrong_verdicts, misses) <= 0.2 * 40
    assert "Shuffling 8 demonstrations changes" in str(study)


@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        (lambda rng: rng.random(30) < 0.05, 0.05),
        (lambda rng: rng.random(30) < 0.5, 0.5),
        (lambda rng: rng.beta(0.2, 2, 30), 1 / 11),
    ],
)
def test_the_intervals_cover(draw, mean):
    rng, misses = np.random.default_rng(0), np.zeros(2)
    for _ in range(200):
        first, second = draw(rng), draw(rng) / 2
        low, high = ib.mean_interval(first, delta=0.2)
        below, above = ib.difference_interval(first, second, delta=0.2)
        misses += [not low <= mean <= high, not below <= mean / 2 <= above]
        assert high - low < 0.5
    assert misses.max() <= 0.2 * 200


def test_a_difference_pairs_by_label_and_refuses_what_is_not_paired():
    first = pd.Series(np.linspace(0, 1, 50), [f"p{i}" for i in range(50)])
    expected = ib.difference_interval(first, first, delta=0.05)
    assert ib.difference_interval(first, first[::-1], delta=0.05) == expected
    for second in ([0.5], [[0.5] * 50], [2] * 50):
        with pytest.raises(ib.InputError):
            ib.difference_interval(first, second, delta=0.05)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": ["good", "bad"]}, "'fair' in row 3"),
        ({"labels": ["good"]}, "two or more"),
        ({"labels": "good"}, "must be a sequence"),
        ({"templates": ["{x} {y}"]}, "two or more"),
        ({"templates": ["{x} {y}", "{x}"]}, "template must hold"),
        ({"templates": ["{x} {y}", "{x[99]} {y}"]}, r"{x\[99\]} cannot show"),
        ({"shuffle": True, "n_demos": [1]}, "2 or more"),
        ({"fixed_orders": True}, "for candidates"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ib.InputError, match=message):
        studies.run_study(scripted(the_task), REVIEWS, **SIZES | change)


def test_other_labels_do_not_resume(tmp_path):
    given = {"model": scripted(the_task), "task": REVIEWS, **SIZES, "checkpoint": tmp_path / "c"}
    assert studies.run_study(**given, labels=True) == studies.run_study(**given, labels=True)
    with pytest.raises(ib.InputError, match=r"labels was \['bad', 'fair', 'good'\]"):
        studies.run_study(**given)


def test_a_tolerance_out_of_reach_is_said_before_the_run():
    never = FunctionModel(lambda pairs: 1 / 0, name="never")
    with (
        pytest.warns(match="formats 3 to 6 can be under 0.45") as caught,
        pytest.raises(ZeroDivisionError),
    ):
        studies.run_study(never, REVIEWS, correct="Rate.", n_other=10)
    needed = int(str(caught[0].message).split(") of ")[1].split()[0])
    bounds = [ib.mean_bound(np.zeros(n), delta=0.05 / 6).value for n in (needed - 1, needed)]
    assert bounds[0] >= 0.1 > bounds[1]


def test_the_report_names_the_task_and_shows_a_prompt_and_no_failed_fit(tmp_path):
    model = scripted(noise, template="<{x}> {y}")
    study = studies.run_study(model, REVIEWS, task_name="<i>reviews", n_prompts=5)
    studies.write_report(study, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "scripted on &lt;i&gt;reviews (30 rows)" in page
    assert study.example.count("\n") == 3
    assert study.example.replace("<", "&lt;").replace(">", "&gt;") in page
    assert "fits" in study.tables
    assert "How fast do the curves fall?" not in page
