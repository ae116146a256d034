"""The loss 1 − q against the number of demonstrations, and its sensitivity (Eq. 30)."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from iclbounds.backends.requests import Request
from iclbounds.core.estimate import Estimate
from iclbounds.core.printing import rounded_down, rounded_up
from iclbounds.studies.curves import Curve
from iclbounds.studies.decay import DecayFit
from iclbounds.studies.draws import Draws
from iclbounds.studies.measurements.accuracy import accuracy_sentences, error_rows
from iclbounds.studies.measurements.common import (
    FAILING_LOSS,
    Measured,
    RowPerRequest,
    at_each_size,
    curve_rows,
    main_format,
    rows_name,
)
from iclbounds.studies.measurements.sensitivity_change import (
    CHANGE_SECTION,
    change_rows,
    change_sentence,
)
from iclbounds.studies.measurements.standing import at_last, next_step, standing
from iclbounds.studies.plan import NO_INSTRUCTION, Plan
from iclbounds.studies.result import Finding, Tables, figure
from iclbounds.studies.rows import Row, by_prompt, grouped

#: The formats that differ only in whether the instruction is correct.
_PLACEMENTS = {(1, 2): "given once", (3, 4): "repeated", (5, 6): "varied"}
_FEW_OUTPUTS = 20


class Loss(RowPerRequest):
    """A row for each format, prompt and N."""

    table = "samples"

    def asked(self, draws: Draws, plan: Plan) -> Iterator[tuple[Row, Request]]:
        for format in draws.formats:
            count = draws._n_settled if format == plan.main_format else None
            for columns, prompt in at_each_size(draws, [format], count):
                yield columns, Request("greedy", prompt)

    def analyse(self, study: Measured) -> Tables:
        loss = loss_curves(study)
        sensitivity = sensitivity_curves(loss)
        return {
            "loss": [
                {"format": format, **row}
                for format, curve in loss.items()
                for row in curve_rows(curve, study.tolerance)
            ],
            "error": error_rows(study),
            "sensitivity": _sensitivity_rows(loss, sensitivity, study.tolerance),
            CHANGE_SECTION.table: change_rows(sensitivity),
            "fits": _fit_rows([*loss.items(), *sensitivity.items()]),
        }

    def sentences(self, study: Measured) -> Iterator[str]:
        yield _loss_sentence(study)
        yield from (*accuracy_sentences(study), *_on_instructions(study), *_label_advice(study))

    def sections(self, study: Measured) -> Iterator[Finding]:
        yield Finding(
            table="loss",
            heading="How many demonstrations are needed?",
            note="Odd formats have correct instructions, and even formats have incorrect ones. "
            "The instruction is given once (formats 1 and 2), repeated at each demonstration (3 "
            "and 4), or varied between demonstrations (5 and 6). Format 0 has no instruction.",
            draw=figure("plot_loss"),
        )
        yield Finding(
            table="error",
            heading="How often is the greedy answer wrong?",
            note="The share of prompts on which greedy decoding writes something other than the "
            "answer.",
            draw=figure("plot_loss", name="greedy error"),
        )
        yield Finding(
            table="sensitivity",
            heading="Does the instruction still matter?",
            note="The left side of Eq. 30: the mean change in the answer's probability when only "
            "the instruction changes. It is also small when the model fails under both "
            "instructions, so read it together with the loss.",
            draw=figure("plot_sensitivity", tolerance=study.tolerance),
        )
        yield CHANGE_SECTION
        yield Finding(
            table="fits",
            heading="How fast do the curves fall?",
            note="Fits of scale·exp(−rate·N) + floor over N ≥ 1. They are estimates, not "
            "guarantees. A curve is listed only if the data determine its rate or favour a power "
            "law.",
            shown=lambda rows: [shown for row in rows if (shown := _shown_fit(row))],
        )


def _loss_sentence(study: Measured) -> str:
    format = main_format(study)
    condition = "under a correct instruction (format 1)" if format else "with no instruction"
    curve = study.loss[format]
    sentence = f"On {rows_name(study)}, the loss {condition} {standing(curve, study.tolerance)}"
    if format:
        sentence += f" With no instruction it is {at_last(study.loss[NO_INSTRUCTION])}."
    return f"{sentence} {next_step(study, curve)}"


def loss_curves(study: Measured) -> dict[int, Curve]:
    """Return the curve of 1 − q for each format."""
    return {
        format: Curve(
            study.settings["n_demos"], by_prompt(own, "n_demos"), study.delta, study.sharp
        )
        for format, own in grouped(study.measurements[Loss.table], "format").items()
    }


def sensitivity_curves(loss: dict[int, Curve]) -> dict[tuple[int, int], Curve]:
    """Return the curve of Eq. 30's left side for each pair of formats."""
    curves = {}
    for a, b in (pair for pair in _PLACEMENTS if loss.keys() >= set(pair)):
        shared = loss[a].samples[: len(loss[b].samples)]  # the main curve may have more prompts
        changes = np.abs(shared - loss[b].samples)
        curves[a, b] = Curve(loss[a].n_demos, changes, loss[a].delta, loss[a].sharp)
    return curves


def _sensitivity_rows(
    loss: dict[int, Curve], sensitivity: dict[tuple[int, int], Curve], tolerance: float
) -> Iterator[Row]:
    for (a, b), curve in sensitivity.items():
        beside = zip(curve_rows(curve, tolerance), loss[a].mean, loss[b].mean, strict=True)
        for row, right, wrong in beside:
            yield {"formats": f"{a} and {b}", **row, "loss_correct": right, "loss_incorrect": wrong}


def _curve_name(formats: int | tuple[int, int]) -> str:
    """Return what the table of fits calls a format's loss, or the sensitivity of a pair."""
    if isinstance(formats, tuple):
        return "sensitivity, {} and {}".format(*formats)
    return "loss, no instruction" if formats == NO_INSTRUCTION else f"loss, format {formats}"


def fit_in_table(study: Measured, formats: int | tuple[int, int]) -> DecayFit | None:
    """Return a curve's fit, if the table of fits has one."""
    rows = {row["curve"]: row for row in study.tables.get("fits", [])}
    if (row := rows.get(_curve_name(formats))) is None:
        return None
    names = ("scale", "rate", "floor")
    errors = {"exponential": row["exponential_error"], "power law": row["power_law_error"]}
    return DecayFit(
        **{name: Estimate(float(row[name])) for name in names},
        intervals={name: (float(row[f"{name}_low"]), float(row[f"{name}_high"])) for name in names},
        held_out_error={law: float(error) for law, error in errors.items()},
        verdict=row["verdict"],
    )


def _fit_rows(curves: Iterable[tuple[int | tuple[int, int], Curve]]) -> Iterator[Row]:
    for formats, curve in curves:
        if (fit := curve.fit) is not None:
            row: Row = {"curve": _curve_name(formats)}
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


def _label_advice(study: Measured) -> Iterator[str]:
    rows = study.measurements[Loss.table]
    n_outputs, n_queries = (len({row[name] for row in rows}) for name in ("answer", "query"))
    is_classification = 2 <= n_outputs <= _FEW_OUTPUTS and n_queries >= 2 * n_outputs
    if is_classification and "labels" not in study.settings:
        yield (
            f"These prompts have only {n_outputs} distinct outputs, so the loss may fall merely "
            "because the model learns the output format. Set labels=True (--labels) to measure "
            "the error among the labels."
        )


def _more_prompts_advice(study: Measured, count: int) -> str:
    """Return how formats 3 to 6 can get more prompts than `count`."""
    if not study.settings.get("each_once"):
        return f" A verdict needs more prompts than {count} (--n-other)."
    if count < study.settings["n_rows"]:
        return f" A verdict needs a new study that asks more queries than {count} (--n-other)."
    return " Each query was asked once, so only more queries can give a verdict."


def _on_instructions(study: Measured) -> Iterator[str]:
    for (a, b), curve in study.sensitivity.items():
        sentence = (
            f"The effect of a wrong instruction, {_PLACEMENTS[a, b]} (formats {a} and {b}), on the "
            f"answer's probability {standing(curve, study.tolerance)}"
        )
        sizes = zip(curve.n_demos, curve.verdicts(study.tolerance), study.loss[a].mean, strict=True)
        failing = [
            str(n) for n, verdict, loss in sizes if verdict == "under" and loss > FAILING_LOSS
        ]
        if failing:
            sentence += (
                f" But at N = {', '.join(failing)} the model mostly fails even under the correct "
                "instruction, so a small effect there says little."
            )
        if a > 2 and "cannot tell" in curve.verdicts(study.tolerance):
            sentence += _more_prompts_advice(study, len(curve.samples))
        yield sentence
    yield from change_sentence(study)
    if not study.sensitivity:
        yield "Sensitivity was not measured: it needs a correct and an incorrect instruction."
    elif (3, 4) in study.sensitivity and (5, 6) not in study.sensitivity:
        yield "With one wording of each instruction, formats 5 and 6 are the same as 3 and 4."
    fit = study.sensitivity[1, 2].fit if (1, 2) in study.sensitivity else None
    if fit is not None and fit.verdict == "exponential":
        yield (
            f"The effect in formats 1 and 2 is fitted by {fit.scale:.2g}·exp(−{fit.rate:.2g}·N) + "
            f"{fit.floor:.2g}, clearly better than by a power law. This fit is an estimate, not a "
            "guarantee."
        )
    elif fit is not None and fit.verdict == "power law":
        yield "A power law fits the effect in formats 1 and 2 clearly better than an exponential."
