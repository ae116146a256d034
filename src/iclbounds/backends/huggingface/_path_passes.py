"""Runs the points of a path: many to a row, else one to a row, else not at all."""

import numpy as np

from iclbounds.backends.huggingface._alignment import AlignedPath
from iclbounds.backends.huggingface._checked import CheckedPasses, beyond_rounding
from iclbounds.backends.huggingface._network import FailedPassError, Scores
from iclbounds.backends.huggingface._rows import prompt_row
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError

_ADVICE = "If each field has the same number of tokens in both prompts, the path needs no mask"


def along(passes: CheckedPasses, path: AlignedPath, t: Floats) -> Floats:
    """Return (ln q₀, ln q₁) at each t, or refuse a path that the model cannot follow."""

    def work() -> Floats:
        if fault := _fault(passes, path):
            raise InputError(f"{passes.network.architecture.name} cannot run a path: {fault}")
        scores = _shared(passes, path, t)
        if scores is None:
            scores = passes.run([row for point in t for row in path.chains(point)])
        return path.totals(np.concatenate([each.log_probs for each in scores]))

    return passes.attempt(work)


def _fault(passes: CheckedPasses, path: AlignedPath) -> str | None:
    architecture, structure = passes.network.architecture, passes.structure
    for limit in architecture.frequency_limits:
        if path.least_span <= limit < path.span:
            return (
                f"its rotary frequencies jump at {limit} positions, and the prompts with their "
                f"answers take from {path.least_span} to {path.span} positions, so the path would "
                "cross that jump"
            )
    if structure.blend_fault or not path.fades:
        return structure.blend_fault
    fault = (
        passes.mask_fault(max(path.chains(0), key=len))
        or structure.fade_fault
        or (structure.move_fault if path.moves else None)
        or _end_fault(passes, path)
    )
    return fault and f"{fault}. {_ADVICE}"


def _end_fault(passes: CheckedPasses, path: AlignedPath) -> str | None:
    """Compare each end, with the other prompt's tokens hidden, to the plain prompt."""
    longer = int(np.argmax([len(answer) for answer in path.answers]))
    rows = [path.chains(end)[longer] for end in (0, 1)]
    kind, size = ("ends", path.moves), (len(rows[0]), path.span)
    if not passes.is_due(kind, *size):
        return None
    for row, end in zip(rows, path.ends, strict=True):
        try:
            (found,) = passes.network.score([row])
        except FailedPassError as error:
            return str(error)
        if gap := passes.gap(prompt_row(end.with_answer(path.answers[longer])), found.log_probs):
            return beyond_rounding(gap)
    passes.record(kind, *size, passed=True)
    return None


def _shared(passes: CheckedPasses, path: AlignedPath, t: Floats) -> list[Scores] | None:
    rows = path.rows(t, passes.network.batch_size.tokens)
    per_point = sum(map(len, path.answers))
    if len(rows[0].reads) == per_point and len(path.answers) == 1:
        return None

    def agrees(scores: list[Scores]) -> bool:
        # The last twig of the longest row, which is the first row, has the most to ignore.
        chain = path.chains(rows[0].t[-1])[-1]
        return not passes.gap(chain, scores[0].log_probs[-len(chain.reads) :])

    return passes.share(("path", *path.kind), rows, agrees)
