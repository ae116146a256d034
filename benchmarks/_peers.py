"""The peers that have to be written out: windowed SciPy, and the fastest NumPy that we know."""

import math

import numpy as np
from scipy import special, stats

BLOCK = 8192


def window(n, low, high=None):
    """Return the indices within 8.3 standard deviations and 22 terms of the mode."""
    high = low if high is None else high
    reach = 8.3 * math.sqrt(n * max(low * (1 - low), high * (1 - high))) + 22
    return np.arange(max(0, int(n * low - reach)), min(n, int(n * high + reach) + 1) + 1)


def binom_pmf(values, x):
    n = len(values) - 1
    windows = [window(n, point) for point in x]
    return [stats.binom.pmf(k, n, point) @ values[k] for k, point in zip(windows, x, strict=True)]


def numpy_horner(values, x):
    """Horner's rule in the odds, in place and in blocks that fit the cache."""
    n, out = len(values) - 1, np.empty_like(x)
    scaled = values * special.comb(n, np.arange(n + 1))
    for start in range(0, x.size, 4 * BLOCK):
        points = x[start : start + 4 * BLOCK]
        for half, table in ((points <= 0.5, scaled[::-1]), (points > 0.5, scaled)):
            places = np.flatnonzero(half)
            u = np.minimum(points[places], 1 - points[places])
            odds, total = u / (1 - u), np.full_like(u, table[0])
            for coefficient in table[1:]:
                total *= odds
                total += coefficient
            out[start + places] = total * (1 - u) ** n
    return out


def powers(x, count):
    out = np.empty((count, x.size))
    out[0] = 1
    done = 1
    while done < count:
        np.multiply(out[: min(done, count - done)], out[done - 1] * x, out=out[done : 2 * done])
        done *= 2
    return out


def numpy_buckets(values, x):
    """One table of weights for nearby points, applied to their powers by a matrix product."""
    n, out, u = len(values) - 1, np.empty_like(x), np.minimum(x, 1 - x)
    bucket = (2 * np.sqrt(n * u).astype(np.int16) + (x > 0.5)).astype(np.int16)
    order = np.argsort(bucket, kind="stable")
    for places in np.split(order, np.flatnonzero(np.diff(bucket[order])) + 1):
        root, mirrored = divmod(int(bucket[places[0]]), 2)
        anchor = (root + 1) ** 2 / n
        k, odds = window(n, root**2 / n, anchor), anchor / (1 - anchor)
        side = math.isqrt(k.size) + 1
        table = np.zeros((2, side * side))
        table[0, 0] = 1
        np.cumprod(odds * (n - k[:-1]) / k[1:], out=table[0, 1 : k.size])
        table[1, : k.size] = table[0, : k.size] * values[n - k if mirrored else k]
        ratio = u[places] / (1 - u[places]) / odds
        low = powers(ratio, side)
        inner = (table.reshape(-1, side) @ low).reshape(2, side, -1)
        bottom, top = np.einsum("sap,ap->sp", inner, powers(low[-1] * ratio, side))
        out[places] = top / bottom
    return out


def numpy_tensor(values, points):
    """Three axes of one degree: a matrix product on two of them, in blocks."""
    size, out = len(values), np.empty(len(points))
    binomials = special.comb(size - 1, np.arange(size))[:, None]
    for start in range(0, len(points), 256):
        part = points[start : start + 256].T
        a, b, c = (binomials * powers(x, size) * powers(1 - x, size)[::-1] for x in part)
        inner = (values.reshape(-1, size) @ c).reshape(size, size, -1)
        out[start : start + 256] = np.einsum("ip,ip->p", np.einsum("ijp,jp->ip", inner, b), a)
    return out


def numpy_simulation(model, n_demos, n_prompts, seed, *, tuned):
    """`simulate` for task 0 without instructions, on its random streams, so that results agree.

    Tuned, it keeps tasks on the first axis and shares one exponential between both results.
    """
    joint = (model.inputs[:, :, None] * model.outputs).reshape(len(model.prior), -1)
    ratios, cumulative = np.log(joint / joint[0]), np.cumsum(joint[0])[:-1]
    entropy = np.random.default_rng(seed).integers(2**63, size=2).tolist()
    error, log_wrong_mass = np.empty((2, n_prompts, n_demos + 1))
    chunk = 2**17 // (n_demos + 1)
    for start in range(0, n_prompts, chunk):
        stream = np.random.default_rng([*entropy, start])
        size = min(chunk, n_prompts - start)
        x, y = np.divmod(np.searchsorted(cumulative, stream.random(size)), model.outputs.shape[2])
        pairs = np.searchsorted(cumulative, stream.random((size, n_demos)))
        first = np.log(model.prior[:, None] * model.inputs[:, x])
        logs = np.concatenate([first[..., None], ratios.take(pairs, axis=1)], axis=2).cumsum(axis=2)
        gaps, rows = model.outputs[:, x, y] - model.outputs[0, x, y], slice(start, start + size)
        if tuned:
            top = logs[1:].max(axis=0)
            weights = np.exp(np.maximum(logs[1:] - top, -700, out=logs[1:]), out=logs[1:])
            total = weights.sum(axis=0)
            log_wrong_mass[rows] = -np.logaddexp(0, logs[0] - top - np.log(total))
            moved = np.einsum("tpn,tp->pn", weights, gaps[1:])
            error[rows] = np.abs(moved) / total * np.exp(log_wrong_mass[rows])
        else:
            logs -= special.logsumexp(logs, axis=0)
            log_wrong_mass[rows] = special.logsumexp(logs[1:], axis=0)
            error[rows] = np.abs(np.einsum("tpn,tp->pn", np.exp(logs), gaps))
    return error, log_wrong_mass
