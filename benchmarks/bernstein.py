"""Bernstein polynomials against their peers, on one core."""

from functools import partial

import bezier
import numpy as np
from scipy.interpolate import BPoly, NdBSpline

import iclbounds as ib
from benchmarks import _peers
from benchmarks._timing import COMPARISON, best_times, compare, header, print_shares, row, verdict

POINTS = 10**5


def line_peer(values):
    """Return the peer's name, its function, the points that it can afford, and our target."""
    n = len(values) - 1
    if n == 8:
        curve = bezier.Curve(np.asfortranarray(values[None]), n)
        return "`bezier`", lambda x: curve.evaluate_multi(x)[0], POINTS, 5
    if n <= 512:
        return "SciPy's `BPoly`", BPoly(values[:, None], [0, 1]), 10**4, 150 if n == 64 else 300
    return "`binom.pmf` in a window", partial(_peers.binom_pmf, values), 500, 400


def run():
    rng = np.random.default_rng(0)
    x, work = rng.random(POINTS), {}
    header("Bernstein polynomials at 10⁵ points, time a point", *COMPARISON)
    for n in (8, 64, 512, 10**4, 10**6):
        p, name = ib.Bernstein(rng.uniform(-1, 1, n + 1)), f"Degree {n:,}"
        ours, rounds = partial(p, x, workers=1), 60 if n == 8 else 7
        peer_name, peer, some, target = line_peer(p.values)
        options = {"tolerance": 1e-11, "rounds": rounds}
        time = compare(
            name,
            peer_name,
            ours,
            partial(peer, x[:some]),
            target=target,
            per=(POINTS, some),
            **options,
        )
        tuned = _peers.numpy_horner if n <= 64 else _peers.numpy_buckets
        compare(
            name,
            "our best NumPy",
            ours,
            partial(tuned, p.values, x),
            per=(POINTS, POINTS),
            **options,
        )
        # Above degree 128 a point sums the weighted values and the weights, over its window.
        terms = n + 1 if n <= 128 else 2 * np.mean([_peers.window(n, u).size for u in x[:1000]])
        work[name] = terms, time

    p, points = ib.Bernstein(rng.uniform(-1, 1, (33, 33, 33))), rng.random((POINTS, 3))
    ours, name = partial(p, points, workers=1), "k = 3, degree 32"
    spline = NdBSpline((np.repeat([0.0, 1.0], 33),) * 3, p.values, 32)
    time = compare(
        name,
        "`NdBSpline`",
        ours,
        partial(spline, points[:2000]),
        tolerance=1e-12,
        target=50,
        per=(POINTS, 2000),
    )
    compare(
        name,
        "our best NumPy",
        ours,
        partial(_peers.numpy_tensor, p.values, points),
        tolerance=1e-12,
        per=(POINTS, POINTS),
    )
    work[name] = 33**3, time
    # The product alone, on blocks that stay in the cache, in whichever direction is faster.
    matrix, wide, narrow = p.values.reshape(-1, 33), rng.random((125, 33**2)), rng.random((125, 33))
    _, (whole, *products) = best_times(
        ours,
        lambda: all((wide @ matrix).size for _ in range(POINTS // 125)),
        lambda: all((narrow @ matrix.T).size for _ in range(POINTS // 125)),
    )
    slower = whole / min(products)
    cells = [f"{1e9 * t / POINTS:,.0f} ns" for t in (whole, min(products))]
    row(
        name,
        "its matrix product alone",
        *cells,
        f"{slower:.2f}× slower",
        verdict(slower <= 1.5, "1.5×"),
    )
    print_shares(work)
