"""A tensor gives its value, whatever its graph and its dtype."""

import copy

import pytest

import iclbounds as ib

torch = pytest.importorskip("torch")


@pytest.fixture(params=["float32", "bfloat16"])
def half(request):
    return torch.tensor(0.5, dtype=getattr(torch, request.param), requires_grad=True)


def test_a_loss_along_a_path(half):
    def one_by_one(t):
        return [half * x for x in t.tolist()]

    for loss in (lambda t: half * torch.tensor(t), one_by_one):
        assert ib.sample_path(loss, points=3).loss.tolist() == [0, 0.25, 0.5]


def test_a_loss_on_a_cube(half):
    def loss(u):
        return half * torch.tensor(u).mean(dim=1)

    assert ib.audit_cube(loss, dim=2, degree=1, inner=0.5).measured == 0.5
    assert ib.Bernstein.from_function(loss, 1, dim=2)([1, 0]) == 0.25
    assert ib.bernstein_monte_carlo(loss, [1, 1], degree=1, draws=2).value == 0.5


def test_arguments(half):
    assert ib.lipschitz_bound(lipschitz=half, coverage=half, pretrain_loss=half * 0) == 0.25
    assert ib.remez_factor(coverage=1, degree=2 * half).value == pytest.approx(4)
    assert ib.chain_bound([half, ib.Estimate(half)]).value == pytest.approx(0.75)
    assert ib.PathSamples([0, 1], [0, half], {"noise": half}).metadata == {"noise": 0.5}


def test_a_rollout_whose_states_carry_a_graph(half):
    run = ib.rollout(
        lambda z: z["x"] + half / 4,
        lambda z: z["x"],
        lambda z, a: {"x": z["x"] + a},
        {"x": 2 * half},
        n_steps=3,
        distance=lambda a, b: abs(a["x"] - b["x"]),
    )
    assert (run.drift.tolist(), run.error) == ([0, 0.125, 0.375], 0.5)


@pytest.mark.filterwarnings("ignore:the anchor")
def test_your_own_loss_on_a_model_in_half_precision(half):
    from iclbounds.adapters import LanguageModel
    from tests.tiny_models import tiny_model, tokenizer

    model = LanguageModel(copy.deepcopy(tiny_model("llama")).to(torch.bfloat16), tokenizer())
    ends = ib.Prompt([], "a", "b"), ib.Prompt([], "c", "b")
    path = model.path(*ends, points=3, loss=lambda t, q0, q1: half * torch.tensor(t))
    assert (path.loss.tolist(), path.metadata["noise"]) == ([0, 0.25, 0.5], 0)
