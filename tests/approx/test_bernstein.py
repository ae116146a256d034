import os
import pickle
import shutil
from fractions import Fraction
from math import comb
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BPoly

import iclbounds as ib
from iclbounds import Bernstein, InputError
from iclbounds.approx import _line
from iclbounds.approx._panels import Panels
from tests.support import bernstein_sum, reference, run_python

FUNCTIONS = {
    "abs(t-0.3)": lambda t: np.abs(t - 0.3),
    "t^2": lambda t: t**2,
    "max(0,t-0.5)": lambda t: np.maximum(0, t - 0.5),
    "sqrt(t)": np.sqrt,
    "exp(t)": np.exp,
}


@reference("bernstein")
def test_reference(given, expected):
    p = Bernstein.from_function(FUNCTIONS[given["f"]], given["n"])
    # Only the tail value 9.6e-23 needs the absolute tolerance: it lies outside the window.
    assert p(given["t"]) == pytest.approx(float(expected["value"]), rel=1e-13, abs=1e-22)


@pytest.mark.parametrize(("n", "exact"), [(40, Fraction(43, 640)), (1500, Fraction(501, 8000))])
def test_binomials_do_not_overflow(n, exact):
    assert Bernstein((np.arange(n + 1) / n) ** 2)(0.25) == pytest.approx(float(exact), abs=1e-15)


@pytest.mark.parametrize("n", [0, 1, 2, 7, 8, 64, 128, 129, 512, 10**4, 10**6])
def test_accuracy_on_noise_and_steps(n):
    rng = np.random.default_rng(n)
    # Beside the range's ends: either side of ½ and of a bucket's edge at degree 10⁶.
    edges = [1e-308, 5e-324, 1 - 2**-53, 0.5, 0.5 + 2**-53, 0.25, 0.25 - 2**-54]
    x = np.concatenate([edges, rng.random(3 if n > 10**4 else 20)])
    noise = rng.uniform(-1, 1, n + 1)
    p = Bernstein(noise)
    assert (p(0), p(1)) == (noise[0], noise[-1])
    for point, value in zip(x, p(x), strict=True):
        assert abs(value - bernstein_sum(noise, point)) < 1e-13 * np.abs(noise).max()
    for point in x:  # a step at the mode is the most sensitive to the rounding of x
        step = np.where(np.arange(n + 1) > n * point, 1.0, -1.0)
        assert abs(Bernstein(step)(point) - bernstein_sum(step, point)) < 1e-13


@given(
    st.lists(st.integers(-9, 9), min_size=1, max_size=160),
    st.fractions(0, 1, max_denominator=64).map(float),
)
def test_agrees_with_exact_fractions(values, x):
    n, t = len(values) - 1, Fraction(x)
    exact = sum(v * comb(n, k) * t**k * (1 - t) ** (n - k) for k, v in enumerate(values))
    assert Bernstein(values)(x) == pytest.approx(float(exact), abs=1e-13 * max(map(abs, values)))


@pytest.mark.parametrize("n", [100, 5000])
@pytest.mark.parametrize("scale", [1.7e308, 1e-300])
def test_extreme_values(n, scale):
    line = Bernstein(np.linspace(-1, 1, n + 1) * scale)
    assert line([0.125, 0.75]) / scale == pytest.approx([-0.75, 0.5], abs=1e-13)


@pytest.mark.parametrize("n", [9, 700])
def test_a_value_depends_on_neither_workers_nor_neighbours(n):
    rng = np.random.default_rng(0)
    p, x = Bernstein(rng.normal(size=n + 1)), rng.random(150_001)
    values = p(x, workers=1)
    assert np.array_equal(values, p(x, workers=3))
    assert values[::9000].tolist() == [p(point) for point in x[::9000]]
    squares = Bernstein.from_function(np.square, n)
    assert np.abs(squares(x) - (x**2 + x * (1 - x) / n)).max() < 1e-13


def test_shapes():
    p = Bernstein([0, 1])
    x = np.random.default_rng(0).random((3, 4)).astype(np.float32).T
    assert p(x) == pytest.approx(x)
    assert p([]).shape == (0,)
    assert isinstance(p(Fraction(1, 2)), float)
    assert p.on_grid([0.25, 1]).tolist() == [0.25, 1]
    assert pickle.loads(pickle.dumps(p))(0.25) == 0.25
    assert Bernstein.from_function(lambda t: 2.0, 3)(0.3) == 2


def test_derivative():
    values = np.random.default_rng(1).normal(size=12)
    x = np.linspace(0, 1, 9)
    peer = BPoly(values[:, None], [0, 1]).derivative(2)
    assert Bernstein(values).derivative().derivative()(x) == pytest.approx(peer(x))
    assert Bernstein([3.0]).derivative()(0.5) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Bernstein([]), "an entry"),
        (lambda: Bernstein([0, np.nan]), "finite, got nan at index 1"),
        (lambda: Bernstein([1j, 2]), "real number"),
        (lambda: Bernstein(["1", "2"]), "real number"),
        (lambda: Bernstein(np.ma.masked_equal([1, 2], 2)), "masked"),
        (lambda: Bernstein([0, 1])(1.0000001), r"x must be in \[0, 1\]"),
        (lambda: Bernstein([0, 1])([0.5, np.nan]), "nan"),
        (lambda: Bernstein([0, 1])(0.5, workers=0), "workers"),
        (lambda: Bernstein([0, 1]).derivative(1), "axis"),
        (lambda: Bernstein([-1e308, 1e308]).derivative(), "derivative"),
        (lambda: Bernstein.from_function(np.sin, 0), "degree"),
        (lambda: Bernstein.from_function(np.sin, 2.5), "whole number"),
        (lambda: Bernstein.from_function(np.sin, 10**12), "limit"),
        (lambda: Bernstein.from_function(lambda t: t[:1], 3), "one value for each point"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_then_a_fork():
    code = """
import multiprocessing, numpy as np, iclbounds as ib
p, x = ib.Bernstein(np.sin(np.arange(300))), np.linspace(0, 1, 300_000)
def total(): return p(x, workers=2).sum()
before = total()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(total).get(60) == before)
"""
    assert run_python(code) == "True"


@pytest.mark.slow
def test_runs_with_no_place_for_the_compiled_cache(tmp_path):
    package = tmp_path / "iclbounds"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(ib.__file__).parent, package, ignore=ignore)
    # A file where each folder should go stops even root from writing.
    blocked = tmp_path / "home"
    for file in (blocked, package / "approx" / "__pycache__"):
        file.touch()
    names = ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR")
    env = {**os.environ, "PYTHONPATH": str(tmp_path), **dict.fromkeys(names, str(blocked))}
    code = "import iclbounds as ib; print(ib.__file__, ib.Bernstein([0, 1, 0])([0.5] * 10**5)[0])"
    assert run_python(code, env=env) == f"{package / '__init__.py'} 0.5"


@pytest.mark.parametrize("n", [0, 5, 64, 65, 128, 129, 700, 30_000])
def test_the_kernels_and_their_plain_references_give_the_same_bits(n, monkeypatch):
    rng = np.random.default_rng(n)
    values = rng.normal(size=n + 1)
    x = np.concatenate([[0, 1, 0.5, 1e-300, 1 - 1e-9, 0.1 / (n + 1)], rng.random(20)])
    found = []
    for is_large in (False, True):
        monkeypatch.setattr(_line, "wants_kernels", lambda *_, answer=is_large: answer)
        found.append(Bernstein(values)(x).tolist())
    assert found[0] == found[1]


@pytest.mark.parametrize("n", [65, 2000])
def test_accuracy_at_the_edges_of_panels(n):
    count, values = Panels(n).count, np.random.default_rng(0).choice([-1.0, 1.0], n + 1)
    edges = (np.array([1, 2, 3, count // 2, count - 1, count]) / count) ** 2 / 2
    for point in np.concatenate([edges, np.nextafter(edges, 0), 1 - edges]):
        assert abs(Bernstein(values)(point) - bernstein_sum(values, point)) < 2e-14


def test_small_jobs_import_no_compiler():
    code = """
import sys, numpy as np, iclbounds as ib
x = np.linspace(0, 1, 500)
ib.Bernstein(np.arange(9))(x), ib.Bernstein(np.arange(513))(x), ib.Bernstein(np.arange(10**6))(0.3)
ib.Bernstein(np.eye(4))([0.5, 0.2]), ib.Bernstein(np.eye(200)).on_grid([0.5], [0.1, 1])
ib.TaskModel.arithmetic(noise=0.5).simulate(6, true_task=0, n_demos=20, n_prompts=100)
ib.mean_bound(x, delta=0.05, sharp=True)
print("numba" in sys.modules)
"""
    assert run_python(code) == "False"


@pytest.mark.slow
def test_a_cached_kernel_follows_a_change_in_another_file(tmp_path):
    header = "from iclbounds.core.jit import kernel\n"
    caller = "from callee import inner\n@kernel\ndef outer(x):\n    return inner(x)\n"
    (tmp_path / "caller.py").write_text(header + caller)
    code = f"import sys; sys.path.append({str(tmp_path)!r}); from caller import outer\n"
    code += "print(outer(1), sum(outer.stats.cache_hits.values()))"
    for factor, cache_hits in [(2, 0), (2, 1), (30, 0)]:
        callee = f"@kernel\ndef inner(x):\n    return {factor} * x\n"
        (tmp_path / "callee.py").write_text(header + callee)
        assert run_python(code) == f"{factor} {cache_hits}"
