"""Findings that a default study must get right, and text that must stay text."""

import inspect
import io
import math
import warnings
from xml.etree import ElementTree

import numpy as np
import pytest

import iclbounds as ib
from iclbounds import plot, studies
from iclbounds.adapters import FunctionModel
from tests.stored_runs import Hashing
from tests.studies.test_comparisons import REVIEWS, SIZES, scripted
from tests.studies.test_study import TASK, WORDINGS, Scripted


def test_a_model_that_ignores_its_input_does_not_beat_the_commonest_label():
    task = [(f"q{i}", "no" if i % 10 else "yes") for i in range(100)]
    model = scripted(lambda _, answer: 0.8 if answer == "no" else 0.2)
    study = studies.run_study(model, task, labels=True, n_demos=[2])
    answers = [row["answer"] for row in study.tables["labels"]]
    assert study.settings["label_counts"] == [90, 10]
    assert study.label_error[0].mean[0] == pytest.approx(answers.count("yes") / len(answers))
    assert 0.1 < study.label_error[0].bounds[0] < 0.5
    # The sentence is the only place where this verdict is given.
    knowing = scripted(lambda lines, y: 0.8 if (lines[-1].split()[0], y) in task else 0.2)
    better = studies.run_study(knowing, task, labels=True, n_demos=[2])
    assert better.label_error[0].bounds[0] < 0.1
    assert ["is better than" in str(each) for each in (study, better)] == [False, True]


@pytest.mark.parametrize("twins", [("Yes", "yes"), ("yes", "yes."), ("1", "1.0"), (1, 1.0)])
def test_two_spellings_of_a_label_are_refused_unless_both_are_listed(twins):
    task = [("a", twins[0]), ("b", twins[1]), ("c", "no")]
    with pytest.raises(ib.InputError, match=f"'{twins[0]}' and '{twins[1]}' look like one label"):
        studies.run_study(Hashing(), task, labels=True)
    study = studies.run_study(Hashing(), task, labels=[*twins, "no"], n_prompts=1)
    assert len(study.settings["labels"]) == 3


def format_or_task(lines, answer):
    """After "=", all labels are alike. Otherwise they are less likely, and the true one leads."""
    if "=" in "".join(lines):
        return 0.33
    return 0.2 if lines[-1].startswith(answer) else 0.001


def test_with_labels_templates_and_candidates_are_judged_among_the_labels():
    sets = {"format": [("a=", "good")], "task": [("b", "good")]}
    given = {"templates": ["{x} = {y}", "{x}: {y}"], "candidates": sets, **SIZES}
    plain = studies.run_study(scripted(format_or_task), REVIEWS, **given)
    among = studies.run_study(scripted(format_or_task), REVIEWS, **given, labels=True)
    for table in ("template_comparisons", "comparisons"):
        assert plain.tables[table][-1]["difference"] == pytest.approx(0.2 - 0.33)
        assert among.tables[table][-1]["difference"] == pytest.approx(2 / 3 - 0.002 / 0.202)
        assert among.tables[table][-1]["verdict"] == "worse"
    for study, winner in ((plain, "{x} = {y}"), (among, "{x}: {y}")):
        at_most = [row for row in study.tables["template_loss"] if row["n_demos"] == 8]
        assert min(at_most, key=lambda row: row["mean"])["template"] == winner


def test_the_winning_templates_bound_is_at_its_share_of_delta():
    templates = [f"{{x}} {i} {{y}}" for i in range(5)]
    study = studies.run_study(
        scripted(lambda *_: 0.9), REVIEWS, templates=templates, sharp=True, **SIZES
    )
    expected = 1 - 0.9 * (0.05 / (5 * 2)) ** (1 / 100)  # Gaffke's bound on equal samples
    assert [row["bound"] for row in study.tables["template_loss"]] == pytest.approx([expected] * 10)


class Chatty:
    metadata = {"model": "chatty", "chat": True}  # noqa: RUF012

    def __init__(self, q):
        self.q = q

    def log_prob(self, prompts):
        return [math.log(self.q)] * len(prompts)

    def generate(self, prompts, max_tokens):
        return [f"Sure! Here is {prompt.query}" for prompt in prompts]


@pytest.mark.parametrize(("q", "n_rows"), [(4e-7, 3), (0.04, 3), (0.06, 0), (0.9, 0)])
def test_what_the_model_writes_is_kept_where_the_answer_gets_under_a_twentieth(q, n_rows):
    study = studies.run_study(Chatty(q), REVIEWS, **SIZES)
    rows = study.tables.get("written", [])
    assert [(row["written"], row["log_prob"]) for row in rows] == [
        (f"Sure! Here is {row['query']}", math.log(q))
        for row in study.tables["samples"]
        if row["n_demos"] == 8 and row["prompt"] < n_rows
    ]
    assert all(repr(row["written"]) in study.answers[0] for row in rows[:1])


def test_repeated_rows_are_counted_and_keep_their_weight():
    task = [("often", "a")] * 90 + [(f"q{i}", "b") for i in range(10)]
    study = studies.run_study(scripted(lambda _, y: 0.9 if y == "a" else 0.1), task, n_demos=[0])
    assert (study.settings["n_rows"], study.settings["n_distinct_rows"]) == (100, 11)
    assert study.loss[0].lower_bounds[0] < 0.9 * 0.1 + 0.1 * 0.9 < study.loss[0].bounds[0] < 0.3


@pytest.mark.parametrize("factor", [1, 0.05])
def test_a_default_study_gives_no_warning(factor):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        study = studies.run_study(Scripted(factor=factor), TASK, correct=WORDINGS["correct"])
    assert (study.warnings, study.loss[1].samples.shape[0]) == ((), 200)


@pytest.mark.parametrize("cell", [b"go", np.bytes_(b"go"), ("a", b"go"), {"k": bytearray(b"go")}])
def test_bytes_are_refused(cell):
    for build in (
        lambda: studies.run_study(Scripted(), [(cell, "went")]),
        lambda: ib.Prompt([], "go", cell),
        lambda: ib.Prompt([], "go", instruction=cell),
    ):
        with pytest.raises(ib.InputError, match="is bytes"):
            build()


def test_a_tensor_in_a_prompt_is_its_value():
    torch = pytest.importorskip("torch")
    prompt = ib.Prompt(torch.tensor([[1, 2]]), torch.tensor(0.5, requires_grad=True))
    assert FunctionModel(list, name="f").render(prompt) == "1 -> 2\n0.5 -> "


def test_a_name_with_an_escape_code_is_text_in_an_svg():
    curve, file = studies.Curve([0], [[0.5]], 0.05), io.BytesIO()
    plot.plot_curves({"a\x1b[31m\uffff\0": curve}).savefig(file, format="svg")
    ElementTree.fromstring(file.getvalue())
    assert rb"a\x1b[31m" in file.getvalue()


def test_a_stop_that_closes_no_answer_is_refused():
    with pytest.raises(ib.InputError, match="would also count 'New York'"):
        FunctionModel(list, name="spaced", separator=" ")
    assert FunctionModel(list, name="spaced", separator=" ", stop="").metadata["stop"] == ""


PROMPTS = [ib.Prompt([], "q", ("a",))]
CALLS = {
    studies.run_study: lambda **flag: studies.run_study(Hashing(), TASK, **flag),
    studies.chain_guarantee: lambda **flag: studies.chain_guarantee(Hashing(), PROMPTS, **flag),
    studies.stepwise_guarantee: lambda **f: studies.stepwise_guarantee(Hashing(), [PROMPTS], **f),
    studies.compare_chains: lambda **flag: studies.compare_chains(
        Hashing(), {"a": PROMPTS}, direct=PROMPTS, **flag
    ),
    studies.Curve: lambda **flag: studies.Curve([0], [[0]], 0.05, **flag),
    FunctionModel: lambda **flag: FunctionModel(list, name="f", **flag),
    FunctionModel.log_prob: lambda **flag: FunctionModel(list, name="f").log_prob([], **flag),
}


@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
def test_a_flag_that_is_no_bool_is_refused(function):
    parameters = inspect.signature(function).parameters.values()
    flags = [
        each.name
        for each in parameters
        if isinstance(each.default, bool) or each.name == "share_prefixes"
    ]
    assert flags
    for name in flags:
        for value in ("no", 0):
            with pytest.raises(ib.InputError, match=name):
                CALLS[function](**{name: value})
