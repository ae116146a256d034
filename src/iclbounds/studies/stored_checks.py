"""Finds the damage in a stored result when it is opened, and not when it is first used."""

from typing import Any

from iclbounds.files import versioned
from iclbounds.studies.result import Result, document, sections
from iclbounds.studies.rows import Row

_NUMBER = (int, float)
_CURVE = {"n_demos": int, "n_prompts": int, "mean": _NUMBER, "bound": _NUMBER}
_AT_FORMAT_AND_SIZE = {"format": int, "n_demos": int}
_NORMS = ("prob_norm", "log_prob_norm", "token_norm")
#: Strict JSON holds an infinity as text, and these columns can have one.
_INFINITIES = {"log_prob": "-inf", **dict.fromkeys(_NORMS, "inf")}
#: The columns that figures read from the stored tables. Drawing is too slow to try on opening.
_DRAWN: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("loss", "error", "label_error", "label_loss"), _CURVE | {"format": int}),
    "sensitivity": _CURVE | {"formats": str},
    "template_loss": _CURVE | {"template": str},
    "mean_gradients": _AT_FORMAT_AND_SIZE | dict.fromkeys(_NORMS, _NUMBER),
    "tokens": _AT_FORMAT_AND_SIZE | {"position": int, "token": object, "log_prob": _NUMBER},
}


def try_out(result: Result) -> None:
    """Do all that printing, reporting and exporting do with a result, short of drawing.

    Whatever that raises on damaged content is left to the caller.
    """
    for name in dir(result):
        if not name.startswith("_"):
            getattr(result, name)  # each member reads its own part of the tables
    repr(result)
    versioned.as_json({"members": result.to_dict(), "stored": document(result)})
    for section in sections(result):
        rows = list(section.rows or ())
        if section.shown:
            section.shown(rows)
        if section.draw and section.table in _DRAWN:
            _check_columns(section.table, rows)


def _check_columns(table: str, rows: list[Row]) -> None:
    # The oldest curves have no lower bounds.
    lower = {"low": _NUMBER} if any("low" in row for row in rows) else {}
    for column, kind in (_DRAWN[table] | lower).items():
        cells = [row[column] for row in rows]
        if column in _INFINITIES:
            cells = [cell for cell in cells if cell != _INFINITIES[column]]
        if not all(isinstance(cell, kind) for cell in cells):
            raise ValueError(f"the column {column} of the table {table} has a wrong type")
