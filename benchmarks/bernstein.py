"""Bernstein polynomials against their peers, on one core."""

import numpy as np
from scipy.interpolate import BPoly

import iclbounds as ib
from benchmarks._timing import COMPARISON, compare, header


def run():
    rng = np.random.default_rng(0)
    x = rng.random(10**5)
    header("Bernstein polynomials, a point", *COMPARISON)
    for n, target in ((64, 150), (512, 300)):
        p = ib.Bernstein(rng.uniform(-1, 1, n + 1))
        peer = BPoly(p.values[:, None], [0, 1])
        compare(
            f"Degree {n}",
            "SciPy's `BPoly`",
            lambda p=p: p(x, workers=1),
            lambda peer=peer: peer(x[: 10**4]),
            tolerance=1e-12,
            target=target,
            per=(x.size, 10**4),
        )
