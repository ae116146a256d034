"""Bounds and measurements as a table for a paper."""

import numbers
import reprlib
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from iclbounds.core import checks
from iclbounds.core.bound import Bound, Caveat
from iclbounds.core.errors import InputError
from iclbounds.core.estimate import Estimate
from iclbounds.core.latex_text import escaped
from iclbounds.core.printing import rounded_up, safe_rounding
from iclbounds.core.prompt import is_missing
from iclbounds.core.scientific import latex_rounded_up
from iclbounds.core.table_input import columns_of

_VACUOUS = "v"
_LETTERS = {Caveat.ESTIMATED: "e", Caveat.ASYMPTOTIC: "a", Caveat.INFORMAL: "i"}
_NOTES = {_VACUOUS: "Vacuous: it does not beat the trivial bound."} | {
    letter: f"{caveat.name.capitalize()}: it {caveat.value}." for caveat, letter in _LETTERS.items()
}
_HEADERS = {"n_demos": "N", "n_prompts": "prompts", "eq117": "Eq. 117", "best": "our best"}
_HEADERS |= {"low": "lower bound", "high": "upper bound", "bound": "upper bound"}
_HEADERS |= {"predictor_quantile": "quantile", "predictor_bound": "quantile bound"}
_NOTE_WIDTH = 75
_LARGEST_IN_FULL = 10**6

_Columns = dict[Any, list[Any]]


def _letters(cell: Any) -> list[str]:
    if not isinstance(cell, Bound):
        return [_LETTERS[Caveat.ESTIMATED]] * isinstance(cell, Estimate)
    caveats = [letter for caveat, letter in _LETTERS.items() if caveat in cell.caveats]
    return [_VACUOUS] * bool(cell.vacuous) + caveats


def _in_maths(number: str) -> str:
    digits, _, exponent = number.replace("inf", r"\infty").partition("e")
    return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits


def _number(cell: Any, header: Any, digits: int) -> str:
    if isinstance(cell, Bound):
        return latex_rounded_up(cell.log, digits)
    if isinstance(cell, numbers.Integral):
        return str(int(cell))
    if (value := float(cell)).is_integer() and abs(value) < _LARGEST_IN_FULL:
        return str(int(value))
    rounded = safe_rounding(header)
    return _in_maths(rounded(value, digits) if rounded else f"{value:.{digits}g}")


def _cell(cell: Any, header: Any, digits: int, as_text: Callable[[Any], str]) -> str:
    if isinstance(cell, str | bool | np.bool_):
        return as_text(cell)
    if not isinstance(cell, list | tuple | Mapping) and not np.shape(cell):
        if cell is None or (not isinstance(cell, Bound) and is_missing(cell)):
            return "--"
        if hasattr(cell, "__float__") and not np.iscomplexobj(cell):
            letters = ",".join(_letters(cell))
            mark = rf"\,\textsuperscript{{{letters}}}" if letters else ""
            return f"${_number(cell, header, digits)}${mark}"
    raise InputError(
        f"each cell must be one Bound, Estimate, number or text, and the column {header!r} holds "
        f"{reprlib.repr(cell)}. To get one row per entry of an array, give a dict of columns"
    )


def _chance(risk: float) -> str:
    return f"${_in_maths(rounded_up(float(f'{risk:.12g}')))}$"


def _entries(bounds: Mapping[Any, Bound]) -> Iterator[tuple[str, Bound]]:
    for name, bound in bounds.items():
        for index in np.ndindex(bound.shape):
            yield (f"{name} {list(index)}", bound[index]) if index else (str(name), bound)


def _risk_notes(columns: _Columns, as_text: Callable[[Any], str]) -> Iterator[str]:
    for header, cells in columns.items():
        bounds = [each for each in cells if isinstance(each, Bound)]
        if risk := max((each.failure_probability for each in bounds), default=0):
            which = " with no caveat" * any(each.caveats for each in bounds)
            subject = f"Each bound{which} under ``{as_text(header)}''"
            yield f"{subject} fails with probability at most {_chance(risk)}."


def to_latex(bounds: Any, *, digits: int = 3, escape: bool = True) -> str:
    r"""Return a LaTeX table, with each bound rounded up and its caveats marked.

    A letter marks a bound that is vacuous, estimated, asymptotic or informal, and a note under
    the table explains it. A guarantee from samples gets its failure probability δ. The table
    needs ``\usepackage{booktabs}``.

    Parameters
    ----------
    bounds : dict, list of dict, DataFrame, audit or Result
        A dict that holds only Bounds gives a row for each, with its source. Any other dict holds
        the columns, and a list of dicts the rows. A cell is a Bound, an Estimate, a number, text
        or None. An audit gives its `rows`, and a result its main table.
    digits : int, default 3
        Significant digits, from 1 to 12. A plain number rounds to the nearest, but up under a
        header that ends in "bound", "upper" or "high", and down under "lower bound", "lower" or
        "low". Whole numbers under a million, and a "threshold", are written in full.
    escape : bool, default True
        Escape LaTeX's special characters in your headers and text. With False they are read as
        LaTeX, such as ``$N$``.

    Returns
    -------
    str

    Examples
    --------
    >>> import iclbounds as ib
    >>> n = [1, 1000]
    >>> print(ib.to_latex({"degree": n, "growth": ib.remez_factor(coverage=0.5, degree=n)}))
    \begin{tabular}{rr}
    \toprule
    degree & growth \\
    \midrule
    $1$ & $8$ \\
    $1000$ & $1.24 \times 10^{903}$ \\
    \bottomrule
    \end{tabular}
    """
    precision = checks.count("digits", digits, 1, 12)
    as_text = escaped if checks.flag("escape", escape) else str
    if hasattr(type(bounds), "_paper_table"):
        rows, note = bounds._paper_table()
        columns = {
            _HEADERS.get(name, name.replace("_", " ")): cells
            for name, cells in columns_of(rows).items()
            if any(cell is not None for cell in cells)
        }
        # The text in these is the library's own, or a name from the user's data.
        notes = [*map(escaped, textwrap.wrap(note, _NOTE_WIDTH)), *_risk_notes(columns, escaped)]
        return _tabular(columns, notes, precision, escaped)
    if not (isinstance(bounds, Mapping) and all(isinstance(b, Bound) for b in bounds.values())):
        columns = columns_of(bounds)
        return _tabular(columns, list(_risk_notes(columns, as_text)), precision, as_text)
    entries, notes = list(_entries(bounds)), []
    columns = {
        "": [as_text(name) for name, _ in entries],
        "Source": [escaped(bound.source) for _, bound in entries],
        "Bound": [bound for _, bound in entries],
    }
    if any(risks := [bound.failure_probability for _, bound in entries]):
        columns[r"$\delta$"] = [_chance(risk) if risk else None for risk in risks]
        notes = [r"A bound fails with probability at most its $\delta$."]
    return _tabular(columns, notes, precision, str, n_left=2)


def _tabular(
    columns: _Columns, notes: list[str], digits: int, as_text: Callable[[Any], str], n_left: int = 0
) -> str:
    """Set the columns. Text is aligned left, or else only the first `n_left` columns are."""
    if not any(columns.values()):
        raise InputError("bounds must hold at least one Bound or row, got none")
    texts = [
        [as_text(header), *(_cell(cell, header, digits, as_text) for cell in cells)]
        for header, cells in columns.items()
    ]
    header, *body = (" & ".join(row) + r" \\" for row in zip(*texts, strict=True))
    sides = "".join(
        "l" if (i < n_left if n_left else any(isinstance(cell, str) for cell in cells)) else "r"
        for i, cells in enumerate(columns.values())
    )
    used = {letter for cells in columns.values() for cell in cells for letter in _letters(cell)}
    marks = [rf"\textsuperscript{{{k}}}{note}" for k, note in _NOTES.items() if k in used]
    lines = (
        rf"\multicolumn{{{len(sides)}}}{{l}}{{\footnotesize {note}}} \\"
        for note in [*marks, *notes]
    )
    rules = r"\toprule", header, r"\midrule", *body, r"\bottomrule"
    return "\n".join([rf"\begin{{tabular}}{{{sides}}}", *rules, *lines, r"\end{tabular}"])
