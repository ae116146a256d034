"""A task on disk: a table of inputs, and of outputs or chains of steps."""

import reprlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from iclbounds.core.errors import InputError
from iclbounds.files import _table_reader, decoding
from iclbounds.files._cells import as_field, as_text, is_blank
from iclbounds.files._further_columns import FurtherColumns, WholeLists
from iclbounds.files._request import Column, Request
from iclbounds.files._steps import StepReader
from iclbounds.files.atomic import FileName

_INPUT_NAMES = ("input", "question", "text", "x", "inputs", "prompt", "query")
_OUTPUT_NAMES = ("output", "answer", "label", "y", "outputs", "completion", "target")
_STEPS_NAMES = ("steps", "chain", "solution", *_OUTPUT_NAMES)

_Columns = str | int | Sequence[str | int] | None
_Output = TypeVar("_Output", bound=Sequence[str])


def read_task(
    file: FileName,
    *,
    input_column: _Columns = None,
    output_column: str | int | None = None,
    header: int | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    quoted: bool | None = None,
) -> list[tuple[Any, str]]:
    r"""Read the pairs (x, y) of Eq. 19 from a table of up to 64 MiB when uncompressed.

    The file may be CSV, TSV, Markdown, JSON, JSON Lines, Excel or Parquet, optionally gzipped.
    Every cell is read as text, with surrounding spaces removed. An empty input or output is an
    error.

    Parameters
    ----------
    file : str or path
    input_column : str, int or a list of them, optional
        The column's name, or its number, counting from 0. A nested column is named by its path,
        such as "question.stem" or
        "choices.0.text". With a list, each input is a dict from those names to text, or to a list
        where the column holds lists; some of a row's fields may then be empty. By default the input
        is the column named input, question, text or x, and a table that has text in other columns
        besides the input and output is refused.
    output_column : str or int, optional
        The name or number of the output column, if it is not named output, answer, label or y.
    header : int or False, optional
        The header's line number, counting from 1, or False if there is no header. Lines above it
        are skipped. By default it is the first row that has the columns' names.
    sheet : str or int, optional
        A workbook's sheet, by name or by number, counting from 0. By default, the sheet that has
        the required columns.
    encoding : str, optional
        Such as "cp1252". By default the text must be UTF-8, UTF-16 or UTF-32.
    quoted : bool, optional
        True if quotes enclose a cell, and False if they are part of its text. By default they
        enclose it, except in a TSV that is invalid when read that way; a TSV that fits both
        readings is refused.

    Returns
    -------
    list of (str or dict, str)

    Examples
    --------
    >>> import pathlib, tempfile, iclbounds as ib
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "task.csv")
    ...     _ = file.write_text("Question;Answer\nBond;007\nNamibia;NA\n")
    ...     ib.read_task(file)
    [('Bond', '007'), ('Namibia', 'NA')]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "task.csv")
    ...     _ = file.write_text("passage,question,label\nIt froze.,Is it cold?,yes\n")
    ...     ib.read_task(file, input_column=["passage", "question"])
    [({'passage': 'It froze.', 'question': 'Is it cold?'}, 'yes')]
    """
    output = Column("output", _OUTPUT_NAMES, output_column, spare_names=("answerkey",))
    request = Request((*_inputs(input_column), output), False, header, sheet, encoding, quoted)
    return _read(file, request, _answer, as_dicts=_is_list(input_column))


def read_chains(
    file: FileName,
    *,
    input_column: _Columns = None,
    steps_column: _Columns = None,
    step_separator: str = "\n",
    header: int | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    quoted: bool | None = None,
) -> list[tuple[Any, tuple[str, ...]]]:
    r"""Read inputs, each with the steps of its solution (Eq. 69), from a table.

    Parameters
    ----------
    file : str or path
        In any format that `read_task` takes.
    input_column, steps_column : str, int or a list of them, optional
        As in `read_task`. The steps' column may also be named steps, chain or solution. Several
        step columns are read in the order given, and a shorter chain leaves some of them empty.
    step_separator : str, default "\n"
        The separator at which a cell of text is split into steps. Blank steps are dropped. The
        items of a list are not split again, even if pandas wrote the list as text.
    header, sheet, encoding, quoted
        As in `read_task`.

    Returns
    -------
    list of (str or dict, tuple of str)

    Examples
    --------
    >>> import pathlib, tempfile, iclbounds as ib
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "sums.csv")
    ...     _ = file.write_text("question,steps\n1+2+3,1+2=3; 3+3=6; 6\n")
    ...     ib.read_chains(file, step_separator=";")
    [('1+2+3', ('1+2=3', '3+3=6', '6'))]
    """
    steps = [Column("steps", _STEPS_NAMES, each) for each in _choices("steps", steps_column)]
    request = Request((*_inputs(input_column), *steps), False, header, sheet, encoding, quoted)
    return _read(file, request, StepReader(step_separator), as_dicts=_is_list(input_column))


def _is_list(chosen: Any) -> bool:
    return isinstance(chosen, list | tuple)


def _choices(role: str, chosen: Any) -> list[Any]:
    if not _is_list(chosen):
        return [chosen]
    if not chosen or any(each is None for each in chosen):
        raise InputError(f"{role}_column must list names or numbers, got {reprlib.repr(chosen)}")
    return list(chosen)


def _inputs(chosen: _Columns) -> list[Column]:
    choices = _choices("input", chosen)
    return [Column("input", _INPUT_NAMES, each, spare_names=("sentence",)) for each in choices]


def _read(
    file: FileName,
    request: Request,
    output: Callable[[Sequence[Any], Sequence[str]], _Output],
    *,
    as_dicts: bool,
) -> list[tuple[Any, _Output]]:
    n_inputs = sum(column.role == "input" for column in request.columns)
    first, last = request.columns[0], request.columns[-1]
    further = FurtherColumns() if request.needs_further_columns else None
    lists, pairs = WholeLists(n_inputs), []
    with (
        decoding.naming(file),
        _table_reader.records(_table_reader.unpacked(file), request) as records,
    ):
        for record in records:
            cells, keys = record.cells(), record.selection.keys
            if record.selection.is_nested:
                lists.refuse_longer(record)
            if further:
                further.look_at(record)
                if first.chosen is None and (isinstance(cells[0], dict) or is_blank(cells[0])):
                    further.refuse_as_input(record)
            try:
                x = (
                    _fields(cells[:n_inputs], keys)
                    if as_dicts
                    else as_text("input", cells[0], keys[0])
                )
                pairs.append((x, output(cells[n_inputs:], keys[n_inputs:])))
            except InputError as error:
                raise InputError(f"{record.where}: {error}") from None
        if further and last.role == "steps" and last.chosen is None:
            further.refuse_as_steps(record, are_single_steps=all(len(y) == 1 for _, y in pairs))
        if further and first.chosen is None:
            further.refuse_as_input(record)
    if as_dicts:
        _complete_lists([x for x, _ in pairs])
    return pairs


def _fields(cells: Sequence[Any], keys: Sequence[str]) -> dict[str, Any]:
    named = zip(keys, cells, strict=False)
    fields = {key: as_field(cell, key) for key, cell in named}
    if len(fields) < len(cells):
        raise InputError(f"the columns {list(keys[: len(cells)])} need different names")
    if not any(fields.values()):
        raise InputError(f"the input is empty: there is no text in any of {list(fields)}")
    return fields


def _complete_lists(inputs: Sequence[Any]) -> None:
    """Make a field a list in every row if it is one in any, so that [0] is never a letter."""
    for key in {key for x in inputs for key, value in x.items() if isinstance(value, list)}:
        for x in inputs:
            if isinstance(x.get(key), str):
                x[key] = [x[key]] if x[key] else []


def _answer(cells: Sequence[Any], keys: Sequence[str]) -> str:
    (value,), (key,) = cells, keys
    if isinstance(value, list) and len(value) > 1:
        raise InputError(
            f"the output {reprlib.repr(value)} is a list of {len(value)} items, but a task has "
            f"one answer per row. Choose one item, for example with output_column={key + '.0'!r}; "
            "or if these are steps, use read_chains"
        )
    return as_text("output", value, key)
