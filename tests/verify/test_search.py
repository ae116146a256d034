import dataclasses
import json
import math
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import iclbounds as ib
from iclbounds import verify
from iclbounds.cli import main
from iclbounds.verify import strategies
from iclbounds.verify.catalogue.standings import STANDINGS

ATTAINED = [
    "remez-sharp",
    "chebyshev-sharp",
    "bernstein-pointwise",
    "markov-ball",
    "lipschitz",
    "chain",
    "chain-reversed",
    "drift",
    "padding-sharp",
    "gradient-sharp",
    "chain-product",
    "cube-lipschitz",
    "conformal",
    "bernstein-cube",
    "appending",
    "greedy-chain",
    "padding",
    "padding-count",
    "convergence-sharp",
    "learned-predictor-repaired",
    "odds",
    "odds-sharp",
    "gradient-varying-repaired",
    "inner-ball",
    "outer-ball-lipschitz",
]
FALSE_SOURCES = [
    "Lemma E.4",
    "Lemma G.2, Eq. 167",
    "Theorem 2.3, Eq. 4",
    "sketch, Eq. 10",
    "Eq. 78",
]


def claim(**changes):
    given = {"source": "", "statement": "", "premises": {"x": strategies.numbers(1, 4)}}
    return verify.Claim("mine", **{**given, "left": lambda x: x, "right": lambda x: 4, **changes})


def scaled(name, factor):
    (original,) = verify.claims(name)
    return dataclasses.replace(original, right=lambda **case: factor * original.right(**case))


@pytest.mark.slow
def test_the_command_finds_every_expected_verdict_and_leaves_no_file(tmp_path):
    command = [sys.executable, "-m", "iclbounds", "verify", "--json", "--examples", "40"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert list(tmp_path.iterdir()) == []
    results = json.loads(done.stdout)["claims"]
    assert len(results) >= 30
    for source in FALSE_SOURCES:
        assert [r["verdict"] for r in results if source in r["source"]] == ["refuted"]
    for result in results:
        if result["method"] == "search":
            assert result["rechecked"], result
            assert (float(result["ratio"]) > 1 + 1e-9) == (result["verdict"] == "refuted")


@pytest.mark.parametrize("name", ATTAINED)
@pytest.mark.slow
def test_a_right_side_a_hundredth_too_small_is_refuted_by_search(name):
    result = verify.check(scaled(name, 0.99), witnesses=False)[name]
    assert (result.verdict, result.rechecked) == ("refuted", True)


def test_a_wrong_constant_in_eq117_is_refuted_where_its_sides_are_tiny():
    result = verify.check(scaled("convergence", 0.99), examples=1)["convergence"]
    assert result.verdict == "refuted"
    assert float(result.left) < 1e-12


@pytest.mark.parametrize("name", ["convergence", "convergence-sharp", "inner-ball"])
@pytest.mark.slow
def test_a_wrong_rate_is_refuted(name):
    (original,) = verify.claims(name)

    def too_fast(**case):
        n_demos = len(case["prompt"].demos) if "prompt" in case else case["n"]
        return original.right(**case) * math.exp(-0.01 * n_demos)

    assert verify.check(dataclasses.replace(original, right=too_fast))[name].verdict == "refuted"


@pytest.mark.parametrize(
    "name",
    ["order-gap", "cube-sharp", "burn-in", "demos-needed", "finite-sample", "mean", "quantile"],
)
def test_the_statistical_checks_can_fail(name):
    assert verify.check(scaled(name, 0.05))[name].verdict == "refuted"


@pytest.mark.parametrize("seed", range(3))
def test_the_search_alone_refutes_lemmas_e4_and_g2(seed):
    report = verify.check("Lemma E.4", "markov-diameter", witnesses=False, seed=seed)
    assert [result.verdict for result in report.values()] == ["refuted"] * 2


def test_a_counterexample_is_shrunk():
    result = verify.check(claim(right=lambda x: Fraction(5, 2)))["mine"]
    assert (result.verdict, result.witness) == ("refuted", {"x": 2.5625})


def test_rounding_refutes_nothing():
    noisy = claim(left=lambda x: 1e17 - (1e17 - 9 * x), right=lambda x: 9 * x)
    assert noisy.left(1.0) > noisy.right(1.0)
    result = verify.check(noisy, examples=150)["mine"]
    assert (result.verdict, result.ratio) == ("held", 1)


@pytest.mark.parametrize("left", [lambda x: np.exp(x), lambda x: math.exp(x)])
def test_a_float_only_refutation_says_so(left):
    report = verify.check(claim(left=left))
    assert "NOT RECHECKED" in str(report)
    assert not report.as_expected


def test_a_witness_is_evaluated_and_not_believed():
    assert (
        verify.check(claim(witnesses=[{"x": 2.0}], expected="refuted", examples=9))["mine"].verdict
        == "held"
    )
    assert verify.check(claim(witnesses=[{"x": 5.0}], examples=9))["mine"].verdict == "refuted"


def test_a_false_identity_is_refuted():
    (original,) = verify.claims("softmax-gradient")
    x = sympy.Symbol("x", positive=True)
    broken = dataclasses.replace(original, sides=lambda: [((x + 1) ** 2, x**2 + 1)])
    assert verify.check(broken)[original.name].verdict == "refuted"


def test_a_seed_repeats_and_the_text_says_what_held_means(capsys):
    for _ in range(2):
        assert main(["verify", "remez", "--examples", "20", "--seed", "3"]) == 0
    text = capsys.readouterr().out
    assert text[: len(text) // 2] == text[len(text) // 2 :]
    assert "no proof" in text


def test_a_surprise_exits_with_1_and_bad_input_with_2(capsys):
    assert main(["verify", "step-bound", "--no-witnesses", "--examples", "1"]) == 1
    assert main(["verify", "remes"]) == 2
    assert "'remez'" in capsys.readouterr().err
    assert main(["verify", "--examples", "0"]) == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"left": lambda x: math.nan}, "must be one number"),
        ({"premises": st.integers()}, "dicts of keyword arguments"),
        ({"premises": {"x": 1}}, "Hypothesis strategy"),
        ({"premises": {"x": st.nothing()}}, "no example meets"),
    ],
)
def test_a_broken_claim_is_an_error_and_never_held(changes, message):
    with pytest.raises(ib.InputError, match=message):
        verify.check(claim(**changes))


@given(st.data(), st.booleans(), st.integers(1, 6))
def test_drawn_prompts_have_their_format(data, noise_free, format):
    model = data.draw(strategies.task_models(noise_free=noise_free))
    prompt = data.draw(strategies.prompts(model, format))
    assert model.format_of(prompt, true_task=0) == format
    assert model.posterior(prompt).log_probs[0] > -math.inf


@given(strategies.polynomials(), strategies.interval_unions())
def test_a_polynomials_maximum_is_that_of_a_fine_grid(p, pieces):
    grid = np.concatenate([np.linspace(*piece, 2001) for piece in pieces])
    assert float(p.maximum(pieces)) == pytest.approx(abs(p(grid)).max(), abs=1e-5)


def test_a_false_statement_is_refuted_and_a_true_one_is_not():
    expected = {each.name: each.expected for each in verify.claims()}
    verdicts = {"true": "held", "false": "refuted"}
    for name, (standing, condition) in STANDINGS.items():
        assert verdicts.get(standing, expected[name]) == expected[name], name
        assert (condition is None) == (standing in verdicts)


def test_a_refuted_claim_may_be_of_a_statement_that_is_true_with_a_condition():
    result = verify.check("step-bound")["step-bound"]
    assert (result.verdict, result.standing) == ("refuted", "true with a condition")
    assert verify.check(scaled("step-bound", 2))["step-bound"].standing is None
