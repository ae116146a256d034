"""A task on disk: a table of inputs and outputs."""

import json
import reprlib
from typing import Any

from iclbounds.core.atomic import FileName
from iclbounds.core.errors import InputError
from iclbounds.files import _text
from iclbounds.files._tables import Column, read_records

_INPUT_NAMES = ("input", "question", "text", "x", "inputs", "prompt", "query")
_OUTPUT_NAMES = ("output", "answer", "label", "y", "outputs", "completion", "target")


def read_task(
    file: FileName, *, input_column: str | None = None, output_column: str | None = None
) -> list[tuple[str, str]]:
    r"""Read the pairs (x, y) of Eq. 19 from CSV, TSV, JSON or JSON Lines, up to 64 MiB.

    Every cell stays text, without the spaces round it. An empty cell is an error.

    Parameters
    ----------
    file : str or path
    input_column, output_column : str, optional
        The columns' names, if they are not input and output, question and answer, text and
        label, or x and y.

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
    columns = [
        Column("input", _INPUT_NAMES, input_column),
        Column("output", _OUTPUT_NAMES, output_column),
    ]
    with _text.naming(file):
        data = _text.read_bytes(file)
        if data.startswith((b"PK\x03\x04", b"\x80", b"PAR1")):
            raise InputError("it is not text; save the table as CSV, TSV, JSON or JSON Lines")
        records = read_records(_text.decode(data), columns, numeric=False)
        return [
            (_cell(f"{where}: the input", x), _cell(f"{where}: the output", y))
            for where, (x, y) in records
        ]


def _cell(name: str, value: Any) -> str:
    text = json.dumps(value) if isinstance(value, bool) else value
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"{name} must be text that is not empty, got {reprlib.repr(value)}")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{name} holds half of a surrogate pair: {text!a}") from None
    return text.strip()
