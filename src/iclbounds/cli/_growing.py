"""Tells a run that extends a stored study, and so loses nothing, from one that replaces it."""

from pathlib import Path
from typing import Any, NamedTuple

from iclbounds.core.errors import InputError
from iclbounds.studies import Study, read_study
from iclbounds.studies.plan import USUAL_COUNTS, USUAL_LIMITS
from iclbounds.studies.task_checks import USUAL_N_DEMOS


class Growth(NamedTuple):
    """A stored study, and its values of the options that the command left out."""

    earlier: Study
    kept: dict[str, Any]


def growth(results: Path, checkpoint: Path, asked: dict[str, Any]) -> Growth | None:
    """Return how the command extends the stored study, if it asks for all of that and more."""
    if not (results.is_file() and checkpoint.is_file()):
        return None
    try:
        stored = read_study(results)
    except InputError:  # it is some other file, which the caller will not replace
        return None
    if not isinstance(stored, Study):
        return None
    limits = {name: getattr(stored, name) for name in USUAL_LIMITS}
    if any(asked[name] not in (None, value) for name, value in limits.items()):
        return None
    # A command that raises no size can only mean the default sizes.
    for own in (limits | _sizes(stored, asked), limits):
        kept = {name: value for name, value in own.items() if asked[name] is None}
        if _is_larger(asked | kept, stored):
            return Growth(stored, kept)
    return None


def _sizes(stored: Study, asked: dict[str, Any]) -> dict[str, Any]:
    """Return the stored study's sizes, but for those that cannot go with the ones asked for."""
    was = stored.settings
    names = {"n_demos", "n_other", "n_gradients", "n_paths"}
    # Left to their defaults, gradients and paths are optional for a model that gives none.
    names -= {f"n_{table}" for table in was.get("left_out", ())}
    names -= {name for name, usual in USUAL_COUNTS.items() if was[name] == usual}
    if not was.get("each_once"):
        names.add("n_prompts")
    if was.get("max_prompts", 0) >= (asked["n_prompts"] or 1):
        names.add("max_prompts")
    if (asked["max_prompts"] or was["n_prompts"]) < was["n_prompts"]:
        names.discard("n_prompts")
    return {name: was[name] for name in sorted(names)}


def _is_larger(asked: dict[str, Any], stored: Study) -> bool:
    """Return whether the sizes that are asked for hold the stored study's, and more."""
    was = stored.settings
    now = {
        name: usual if asked[name] is None else asked[name] for name, usual in USUAL_COUNTS.items()
    }
    now |= {
        name: was[name]
        for name in ("n_gradients", "n_paths")
        if asked[name] is None and name.removeprefix("n_") in was.get("left_out", ())
    }
    if was.get("each_once"):
        now["n_prompts"] = was["n_prompts"]
        now["n_other"] = min(now["n_other"], was["n_prompts"])
    elif asked["n_prompts"] is None:
        now["n_prompts"] = min(now["n_prompts"], asked["max_prompts"] or now["n_prompts"])
    changes = [now[name] - was[name] for name in now]
    most = asked["max_prompts"] or now["n_prompts"]
    if most < _n_prompts_measured(stored):
        return False
    changes.append(max(0, most - was.get("max_prompts", was["n_prompts"])))
    # By default the sizes go as far as the task has rows, which the stored ones did too.
    sizes = set(asked["n_demos"] or (n for n in USUAL_N_DEMOS if n <= max(was["n_demos"])))
    if min(changes) < 0 or not sizes >= set(was["n_demos"]):
        return False
    return max(changes) > 0 or sizes > set(was["n_demos"])


def _n_prompts_measured(study: Study) -> int:
    return max(len(curve.samples) for format, curve in study.loss.items() if format <= 2)


def holds(study: Study, earlier: Study) -> bool:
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
