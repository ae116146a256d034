"""The prompt: one type for the exact predictor and for a language model."""

import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from iclbounds.core import checks
from iclbounds.core.errors import InputError

_PLAIN = (str, int)


def _is_plain_pair(item: Any) -> bool:
    """Tell the usual pair, which needs no copy and no further check. A task can have millions."""
    return (
        type(item) is tuple
        and len(item) == 2
        and type(item[0]) in _PLAIN
        and type(item[1]) in _PLAIN
    )


def _snapshot(item: Any) -> Any:
    """Return lists and arrays as nested tuples, so that a prompt is frozen and hashable."""
    if type(item) in _PLAIN or _is_plain_pair(item):
        return item
    if hasattr(item, "requires_grad"):  # a model would be shown "tensor(3)"
        item = checks.as_array(item)
    if isinstance(item, np.ndarray | np.generic):
        # `tolist` would turn NaT and masked entries into None, which means "not given".
        if np.ma.is_masked(item) or (item.dtype.kind in "mM" and np.isnat(item).any()):
            item = list(item) if isinstance(item, np.ndarray) and item.ndim else item
        else:
            item = item.tolist()
    return tuple(map(_snapshot, item)) if isinstance(item, list | tuple) else item


def has_fields(x: Any) -> bool:
    """Return whether an input is a dict, or like one, as a row of a DataFrame is."""
    return hasattr(x, "items") and hasattr(x, "keys")


def canonical(value: Any) -> Any:
    """Return a value with every list or array as a tuple, and all that has fields as a dict."""
    value = _snapshot(value)
    if type(value) is tuple:
        return tuple(map(canonical, value))
    return {key: canonical(item) for key, item in value.items()} if has_fields(value) else value


def is_missing(value: Any) -> bool:
    """Tell a mark for a missing value: NaN and NaT differ from themselves, and NA stays NA."""
    if isinstance(value, Decimal):  # a signalling NaN cannot be compared
        return value.is_nan()
    differs = value != value
    return differs is value or (getattr(differs, "shape", ()) == () and bool(differs))


def _refuse_unreadable(name: str, item: Any) -> None:
    """Refuse at any depth what a model would be shown as the word "nan", or as "b'go'"."""
    if isinstance(item, str | int):
        return
    if isinstance(item, bytes | bytearray):
        raise InputError(f"{name} is bytes ({reprlib.repr(item)}), and must be text; decode it")
    if isinstance(item, tuple):
        parts: Iterable[tuple[Any, Any]] = enumerate(item)
    elif has_fields(item):
        fields = [(key, _snapshot(value)) for key, value in item.items()]
        if len(dict(fields)) < len(fields):  # as a row of a DataFrame can
            names = reprlib.repr([key for key, _ in fields])
            raise InputError(f"{name} has two fields with one name, among {names}; rename one")
        parts = fields
    elif is_missing(item):
        raise InputError(
            f"{name} is a missing value, such as NaN ({item!r}); fill it in or leave it out. "
            "If a word is meant, give it as text"
        )
    else:
        return
    for key, part in parts:
        if not isinstance(part, str | int):
            _refuse_unreadable(f"{name}[{key!r}]", part)


def as_items(name: str, items: Any, what: str) -> tuple[Any, ...]:
    """Return an ordered collection as a tuple, and refuse text, sets and mappings."""
    if isinstance(items, str | bytes | Mapping | set | frozenset) or not np.iterable(items):
        raise InputError(f"{name} must be a sequence of {what}, got {reprlib.repr(items)}")
    return _snapshot(items if isinstance(items, np.ndarray) else list(items))


def as_pairs(name: str, items: Any) -> tuple[tuple[Any, Any], ...]:
    """Return an ordered collection of (input, output) pairs as a tuple."""
    pairs = as_items(name, items, "(input, output) pairs")
    if all(map(_is_plain_pair, pairs)):
        return pairs
    _refuse_unreadable(name, pairs)
    for i, pair in enumerate(pairs):
        if not isinstance(pair, tuple) or len(pair) != 2 or pair[0] is None or pair[1] is None:
            raise InputError(
                f"{name}[{i}] must be an (input, output) pair, got {reprlib.repr(pair)}"
            )
    return pairs


@dataclass(frozen=True, init=False)
class Prompt:
    """Demonstrations, a query, and any instructions (Eqs. 19 to 24).

    A missing value (NaN, NaT or pandas' NA) is refused wherever it stands, and so are bytes. The
    text "nan" is a word like any other.

    Parameters
    ----------
    demos : sequence of (input, output) pairs
        May be empty.
    query
        The input to answer.
    answer : optional
        The query's correct answer, which any function that scores the answer needs.
    instruction : optional
        One instruction, shown once at the start.
    repeat : bool, default False
        Show `instruction` at every demonstration and at the query instead.
    instructions : sequence, optional
        One instruction for each demonstration, and a last one for the query.

    Examples
    --------
    >>> import iclbounds as ib
    >>> prompt = ib.Prompt([("Japan", "Tokyo"), ("France", "Paris")], "Italy", "Rome")
    >>> prompt.first(1).demos
    (('Japan', 'Tokyo'),)
    """

    demos: tuple[tuple[Any, Any], ...]
    query: Any
    answer: Any
    instruction: Any
    repeat: bool
    instructions: tuple[Any, ...] | None

    def __init__(
        self,
        demos: Iterable[Any],
        query: Any,
        answer: Any = None,
        *,
        instruction: Any = None,
        repeat: bool = False,
        instructions: Iterable[Any] | None = None,
    ) -> None:
        pairs = as_pairs("demos", demos)
        if query is None:
            raise InputError("query must be an input, got None")
        if checks.flag("repeat", repeat) and instruction is None:
            raise InputError("repeat=True needs an instruction to repeat, got instruction=None")
        if instructions is not None:
            if instruction is not None:
                raise InputError("give instruction or instructions, not both")
            instructions = as_items("instructions", instructions, "instructions")
            if len(instructions) != len(pairs) + 1:
                raise InputError(
                    f"instructions must have {len(pairs) + 1} entries, one for each of the "
                    f"{len(pairs)} demonstrations and one for the query; got {len(instructions)}"
                )
            _refuse_unreadable("instructions", instructions)
        given = {"query": query, "answer": answer, "instruction": instruction}
        fields = {name: _snapshot(value) for name, value in given.items()}
        for name, value in fields.items():
            _refuse_unreadable(name, value)
        vars(self).update(demos=pairs, **fields, repeat=bool(repeat), instructions=instructions)

    def first(self, n_demos: int) -> "Prompt":
        """Return the prompt with only its first `n_demos` demonstrations."""
        if not isinstance(n_demos, int | np.integer) or not 0 <= n_demos <= len(self.demos):
            raise InputError(
                f"n_demos must be a whole number, 0 to {len(self.demos)}; got {n_demos}"
            )
        own = self.instructions
        return Prompt(
            self.demos[:n_demos],
            self.query,
            self.answer,
            instruction=self.instruction,
            repeat=self.repeat,
            instructions=None if own is None else (*own[:n_demos], own[-1]),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the arguments that rebuild the prompt, without those left at their default."""
        return {
            name: value
            for name, value in vars(self).items()
            if value is not None and (name != "repeat" or value)
        }
