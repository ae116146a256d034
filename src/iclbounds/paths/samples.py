"""The loss measured at points of a path."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.estimate import Estimate
from iclbounds.core.labels import like
from iclbounds.core.strict_json import strict
from iclbounds.paths.certificate import Certificate, certificate_from_dict
from iclbounds.paths.slope import TOLERANCE, interval_slopes, is_settled

#: Each named loss, with its ceiling.
CEILINGS = {"total_variation": 1.0, "nll": np.inf, "reference": 1.0}


def recorded_ceiling(ceiling: float | None) -> dict[str, float]:
    """Return a function's argument of this name as metadata."""
    return {} if ceiling is None else {"ceiling": checks.real("ceiling", ceiling, checks.CEILING)}


def _at_each(t: Floats, name: str, given: ArrayLike, allowed: checks.Interval) -> Floats:
    """Return one checked value for each t."""
    values = checks.reals(name, given, allowed)
    if t.ndim != 1 or values.shape != t.shape:
        raise InputError(
            f"t and {name} must be flat lists of the same length, got {t.size} of t "
            f"(shape {t.shape}) and {values.size} of {name} (shape {values.shape})"
        )
    return values


class PathSamples:
    """The loss at points of the path from an anchor prompt (t = 0) to a test prompt (t = 1).

    This is the function of Eq. 44, sampled.

    Parameters
    ----------
    t : array_like
        Distinct points of [0, 1] in any order, with both ends among them.
    loss : array_like
        The loss at each: finite, and 0 or more.
    metadata : dict, optional
        How the loss was measured, as JSON values. Three keys are read: "ceiling", the largest
        value that the loss can take; "loss", its name; and "noise", the error of one measurement.
    q0, q1 : array_like, optional
        The model's probability of the anchor's answer, and of the test prompt's, at each point.
        Give both or neither.
    certificate : Certificate, optional
        An enclosure of this loss. With a certificate, `loss` may be negative, as a logit can be.

    Examples
    --------
    >>> import iclbounds as ib
    >>> samples = ib.PathSamples([0, 1, 0.5], [0.0, 0.75, 0.25])
    >>> samples.t, samples.slope
    (array([0. , 0.5, 1. ]), Estimate(1.0))
    >>> ib.PathSamples([0, 1], [0.25, 0.75], q0=[0.75, 0.5], q1=[0.125, 0.25]).model_slope
    Estimate(0.25)
    """

    def __init__(
        self,
        t: ArrayLike,
        loss: ArrayLike,
        metadata: Mapping[str, Any] | None = None,
        *,
        q0: ArrayLike | None = None,
        q1: ArrayLike | None = None,
        certificate: Certificate | None = None,
    ) -> None:
        points = checks.reals("t", t, checks.UNIT)
        allowed = checks.NON_NEGATIVE if certificate is None else checks.FINITE
        values = _at_each(points, "loss", like(t, loss), allowed)
        order = np.argsort(points)
        self._t: Floats = checks.frozen(points[order])
        self._loss: Floats = checks.frozen(values[order])
        if (q0 is None) != (q1 is None):
            raise InputError(
                f"q0 and q1 go together, and {'q0' if q0 is None else 'q1'} is missing; "
                "if both prompts have the same answer, give its probability as both"
            )
        self._q: dict[str, Floats] = {
            name: checks.frozen(_at_each(points, name, like(t, q), checks.UNIT)[order])
            for name, q in (("q0", q0), ("q1", q1))
            if q is not None
        }
        repeated = self._t[1:][np.diff(self._t) == 0]
        if repeated.size:
            raise InputError(f"each t must appear once, and t = {repeated[0]} is repeated")
        for end, prompt in ((0, "anchor"), (1, "test prompt")):
            if end not in self._t:
                raise InputError(f"t must include both ends, and {end} (the {prompt}) is missing")
        if metadata is not None:
            checks.instance("metadata", metadata, Mapping)
        try:
            self._metadata: dict[str, Any] = strict(dict(metadata or {}), "metadata")
        except RecursionError:
            raise InputError("metadata is nested too deeply, or contains itself") from None
        self._noise = self._number("noise", checks.NON_NEGATIVE) or 0.0
        self._ceiling = self._number("ceiling", checks.CEILING)
        if self._ceiling is not None:
            checks.reals(
                "loss, given its ceiling,", values, checks.Interval(allowed.low, self._ceiling)
            )
        self._certificate = certificate
        if certificate is not None:
            checks.instance("certificate", certificate, Certificate)
            certificate._refuse_other_loss(self._t, self._loss)

    def _number(self, key: str, allowed: checks.Interval) -> float | None:
        value = self._metadata.get(key)
        if value is None:
            return None
        return checks.real(f"metadata[{key!r}]", np.inf if value == "inf" else value, allowed)

    @property
    def t(self) -> Floats:
        """The points in rising order, read-only."""
        return self._t

    @property
    def loss(self) -> Floats:
        """The loss at each point, read-only."""
        return self._loss

    @property
    def q0(self) -> Floats | None:
        """The probability of the anchor's answer at each point, read-only; None if unrecorded."""
        return self._q.get("q0")

    @property
    def q1(self) -> Floats | None:
        """The probability of the test prompt's answer at each point; None if unrecorded."""
        return self._q.get("q1")

    @property
    def certificate(self) -> Certificate | None:
        """Proven bounds on the slope and on the loss; None unless the path was certified."""
        return self._certificate

    @property
    def metadata(self) -> dict[str, Any]:
        """A copy of what was recorded about the measurement."""
        return copy.deepcopy(self._metadata)

    @property
    def ceiling(self) -> float:
        """The largest value that the loss can take: as recorded, a named loss's, or inf."""
        if self._ceiling is not None:
            return self._ceiling
        named = CEILINGS.get(str(self._metadata.get("loss")), np.inf)
        return named if self._loss.max() <= named else np.inf  # the name is the user's free text

    @property
    def slope(self) -> Estimate:
        """The steepest slope between neighbours: a lower estimate of the Lipschitz constant."""
        return self._steepest(self._loss)

    @property
    def model_slope(self) -> Estimate | None:
        """The steepest slope of q₀ or q₁ between neighbours; None if they were not recorded.

        Unlike `slope`, it is not affected by the loss's target changing from one answer to the
        other along the path.
        """
        return self._steepest(*self._q.values()) if self._q else None

    def _steepest(self, *curves: Floats) -> Estimate:
        steepest = max(interval_slopes(self._t, curve).max() for curve in curves)
        if steepest == np.inf:
            raise InputError(
                "the slope of these samples overflows float64, because two values of t are too "
                "close"
            )
        return Estimate(steepest)

    @property
    def converged(self) -> bool:
        """Whether the slope has stopped growing as the points get closer.

        It is False at a jump, in noise, with too few points, and where a change between two samples
        does not fit their neighbours. True is evidence but not proof: a spike can hide between any
        two points. It is False too if the certificate has found such a spike.
        """
        proven = 0.0 if self._certificate is None else self._certificate.attained_slope
        if proven > (1 + TOLERANCE) * float(self.slope):
            return False
        return is_settled(self._t, self._loss, self._noise)

    def to_dict(self) -> dict[str, Any]:
        """Return `metadata`, `t`, `loss`, and any `q0`, `q1` and `certificate`, as strict JSON."""
        columns = {"t": self._t, "loss": self._loss, **self._q}
        proven = {} if self._certificate is None else {"certificate": self._certificate.to_dict()}
        lists = {name: column.tolist() for name, column in columns.items()}
        return {"metadata": self.metadata, **lists, **proven}

    def __len__(self) -> int:
        return self._t.size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PathSamples) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        return (
            f"<PathSamples: {len(self)} points, loss {self._loss[0]:.4g} to {self._loss[-1]:.4g}>"
        )


def samples_from_dict(members: Mapping[str, Any]) -> PathSamples:
    """Return the samples that gave these members in `PathSamples.to_dict`."""
    stored = members.get("certificate")
    return PathSamples(
        members["t"],
        members["loss"],
        members.get("metadata"),
        q0=members.get("q0"),
        q1=members.get("q1"),
        certificate=None if stored is None else certificate_from_dict(stored),
    )


def named_paths(
    paths: Iterable[PathSamples] | Mapping[Any, PathSamples], kind: str
) -> tuple[tuple[str, ...], tuple[PathSamples, ...]]:
    """Return the names and the samples of one or more paths; a sequence is numbered."""
    if isinstance(paths, str) or not isinstance(paths, Iterable):
        raise InputError(f"paths must be a sequence of PathSamples, got {type(paths).__name__}")
    if not isinstance(paths, Mapping):
        paths = {f"{kind} {index}": path for index, path in enumerate(paths)}
    if not paths:
        raise InputError("paths must hold at least one PathSamples, got none")
    for path in paths.values():
        checks.instance("each of paths", path, PathSamples)
    return tuple(map(str, paths)), tuple(paths.values())
