"""Studies and chains on any scorer, none of which needs torch."""

import math
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import iclbounds as ib
from iclbounds import studies
from iclbounds.adapters import FunctionModel
from iclbounds.plot import plot_curves
from tests.support import n_answers, run_python, without

TASK = [(f"x{i}", f"y{i}") for i in range(20)]
FEW = {"n_prompts": 20, "n_other": 1, "n_demos": [0, 1, 4], "correct": "Do.", "incorrect": "No."}


def learns(pairs):
    return [math.log(1 - 0.5 ** context.count("->")) for context, _ in pairs]


class Bare:
    metadata = {}  # noqa: RUF012

    def log_prob(self, prompts):
        return [math.log(1 - 0.5 ** (1 + len(prompt.demos))) for prompt in prompts]


@pytest.mark.parametrize("scorer", [Bare(), FunctionModel(learns, name="learns")])
def test_log_prob_alone_gives_a_study_that_says_what_it_left_out(scorer, tmp_path):
    study = studies.run_study(scorer, TASK, **FEW, candidates={"a": TASK[:1], "b": TASK[1:5]})
    assert study.loss[2].mean == pytest.approx([1 / 2, 1 / 4, 1 / 32])
    assert [row["mean"] for row in study.tables["candidates"]] == pytest.approx([1 / 32, 1 / 4])
    studies.write_report(study, tmp_path / "r.html")
    for table in ("gradients", "tokens", "paths"):
        assert table not in study.tables
        assert f"The table of {table} is left out" in (tmp_path / "r.html").read_text()
    studies.write_study(study, tmp_path / "s.json")
    assert studies.read_study(tmp_path / "s.json") == study


@pytest.mark.parametrize("option", ["n_gradients", "n_paths"])
def test_what_was_asked_for_and_cannot_be_given_is_refused_before_any_work(option):
    never = FunctionModel(lambda pairs: pytest.fail("it was asked"), name="never")
    with pytest.raises(ib.InputError, match=f"has no method .* With {option}=0"):
        studies.run_study(never, TASK, **FEW, candidates={"a": TASK[:1]}, **{option: 1})


@pytest.mark.slow
def test_a_study_is_killed_and_resumes_without_torch(tmp_path):
    program = without("torch", "transformers", "tokenizers", "openai") + (
        "import math, os, sys\n"
        "from iclbounds import studies\n"
        "from iclbounds.adapters import FunctionModel\n"
        "calls = []\n"
        "def score(pairs):\n"
        "    calls.append(len(pairs))\n"
        "    if len(calls) == 4 and 'kill' in sys.argv: os.kill(os.getpid(), 9)\n"
        "    return [math.log(1 - 0.5 ** context.count('->')) for context, _ in pairs]\n"
        f"study = studies.run_study(FunctionModel(score, name='f'), {TASK}, **{FEW}, "
        "checkpoint='c.jsonl')\n"
        "studies.write_report(study, 'r.html')\n"
        "print(sum(calls), study.loss[1].mean.round(5).tolist())"
    )
    assert subprocess.run([sys.executable, "-c", program, "kill"], cwd=tmp_path).returncode == -9
    kept = n_answers(tmp_path / "c.jsonl")
    n_asked, means = run_python(program, cwd=tmp_path).split(" ", 1)
    n_probed = int(n_asked) - (n_answers(tmp_path / "c.jsonl") - kept)
    assert kept >= 2 * 48
    assert means == "[0.5, 0.25, 0.03125]"
    assert 60 <= n_probed <= 64


def test_the_text_that_a_function_gets():
    seen = []
    options = {"template": "Q: {x}\nA:  {y}", "separator": "\n\n", "stop": "\n"}
    model = FunctionModel(
        lambda pairs: seen.extend(pairs) or [-1] * len(pairs), name="f", **options
    )
    prompt = ib.Prompt([("a", "b")], "c", ("d", "e"))
    assert model.log_prob(prompt) == -1
    assert seen == [("Q: a\nA:  b\n\nQ: c\nA:", "  d; e\n")]
    assert model.render(prompt) == "".join(seen.pop())
    model.step_errors([prompt])
    assert [(context[-4:], step) for context, step in seen] == [("c\nA:", "  d;"), ("  d;", " e\n")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"separator": "\n\n"}, "set stop="),
        ({"template": "{x} -> {y}\n"}, "set stop="),
        ({"chat": "turns"}, "no tokenizer"),
        ({"system": "Be brief."}, "no tokenizer"),
        ({"bos": True}, "needs a tokenizer"),
        ({"name": ""}, "name must be"),
        ({"score": 3}, "must be a function"),
    ],
)
def test_what_needs_a_tokenizer_is_refused(options, message):
    with pytest.raises(ib.InputError, match=message):
        FunctionModel(**{"score": learns, "name": "f"} | options)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ([0.9, 0.8], "at most 0; got 0.9"),
        ([-1, math.nan], "got nan"),
        ([-1], "must return 2"),
        (None, "must return 2"),
        ([[-1, -2], [-1, -2]], "must return 2"),
    ],
)
def test_what_is_no_log_probability_is_refused(result, message):
    class Wrong(Bare):
        def log_prob(self, prompts):
            return result

    for scorer in (Wrong(), FunctionModel(lambda pairs: result, name="f")):
        with pytest.raises(ib.InputError, match=message):
            studies.run_study(scorer, TASK)


def test_a_bare_function_is_pointed_to_function_model():
    with pytest.raises(ib.InputError, match="wrap a function in FunctionModel"):
        studies.run_study(learns, TASK)


def test_another_name_does_not_resume(tmp_path):
    studies.run_study(FunctionModel(learns, name="a"), TASK, **FEW, checkpoint=tmp_path / "c")
    with pytest.raises(ib.InputError, match="model was 'a' and is now 'b'"):
        studies.run_study(FunctionModel(learns, name="b"), TASK, **FEW, checkpoint=tmp_path / "c")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_scorer_travels_to_other_processes_if_it_can():
    from tests.studies import test_scorers as importable

    model = FunctionModel(importable.learns, name="f")
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        study = studies.run_study(model, TASK, **FEW, executor=pool)
        with pytest.raises(ib.InputError, match="cannot be sent to other processes"):
            studies.run_study(FunctionModel(lambda pairs: [], name="f"), TASK, executor=pool)
    assert study == studies.run_study(model, TASK, **FEW)


# A step is its own probability. Greedy decoding gives those from 0.4 on.
CHAINS = [
    ib.Prompt([], f"q{i}", steps)
    for i, steps in enumerate([(0.9, 0.9)] * 70 + [(0.9, 0.45)] * 20 + [(0.1, 0.9)] * 10)
]


def by_text(pairs):
    return [math.log(float(step.strip(" ;\n"))) for _, step in pairs]


def with_flags(pairs):
    return [(value, value >= math.log(0.4)) for value in by_text(pairs)]


class WholeChains(Bare):
    def log_prob(self, prompts):
        return [np.log(prompt.answer).sum() for prompt in prompts]


@pytest.mark.parametrize(
    ("scorer", "rates", "wrong"),
    [
        (FunctionModel(with_flags, name="f"), [0.1, 0], 10),
        (FunctionModel(by_text, name="f"), [0.1, 0.2], 30),
        (WholeChains(), [0.3, 0.3], 30),
    ],
)
def test_a_chains_errors_are_exact_or_overstated_and_say_which(scorer, rates, wrong):
    result = studies.chain_guarantee(scorer, CHAINS)
    limit = stats.binomtest(wrong, 100, alternative="less").proportion_ci(0.95).high
    assert result.step_rates == pytest.approx(rates)
    assert result.bound.value == pytest.approx(limit)
    assert ("one half or less is counted as wrong" in str(result)) == (wrong > 10)
    assert f"final answer was wrong on at most {wrong}%" in str(result)
    with pytest.raises(ib.InputError, match="has no method generate"):
        studies.compare_chains(scorer, {"a": CHAINS}, direct=CHAINS)


def test_a_chain_resumes_from_its_own_checkpoint_only(tmp_path, monkeypatch):
    monkeypatch.setattr("iclbounds.runs.probe.MOST_PROBES", 0)  # which leaves one of each kind
    file, asked = tmp_path / "c", []

    class Stopping(WholeChains):
        def log_prob(self, prompts):
            asked.append(len(prompts))
            if len(asked) == 3:
                raise KeyboardInterrupt
            return super().log_prob(prompts)

    with pytest.raises(KeyboardInterrupt):
        studies.chain_guarantee(Stopping(), CHAINS, checkpoint=file)
    resumed = studies.chain_guarantee(Stopping(), CHAINS, checkpoint=file)
    assert resumed.error == 0.3
    assert sum(asked[3:]) <= 100 - 32 + 3  # what was left, and the probe
    with pytest.raises(ib.InputError, match="other settings"):
        studies.chain_guarantee(WholeChains(), CHAINS[::-1], checkpoint=file)
    with pytest.raises(ib.InputError, match="other settings"):
        studies.run_study(Bare(), TASK, checkpoint=file)


def test_a_curve_from_anywhere_is_sorted_checked_and_drawn():
    scores = pd.DataFrame({0: [1.0] * 50, 8: [0.0] * 50})
    curve = studies.Curve([8, 0], scores, 0.05)
    assert (curve.n_demos, curve.mean.tolist(), curve.under_from(0.2)) == ((0, 8), [1, 0], 8)
    assert curve.bounds.value[1] >= 1 - 0.025 ** (1 / 50)
    assert plot_curves({"mine": curve}).axes[0].lines[0].get_ydata().tolist() == [1, 0]
    for sizes, samples in [
        ([0, 0], [[0, 0]]),
        ([0, 1], [[0, 2]]),
        ([0, 1], [0, 1]),
        ([0], [[0, 1]]),
    ]:
        with pytest.raises(ib.InputError):
            studies.Curve(sizes, samples, 0.05)
