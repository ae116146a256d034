"""The loss 1 − q against the number of demonstrations, and its sensitivity (Eq. 30)."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from iclbounds.adapters import defaults
from iclbounds.adapters.scorer import Scorer
from iclbounds.core.printing import rounded_down, rounded_up
from iclbounds.studies.curves import Curve
from iclbounds.studies.engine.jobs import Job, Row
from iclbounds.studies.measurements.measurement import Findings, TaskMeasurement, losses_by
from iclbounds.studies.plan import NO_INSTRUCTION
from iclbounds.studies.sections import Section

#: The formats that differ only in whether the instruction is correct.
_PLACEMENTS = {(1, 2): "given once", (3, 4): "repeated", (5, 6): "varied"}
_FAILING_LOSS = 0.5
_SHAPES = {
    "exponential": "It fits clearly better than a power law does.",
    "power law": "A power law fits clearly better.",
    "cannot tell": "These data cannot tell whether the fall is exponential.",
}


class Loss(TaskMeasurement):
    """A row for each format, prompt and N."""

    table = "samples"
    needs = Scorer
    first_columns: ClassVar = {
        "samples": "format,prompt,query,",
        "loss": "format,n_demos,n_prompts,",
        "sensitivity": "formats,n_demos,n_prompts,",
        "fits": "curve,scale,scale_low,",
    }

    def jobs_a_call(self, scorer: Scorer) -> int | None:
        return 1 if defaults.sweeps_one_at_a_time(scorer) else None

    def measure(self, scorer: Scorer, jobs: Sequence[Job]) -> Iterator[list[Row]]:
        sizes = jobs[0].n_demos
        table = defaults.sweeps(scorer, [job.prompts[0] for job in jobs], sizes)
        for job, log_probs in zip(jobs, table, strict=True):
            points = zip(sizes, log_probs, strict=True)
            yield [{**job.labels[0], "n_demos": n, "log_prob": value} for n, value in points]

    def summaries(self, study: Findings) -> dict[str, list[Row]]:
        return {
            "loss": [
                {"format": format, **row}
                for format, curve in study.loss.items()
                for row in _points(curve)
            ],
            "sensitivity": list(_sensitivity_rows(study)),
            "fits": list(_fit_rows(study)),
        }

    def answers(self, study: Findings) -> Iterator[str]:
        conditions = {
            NO_INSTRUCTION: "with no instruction",
            1: "under a correct instruction (format 1)",
        }
        for format, condition in conditions.items():
            if format in study.loss:
                yield f"The loss {condition} {_standing(study.loss[format], study.tolerance)}"
        yield from _on_instructions(study)

    def sections(self, study: Findings) -> Iterator[Section]:
        from iclbounds.plot.study_figures import plot_loss, plot_sensitivity

        yield Section(
            "How many demonstrations are needed?",
            "Odd formats have correct instructions and even ones incorrect: given once (1, 2), "
            "repeated at each demonstration (3, 4), or varied (5, 6). Format 0 has none.",
            study.tables["loss"],
            plot_loss,
        )
        yield Section(
            "Does the instruction still matter?",
            "The left side of Eq. 30: the mean change in the answer's probability when only the "
            "instruction changes. It is also small when the model fails under both, so see the "
            "loss.",
            study.tables.get("sensitivity", []),
            partial(plot_sensitivity, tolerance=study.tolerance),
        )
        yield Section(
            "How fast do the curves fall?",
            "Estimates, not guarantees: scale·exp(−rate·N) + floor over N ≥ 1, with intervals "
            "where the prompts settle them. Each law's error is measured at values of N left out "
            "of its fit.",
            [_with_intervals(row) for row in study.tables.get("fits", [])],
        )


def loss_curves(study: Findings) -> dict[int, Curve]:
    """Return the curve of 1 − q for each format."""
    sizes = tuple(study.settings["n_demos"])
    losses = losses_by(study.measurements.get(Loss.table, []), "format", len(sizes))
    return {format: Curve(sizes, each, study.delta) for format, each in losses.items()}


def sensitivity_curves(study: Findings) -> dict[tuple[int, int], Curve]:
    """Return the curve of Eq. 30's left side for each pair of formats."""
    loss = study.loss
    return {
        (a, b): Curve(loss[a].n_demos, np.abs(loss[a].samples - loss[b].samples), study.delta)
        for a, b in _PLACEMENTS
        if a in loss and b in loss
    }


def _points(curve: Curve) -> Iterator[Row]:
    for n, mean, bound in zip(curve.n_demos, curve.mean, curve.bounds, strict=True):
        yield {"n_demos": n, "n_prompts": len(curve.samples), "mean": mean, "bound": bound.value}


def _sensitivity_rows(study: Findings) -> Iterator[Row]:
    for (a, b), curve in study.sensitivity.items():
        beside = zip(_points(curve), study.loss[a].mean, study.loss[b].mean, strict=True)
        for row, right, wrong in beside:
            yield {"formats": f"{a} and {b}", **row, "loss_correct": right, "loss_incorrect": wrong}


def _fit_rows(study: Findings) -> Iterator[Row]:
    curves = {}
    for format, curve in study.loss.items():
        name = "no instruction" if format == NO_INSTRUCTION else f"format {format}"
        curves[f"loss, {name}"] = curve
    for (a, b), curve in study.sensitivity.items():
        curves[f"sensitivity, {a} and {b}"] = curve
    for name, curve in curves.items():
        if (fit := curve.fit) is not None:
            row: Row = {"curve": name}
            for key, (low, high) in fit.intervals.items():
                row |= {key: getattr(fit, key), f"{key}_low": low, f"{key}_high": high}
            yield row | {
                "exponential_error": fit.held_out_error["exponential"],
                "power_law_error": fit.held_out_error["power law"],
                "verdict": fit.verdict,
                "caveat": "ESTIMATED",
            }


def _with_intervals(row: Row) -> Row:
    """Return a fit with each interval in its estimate's cell."""
    merged = {k: v for k, v in row.items() if not k.endswith(("_low", "_high", "caveat"))}
    for name in ("scale", "rate", "floor"):
        low, high = (float(row[f"{name}_{end}"]) for end in ("low", "high"))
        if high < math.inf:
            interval = f"{rounded_down(low, 2)} to {rounded_up(high, 2)}"
        else:
            interval = f"{rounded_down(low, 2)} or more" if low else "no interval"
        merged[name] = f"{row[name]:.2g}\n{interval}"
    return merged


def _standing(curve: Curve, tolerance: float) -> str:
    start, last = curve.under_from(tolerance), curve.n_demos[-1]
    figures = f"{curve.mean[-1]:.3g}, and at most {rounded_up(float(curve.bounds[-1]))}"
    if start is not None:
        return f"stays under {tolerance:g} from N = {start} on. At N = {last} it is {figures}."
    sentence = f"is not shown to be under {tolerance:g}. At N = {last} it is {figures}"
    if curve.mean[-1] < tolerance:
        return f"{sentence}; more prompts than {len(curve.samples)} could settle it."
    return f"{sentence}."


def _on_instructions(study: Findings) -> Iterator[str]:
    for (a, b), curve in study.sensitivity.items():
        sentence = (
            f"The effect of a wrong instruction, {_PLACEMENTS[a, b]} (formats {a} and {b}), on the "
            f"answer's probability {_standing(curve, study.tolerance)}"
        )
        start = curve.under_from(study.tolerance)
        failing = [
            str(n)
            for n, loss in zip(curve.n_demos, study.loss[a].mean, strict=True)
            if start is not None and n >= start and loss > _FAILING_LOSS
        ]
        if failing:
            sentence += (
                f" But at N = {', '.join(failing)} the model mostly fails even under the correct "
                "instruction, so a small effect there says little."
            )
        yield sentence
    if not study.sensitivity:
        yield "Sensitivity was not measured: it needs a correct and an incorrect instruction."
    elif (3, 4) in study.sensitivity and (5, 6) not in study.sensitivity:
        yield "With one wording of each instruction, formats 5 and 6 are the same as 3 and 4."
    if (1, 2) in study.sensitivity and (fit := study.sensitivity[1, 2].fit) is not None:
        yield (
            "As an estimate and no guarantee, the effect in formats 1 and 2 is fitted by "
            f"{fit.scale:.2g}·exp(−{fit.rate:.2g}·N) + {fit.floor:.2g}. {_SHAPES[fit.verdict]}"
        )
