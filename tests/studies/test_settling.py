"""Verdicts from both sides, rounds, queries from another file, and accuracy."""

import json
import math
import statistics
import zlib
from collections import Counter

import numpy as np
import pytest

import iclbounds as ib
from iclbounds import studies
from iclbounds.adapters import FunctionModel
from tests.stored_runs import Hashing

TASK = [(f"x{i}", f"y{i}") for i in range(1000)]
QUERIES = [(f"q{i}", f"a{i}") for i in range(30)]


class Losing:
    """Has a given loss on each prompt."""

    def __init__(self, loss):
        self.loss, self.metadata, self.scored = loss, {"model": "losing"}, []

    def log_prob(self, prompts):
        self.scored += prompts
        return [math.log(max(1 - self.loss(prompt), 1e-300)) for prompt in prompts]


def at_size(*losses):
    return Losing(lambda prompt: losses[len(prompt.demos)])


def test_each_size_is_over_under_or_not_yet_told():
    study = studies.run_study(at_size(0.9, 0.099, 0.01), TASK, n_demos=[0, 1, 2])
    assert study.loss[0].verdicts(0.1) == ["over", "cannot tell", "under"]
    assert study.loss[0].verdicts(0.5) == ["over", "under", "under"]
    assert [row["verdict"] for row in study.tables["loss"]] == ["over", "cannot tell", "under"]
    assert "--max-prompts" in study.answers[0]


def test_a_small_effect_on_a_failing_model_is_called_that():
    model = Losing(lambda p: 0.9 * (p.instruction != "a" or not p.demos))
    study = studies.run_study(model, TASK, correct="a", incorrect="b", n_demos=[0, 1], n_other=0)
    assert study.sensitivity[1, 2].verdicts(0.1) == ["under", "over"]
    assert "But at N = 0 the model mostly fails" in str(study)


def test_each_side_has_the_whole_delta():
    curve = studies.Curve([0, 1], [[1, 0]] * 200, delta=0.1)
    assert curve.bounds.value[1] == pytest.approx(0.02023623446782705)
    assert curve.lower_bounds[0] == pytest.approx(1 - 0.02023623446782705)


def test_the_advised_run_settles_the_question():
    model, given = at_size(0.9, 0.085), {"task": TASK, "n_demos": [0, 1]}
    advice = studies.run_study(model, **given).answers[0]
    most = int(advice.partition("--max-prompts ")[2].partition(")")[0])
    study = studies.run_study(model, **given, max_prompts=most)
    assert study.loss[0].verdicts(0.1) == ["over", "under"]
    assert "That is settled" in study.answers[0]


@pytest.mark.slow
def test_rounds_tell_a_small_mean_in_a_median_of_270_prompts():
    model = Losing(lambda prompt: int(prompt.query[1:]) < 18)
    given = {"n_demos": [0], "n_prompts": 10, "max_prompts": 300, "tolerance": 0.05}
    counts = [
        len(studies.run_study(model, TASK, **given, rng=seed).loss[0].samples) for seed in range(21)
    ]
    assert statistics.median(counts) <= 270


def test_only_the_main_curve_grows_and_it_equals_a_fresh_one(capsys):
    model = Losing(lambda prompt: zlib.crc32(repr(prompt).encode()) % 100 / 700)
    given = {"task": TASK, "correct": "a", "incorrect": "b", "n_demos": [1, 2], "n_other": 0}
    study = studies.run_study(model, **given, n_prompts=20, max_prompts=5000, progress=True)
    count = len(study.loss[1].samples)
    assert 20 < count < 5000
    assert [len(c.samples) for c in (study.loss[0], study.loss[2], study.sensitivity[1, 2])] == [
        20
    ] * 3
    fresh = studies.run_study(model, **given, n_prompts=count)
    assert study.loss[1].samples.tolist() == fresh.loss[1].samples.tolist()
    assert "N = 2 is between" in capsys.readouterr().err


def test_rounds_stop_at_the_limit():
    study = studies.run_study(at_size(0.1), TASK, n_demos=[0], max_prompts=250)
    assert (len(study.loss[0].samples), study.loss[0].verdicts(0.1)) == (250, ["cannot tell"])


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ({"sharp": True}, {"sharp": True, "n_prompts": 40}),
        ({"sharp": True}, {"sharp": True, "n_demos": [0, 1]}),
        ({"sharp": True}, {}),
        ({}, {"sharp": True}),
    ],
)
def test_a_sharp_study_neither_grows_nor_changes_its_method(first, then, tmp_path):
    given = {"task": TASK, "n_demos": [0], "n_prompts": 30, "checkpoint": tmp_path / "c"}
    studies.run_study(Hashing(), **given | first)
    with pytest.raises(ib.InputError, match=r"(?i)sharp"):
        studies.run_study(Hashing(), **given | then)


@pytest.mark.parametrize(
    "options",
    [
        {"sharp": True, "max_prompts": 300},
        {"each_once": True, "max_prompts": 300},
        {"each_once": True, "n_prompts": 30},
        {"n_prompts": 400, "max_prompts": 300},
    ],
)
def test_sizes_that_contradict_each_other_are_refused(options):
    with pytest.raises(ib.InputError, match=list(options)[-1]):
        studies.run_study(Hashing(), TASK, **options)


def test_queries_come_from_their_own_rows_and_each_is_asked_once():
    model = at_size(0.5, 0.5, 0.5)
    study = studies.run_study(model, TASK, queries=QUERIES, each_once=True, n_demos=[2])
    assert Counter((p.query, p.answer) for p in model.scored) == Counter(QUERIES)
    assert {tuple(demo) for p in model.scored for demo in p.demos} <= set(TASK)
    assert "each asked once" in study.answers[-1]


def test_a_query_in_both_files_is_never_its_own_demonstration():
    model = at_size(0.5, 0.5, 0.5)
    studies.run_study(model, TASK[:3], queries=TASK[:2], n_demos=[2])
    assert {p.query for p in model.scored} == {"x0", "x1"}
    assert all(p.query not in dict(p.demos) for p in model.scored)


def test_a_row_says_what_was_asked():
    model = at_size(0.5, 0.5, 0.5)
    study = studies.run_study(model, TASK, correct=["a", "b"], n_demos=[2], n_other=0)
    asked = {(p.query, p.answer, p.instruction, *(x for x, _ in p.demos)) for p in model.scored}
    for row in study.tables["samples"]:
        demos = [x for x, _ in json.loads(row["demos"])]
        assert (row["query"], row["answer"], row["wording"], *demos) in asked


def test_accuracy_comes_from_a_functions_greedy_flags_and_is_never_guessed():
    def score(pairs):
        return [(math.log(0.3), answer.strip() != "a0") for _, answer in pairs]

    given = {"task": TASK, "queries": QUERIES, "each_once": True, "n_demos": [1]}
    study = studies.run_study(FunctionModel(score, name="mine"), **given)
    assert study.error[0].mean.tolist() == pytest.approx([1 / 30])
    assert "accuracy of 0.967" in study.answers[1]
    assert studies.run_study(at_size(0.7, 0.7), **given).error == {}


@pytest.mark.pretrained
def test_accuracy_is_that_of_the_text_that_the_model_writes():
    from iclbounds.adapters import LanguageModel

    lm = LanguageModel.load("HuggingFaceTB/SmolLM2-135M")
    task = [("go", "went"), ("walk", "walked"), ("cleave", "clove"), ("talk", "talked")]
    study = studies.run_study(lm, task, each_once=True, n_demos=[0, 3])
    rows = study.tables["samples"]
    prompts = [ib.Prompt(json.loads(row["demos"]), row["query"]) for row in rows]
    texts = lm.generate(prompts, max_tokens=8)
    expected = [text.strip() == row["answer"] for text, row in zip(texts, rows, strict=True)]
    assert [row["is_right"] for row in rows] == expected
    assert 0 < np.mean(expected) < 1
    assert all(t.strip().startswith(r["written"].strip()) for t, r in zip(texts, rows, strict=True))
