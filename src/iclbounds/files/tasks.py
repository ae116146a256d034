"""A task on disk: a table of inputs, and of outputs or chains of steps."""

import json
import reprlib
from collections.abc import Callable
from typing import Any, TypeVar

from iclbounds.core.errors import InputError
from iclbounds.files import _table_reader, decoding
from iclbounds.files._request import Column, Request
from iclbounds.files.atomic import FileName

_INPUT_NAMES = ("input", "question", "text", "x", "inputs", "prompt", "query")
_OUTPUT_NAMES = ("output", "answer", "label", "y", "outputs", "completion", "target")
_STEPS_NAMES = ("steps", "chain", "solution", *_OUTPUT_NAMES)

_Output = TypeVar("_Output")


def read_task(
    file: FileName,
    *,
    input_column: str | int | None = None,
    output_column: str | int | None = None,
    encoding: str | None = None,
    quoted: bool | None = None,
) -> list[tuple[str, str]]:
    r"""Read the pairs (x, y) of Eq. 19 from a table of up to 64 MiB, unpacked.

    It may be CSV, TSV, Markdown, JSON, JSON Lines, Excel or Parquet, and packed by gzip.
    Every cell stays text, without the spaces round it. An empty cell is an error.

    Parameters
    ----------
    file : str or path
    input_column, output_column : str or int, optional
        The columns' names, if they are not input and output, question and answer, text and
        label, or x and y. For a table with no header, both columns' numbers, from 0.
    encoding : str, optional
        Such as "cp1252". By default the text must be UTF-8, UTF-16 or UTF-32.
    quoted : bool, optional
        Whether quotes enclose a cell, or are part of it. By default they enclose it, except in
        a TSV that cannot be read so; a TSV that fits both readings is refused.

    Returns
    -------
    list of (str, str)

    Examples
    --------
    >>> import pathlib, tempfile, iclbounds as ib
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "task.csv")
    ...     _ = file.write_text("Question;Answer\nBond;007\nNamibia;NA\n")
    ...     ib.read_task(file)
    [('Bond', '007'), ('Namibia', 'NA')]
    """
    columns = (
        _input(input_column),
        Column("output", _OUTPUT_NAMES, output_column),
    )
    return _read(Request(file, columns, False, encoding, quoted), _answer)


def read_chains(
    file: FileName,
    *,
    input_column: str | int | None = None,
    steps_column: str | int | None = None,
    step_separator: str = "\n",
    encoding: str | None = None,
    quoted: bool | None = None,
) -> list[tuple[str, tuple[str, ...]]]:
    r"""Read inputs, each with the steps of its solution (Eq. 69), from a table.

    Parameters
    ----------
    file : str or path
        In any format that `read_task` takes.
    input_column, steps_column : str or int, optional
        As in `read_task`. The steps' column may also be named steps, chain or solution.
    step_separator : str, default "\n"
        Splits a cell of text into steps, without the blank ones. A list is not split again.
    encoding, quoted
        As in `read_task`.

    Returns
    -------
    list of (str, tuple of str)

    Examples
    --------
    >>> import pathlib, tempfile, iclbounds as ib
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "sums.csv")
    ...     _ = file.write_text("question,steps\n1+2+3,1+2=3; 3+3=6; 6\n")
    ...     ib.read_chains(file, step_separator=";")
    [('1+2+3', ('1+2=3', '3+3=6', '6'))]
    """
    if not isinstance(step_separator, str) or not step_separator:
        raise InputError(f"step_separator must be text that is not empty, got {step_separator!r}")

    def steps(value: Any) -> tuple[str, ...]:
        if not isinstance(value, list):
            value = [step for step in _cell("chain", value).split(step_separator) if step.strip()]
        if not value:
            raise InputError("the chain has no steps")
        return tuple(_cell("step", step) for step in value)

    columns = (
        _input(input_column),
        Column("steps", _STEPS_NAMES, steps_column),
    )
    return _read(Request(file, columns, False, encoding, quoted), steps)


def _input(chosen: str | int | None) -> Column:
    return Column("input", _INPUT_NAMES, chosen, spare_names=("sentence",))


def _read(request: Request, output: Callable[[Any], _Output]) -> list[tuple[str, _Output]]:
    pairs = []
    with (
        decoding.naming(request.file),
        _table_reader.records(_table_reader.unpacked(request.file), request) as records,
    ):
        for record in records:
            x, y = record.cells
            try:
                pairs.append((_cell("input", x), output(y)))
            except InputError as error:
                raise InputError(f"{record.where}: {error}") from None
    return pairs


def _answer(value: Any) -> str:
    if isinstance(value, list) and len(value) > 1:
        raise InputError(
            f"the output {reprlib.repr(value)} is a list of {len(value)}, and a task has one "
            "answer for each row. Keep one; or if these are steps, use read_chains"
        )
    return _cell("output", value)


def _cell(role: str, value: Any) -> str:
    text = value[0] if isinstance(value, list) and len(value) == 1 else value
    text = json.dumps(text) if isinstance(text, bool) else text
    if not isinstance(text, str) or not (text := text.strip()):
        raise InputError(f"the {role} must be text that is not empty, got {reprlib.repr(value)}")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(
                f"the {role} holds half of a surrogate pair: {text[error.start]!a}"
            ) from None
    return text
