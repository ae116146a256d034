"""Times our code and a peer in turn, and checks that they agree."""

import time

import numpy as np


def best_times(*calls, rounds=5):
    """Return each call's result from a warm-up, and its least time over rounds taken in turn."""
    results = [call() for call in calls]
    times = [float("inf")] * len(calls)
    for _ in range(rounds):
        for i, call in enumerate(calls):
            start = time.perf_counter()
            call()
            times[i] = min(times[i], time.perf_counter() - start)
    return results, times


def duration(seconds):
    scale, unit = next(
        p
        for p in [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")]
        if seconds >= p[0] or p[1] == "ns"
    )
    return f"{seconds / scale:.3g} {unit}"


def header(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def verdict(met, target):
    return f"{target}, {'met' if met else 'MISSED'}"


COMPARISON = ("Work", "Peer", "Ours", "Peer's", "Ratio", "Target")


def compare(work, peer_name, ours, peer, *, tolerance, target=None, per=(1, 1), rounds=5):
    """Print one row of speed. A slow peer may do only the first `per[1]` of our `per[0]` items."""
    (found, expected), times = best_times(ours, peer, rounds=rounds)
    expected = np.asarray(expected)
    np.testing.assert_allclose(np.asarray(found)[: len(expected)], expected, rtol=0, atol=tolerance)
    mine, theirs = times[0] / per[0], times[1] / per[1]
    ratio = theirs / mine
    goal = "" if target is None else verdict(ratio >= target, f"{target:g}×")
    row(
        work,
        peer_name,
        duration(mine),
        duration(theirs),
        f"{ratio:,.{0 if ratio > 100 else 1}f}×",
        goal,
    )
    return mine
