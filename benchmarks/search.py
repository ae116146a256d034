"""What "held" is worth: python -m benchmarks.search [planted] [lemmas] [time] [--seeds N]."""

import argparse
import dataclasses
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks import _inequalities
from iclbounds import verify
from iclbounds.verify import _findings

ERRORS = (0.1, 0.01, 0.001)
#: A run at this budget is the start of every longer run, and is all that 0.3.0 did.
OLD_BUDGET = 100
#: The catalogue's claims whose ratio reaches 1, or tends to it.
ATTAINED = """remez-sharp bernstein bernstein-pointwise bernstein-cube chebyshev-sharp markov-ball
path-bound-sharp lipschitz drift chain chain-reversed appending greedy-chain padding-sharp padding
padding-count convergence convergence-sharp learned-predictor-repaired learned-predictor-tight odds
odds-sharp gradient-sharp gradient-varying-repaired inner-ball outer-ball-sharp outer-ball-lipschitz
outer-ball-odds regret regret-ridge mean-wrong-mass pinsker chain-product cube-sharp cube-lipschitz
conformal""".split()  # noqa: SIM905
GROUPS = {
    "The catalogue": [verify.claims(name)[0] for name in ATTAINED],
    "Classical": _inequalities.CLASSICAL,
}
LEMMAS = {
    "softmax, 0.45": _inequalities.softmax_lipschitz(0.45),
    "softmax, ½": _inequalities.softmax_lipschitz(0.5),
    "Bernstein, l/√(2πn)": _inequalities.bernstein(_inequalities.false_bernstein_factor),
    "Bernstein, l·√(t(1 − t)/n)": _inequalities.bernstein(_inequalities.true_bernstein_factor),
}


def checked(claim, seed):
    _findings._SHRINK_BUDGET = 0  # shrinking changes no verdict
    return verify.check(claim, seed=seed, witnesses=False)[claim.name]


def with_error(group, index, error, seed):
    """Return after how many examples a right side that is too small is refuted, or None."""
    claim = GROUPS[group][index]
    planted = dataclasses.replace(claim, right=lambda **case: (1 - error) * claim.right(**case))
    result = checked(planted, seed)
    return result.examples if result.verdict == "refuted" else None


def planted(pool, seeds):
    print("| Claims | Error | Runs | Refuted | Within 100 examples | Missed |")
    for group, claims in GROUPS.items():
        for error in ERRORS:
            runs = [(i, seed) for i in range(len(claims)) for seed in range(seeds)]
            jobs = [pool.submit(with_error, group, i, error, seed) for i, seed in runs]
            counts = [job.result() for job in jobs]
            found = [count for count in counts if count is not None]
            early = sum(count <= OLD_BUDGET for count in found)
            missed = [claims[i].name for (i, _), n in zip(runs, counts, strict=True) if n is None]
            shares = f"{len(found) / len(runs):.1%} | {early / len(runs):.1%}"
            print(f"| {group} | {error:.1%} | {len(runs)} | {shares} | {missed} |", flush=True)


def lemma(name, seed):
    result = checked(LEMMAS[name], seed)
    return result.verdict, result.ratio


def lemmas(pool, _):
    for name in LEMMAS:
        verdicts, ratios = zip(*pool.map(lemma, [name] * 20, range(20)), strict=True)
        tally = {verdict: verdicts.count(verdict) for verdict in sorted(set(verdicts))}
        print(f"{name}: {tally} of 20 seeds; least ratio {min(ratios):.4f}", flush=True)


def timed(*_):
    for claim in _inequalities.CLASSICAL:
        start = time.perf_counter()
        result = verify.check(claim)[claim.name]
        seconds = time.perf_counter() - start
        print(f"{claim.name}: {result.verdict}, ratio {result.ratio:.4f}, {seconds:.1f} s")
    start = time.perf_counter()
    run = subprocess.run([sys.executable, "-m", "iclbounds", "verify"], capture_output=True)
    print(f"iclbounds verify: status {run.returncode}, {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    parts = {"planted": planted, "lemmas": lemmas, "time": timed}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search")
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as workers:
        for part in arguments.parts:
            parts[part](workers, arguments.seeds)
