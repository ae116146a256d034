"""What a claim is, and what checking one yields."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from hypothesis.strategies import SearchStrategy

from iclbounds.bayes.model import TaskModel
from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.strict_json import strict
from iclbounds.verify._source import as_source

HELD, REFUTED, UNDECIDED = "held", "refuted", "undecided"
TRUE, FALSE, CONDITIONAL = "true", "false", "true with a condition"

_LOGGER = logging.getLogger("iclbounds.verify")


@dataclass(frozen=True)
class Claim:
    """An inequality, left ≤ right, that is said to hold whenever its premises do.

    Both sides take an example's entries as keywords. They are called first with floats, and then
    with mpmath numbers of 50 digits or more, so write them with plain arithmetic and mpmath. A side
    that works in float64 alone is not rechecked, and leaves the claim undecided where it overflows,
    underflows or cancels.

    Parameters
    ----------
    name : str
    source, statement : str
        Where the claim comes from, and what it says.
    premises : SearchStrategy of dict, or dict of SearchStrategy
        Draws the examples.
    left : callable
        Computes the quantity directly, never through the bound under test.
    right : callable
        Returns a number or a Bound.
    expected : {"held", "refuted", "undecided"}, default "held"
    witnesses : sequence of dict, optional
        Known examples, which are evaluated like any other.
    examples : int, default 3000
        How many examples `check` tries by default. Lower it if the sides are costly.

    Examples
    --------
    >>> from iclbounds import verify
    >>> claim = verify.Claim(
    ...     "ends", source="mine", statement="f(1) ≤ f(0) + l/2",
    ...     premises={"f": verify.strategies.lipschitz_functions()},
    ...     left=lambda f: f(1), right=lambda f: f(0) + f.lipschitz / 2)
    >>> verify.check(claim)["ends"].verdict
    'refuted'
    """

    name: str
    _: KW_ONLY
    source: str
    statement: str
    premises: SearchStrategy[Any] | Mapping[str, SearchStrategy[Any]]
    left: Callable[..., Any]
    right: Callable[..., Any]
    expected: str = HELD
    witnesses: Sequence[Mapping[str, Any]] = ()
    examples: int = 3000

    def __post_init__(self) -> None:
        for name in ("name", "source", "statement"):
            checks.instance(name, getattr(self, name), str)
        checks.count("examples", self.examples, 1)
        checks.function("left", self.left)
        checks.function("right", self.right)
        checks.one_of("expected", self.expected, (HELD, REFUTED, UNDECIDED))
        parts = self.premises.values() if isinstance(self.premises, Mapping) else [self.premises]
        if not all(isinstance(part, SearchStrategy) for part in parts):
            raise InputError(
                f"premises must be a Hypothesis strategy or a dict of them, got {self.premises!r}"
            )


@dataclass(frozen=True)
class ProbabilityClaim(Claim):
    """A claim that an event has probability at most `right`.

    `left` simulates the event, and returns whether it happened in each trial.
    """

    _: KW_ONLY
    examples: int = 100


@dataclass(frozen=True)
class SymbolicClaim:
    """An identity or a limit. `sides` returns pairs of sympy expressions said to be equal."""

    name: str
    source: str
    statement: str
    sides: Callable[[], Sequence[tuple[Any, Any]]]
    expected: str = HELD


@dataclass(frozen=True)
class Result:
    """What `check` found for one claim.

    It is true if its verdict is the expected one. Where it is false, testing it logs the example
    as a warning of the logger "iclbounds.verify", since a bare ``assert`` has no message.

    Attributes
    ----------
    name, source, statement, expected : str
        Those of the claim.
    verdict : {"held", "refuted", "undecided"}
        "undecided" means that no counterexample was found, but on some example rounding error is
        too large to tell which side is larger.
    method : {"search", "binomial test", "sympy"}
    examples : int
        How many were evaluated, without those tried while shrinking.
    ratio : float or None
        The left side divided by the right side, at `witness`.
    left, right : float, str or None
        The two sides at `witness`; as text, if outside the range of float64. A side is "overflow"
        if it exceeded the range of floats or of NumPy's integers.
    witness : dict or None
        The shrunk counterexample, an undecided example, or else the one with the largest ratio.
    rechecked : bool
        Whether the left side comes from exact arithmetic, or from 100 digits or more.
    standing : {"true", "false", "true with a condition"} or None
        The status of the paper's statement, which a claim may test with or without its condition.
        None for a sharp form, a repair, and any claim that is not the paper's.
    condition : str or None
        The condition that the paper's statement needs, if it is true only with one.
    """

    name: str
    source: str
    statement: str
    expected: str
    verdict: str
    method: str
    examples: int
    ratio: float | None
    left: Any
    right: Any
    witness: dict[str, Any] | None
    rechecked: bool
    standing: str | None = None
    condition: str | None = None

    def __bool__(self) -> bool:
        if self.verdict != self.expected:
            _LOGGER.warning(
                "This claim is %s, and was expected to be %s.\n%s",
                self.verdict,
                self.expected,
                described(self),
            )
        return self.verdict == self.expected

    def to_dict(self) -> dict[str, Any]:
        """Return the members as strict JSON."""
        return strict({**vars(self), "witness": as_data(self.witness)})


def _told_apart(left: float | str, right: float | str) -> list[str]:
    """Return both sides to six digits, or to as many more as show that they differ."""
    for digits in range(6, 18):
        shown = [x if isinstance(x, str) else f"{x:.{digits}g}" for x in (left, right)]
        if left == right or shown[0] != shown[1]:
            break
    return shown


def described(result: Result) -> str:
    """Return a claim's statement, both sides at its example, and what its verdict rests on."""
    lines = [f"{result.name}: {result.statement}"]
    if result.witness is None:
        lines.append(f"left: {result.left}; right: {result.right}")
    else:
        sides = result.left, result.right
        rounded = [x if isinstance(x, str) else f"{x:.6g}" for x in sides]
        left, right = _told_apart(*sides) if result.verdict == REFUTED else rounded
        relation = {HELD: "≤", REFUTED: ">", UNDECIDED: "against"}[result.verdict]
        lines.append(f"{left} {relation} {right} at {as_source(result.witness)}")
    if result.method == "search" and result.verdict == UNDECIDED:
        lines.append(
            "A side may be lost to overflow, underflow or cancellation. "
            "Write it with Python's integers and mpmath, or in logs."
        )
    if result.method == "search" and result.verdict == REFUTED and not result.rechecked:
        lines.append("NOT RECHECKED: the left side works in float64 only.")
    if result.condition:
        lines.append(f"The paper's statement is true with a condition: {result.condition}.")
    return "\n  ".join(lines)


def as_data(value: Any) -> Any:
    """Return an example as JSON values."""
    if isinstance(value, TaskModel):
        value = {key: getattr(value, key) for key in ("prior", "inputs", "outputs", "instructions")}
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(key): as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_data(item) for item in value]
    try:
        return strict(value)
    except InputError:
        return repr(value)
