"""Tells a run that extends a stored study, and so loses nothing, from one that replaces it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from iclbounds.core.errors import InputError

if TYPE_CHECKING:
    from iclbounds.studies import Study


def study_to_extend(results: Path, checkpoint: Path, asked: dict[str, Any]) -> "Study | None":
    """Return the stored study if the sizes that are asked for hold its own, and more."""
    from iclbounds.studies import Study, read_study
    from iclbounds.studies.plan import USUAL_COUNTS, USUAL_LIMITS
    from iclbounds.studies.task_checks import USUAL_N_DEMOS

    if not (results.is_file() and checkpoint.is_file()):
        return None
    try:
        stored = read_study(results)
    except InputError:  # it is some other file, which the caller will not replace
        return None
    if not isinstance(stored, Study):
        return None
    was = stored.settings
    now = {
        name: usual if asked[name] is None else asked[name] for name, usual in USUAL_COUNTS.items()
    }
    now |= {
        name: was[name]
        for name in ("n_gradients", "n_paths")
        if asked[name] is None and "left_out" in was
    }
    if was.get("each_once"):
        now["n_prompts"] = was["n_prompts"]
    elif asked["n_prompts"] is None:
        now["n_prompts"] = min(now["n_prompts"], asked["max_prompts"] or now["n_prompts"])
    changes = [now[name] - was[name] for name in USUAL_COUNTS]
    most, n_measured = asked["max_prompts"] or now["n_prompts"], _n_prompts_measured(stored)
    # Under other limits, the rounds may settle before they reach the stored prompts.
    limits = {name: asked[name] or usual for name, usual in USUAL_LIMITS.items()}
    is_sure = all(getattr(stored, name) == value for name, value in limits.items())
    if (most if is_sure else now["n_prompts"]) < n_measured:
        return None
    changes.append(max(0, most - was.get("max_prompts", was["n_prompts"])))
    # By default the sizes go as far as the task has rows, which the stored ones did too.
    sizes = set(asked["n_demos"] or (n for n in USUAL_N_DEMOS if n <= max(was["n_demos"])))
    if min(changes) < 0 or not sizes >= set(was["n_demos"]):
        return None
    return stored if max(changes) > 0 or sizes > set(was["n_demos"]) else None


def _n_prompts_measured(study: "Study") -> int:
    return max(len(curve.samples) for format, curve in study.loss.items() if format <= 2)


def holds(study: "Study", earlier: "Study") -> bool:
    """Return whether a study has every measured row of an earlier one."""
    for table, rows in earlier.measurements.items():
        # Which prompts show what the model wrote follows from the others, and can change.
        if table != "written" and rows:
            columns = list(rows[0])
            kept = {
                repr([row.get(c) for c in columns]) for row in study.measurements.get(table, [])
            }
            if any(repr([row.get(c) for c in columns]) not in kept for row in rows):
                return False
    return True


def is_finished(checkpoint: Path, results: Path) -> bool:
    """Return whether the checkpoint holds no work beyond the stored results."""
    return results.is_file() and results.stat().st_mtime_ns >= checkpoint.stat().st_mtime_ns
