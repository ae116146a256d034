"""Notices text in the columns that are not read, which the task may need."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

from iclbounds.core.errors import InputError
from iclbounds.files._cells import fields
from iclbounds.files._records import Record
from iclbounds.files._request import MOST_NAMES, as_option, is_number, listed
from iclbounds.files._steps import is_step_name

_ID_NAME = re.compile(
    r"(?i:|#|unnamed: \d+|__index_level_\d+__|[gqu]?u?id|(.*[\W_])?(id|idx|index))|.*[a-z]I[dD]"
)
_NOTE_NAME = re.compile(r"(note|comment|remark)s?", re.IGNORECASE)
#: A longer one is more likely what the question is about, as a doctor's note is.
_LONGEST_NOTE = 200
_AMOUNT_OR_DATE = re.compile(
    r"-?[$€£]?\d[\d,.]*+%?|(\d{4}-\d\d-\d\d[ T]?)?(\d\d?:\d\d[\d:.+Z-]*+)?|true|false",
    re.IGNORECASE,
)


class FurtherColumns:
    """The columns that are not read, and hold more than ids, numbers and notes."""

    def __init__(self) -> None:
        #: The place of each, and the names by which its fields are chosen.
        self._found: dict[str | int, tuple[int, Sequence[str | int]]] = {}

    def look_at(self, record: Record) -> None:
        """Take note of the text in one row."""
        for place in record.selection.further:
            if place >= len(record.row):  # a header may end in empty cells
                break
            name, cell = record.selection.names[place].strip(), record.row[place]
            if (name or place) not in self._found and (found := _text_fields(name, cell)):
                self._found[name or place] = place, found if name else [place]

    def refuse_as_steps(self, record: Record, *, are_single_steps: bool) -> None:
        """Refuse columns that could be the earlier steps of the one that was read."""
        selection = record.selection
        names = [selection.names[place].strip() for place in selection.further]
        numbered = [name for name in names if is_step_name(name)]
        further = numbered or (_in_order(self._found.values()) if are_single_steps else [])
        if further:
            key = selection.keys[-1]
            raise InputError(
                f"only {key!r} would be read as the chain, and {listed(further)} could hold steps "
                f"too. If they do, give {as_option('steps', [*further, key])}. Otherwise give "
                f"{as_option('steps', [key])}"
            )

    def refuse_as_input(self, record: Record) -> None:
        """Refuse further text, or a nested input, since part of the input could be lost."""
        place, key = record.selection.places[0], record.selection.keys[0]
        cell = record.row[place]
        is_nested = isinstance(cell, dict) or (isinstance(cell, list) and len(cell) > 1)
        own = (
            _text_fields(key, cell, whole_lists=isinstance(cell, dict)) if is_nested else []
        ) or [key]
        options = as_option("input", _in_order([(place, own), *self._found.values()]))
        if own != [key]:
            raise InputError(
                f"{record.where}: the input {key!r} is nested. Choose its fields, as in {options}"
            )
        if self._found:
            raise InputError(
                f"besides the input {key!r}, there is text in "
                f"{listed(_in_order(self._found.values()))}, which the task may need. To read all "
                f"of these columns as the input, give {options}. To read one column, give "
                f"{as_option('input', [key])}"
            )


class WholeLists:
    """The lists, such as a question's choices, of which the input takes every item."""

    def __init__(self, n_inputs: int) -> None:
        self._n_inputs = n_inputs
        self._lengths: dict[str, int] | None = None

    def refuse_longer(self, record: Record) -> None:
        """Refuse a row in which such a list has more items than it had in the first."""
        lengths = record.list_lengths(self._n_inputs)
        if self._lengths is None:
            keys = [f"{key}." for key in record.selection.keys[: self._n_inputs]]
            self._lengths = {
                name: length
                for name, length in lengths.items()
                if length > 1
                and all(any(key.startswith(f"{name}.{i}.") for key in keys) for i in range(length))
            }
        for name, length in self._lengths.items():
            if lengths.get(name, 0) > length:
                raise InputError(
                    f"{record.where}: {name!r} has {lengths[name]} items, and only {length} would "
                    f"be read. To read every item, list {name!r} itself among the input's columns"
                )


def _text_fields(name: str, cell: Any, *, whole_lists: bool = True) -> list[str]:
    """Return the columns that read a cell's text. A list is one, since its length may vary."""
    if not isinstance(cell, dict | list):
        return [name] if _is_text(name, cell) else []
    found = (
        path
        for path, part in fields(name, cell, whole_lists=whole_lists)
        if any(itertools.starmap(_is_text_field, fields(path, part)))
    )
    return list(itertools.islice(found, MOST_NAMES + 1))  # one more shows as "..."


def _is_text_field(path: str, value: Any) -> bool:
    name = path.rpartition(".")[2]
    if name.isdecimal():  # the choices of a question count, even if they are numbers
        return value is not None and not _NOTE_NAME.fullmatch(path.rpartition(".")[0])
    return _is_text(name, value)


def _is_text(name: str, value: Any) -> bool:
    if not isinstance(value, str):
        return isinstance(value, bytes)
    text = value.strip()
    if is_number(text) or _AMOUNT_OR_DATE.fullmatch(text):
        return False
    if _ID_NAME.fullmatch(name):
        return " " in text
    return len(text) > _LONGEST_NOTE or not _NOTE_NAME.fullmatch(name)


def _in_order(columns: Iterable[tuple[int, Sequence[str | int]]]) -> list[str | int]:
    return [name for _, names in sorted(columns, key=lambda column: column[0]) for name in names]
