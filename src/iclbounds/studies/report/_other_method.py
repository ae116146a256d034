"""A line on what the other bound on a mean gives, and on what no method can give."""

from dataclasses import replace

from iclbounds.confidence.intervals import paired_verdict
from iclbounds.core.printing import counted, rounded_down, rounded_up
from iclbounds.studies.chains.results import ChainComparison, against_direct
from iclbounds.studies.measurements.common import main_format
from iclbounds.studies.result import Result
from iclbounds.studies.study import Study

_NEAR = 1.5


def _other(sharp: bool) -> str:
    if sharp:
        return "By the betting bound (sharp=False), whose proof is older"
    return "By Gaffke's bound (sharp=True, or --sharp), whose proof is a preprint"


def by_other_method(result: Result) -> list[str]:
    """Return the line, for a result that has one."""
    if isinstance(result, Study):
        return [_study_line(result)]
    return [_comparison_line(result)] if isinstance(result, ChainComparison) else []


def _study_line(study: Study) -> str:
    """Return the line for the study's main curve, at its largest N."""
    name, curve = "the loss", study.loss[main_format(study)]
    if (1, 2) in study.sensitivity:
        name, curve = "the effect in formats 1 and 2", study.sensitivity[1, 2]
    other = replace(curve, sharp=not curve.sharp)
    ours, theirs = (rounded_up(float(each.bounds[-1])) for each in (curve, other))
    line = (
        f"{_other(study.sharp)}, {name} at N = {curve.n_demos[-1]} is at most "
        f"{theirs}, in place of {ours}. From {counted(len(curve.samples), 'prompt')} with no "
        f"spread round the mean, no valid method could say less than "
        f"{rounded_down(curve.best_possible[-1])}."
    )
    if curve.bounds[-1] <= _NEAR * curve.mean[-1]:
        return line
    count = curve.prompts_within(_NEAR)
    prompts = "over a million prompts" if count is None else f"about {counted(count, 'prompt')}"
    return f"{line} A bound within {_NEAR} times the mean takes {prompts}."


def _comparison_line(result: ChainComparison) -> str:
    """Return the line for a comparison of chains."""
    sharp = result.direct.sharp
    verdicts = [
        f"“{name}”: {paired_verdict(low, high)} ({rounded_down(low)} to {rounded_up(high)})"
        for name, (low, high) in against_direct(
            result.chains, result.direct, sharp=not sharp
        ).items()
    ]
    return f"{_other(sharp)}, the verdicts are {'; '.join(verdicts)}."
