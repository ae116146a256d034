import json
import math

import pytest

import iclbounds as ib
from iclbounds.plot import plot_chain

STEPS = [ib.PathSamples([0, 1], [0, 0.1]), ib.PathSamples([0, 0.5, 0.75, 1], [0, 0, 0.2, 0.2])]


def test_the_product_bound_keeps_tiny_losses_and_caps_large_ones():
    assert ib.chain_bound([1e-30, 2e-30]).value == pytest.approx(3e-30, rel=1e-12, abs=0)
    assert ib.chain_bound([ib.Bound.from_log(-5000.0)] * 2).log == pytest.approx(math.log(2) - 5000)
    assert ib.chain_bound([[0.3, 7], [0, 0]]).value.tolist() == [1, 0]
    assert ib.chain_bound([0.3, 7]).vacuous
    step = ib.mean_bound([0] * 99, delta=0.02)
    assert ib.chain_bound([step, step]).failure_probability == pytest.approx(0.04)
    for bad in ([], 0.5, [-0.1]):
        with pytest.raises(ib.InputError):
            ib.chain_bound(bad)


def test_an_audit_joins_the_steps_bounds():
    result = ib.audit_chain(STEPS, coverage=0.5, direct=ib.PathSamples([0, 1], [0, 0.5]))
    assert result.measured == pytest.approx(1 - 0.9 * 0.8)
    assert result.bounds["lipschitz"].value == pytest.approx(1 - 0.9 * 0.6)
    assert result.sums["lipschitz"].value == pytest.approx(0.1 + 0.4)
    assert (result.bounds["paper"].value, result.bounds["paper"].vacuous) == (1, True)
    assert "flatter than the direct answer: 1 of 2" in str(result)
    assert json.loads(json.dumps(result.to_dict()))["direct"]["measured"] == 0.5
    assert len(plot_chain(result).axes[0].lines) == 3


def step(k, answer=("a", "b"), **more):
    return ib.PathSamples([0, 1], [0, 0.5], {"test": {"answer": answer}, "step": k, **more})


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ([step(0)], r"steps \[0, 1\]"),
        ([step(1), step(0)], "in order"),
        ([step(0), step(1, ("a", "c"))], "one test prompt"),
        ([step(0, loss="nll"), step(1)], "end in 1 − q"),
        ([ib.PathSamples([0, 1], [0, 0.5], q0=[1, 1], q1=[1, 0.9])], "end in 1 − q"),
    ],
)
def test_paths_that_are_not_one_chains_steps_are_refused(paths, message):
    with pytest.raises(ib.InputError, match=message):
        ib.audit_chain(paths, coverage=0.5)
