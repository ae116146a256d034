"""Splits the cells of a chain into its steps."""

import ast
import json
import re
import reprlib
from collections.abc import Sequence
from typing import Any

from iclbounds.core.errors import InputError
from iclbounds.files._cells import as_text

# Only the escapes that repr and JSON write, so that LaTeX in brackets is not taken for a list.
_ESCAPE = r"""\\(?:[\\'"/nrtbf]|x[0-9a-f]{2}|u[0-9a-fA-F]{4}|U000[0-9a-f]{5})"""
_ITEM = re.compile(
    rf"""'(?:[^'\\\n\0]|{_ESCAPE})*+'|"(?:[^"\\\n\0]|{_ESCAPE})*+"|-?\d[\d.]*+(?:e[-+]?\d++)?"""
)
_ITEMS = rf"\s*+(?:(?:{_ITEM.pattern})(?:\s*+,\s*+|\s++|(?=[\])])))*+"
_LIST = re.compile(rf"\[{_ITEMS}\]|\((?=['\"]){_ITEMS}\)")


class StepReader:
    """Reads the chains of one file, which either all are lists written as text, or none is."""

    def __init__(self, separator: str) -> None:
        if not isinstance(separator, str) or not separator:
            raise InputError(f"step_separator must be text that is not empty, got {separator!r}")
        self._separator = separator
        self._has_written_lists: bool | None = None

    def __call__(self, cells: Sequence[Any], keys: Sequence[str]) -> tuple[str, ...]:
        """Return the steps in one or more cells. A shorter chain leaves some of several empty."""
        *earlier, last = zip(cells, keys, strict=True)
        filled = [(cell, key) for cell, key in earlier if not _is_blank(cell)]
        if not (filled and _is_blank(last[0]) and is_step_name(last[1])):
            filled.append(last)
        steps = [step for cell, key in filled for step in self._split(cell, key, not earlier)]
        if not steps:
            raise InputError("the chain has no steps")
        return tuple(as_text("step", step) for step in steps)

    def _split(self, cell: Any, key: str, is_whole_chain: bool) -> list[Any]:
        if isinstance(cell, list):
            return cell
        text = as_text("chain", cell, key)
        # A cell beside others is more often one step, which may be a list of numbers.
        is_list = bool(_LIST.fullmatch(text)) and (is_whole_chain or bool(re.search("['\"]", text)))
        if is_whole_chain:
            self._refuse_a_mix(text, is_list)
        if is_list:
            return [_unquoted(item) for item in _ITEM.findall(text)]
        return [step for step in text.split(self._separator) if step.strip()]

    def _refuse_a_mix(self, text: str, is_list: bool) -> None:
        if self._has_written_lists is None:
            self._has_written_lists = is_list
        is_broken = not is_list and re.fullmatch(r"""\[['"][^\n]*\]""", text)
        if is_list != self._has_written_lists or (is_broken and self._separator not in text):
            raise InputError(
                "some chains look like lists written as text, but not all of them can be read as "
                f"lists; see {reprlib.repr(text)}. Save the table as JSON Lines, with a list in "
                "each row"
            )


def is_step_name(name: str) -> bool:
    """Return whether a column is named as one of several steps, such as "Step 2"."""
    return re.fullmatch(r"steps?[\W_]*\d+", name.strip(), re.IGNORECASE) is not None


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _unquoted(item: str) -> str:
    """Return one item. Each is read alone, since Python would join NumPy's ['a' 'b'] into one."""
    if item[0] not in "'\"":
        return item
    try:
        return json.loads(item, strict=False) if item[0] == '"' else ast.literal_eval(item)
    except (ValueError, SyntaxError):
        try:
            return ast.literal_eval(item)  # repr puts double quotes round an apostrophe
        except (ValueError, SyntaxError):
            raise InputError(
                f"the step {reprlib.repr(item)} cannot be read as a quoted Python string"
            ) from None
