"""The loss 1 − q against the number of demonstrations, and its sensitivity (Eq. 30)."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from iclbounds.adapters import defaults
from iclbounds.adapters.scorer import Scorer
from iclbounds.core.estimate import Estimate
from iclbounds.core.printing import rounded_down, rounded_up
from iclbounds.studies.curves import Curve
from iclbounds.studies.decay import DecayFit
from iclbounds.studies.engine.jobs import Job, Row
from iclbounds.studies.measurements.measurement import (
    Findings,
    TaskMeasurement,
    curve_rows,
    losses_by,
    main_format,
    rows_name,
    sweep_rows,
)
from iclbounds.studies.plan import NO_INSTRUCTION
from iclbounds.studies.planning import least_bound, prompts_needed
from iclbounds.studies.sections import Section

#: The formats that differ only in whether the instruction is correct.
_PLACEMENTS = {(1, 2): "given once", (3, 4): "repeated", (5, 6): "varied"}
_FAILING_LOSS = 0.5
_FEW_OUTPUTS = 20


class Loss(TaskMeasurement):
    """A row for each format, prompt and N."""

    table = "samples"
    needs = Scorer
    summary_tables = ("loss", "sensitivity", "fits")

    def jobs_a_call(self, scorer: Scorer) -> int | None:
        return 1 if defaults.sweeps_one_at_a_time(scorer) else None

    def measure(self, scorer: Scorer, jobs: Sequence[Job]) -> Iterator[list[Row]]:
        yield from sweep_rows(scorer, jobs)

    def summaries(self, study: Findings) -> dict[str, list[Row]]:
        return {
            "loss": [
                {"format": format, **row}
                for format, curve in study.loss.items()
                for row in curve_rows(curve)
            ],
            "sensitivity": list(_sensitivity_rows(study)),
            "fits": list(_fit_rows(study)),
        }

    def answers(self, study: Findings) -> Iterator[str]:
        format = main_format(study)
        condition = "under a correct instruction (format 1)" if format else "with no instruction"
        standing = _standing(study.loss[format], study.tolerance)
        sentence = f"On {rows_name(study)}, the loss {condition} {standing}"
        if format:
            bare = study.loss[NO_INSTRUCTION]
            sentence += f" With no instruction it is {_at_last(bare)}."
        yield sentence
        yield from _on_instructions(study)
        yield from _label_advice(study)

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
            "Estimates, not guarantees: scale·exp(−rate·N) + floor over N ≥ 1. A curve is listed "
            "only if the data settle its rate or favour a power law.",
            [shown for row in study.tables.get("fits", []) if (shown := _shown_fit(row))],
        )


def loss_curves(study: Findings) -> dict[int, Curve]:
    """Return the curve of 1 − q for each format."""
    sizes = tuple(study.settings["n_demos"])
    losses = losses_by(study.measurements.get(Loss.table, []), "format", len(sizes))
    return {format: Curve(sizes, each, study.delta, study.sharp) for format, each in losses.items()}


def sensitivity_curves(study: Findings) -> dict[tuple[int, int], Curve]:
    """Return the curve of Eq. 30's left side for each pair of formats."""
    loss = study.loss
    return {
        (a, b): Curve(
            loss[a].n_demos, np.abs(loss[a].samples - loss[b].samples), study.delta, study.sharp
        )
        for a, b in _PLACEMENTS
        if a in loss and b in loss
    }


def _sensitivity_rows(study: Findings) -> Iterator[Row]:
    for (a, b), curve in study.sensitivity.items():
        beside = zip(curve_rows(curve), study.loss[a].mean, study.loss[b].mean, strict=True)
        for row, right, wrong in beside:
            yield {"formats": f"{a} and {b}", **row, "loss_correct": right, "loss_incorrect": wrong}


def curve_names(study: Findings) -> dict[str, Curve]:
    """Return the curves by their names in the table of fits."""
    curves = {}
    for format, curve in study.loss.items():
        name = "no instruction" if format == NO_INSTRUCTION else f"format {format}"
        curves[f"loss, {name}"] = curve
    for (a, b), curve in study.sensitivity.items():
        curves[f"sensitivity, {a} and {b}"] = curve
    return curves


def stored_fit(row: Row) -> DecayFit:
    """Return the fit that a row of that table holds."""
    names = ("scale", "rate", "floor")
    errors = {"exponential": row["exponential_error"], "power law": row["power_law_error"]}
    return DecayFit(
        **{name: Estimate(float(row[name])) for name in names},
        intervals={name: (float(row[f"{name}_low"]), float(row[f"{name}_high"])) for name in names},
        held_out_error={law: float(error) for law, error in errors.items()},
        verdict=row["verdict"],
    )


def _fit_rows(study: Findings) -> Iterator[Row]:
    for name, curve in curve_names(study).items():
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


def _shown_fit(row: Row) -> Row | None:
    """Return a fit for the report, with no parameters of an exponential that failed."""
    names = ("scale", "rate", "floor")
    shown = {"curve": row["curve"], "verdict": row["verdict"], **dict.fromkeys(names)}
    if row["verdict"] == "power law":
        return shown
    if not 0 < float(row["rate_low"]) <= float(row["rate_high"]) < math.inf:
        return None
    for name in names:
        low, high = (float(row[f"{name}_{end}"]) for end in ("low", "high"))
        shown[name] = f"{row[name]:.2g} ({rounded_down(low, 2)} to {rounded_up(high, 2)})"
    return shown


def _at_last(curve: Curve) -> str:
    return f"{curve.mean[-1]:.3g}, and at most {rounded_up(float(curve.bounds[-1]))}"


def _standing(curve: Curve, tolerance: float) -> str:
    """Return what was measured, led by the guarantee if that is under the tolerance."""
    start, last, peak = curve.under_from(tolerance), curve.n_demos[-1], int(curve.mean.argmax())
    earlier = f"{curve.mean[peak]:.3g} at N = {curve.n_demos[peak]}"
    has_fallen = curve.n_demos[peak] != last
    if start is not None:
        sentence = (
            f"stays under {tolerance:g} from N = {start} on. At N = {last} it is {_at_last(curve)}."
        )
        return sentence + (
            f" Before that it reached {earlier}." if curve.mean[peak] >= tolerance else ""
        )
    top = rounded_up(float(curve.bounds[-1]))
    opening = f"goes from {earlier} to" if has_fallen else "is"
    sentence = f"{opening} {curve.mean[-1]:.3g} at N = {last}, where it is at most {top}"
    if curve.mean[-1] >= tolerance:
        return f"{sentence}."
    count, limits = len(curve.samples), (len(curve.n_demos), curve.delta, curve.sharp)
    sentence += f"; a bound under {tolerance:g} takes more prompts than {count}"
    if least_bound(count, *limits) >= tolerance:
        sentence += f", at least {prompts_needed(tolerance, *limits)}"
    return f"{sentence}."


def _label_advice(study: Findings) -> Iterator[str]:
    rows = study.measurements[Loss.table]
    n_outputs, n_queries = (len({row[name] for row in rows}) for name in ("answer", "query"))
    is_classification = 2 <= n_outputs <= _FEW_OUTPUTS and n_queries >= 2 * n_outputs
    if is_classification and "labels" not in study.settings:
        yield (
            f"These prompts have only {n_outputs} distinct outputs, so the loss may fall from "
            "learning the format alone. Set labels=True (--labels) for the error among the labels."
        )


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
    fit = study.sensitivity[1, 2].fit if (1, 2) in study.sensitivity else None
    if fit is not None and fit.verdict == "exponential":
        yield (
            "As an estimate and no guarantee, the effect in formats 1 and 2 is fitted by "
            f"{fit.scale:.2g}·exp(−{fit.rate:.2g}·N) + {fit.floor:.2g}, clearly better than by a "
            "power law."
        )
    elif fit is not None and fit.verdict == "power law":
        yield "A power law fits that effect in formats 1 and 2 clearly better than an exponential."
