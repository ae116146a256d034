"""A model whose weights cannot be read is known by its metadata, and by its stored answers."""

import numpy as np
import pytest

import iclbounds as ib
from iclbounds import studies
from iclbounds.adapters import FunctionModel, InstructionGradient
from tests.stored_runs import STOPPED_RUNS, STUDIES, Hashing

TASK = [(f"q{i}", f"a{i}") for i in range(300)]


def scorer(**metadata):
    model = Hashing()
    model.metadata |= metadata
    return model


@pytest.mark.parametrize("name", STOPPED_RUNS)
@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({}, {"model": "other"}, "model was 'hashing'"),
        ({}, {"adapter": "new"}, "adapter was not in its metadata"),
        ({"adapter": None}, {}, "adapter was None and is no longer"),
        ({"revision": 1}, {"revision": 2}, "revision was 1"),
    ],
)
def test_other_metadata_is_another_model(name, first, second, cause, tmp_path):
    STOPPED_RUNS[name](scorer(**first), checkpoint=tmp_path / "c")
    with pytest.raises(ib.InputError, match=cause):
        STOPPED_RUNS[name](scorer(**second), checkpoint=tmp_path / "c")


def test_the_device_and_the_versions_of_software_may_change(tmp_path):
    first, second = scorer(versions={"vllm": "1"}), scorer(versions={"vllm": "2"}, device="cuda")
    trust = STOPPED_RUNS["trust"](first, checkpoint=tmp_path / "c")
    assert STOPPED_RUNS["trust"](second, checkpoint=tmp_path / "c").tables == trust.tables
    assert trust.accepts(ib.Prompt([], "q"), model=second) == trust.accepts(ib.Prompt([], "q"))


def changed_on(last_digit, asked):
    def score(pairs):
        asked.extend(answer for _, answer in pairs)
        return [-2.0 if answer.endswith(f"{last_digit}\n") else -1.0 for _, answer in pairs]

    return FunctionModel(score, name="mine")


@pytest.mark.parametrize("kind", ["study", "chains"])
def test_other_answers_on_any_tenth_of_the_rows_are_refused(kind, tmp_path):
    def run(model):
        if kind == "study":
            return studies.run_study(model, TASK, n_demos=[0, 2], checkpoint=tmp_path / "c")
        prompts = [ib.Prompt([], x, y) for x, y in TASK]
        return studies.chain_guarantee(model, prompts, checkpoint=tmp_path / "c")

    first = run(changed_on(None, []))
    for digit in range(10):
        with pytest.raises(ib.InputError, match="another model"):
            run(changed_on(digit, []))
    assert run(changed_on(None, asked := [])) == first
    assert 60 <= len(set(asked)) <= len(asked) <= 64


def float32_log(n_steps):
    return float(-np.log(np.float32(1 + n_steps * 2.0**-23)))


@pytest.mark.parametrize(
    ("before", "now", "is_same"),
    [
        (-1e-9, -1e-4, False),
        (-1e-9, -2e-9, False),
        (0.0, -1e-9, False),
        (-1e-9, -1.01e-9, True),
        (float32_log(0), float32_log(2), True),
        (float32_log(1), float32_log(800), False),
        (-3.0, -3.001, True),
        (-np.inf, -np.inf, True),
    ],
)
def test_small_losses_are_compared_by_their_own_size(before, now, is_same, tmp_path):
    def run(log_prob):
        model = FunctionModel(lambda pairs: [log_prob] * len(pairs), name="mine")
        return studies.run_study(model, TASK[:2], n_prompts=2, checkpoint=tmp_path / "c")

    first = run(before)
    if is_same:
        assert run(now) == first
    else:
        with pytest.raises(ib.InputError, match="another model"):
            run(now)


def test_small_gradients_are_compared_by_their_own_size(tmp_path):
    def run(norm):
        model = Hashing()
        model.instruction_gradient = lambda _: InstructionGradient(-1.0, norm, norm, norm)
        return STUDIES["shuffles"](model, checkpoint=tmp_path / "c")

    assert run(1e-9) == run(1.001e-9)
    with pytest.raises(ib.InputError, match="norm 1e-09, and now has 1e-05"):
        run(1e-5)
