"""The one result type: an upper bound, held as a log, with what it rests on."""

import enum
import functools
import math
import numbers
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iclbounds.core import checks, logs
from iclbounds.core.errors import InputError
from iclbounds.core.estimate import Estimate
from iclbounds.core.latex_text import escaped
from iclbounds.core.printing import log_rounded_up, rounded_up
from iclbounds.core.scientific import format_exp, latex_rounded_up
from iclbounds.core.strict_json import strict

# A bound that equals its ceiling up to the rounding of its log does not beat it.
_ROUNDING = 1e-14
_TERMS_EXPLAINED = 8


class Caveat(enum.Enum):
    """A reason why a `Bound` is less than a guarantee.

    Examples
    --------
    >>> import iclbounds as ib
    >>> ib.Caveat.INFORMAL in ib.informal_bound(lipschitz=1, shift=2, pretrain_loss=0.1).caveats
    True
    """

    ESTIMATED = "rests on a measured number, which may be below the true one"
    ASYMPTOTIC = "holds only from some unknown number of demonstrations on"
    INFORMAL = "is false in general, and is not a bound"

    def __repr__(self) -> str:
        return f"Caveat.{self.name}"


@dataclass(frozen=True, eq=False, repr=False)
class Bound:
    """An upper bound on a non-negative quantity, or an array of such bounds.

    Every formula of the library returns one; `Bound.from_log` makes your own. Bounds add,
    multiply, divide by a positive number, and index. The result has the caveats of both operands
    and the sum of their failure probabilities. Its ceiling is the same operation applied to the
    ceilings, where a plain number counts as its own ceiling.

    They compare with bounds and numbers by value alone, entry by entry, and format as floats of
    unlimited range. A single bound hashes as its value. `min` returns one of the bounds unchanged,
    whereas `tightest` also adds the failure probabilities of all the candidates.

    Attributes
    ----------
    log : float or ndarray
        The natural log of the bound, within 1e-12·max(1, abs(log)) of the truth.
    ceiling : float or ndarray
        The trivial bound, or inf if there is none.
    caveats : frozenset of Caveat
    failure_probability : float or ndarray
        For each entry, the probability that it does not hold.
    source, latex : str
        The equation's number in the paper, and its formula.

    Examples
    --------
    >>> import iclbounds as ib
    >>> bound = ib.generalization_bound(lipschitz=100, coverage=0.1, pretrain_loss=0.01)
    >>> round(bound.log10, 1), bound.value, bound.vacuous
    (16020.3, inf, True)
    >>> (0 * bound + 0.25).value
    0.25
    >>> f"{bound:.3g}", bound > 1e308
    ('2.03e+16020', True)
    """

    log: Any
    ceiling: Any
    caveats: frozenset[Caveat]
    failure_probability: Any
    source: str
    latex: str
    _log_terms: Mapping[str, Any]

    # Makes `ndarray * bound` come here, so that the caveats survive.
    __array_ufunc__ = None

    def __post_init__(self) -> None:
        names = ("log", "ceiling", "failure_probability")
        log, ceiling, risk = self.log, self.ceiling, self.failure_probability
        if isinstance(log, float) and isinstance(ceiling, float) and isinstance(risk, float):
            vars(self).update(
                log=float(log), ceiling=float(ceiling), failure_probability=float(risk)
            )
            return
        shape = checks.common_shape({name: np.shape(getattr(self, name)) for name in names})
        for name in names:
            value = getattr(self, name)
            if np.ndim(value) or (shape and name == "log"):
                value = np.broadcast_to(value, shape)
            object.__setattr__(self, name, checks.plain(value))

    @classmethod
    def from_log(
        cls,
        log: Any,
        *,
        ceiling: Any = math.inf,
        caveats: Iterable[Caveat] = (),
        failure_probability: Any = 0.0,
        source: str = "given",
        latex: str = "",
    ) -> "Bound":
        """Make the bound exp(`log`). The other arguments become its attributes.

        Examples
        --------
        >>> import iclbounds as ib
        >>> print(ib.Bound.from_log(-2000.0))
        10^-868.588
        """
        marks = frozenset([caveats] if isinstance(caveats, Caveat) else caveats)
        for mark in marks:
            checks.instance("each of caveats", mark, Caveat)
        if isinstance(log, Estimate):
            marks |= {Caveat.ESTIMATED}
        log = checks.frozen(checks.reals("log", log, checks.EXTENDED))
        ceiling = checks.frozen(checks.reals("ceiling", ceiling, checks.CEILING))
        risk = checks.frozen(checks.reals("failure_probability", failure_probability, checks.UNIT))
        return cls(log, ceiling, marks, risk, source, latex, {source: log})

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `log`."""
        return np.shape(self.log)

    @property
    def log10(self) -> float | checks.Floats:
        """The log to base 10."""
        return self.log / logs.LOG_10

    @property
    def value(self) -> float | checks.Floats:
        """The bound itself, never clipped to the ceiling. It is inf if it overflows float64."""
        return checks.plain(logs.exp(self.log))

    @property
    def vacuous(self) -> bool | NDArray[np.bool_]:
        """Whether the bound fails to beat its ceiling."""
        trivial = logs.log(self.ceiling)
        margin = _ROUNDING * np.clip(np.abs(trivial), 1, 1000)
        return checks.plain(self.log >= trivial - margin)

    @property
    def terms(self) -> dict[str, "Bound"]:
        """The named parts that sum to the bound. They keep its caveats, and have no ceiling."""
        whole = replace(self, ceiling=math.inf, latex="")
        return {
            name: replace(whole, log=log, source=name, _log_terms={name: log})
            for name, log in self._broadcast_terms()
        }

    def explain(self) -> str:
        """Return a few plain lines on the bound, its terms and its caveats."""
        lines = [f"{self.source}: {self._number()}"]
        if len(self._log_terms) > 1:
            terms = list(self._broadcast_terms())
            lines += [f"  {name}: {_describe(log)}" for name, log in terms[:_TERMS_EXPLAINED]]
            if len(terms) > _TERMS_EXPLAINED:
                lines.append(f"  and {len(terms) - _TERMS_EXPLAINED} more terms")
        ceiling = _describe(logs.log(self.ceiling))
        if self.shape:
            lines.append(f"{np.sum(self.vacuous)} of {self.log.size} entries are vacuous.")
        elif self.vacuous:
            lines.append(f"It is vacuous: the trivial bound is {ceiling}.")
        elif self.ceiling < math.inf:
            lines.append(f"It is below the trivial bound of {ceiling}.")
        if np.any(self.failure_probability):
            subject = "Each entry" if self.shape else "It"
            lines.append(f"{subject} fails with probability at most {self._risk()}.")
            if np.size(self.log) > 1:
                total = min(1.0, np.broadcast_to(self.failure_probability, self.shape).sum())
                lines.append(f"Some entry fails with probability at most {_risk_text(total)}.")
        lines += [f"{caveat.name}: it {caveat.value}." for caveat in self._sorted_caveats()]
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """Return the members as strict JSON, with infinities as "inf" and "-inf"."""
        names = ("source", "latex", "value", "log", "log10", "ceiling", "vacuous")
        members = {name: getattr(self, name) for name in (*names, "failure_probability")}
        members["caveats"] = [caveat.name for caveat in self._sorted_caveats()]
        members["terms"] = {
            name: {"value": logs.exp(log), "log": log} for name, log in self._broadcast_terms()
        }
        return strict(members)

    def _number(self) -> str:
        return _describe(self.log)

    def _risk(self) -> str:
        return _risk_text(np.max(self.failure_probability))

    def _sorted_caveats(self) -> list[Caveat]:
        return [caveat for caveat in Caveat if caveat in self.caveats]

    def _broadcast_terms(self) -> Iterator[tuple[str, Any]]:
        return ((name, np.broadcast_to(log, self.shape)) for name, log in self._log_terms.items())

    def __add__(self, other: Any) -> "Bound":
        if isinstance(other, numbers.Real) and other == 0:  # the start of Python's sum()
            return self
        other = _operand(other)
        caveats, risk = _joint_premises([self, other])
        terms = dict(self._log_terms)
        for name, log in other._log_terms.items():
            unique, copies = name, 1
            while unique in terms:
                copies += 1
                unique = f"{name} ({copies})"
            terms[unique] = log
        with np.errstate(over="ignore"):
            ceiling = np.add(self.ceiling, other.ceiling)
        source = f"{self.source} + {other.source}"
        latex = f"{_formula(self)} + {_formula(other)}"
        log = logs.log_sum(self.log, other.log)
        return Bound(log, ceiling, caveats, risk, source, latex, terms)

    def __mul__(self, other: Any) -> "Bound":
        other = _operand(other)
        caveats, risk = _joint_premises([self, other])
        log = logs.log_product(self.log, other.log)
        source = f"({self.source}) × ({other.source})"
        latex = rf"\left({_formula(self)}\right)\left({_formula(other)}\right)"
        ceiling = logs.times(self.ceiling, other.ceiling)
        return Bound(log, ceiling, caveats, risk, source, latex, {source: log})

    def __truediv__(self, other: Any) -> "Bound":
        if isinstance(other, Bound):
            raise InputError(
                "cannot divide by a Bound, because an upper bound on the divisor "
                "gives no upper bound on the quotient; divide by a number"
            )
        divisor = checks.reals("the divisor of a Bound", other, checks.POSITIVE)
        one = _operand(other if isinstance(other, Estimate) else divisor)
        with np.errstate(over="ignore"):
            inverse = replace(one, log=-one.log, ceiling=1 / divisor)
        source = f"({self.source}) / {one.source}"
        latex = rf"\frac{{{_formula(self)}}}{{{_formula(one)}}}"
        quotient = self * inverse
        return replace(quotient, source=source, latex=latex, _log_terms={source: quotient.log})

    __radd__ = __add__
    __rmul__ = __mul__

    def _compare(self, other: Any, holds: Callable[[Any, Any], Any]) -> Any:
        if isinstance(other, Bound):
            checks.common_shape({"operand 1": self.shape, "operand 2": other.shape})
            return checks.plain(holds(self.log, other.log))
        if isinstance(other, int) and other > 2**1000:
            return checks.plain(holds(self.log, math.log(other)))
        if not isinstance(other, numbers.Real | Decimal | np.ndarray | Estimate):
            return NotImplemented
        number = checks.as_floats("a number compared with a Bound", other)
        checks.common_shape({"operand 1": self.shape, "operand 2": number.shape})
        # Within float64 the answer must be that of `value`, which a log's rounding could change.
        by_log = holds(self.log, logs.log(np.maximum(number, 0)))
        is_exact = _is_exact(self.value, self.log)
        return checks.plain(np.where(is_exact, holds(self.value, number), by_log))

    def __eq__(self, other: object) -> Any:
        return self._compare(other, operator.eq)

    def __ne__(self, other: object) -> Any:
        return self._compare(other, operator.ne)

    def __hash__(self) -> int:
        if self.shape:
            raise TypeError(f"a Bound of shape {self.shape} is unhashable, as an array is")
        return hash(self.value)

    def __lt__(self, other: Any) -> bool | NDArray[np.bool_]:
        return self._compare(other, operator.lt)

    def __le__(self, other: Any) -> bool | NDArray[np.bool_]:
        return self._compare(other, operator.le)

    def __gt__(self, other: Any) -> bool | NDArray[np.bool_]:
        return self._compare(other, operator.gt)

    def __ge__(self, other: Any) -> bool | NDArray[np.bool_]:
        return self._compare(other, operator.ge)

    def __getitem__(self, index: Any) -> "Bound":
        def pick(array: Any) -> Any:
            return array[index] if np.ndim(array) else array

        return replace(
            self,
            log=np.asarray(self.log)[index],
            ceiling=pick(self.ceiling),
            failure_probability=pick(self.failure_probability),
            _log_terms={name: log[index] for name, log in self._broadcast_terms()},
        )

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single Bound has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Bound"]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return True

    def __float__(self) -> float:
        if self.shape:
            raise TypeError(f"a Bound of shape {self.shape} is not one number; use .value")
        return float(self.value)

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        value = float(self)
        return format(value, spec) if _is_exact(value, self.log) else format_exp(self.log, spec)

    def _marks(self) -> str:
        marks = ["vacuous"] if np.size(self.log) and np.all(self.vacuous) else []
        marks += [caveat.name.lower() for caveat in self._sorted_caveats()]
        if np.any(self.failure_probability):
            subject = "each " if self.shape else ""
            marks.append(f"{subject}fails with probability ≤ {self._risk()}")
        return f" ({', '.join(marks)})" if marks else ""

    def __str__(self) -> str:
        return self._number() + self._marks()

    def __repr__(self) -> str:
        return f"<Bound {self.source}: {self}>"

    def _repr_latex_(self) -> str | None:
        if self.shape or not self.latex:
            return None
        number = latex_rounded_up(self.log, 4)
        return (
            rf"{escaped(self.source)}: $\displaystyle {self.latex}$ gives ${number}${self._marks()}"
        )


def _is_exact(value: Any, log: Any) -> Any:
    """Return whether a float holds all of a bound's digits."""
    return np.isinf(log) | ((value >= sys.float_info.min) & (value < math.inf))


def _describe(log: Any) -> str:
    """Return bounds as text, rounded up, since users quote what is printed."""
    return np.array2string(
        np.asarray(log, dtype=float),
        formatter={"float": lambda x: log_rounded_up(float(x))},
        separator=", ",
        threshold=8,
    )


def _risk_text(risk: float) -> str:
    return rounded_up(float(f"{risk:.12g}"), 6)  # 0.1 + 0.2 is 0.3, and not 0.300001


def _formula(bound: Bound) -> str:
    return bound.latex or rf"\text{{{_describe(bound.log)}}}"


def _operand(value: Any) -> Bound:
    if isinstance(value, Bound):
        return value
    if isinstance(value, list | tuple):
        raise InputError(
            "a Bound combines with a Bound, an Estimate, a number or an array; not a list"
        )
    array = checks.frozen(
        checks.reals("a number combined with a Bound", value, checks.NON_NEGATIVE)
    )
    log = logs.log(array)
    caveats = frozenset([Caveat.ESTIMATED] if isinstance(value, Estimate) else [])
    name = "estimate" if caveats else "constant"
    return Bound(log, array, caveats, 0.0, name, "", {name: log})


def _joint_premises(bounds: list[Bound]) -> tuple[frozenset[Caveat], Any]:
    checks.common_shape({f"operand {i + 1}": bound.shape for i, bound in enumerate(bounds)})
    caveats = frozenset[Caveat]().union(*(bound.caveats for bound in bounds))
    return caveats, np.minimum(1.0, sum(bound.failure_probability for bound in bounds))


def tightest(*bounds: Bound) -> Bound:
    """Return the least of several bounds on the same quantity, entry by entry.

    Which one is least depends on the data, so all must hold: the result has the caveats of
    every candidate and the sum of their failure probabilities. It has the least ceiling.

    Parameters
    ----------
    *bounds : Bound
        No bound may be `Caveat.INFORMAL`, since such a bound can be below the true value.

    Examples
    --------
    >>> import iclbounds as ib
    >>> given = dict(lipschitz=1, coverage=0.5, pretrain_loss=0.1)
    >>> ib.tightest(ib.generalization_bound(**given), ib.lipschitz_bound(**given))
    <Bound Lipschitz bound: 0.6>
    """
    if not bounds:
        raise InputError("tightest needs at least one Bound, got none")
    for bound in bounds:
        checks.instance("each argument of tightest", bound, Bound)
        if Caveat.INFORMAL in bound.caveats:
            raise InputError(f"tightest takes valid bounds only, and {bound.source} is INFORMAL")
    caveats, risk = _joint_premises(list(bounds))
    log = functools.reduce(np.minimum, (bound.log for bound in bounds))
    ceiling = functools.reduce(np.minimum, (bound.ceiling for bound in bounds))
    for bound in bounds:
        if np.all(bound.log == log):
            return replace(
                bound, log=log, ceiling=ceiling, caveats=caveats, failure_probability=risk
            )
    source = f"least of ({'; '.join(bound.source for bound in bounds)})"
    latex = rf"\min\left({', '.join(_formula(bound) for bound in bounds)}\right)"
    return Bound(log, ceiling, caveats, risk, source, latex, {source: log})
