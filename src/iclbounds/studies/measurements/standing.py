"""Where a curve stands against the tolerance, and what to run next, in words."""

from iclbounds.core.printing import in_full, rounded_down, rounded_up
from iclbounds.studies.curves import Curve
from iclbounds.studies.measurements.common import Measured, at_sizes

_MOST_PROMPTS_ADVISED = 20_000


def _interval(curve: Curve, place: int) -> str:
    return f"{rounded_down(curve.lower_bounds[place])} to {rounded_up(float(curve.bounds[place]))}"


def at_last(curve: Curve) -> str:
    """Return the mean at the largest N, with both bounds."""
    return f"{curve.mean[-1]:.3g} ({_interval(curve, -1)})"


def standing(curve: Curve, tolerance: float) -> str:
    """Return the verdict at each N, and the measured value at the largest."""
    limit = in_full(tolerance)
    words = {
        "over": f"is over {limit}",
        "under": f"is under {limit}",
        "cannot tell": "is inconclusive",
    }
    verdicts = curve.verdicts(tolerance)
    clauses = at_sizes(curve.n_demos, verdicts, words)
    open_places = [i for i, verdict in enumerate(verdicts) if verdict == "cannot tell"]
    if len(open_places) == 1:
        clauses += f": the interval {_interval(curve, *open_places)} contains {limit}"
    elif open_places:
        clauses += f": the intervals there contain {limit}"
    return f"{clauses}. At N = {curve.n_demos[-1]} it is {at_last(curve)}."


def next_step(study: Measured, curve: Curve) -> str:
    """Return the conclusion from the main loss curve, or the run that would give one."""
    verdicts, most = curve.verdicts(study.tolerance), curve.n_demos[-1]
    tolerance = in_full(study.tolerance)
    if "cannot tell" not in verdicts:
        if (enough := curve.under_from(study.tolerance)) is not None:
            return (
                f"That is settled: N = {enough} demonstrations bring the loss under {tolerance}, "
                "as does each larger N that was measured."
            )
        return (
            f"That is settled: {most} demonstrations do not bring the loss under {tolerance}. "
            "Next, try more demonstrations (--n-demos), or another template or model."
        )
    if study.settings.get("each_once"):
        return "Each query was asked once, so only more queries can decide the inconclusive cases."
    needed = curve.prompts_to_settle(study.tolerance)
    if needed is None or needed > _MOST_PROMPTS_ADVISED:
        return (
            f"The mean loss at some N is so close to {tolerance} that a verdict may take over "
            f"{_MOST_PROMPTS_ADVISED:,} prompts. Next, choose another tolerance (--tolerance, "
            f"with --overwrite), or give --max-prompts {_MOST_PROMPTS_ADVISED}."
        )
    if study.sharp:
        return (
            "A sharp study cannot be extended. Next, run a new study with another seed and about "
            f"{needed:,} prompts (--n-prompts)."
        )
    # The estimate is as likely too low as too high, and the rounds stop as soon as they can.
    limit = 2 * needed
    return (
        f"Next, run the study again with max_prompts={limit} (--max-prompts {limit}): about "
        f"{needed:,} prompts should decide the inconclusive cases."
    )
