"""Says what a study found, in plain sentences."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from iclbounds.core.printing import confidence, rounded_up
from iclbounds.studies.curves import Curve
from iclbounds.studies.plan import NO_INSTRUCTION

if TYPE_CHECKING:
    from iclbounds.studies.study import Study

_PLACEMENTS = {(1, 2): "given once", (3, 4): "repeated", (5, 6): "varied"}
_FAILING_LOSS = 0.5


def format_name(format: int) -> str:
    """Return a format's name; 0 is the prompt without an instruction."""
    return "no instruction" if format == NO_INSTRUCTION else f"format {format}"


def _standing(curve: Curve, tolerance: float) -> str:
    start, last = curve.under_from(tolerance), curve.n_demos[-1]
    figures = f"{curve.mean[-1]:.3g}, and at most {rounded_up(curve.bounds.value[-1])}"
    if start is not None:
        return f"stays under {tolerance:g} from N = {start} on. At N = {last} it is {figures}."
    sentence = f"is not shown to be under {tolerance:g}. At N = {last} it is {figures}"
    if curve.mean[-1] < tolerance:
        return f"{sentence}; more prompts than {len(curve.samples)} could settle it."
    return f"{sentence}."


def _on_instructions(study: "Study") -> Iterator[str]:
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
        shape = {
            "exponential": "It fits clearly better than a power law does.",
            "power law": "A power law fits clearly better.",
            "cannot tell": "These data cannot tell whether the fall is exponential.",
        }[fit.verdict]
        yield (
            "As an estimate and no guarantee, the effect in formats 1 and 2 is fitted by "
            f"{fit.scale:.2g}·exp(−{fit.rate:.2g}·N) + {fit.floor:.2g}. {shape}"
        )


def _on_candidates(study: "Study") -> Iterator[str]:
    if "comparisons" not in study.tables:
        return
    leader, *rest = study.tables["candidates"]
    name = leader["candidate"]
    beaten = {
        row["second"] if row["first"] == name else row["first"]
        for row in study.tables["comparisons"]
        if (row["first"], row["verdict"]) == (name, "better")
        or (row["second"], row["verdict"]) == (name, "worse")
    }
    close = [f"“{row['candidate']}”" for row in rest if row["candidate"] not in beaten]
    opening = f"Of the candidate sets, “{name}” has the lowest held-out loss, {leader['mean']:.3g}"
    if close:
        yield f"{opening}, but these data cannot tell it from {', '.join(close)}."
    else:
        yield f"{opening}, and is better than each of the others."


def answers(study: "Study") -> list[str]:
    """Return the findings, and last what the bounds are over."""
    conditions = {
        NO_INSTRUCTION: "with no instruction",
        1: "under a correct instruction (format 1)",
    }
    losses = [
        f"The loss {condition} {_standing(study.loss[format], study.tolerance)}"
        for format, condition in conditions.items()
        if format in study.loss
    ]
    scope = (
        "The loss is 1 minus the answer's probability, and N the number of demonstrations. The "
        "bounds of each curve hold together, at the measured N only, with "
        f"{confidence(study.delta)} confidence. They bound the mean over prompts drawn "
        f"independently from the task's {study.settings['n_rows']} rows, with the query never "
        "among its own demonstrations."
    )
    return [*losses, *_on_instructions(study), *_on_candidates(study), scope]
