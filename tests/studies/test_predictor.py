import json

import numpy as np
import pytest
from scipy.stats import binom

import iclbounds as ib
from iclbounds import studies
from iclbounds.cli import main
from iclbounds.plot import plot_predictor
from tests.task_models import two_tasks

COINS = two_tasks(instructions=[[0.6, 0.4], [0.4, 0.6]])
SIZES = {"true_task": 0, "n_demos": [0, 8]}


class Exact:
    """Bayes's rule for the two coins, on the last `memory` demonstrations."""

    metadata = {}  # noqa: RUF012

    def __init__(self, memory=100):
        self.memory = memory

    def log_prob(self, prompts):
        return np.log([self.probability(prompt) for prompt in prompts])

    def probability(self, prompt):
        odds = np.prod([4.0 if y else 1 / 4 for _, y in prompt.demos[-self.memory :]])
        for wording in prompt.instructions or [prompt.instruction]:
            odds *= {0: 1.5, 1: 1 / 1.5, None: 1}[wording]
        heads = (0.8 * odds + 0.2) / (1 + odds)
        return heads if prompt.answer else 1 - heads


def test_the_exact_predictor_has_no_model_error_and_no_order_gap():
    result = studies.compare_to_predictor(Exact(), COINS, **SIZES)
    assert list(result.model_error) == [1, 2, 3, 4, 5, 6]
    for format, curve in result.model_error.items():
        assert curve.samples.max() < 1e-12
        assert result.order_gap[format].tolist() == [0, 0]
        beyond = result.predictor_error[format].samples > result.predictor_bound[format].value
        assert beyond.mean(axis=0).max() <= 0.05
    assert result.predictor_error[1].mean[0] == pytest.approx(0.6 * 0.4)
    assert result.sensitivity[1, 2].mean[0] == pytest.approx(0.6 * 0.2)
    for pair, bounds in result.sensitivity_bounds.items():
        assert (result.sensitivity[pair].mean < bounds["sharp"].value).all()
        assert (bounds["sharp"].value < bounds["paper"].value).all()
        assert sum(each.failure_probability for each in bounds["paper"]) == pytest.approx(0.05)
    assert len(json.loads(json.dumps(result.to_dict()))["formats"]) == 12
    assert "Eq. 31" in str(result)


def test_chosen_formats_give_the_rows_of_the_whole_comparison(tmp_path):
    asked = {**SIZES, "n_prompts": 20, "checkpoint": tmp_path / "work.jsonl"}
    some = studies.compare_to_predictor(Exact(2), COINS, **asked, formats=[5, 0, 1, 2])
    whole = studies.compare_to_predictor(Exact(2), COINS, **asked)
    assert list(some.model_error) == [0, 1, 2, 5] and list(some.sensitivity) == [(1, 2)]
    assert np.array_equal(some.model_error[5].samples, whole.model_error[5].samples)
    assert some.predictor_error[0].mean[0] == pytest.approx(0.3)
    assert sum(axes.has_data() for axes in plot_predictor(some).axes) == 5
    for formats, message in [([1], "no instructions"), ([], "at least one"), ([7], "0 to 6")]:
        with pytest.raises(ib.InputError, match=message):
            studies.compare_to_predictor(Exact(), two_tasks(), **SIZES, formats=formats)


def test_eq31_has_its_constants():
    class Guessing(Exact):
        def probability(self, prompt):
            return 0.5

    # With no demonstration the wrong mass is 0.6 at most, and q* is 0.06 from one half.
    result = studies.compare_to_predictor(
        Guessing(), COINS, true_task=0, n_demos=[0], n_prompts=1000
    )
    bounds = result.sensitivity_bounds[1, 2]
    assert 2 * 0.6 + 2 * 0.06 < float(bounds["paper"][0]) < 1.35
    assert 0.6 + 2 * 0.06 < float(bounds["sharp"][0]) < 0.75
    assert 0.12 + 2 * 0.06 < float(bounds["tight"][0]) < 0.26


def test_a_model_that_forgets_early_demonstrations_has_both():
    result = studies.compare_to_predictor(Exact(memory=1), two_tasks(), **SIZES, n_prompts=1000)
    # The last demonstration changes with chance 7/8 · 2 · 0.8 · 0.2, and q then moves by 0.36.
    true_gap = 7 / 8 * 0.32 * 0.36 / 2
    assert 0.7 * true_gap < result.order_gap[0][1] < true_gap < result.model_error[0].mean[1]
    assert (list(result.model_error), result.sensitivity) == ([0], {})
    assert len(plot_predictor(result).axes) == 1


def test_an_exact_filter_for_a_hidden_markov_model_has_an_order_gap():
    class Filter(Exact):
        """Bayes's rule, where the coin is swapped before one toss in five."""

        def probability(self, prompt):
            belief, heads = np.full(2, 0.5), np.array([0.8, 0.2])
            for _, y in prompt.demos:
                belief = belief * (heads if y else 1 - heads) @ [[0.8, 0.2], [0.2, 0.8]]
            return belief @ (heads if prompt.answer else 1 - heads) / belief.sum()

    # Two tosses differ with chance 0.32, and a shuffle swaps them half the time.
    orders = [ib.Prompt([(0, a), (0, 1 - a)], 0, 1) for a in (0, 1)]
    true_gap = 0.32 / 2 * np.ptp([Filter().probability(each) for each in orders]) / 2
    result = studies.compare_to_predictor(
        Filter(), two_tasks(), true_task=0, n_demos=[2], n_prompts=1000
    )
    assert 0.5 * true_gap < result.order_gap[0][0] < true_gap
    assert "The last column is the order gap" in str(result)


def test_the_papers_bounds_get_their_best_constants():
    result = studies.compare_to_predictor(Exact(), COINS, true_task=0, n_demos=[60], n_prompts=20)
    decay = np.exp(-60 * 0.6 * np.log(4) / 2)
    assert [float(result.eq117[f][0]) / decay for f in (1, 2)] == pytest.approx([1 / 1.5, 1.5])
    # Twenty samples show no mean below 0.13. The Chernoff bound has r(½) = 0.8.
    mass = result.sensitivity_bounds[1, 2]["paper"][0].terms["demonstrations"].value / 2
    heads = np.arange(61)
    true_mass = binom.pmf(heads, 60, 0.8) @ (1 / (1 + 4.0 ** (2 * heads - 60) / 1.5))
    assert true_mass < mass <= 1.5**0.5 * 0.8**60 / 2


def test_an_instruction_moves_with_its_demonstration():
    seen = []

    class Watching(Exact):
        def log_prob(self, prompts):
            seen.extend(prompt for prompt in prompts if prompt.instructions)
            return np.zeros(len(prompts))

    model = ib.TaskModel.arithmetic(noise=0.2)
    studies.compare_to_predictor(Watching(), model, true_task=0, n_demos=[6], n_prompts=1)
    orders = {tuple(zip(p.demos, p.instructions, strict=False)) for p in seen}
    assert len(orders) == 4  # formats 5 and 6, as drawn and shuffled
    assert len({tuple(sorted(order)) for order in orders}) == 2


@pytest.mark.parametrize("change", [{"true_task": 7}, {"n_demos": []}, {"n_prompts": 10**8}])
def test_bad_input(change):
    with pytest.raises(ib.InputError):
        studies.compare_to_predictor(Exact(), COINS, **SIZES | change)


def test_the_command_builds_rival_tasks_from_files(tmp_path, monkeypatch, capsys):
    pytest.importorskip("torch")
    from tests.tiny_models import tiny_model, tokenizer

    monkeypatch.chdir(tmp_path)
    tiny_model("llama").save_pretrained("model")
    tokenizer().save_pretrained("model")
    (tmp_path / "past.csv").write_text("input,output\ngo,went\nsee,saw\n")
    (tmp_path / "copy.csv").write_text("input,output\nsee,see\ngo,go\n")
    small = ["--model=model", "--n-demos", "0", "--n-prompts=2"]
    files = ["bayes", "past.csv", "copy.csv", *small]
    assert main([*files, "--instruction=past=Past:"]) == 2
    assert "'copy' has none" in capsys.readouterr().err
    wordings = ["--instruction=past=Past:", "--instruction=copy=Copy:"]
    assert main([*files, *wordings, "--noise=0", "--json", "--plot=p.png"]) == 0
    errors = [row["predictor_error"] for row in json.loads(capsys.readouterr().out)["formats"]]
    assert errors == pytest.approx([0.1, 0.9] * 3)
    assert main(["bayes", *small]) == 0
    assert main(["bayes", "past.csv", *small]) == 2


@pytest.mark.parametrize(
    ("size", "delta", "rank"), [(9, 0.3, 7), (99, 0.1, 90), (100, 0.1, 91), (8, 0.1, np.inf)]
)
def test_the_conformal_rank(size, delta, rank):
    bound = ib.conformal_bound(np.arange(size, 0, -1), delta=delta)
    assert rank <= bound.value == pytest.approx(rank)
