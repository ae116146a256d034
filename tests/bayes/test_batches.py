"""Batches: their law, and the prediction on them beside exact fractions and direct solves."""

import itertools
import tracemalloc
from dataclasses import replace
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, stats

import iclbounds as ib
from iclbounds.bayes.predictor import batch_posterior
from tests.support import run_python

FORMATS = [None, *range(7)]


def tables(seed=0, n_tasks=3):
    rng = np.random.default_rng(seed)
    return ib.TaskModel(
        prior=rng.dirichlet(np.full(n_tasks, 5)),
        inputs=rng.dirichlet(np.full(3, 3), n_tasks),
        outputs=rng.dirichlet(np.ones(4), (n_tasks, 3)),
        instructions=np.where(np.eye(n_tasks), 0.6, 0.4 / (n_tasks - 1)),
    )


CHAINS = ib.MarkovModel(
    [[[0.9, 0.1, 0], [0, 0.5, 0.5], [0.3, 0.3, 0.4]], np.full((3, 3), 1 / 3)],
    prior=[0.7, 0.3],
    start=[0.2, 0.8, 0],
)
LINES = ib.RegressionModel(
    [[1, 0], [0, 1], [1, 1]], noise=0.7, prior=[0.5, 0.3, 0.2], instructions=tables().instructions
)
VECTORS = ib.TaskModel(
    prior=tables().prior,
    inputs=tables().inputs,
    outputs=tables().outputs,
    instructions=ib.InstructionDensity([[0, 0], [2, 0], [0, 2]], score_norm=1.5, smoothing=0.8),
)


@pytest.fixture(params=[False, True], ids=["numpy", "compiled"])
def tier(request, monkeypatch):
    monkeypatch.setattr(batch_posterior, "_MOST_PLAIN_PRODUCTS", 0 if request.param else 2**62)


def in_fractions(model, batch, p):
    """Eq. 26 multiplied out at each position of one prompt."""
    exact = np.vectorize(Fraction, otypes=[object])
    weights, inputs, outputs = exact(model.prior), exact(model.inputs), exact(model.outputs)
    shown = [] if batch.instructions is None else np.atleast_1d(batch.instructions[p]).tolist()
    shown = shown if (batch.prompt_format or 0) > 4 else shown[:1]
    for x, y, i in itertools.zip_longest(batch.inputs[p], batch.outputs[p], shown):
        weights = weights * inputs[:, x] * (1 if i is None else exact(model.instructions[:, i]))
        yield (weights @ outputs[:, x] / weights.sum()).astype(float)
        weights = weights * outputs[:, x, y]


def fits(counts, probs):
    counts, probs = np.ravel(counts), np.ravel(probs)
    assert not counts[probs == 0].any()
    return stats.chisquare(counts[probs > 0], probs[probs > 0] * counts.sum()).pvalue > 1e-4


def tally(shape, *indices):
    counts = np.zeros(shape)
    np.add.at(counts, indices, 1)
    return counts


@pytest.mark.parametrize("format", FORMATS)
def test_predictions_are_those_of_exact_fractions(format, tier):
    batch = tables(1).sample_batch(4, n_demos=12, prompt_format=format, rng=0)
    expected = [list(in_fractions(tables(), batch, p)) for p in range(4)]
    np.testing.assert_allclose(tables().predict_batch(batch), expected, rtol=1e-12)


def test_a_task_whose_weight_underflowed_comes_back(tier):
    model = ib.TaskModel(
        prior=[0.5, 0.5], inputs=[[1], [1]], outputs=[[[1e-30, 1, 0]], [[0.5, 1e-30, 0.5]]]
    )
    outputs = [[1] * 20 + [0] * 25, [1] * 20 + [2] + [1] * 24]
    batch = ib.PromptBatch(inputs=np.zeros((2, 45), int), outputs=outputs)
    expected = [list(in_fractions(model, batch, p)) for p in range(2)]
    np.testing.assert_allclose(model.predict_batch(batch), expected, rtol=1e-10, atol=1e-200)


@pytest.mark.parametrize("model", [VECTORS, LINES, CHAINS], ids=repr)
def test_each_position_has_the_posterior_of_its_prompt(model, tier, monkeypatch):
    monkeypatch.setattr(batch_posterior, "_VALUES_PER_BLOCK", 12)  # a prompt spans several blocks
    for format in FORMATS[:2] if model is CHAINS else FORMATS:
        batch = model.sample_batch(3, n_demos=9, prompt_format=format, rng=1)
        found = model.predict_batch(batch)
        for p, n in itertools.product(range(3), range(10)):
            posterior = model.posterior(batch.prompt(p, n_demos=n))
            expected = posterior.mean if model is LINES else posterior.predictive
            np.testing.assert_allclose(found[p, n], expected, rtol=1e-11)


@pytest.mark.parametrize(("noise", "scale"), [(0.5, 2), (1e-9, 1), (1e6, 1e-3)])
def test_ridge_is_a_direct_solve_at_each_position(noise, scale):
    model = ib.RidgeModel(3, noise=noise, scale=scale)
    batch = ib.RidgeModel(3, noise=1).sample_batch(2, n_demos=7, rng=0)
    found = model.predict_batch(batch)
    assert not found[:, 0].any()
    with mp.workdps(60):
        for p, n in itertools.product(range(2), range(1, 8)):
            x, y = mp.matrix(batch.inputs[p, :n].tolist()), mp.matrix(batch.outputs[p, :n].tolist())
            weights = mp.lu_solve(x.T * x + (mp.mpf(noise) / scale) ** 2 * mp.eye(3), x.T * y)
            expected = float(mp.fdot(weights, batch.inputs[p, n].tolist()))
            assert found[p, n] == pytest.approx(expected, rel=1e-9, abs=0)


def exact_ridge(inputs, outputs, noise):
    with mp.workdps(250):
        found = [0.0]
        for n in range(1, len(outputs)):
            x, y = mp.matrix(inputs[:n].tolist()), mp.matrix(outputs[:n].tolist())
            weights = x.T * mp.lu_solve(x * x.T + mp.mpf(noise) ** 2 * mp.eye(n), y)
            found.append(float(mp.fdot(weights, inputs[n].tolist())))
    return found


def test_ridge_on_one_input_with_two_outputs_fits_their_mean():
    batch = ib.PromptBatch(inputs=[[[3.0, 7], [3, 7], [1, 0]]], outputs=[[1.0, 2, 0]])
    found = ib.RidgeModel(2, noise=1e-9).predict_batch(batch)
    assert found[0] == pytest.approx([0, 1, 1.5 * 3 / 58], rel=1e-12)


@pytest.mark.parametrize("noise", [0.5, 1e-3, 1e-6, 1e-9, 1e-40])
@pytest.mark.parametrize(("dim", "n_demos"), [(20, 6), (5, 7), (2, 17)])
def test_ridge_is_accurate_on_dependent_inputs_at_any_noise(dim, n_demos, noise):
    model = ib.RidgeModel(dim, noise=noise)
    drawn = model.sample_batch(5, n_demos=n_demos, rng=dim)
    x, y = drawn.inputs.copy(), drawn.outputs.copy()
    x[1, 1], y[1, 1] = x[1, 0], y[1, 0]  # a repeated pair
    x[2, 1] = x[2, 0]  # a repeated input with another output
    x[3, 1] = x[3, 0] + 1e-7 * x[3, 1]
    x[4, 0], x[4, :-1, 1] = 0, 3 * x[4, :-1, 0]  # padding, and collinear features
    found = model.predict_batch(ib.PromptBatch(inputs=x, outputs=y))
    for row in range(5):
        assert found[row] == pytest.approx(exact_ridge(x[row], y[row], noise), rel=1e-9, abs=1e-9)


def test_the_pretraining_law():
    model = tables()
    batch = model.sample_batch(20_000, n_demos=2, rng=0)
    assert batch.inputs.dtype == np.int64 and batch.inputs.flags.writeable
    joint = model.prior[:, None, None] * model.inputs[..., None] * model.outputs
    for n in range(3):
        assert fits(tally(joint.shape, batch.tasks, batch.inputs[:, n], batch.outputs[:, n]), joint)
    shown = tally((3, 3), batch.tasks, batch.instructions)
    assert fits(shown, model.prior[:, None] * model.instructions)
    varying = model.sample_batch(9000, n_demos=1, prompt_format=5, natural_instructions=True, rng=0)
    pairs = np.einsum("t,ti,tj->tij", model.prior, model.instructions, model.instructions)
    assert fits(tally(pairs.shape, varying.tasks, *varying.instructions.T), pairs)


@pytest.mark.parametrize("fewest", [1, 10**9], ids=["together", "one by one"])
def test_a_chain_continues_from_its_last_output(fewest, monkeypatch):
    monkeypatch.setattr("iclbounds.bayes.tasks.row_sampler._FEWEST_WALKED_TOGETHER", fewest)
    batch = CHAINS.sample_batch(3000, n_demos=1, rng=0)
    assert (batch.inputs[:, 1:] == batch.outputs[:, :-1]).all() and batch.instructions is None
    steps = CHAINS.transitions
    law = np.einsum("t,a,tab,tbc->tabc", CHAINS.prior, CHAINS.start, steps, steps)
    assert fits(tally(law.shape, batch.tasks, batch.inputs[:, 0], *batch.outputs.T), law)


def test_a_long_chain_never_takes_an_impossible_step():
    batch = CHAINS.sample_batch(2, n_demos=40_000, true_task=0, rng=0)
    assert CHAINS.transitions[0, batch.inputs, batch.outputs].min() > 0


def test_lines_and_ridge_draw_normal_inputs_weights_and_noise():
    ridge = ib.RidgeModel(2, noise=0.3, scale=2)
    for model in (LINES, ridge):
        batch = model.sample_batch(2000, n_demos=3, rng=0)
        weights = batch.tasks if model is ridge else LINES.weights[batch.tasks]
        noise = (batch.outputs - (batch.inputs * weights[:, None]).sum(axis=2)) / model.noise
        assert all(stats.kstest(x.ravel(), "norm").pvalue > 1e-3 for x in (noise, batch.inputs))
    assert stats.kstest(weights.ravel() / 2, "norm").pvalue > 1e-3
    assert (ridge.sample_batch(3, n_demos=1, true_task=[1, 2]).tasks == [1, 2]).all()


@pytest.mark.parametrize("smoothing", [0, 0.8])
def test_vector_instructions_follow_their_density(smoothing):
    density = ib.InstructionDensity([[0, 0], [9, 9]], score_norm=1.5, smoothing=smoothing)
    model = ib.RegressionModel([0, 1], noise=1, instructions=density)
    batch = model.sample_batch(5000, n_demos=0, rng=0)
    radii = np.linalg.norm(batch.instructions - density.centers[batch.tasks], axis=1)
    edges = [0, 0.5, 1, 1.5, 2, 3, 50]
    masses = [
        integrate.quad(lambda r: r * np.exp(-1.5 * np.hypot(r, smoothing)), *ends)[0]
        for ends in itertools.pairwise(edges)
    ]
    assert fits(np.histogram(radii, edges)[0], np.divide(masses, sum(masses)))


@pytest.mark.parametrize("format", range(7))
def test_each_prompt_is_in_the_format_asked_for_and_shares_its_pairs(format):
    model = ib.TaskModel.arithmetic(max_operand=2, noise=0.1)
    batch = model.sample_batch(30, n_demos=3, prompt_format=format, rng=5)
    assert {model.format_of(batch.prompt(p), true_task=batch.tasks[p]) for p in range(30)} == {
        format
    }
    assert np.array_equal(batch.outputs, model.sample_batch(30, n_demos=3, rng=5).outputs)


def test_no_instruction_is_format_0_everywhere():
    bare = ib.RegressionModel([0, 1], noise=1)
    for model, format in [(tables(), 0), (bare, 0), (bare, 2)]:
        prompt = model.sample(format, true_task=0, n_demos=2, rng=0)
        assert prompt.instruction is None and model.format_of(prompt, true_task=0) == 0
        assert model.sample_batch(2, n_demos=1, prompt_format=format).prompt_format == 0
    coins = ib.TaskModel(prior=[0.25, 0.75], inputs=[[1], [1]], outputs=[[[1, 0]], [[0.5, 0.5]]],
                         instructions=[[0.9, 0.1], [0.1, 0.9]])  # fmt: skip
    run = coins.simulate(0, true_task=0, n_demos=0, n_prompts=2)
    assert np.exp(run.log_wrong_mass) == pytest.approx(0.75)


def test_another_models_batch_is_read_by_its_labels():
    tasks = {"up": str.upper, "low": str.lower}
    one = ib.TaskModel.from_functions(tasks, inputs=["a", "B"], noise=0.2)
    other = ib.TaskModel.from_functions(
        tasks, inputs=["B", "a"], outputs=one.output_labels[::-1], noise=0.2
    )
    batch = one.sample_batch(20, n_demos=4, rng=0)
    assert other.predict_batch(batch)[..., ::-1] == pytest.approx(one.predict_batch(batch))
    with pytest.raises(ib.InputError, match="unknown input 'a'"):
        tables().predict_batch(batch)


def test_an_impossible_prompt_is_named(tier):
    model = ib.TaskModel.from_functions({"id": int, "not": lambda x: 1 - x}, inputs=[0, 1])
    batch = ib.PromptBatch(inputs=np.zeros((2, 4), int), outputs=[[0, 0, 0, 1], [0, 0, 1, 0]])
    with pytest.raises(ib.InputError, match=r"prompt 1 .* by position 3"):
        model.predict_batch(batch)


BATCH = tables().sample_batch(2, n_demos=2, prompt_format=3, rng=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tables().sample_batch(10**9, n_demos=10**9), "limit is 2\\^29"),
        (lambda: ib.RidgeModel(4000, noise=1).sample_batch(10**4, n_demos=99), "limit is 2\\^29"),
        (lambda: tables().sample_batch(0, n_demos=1), "n_prompts"),
        (lambda: tables().sample_batch(1, n_demos=1, prompt_format=7), "prompt_format"),
        (lambda: CHAINS.sample_batch(1, n_demos=1, prompt_format=1), "no instructions"),
        (lambda: ib.RidgeModel(1, noise=1).sample_batch(1, n_demos=1, true_task=0), "its weights"),
        (lambda: tables().predict_batch(replace(BATCH, inputs=-1 - BATCH.inputs)), "from 0 to 2"),
        (lambda: tables().predict_batch(replace(BATCH, inputs=1.0 * BATCH.inputs)), "indices"),
        (lambda: tables().predict_batch(replace(BATCH, instructions=[[0, 1, 0]] * 2)), "the same"),
        (lambda: replace(BATCH, inputs=BATCH.inputs[:, 1:]), "must both start"),
        (lambda: LINES.predict_batch(BATCH), "real inputs"),
        (lambda: ib.RidgeModel(3, noise=1).predict_batch(LINES.sample_batch(1, n_demos=1)), "3"),
        (lambda: tables().predict_batch(BATCH.inputs), "PromptBatch"),
        (lambda: ib.demos_needed(ib.RidgeModel(1, noise=1), true_task=0, tolerance=0.1, delta=0.1),
         "finitely many"),
    ],
)  # fmt: skip
def test_bad_input_is_refused(call, message):
    with pytest.raises(ib.InputError, match=message):
        call()


@pytest.mark.parametrize(
    "model", [tables(0, 8), CHAINS, LINES, ib.RidgeModel(2, noise=1)], ids=repr
)
def test_memory_is_at_most_twice_the_result(model):
    def peak(call):
        call()  # which compiles
        tracemalloc.start()
        result = call()
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return result, used

    batch, used = peak(lambda: model.sample_batch(10_000, n_demos=32, rng=0))
    assert used <= 2 * (batch.inputs.nbytes + batch.outputs.nbytes)
    predictions, used = peak(lambda: model.predict_batch(batch))
    assert used <= 2 * predictions.nbytes


def test_a_small_audit_loads_neither_numba_nor_torch():
    code = (
        "import sys, iclbounds as ib; m = ib.TaskModel.arithmetic(max_operand=1, noise=0.1); "
        "ib.audit_network(m.predict_batch, m, n_demos=3, n_prompts=100); "
        "print(sorted({'numba', 'torch'} & set(sys.modules)))"
    )
    assert run_python(code).strip() == "[]"
