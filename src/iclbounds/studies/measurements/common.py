"""What the built-in measurements share."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from iclbounds.backends.requests import Request
from iclbounds.confidence.intervals import difference_interval, paired_verdict
from iclbounds.core.checks import Floats
from iclbounds.core.printing import counted
from iclbounds.core.prompt import Prompt
from iclbounds.studies.curves import Curve
from iclbounds.studies.draws import Draws
from iclbounds.studies.measurement import Answers, Measurement
from iclbounds.studies.plan import NO_INSTRUCTION, Plan
from iclbounds.studies.result import Finding, Tables
from iclbounds.studies.rows import Row, query_columns

#: Above this loss a model mostly fails, and a small sensitivity says little.
FAILING_LOSS = 0.5


class Measured(Protocol):
    """What a measurement reads of a `Study`."""

    @property
    def settings(self) -> dict[str, Any]: ...
    @property
    def metadata(self) -> dict[str, Any]: ...
    @property
    def task_name(self) -> str | None: ...
    @property
    def measurements(self) -> dict[str, list[Row]]: ...
    @property
    def tables(self) -> dict[str, list[Row]]: ...
    @property
    def delta(self) -> float: ...
    @property
    def tolerance(self) -> float: ...
    @property
    def sharp(self) -> bool: ...
    @property
    def loss(self) -> dict[int, Curve]: ...
    @property
    def sensitivity(self) -> dict[tuple[int, int], Curve]: ...
    @property
    def error(self) -> dict[int, Curve]: ...
    @property
    def label_error(self) -> dict[int, Curve]: ...
    @property
    def label_loss(self) -> dict[int, Curve]: ...


class BuiltIn(Measurement):
    """A measurement whose findings come in the three steps of a `Result`."""

    def analyse(self, study: Measured) -> Tables:
        """Compute its tables. The study has none yet, and so no curves."""
        return {}

    def sentences(self, study: Measured) -> Iterable[str]:
        """Put its tables in words."""
        return ()

    def sections(self, study: Measured) -> Iterable[Finding]:
        """Yield how the report shows them."""
        return ()


class RowPerRequest(BuiltIn, ABC):
    """A measurement with a row for each request: some columns, and then the answer."""

    @abstractmethod
    def asked(self, draws: Draws, plan: Plan) -> Iterable[tuple[Row, Request]]:
        """Yield each request with its columns."""

    def requests(self, draws: Draws) -> Iterator[Request]:
        return (request for _, request in self.asked(draws, draws._plan))

    def rows(self, draws: Draws, answers: Answers) -> Iterator[Row]:
        for columns, request in self.asked(draws, draws._plan):
            answer = answers[request]
            yield columns | (answer if isinstance(answer, dict) else {request.op: answer})


def at_each_size(
    draws: Draws, formats: Iterable[int], count: int | None = None
) -> Iterator[tuple[Row, Prompt]]:
    """Yield each prompt of these formats at each N, with its columns."""
    for format in formats:
        for index, prompt in enumerate(draws.prompts(format, count)):
            for n in draws.n_demos:
                own = prompt.first(n)
                yield {"format": format, **query_columns(index, own), "n_demos": n}, own


def among_labels(prompt: Prompt, labels: Sequence[Any], **options: Any) -> Request:
    """Return the choice between the prompt's answer and the other labels."""
    others = (replace(prompt, answer=each) for each in labels if str(each) != str(prompt.answer))
    return Request("choice", [prompt, *others], options)


def judged_rows(study: Measured, plain: str, with_labels: str) -> tuple[list[Row], str]:
    """Return the rows by which rivals are judged, and the name of their loss."""
    if with_labels in study.measurements:
        return study.measurements[with_labels], "loss among the labels"
    return study.measurements[plain], "loss"


def main_format(study: Measured) -> int:
    """Return the format under a correct instruction or, if none was given, under none."""
    return 1 if 1 in study.loss else NO_INSTRUCTION


def rows_name(study: Measured) -> str:
    """Return what the prompts were drawn from, which is all that a guarantee covers."""
    total, distinct = study.settings["n_rows"], study.settings.get("n_distinct_rows")
    rows = counted(total, "distinct row" if distinct == total else "row")
    if distinct not in (None, total):
        rows += f" ({distinct:,} distinct)"
    name = f"the {rows} of {study.task_name or 'the given table'}"
    if "queries_digest" in study.settings:
        name = f"the {rows} of {study.settings['queries_name'] or 'the given queries'}"
    return name


def curve_rows(curve: Curve, tolerance: float | None = None) -> Iterator[Row]:
    """Yield a curve's mean and bounds at each N and, with a tolerance, its verdict."""
    for i, n in enumerate(curve.n_demos):
        row = {"n_demos": n, "n_prompts": len(curve.samples), "mean": curve.mean[i]}
        row |= {"low": curve.lower_bounds[i], "bound": curve.bounds[i].value}
        yield row if tolerance is None else row | {"verdict": curve.verdicts(tolerance)[i]}


def at_sizes(sizes: Sequence[int], verdicts: Sequence[str], words: Mapping[str, str]) -> str:
    """Return a clause for each verdict, as in "is over at N = 0 and 1, and is under at N = 4"."""

    def listed(items: Sequence[str], comma: str = "") -> str:
        return f"{comma} and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))

    clauses = []
    for verdict, phrase in words.items():
        if own := [str(n) for n, each in zip(sizes, verdicts, strict=True) if each == verdict]:
            clauses.append(f"{phrase} at N = {listed(own)}")
    return listed(clauses, ",")


def comparisons(losses: Mapping[str, Floats], delta: float, sharp: bool) -> Iterator[Row]:
    """Yield an interval for the difference in loss of each two rivals; all hold together."""
    pairs = list(itertools.combinations(losses, 2))
    for first, second in pairs:
        low, high = difference_interval(
            losses[first], losses[second], delta=delta / len(pairs), sharp=sharp
        )
        yield {
            "first": first,
            "second": second,
            "difference": float(np.mean(losses[first] - losses[second])),
            "low": low,
            "high": high,
            "verdict": paired_verdict(low, high),
        }


def leader_sentence(among: str, what: str, means: Mapping[str, float], compared: list[Row]) -> str:
    """Return which rival has the lowest mean, and which others it does not clearly beat."""
    name, *rest = sorted(means, key=means.__getitem__)
    beaten = {
        row["second"] for row in compared if (row["first"], row["verdict"]) == (name, "better")
    }
    beaten |= {
        row["first"] for row in compared if (row["second"], row["verdict"]) == (name, "worse")
    }
    close = [f"“{other}”" for other in rest if other not in beaten]
    lead = f"{among}, “{name}” has the lowest {what}, {means[name]:.3g}"
    if close:
        return f"{lead}, but it is not significantly better than {', '.join(close)}."
    return f"{lead}, and is better than each of the others."
