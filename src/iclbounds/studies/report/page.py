"""A study as one HTML page that needs no other file."""

import base64
import json
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import Any

from iclbounds.core import checks
from iclbounds.core.printing import printable, rounded_down, rounded_up
from iclbounds.files.atomic import FileName, write_atomically
from iclbounds.studies.plan import Row
from iclbounds.studies.study import Study

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ddd }
li { margin: .4rem 0 } img { max-width: 100% } summary { cursor: pointer; color: #0072b2 }
.note { color: #555 } .wide { overflow-x: auto; margin: .6rem 0 }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; text-align: left; border-bottom: 1px solid #e5e5e5;
         overflow-wrap: break-word; white-space: pre-wrap }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_OPEN_ROWS = 12

#: For each table: its heading, and how to read it.
_SECTIONS = {
    "loss": (
        "How many demonstrations are needed?",
        "Odd formats have correct instructions and even ones incorrect: given once (1, 2), "
        "repeated at each demonstration (3, 4), or varied (5, 6). Format 0 has none.",
    ),
    "sensitivity": (
        "Does the instruction still matter?",
        "The left side of Eq. 30: the mean change in the answer's probability when only the "
        "instruction changes. It is also small when the model fails under both, so see the loss.",
    ),
    "fits": (
        "How fast do the curves fall?",
        "Estimates, not guarantees: scale·exp(−rate·N) + floor over N ≥ 1, with intervals "
        "where the prompts settle them. Each law's error is measured at values of N left out of "
        "its fit.",
    ),
    "candidates": (
        "Which demonstrations are better?",
        "The loss on queries that are in no set, over random orderings. The slope is the median "
        "over paths from a set's own first demonstration, asked again, to a held-out query. It is "
        "an estimate, and does not rank the sets: a confidently wrong model is flat too. The "
        "model slope is that of the two answers' own probabilities, without the moving target.",
    ),
    "comparisons": (
        "The sets, two by two",
        "The first set's loss minus the second's, query by query. The intervals hold together.",
    ),
    "mean_gradients": (
        "Gradients in the instruction",
        "The left side of Eq. 29 and two other norms, as means over prompts, without bounds. "
        "‖∇p‖ is small wherever p is, and a whole norm grows with the instruction's length.",
    ),
    "tokens": (
        "One answer, token by token",
        "As in Appendix H.3, for the first prompt. Each token follows the correct earlier ones.",
    ),
}


def _cell(column: str, value: Any) -> str:
    if value is None:
        return ""
    if column in ("bound", "high"):
        return rounded_up(value)
    if column == "low":
        return rounded_down(value)
    if column == "token":
        return repr(value)
    return f"{value:.3g}" if isinstance(value, float) else printable(value, keep="\n")


def _table(rows: Sequence[Row]) -> str:
    head = "".join(f"<th>{escape(name.replace('_', ' '))}</th>" for name in rows[0])
    body = "".join(
        f"<tr>{''.join(f'<td>{escape(_cell(*item))}</td>' for item in row.items())}</tr>\n"
        for row in rows
    )
    table = f'<div class="wide"><table><tr>{head}</tr>\n{body}</table></div>'
    if len(rows) <= _OPEN_ROWS:
        return table
    return f"<details><summary>Table of {len(rows)} rows</summary>{table}</details>"


def _with_intervals(row: Row) -> Row:
    """Return a fit with each interval in its estimate's cell."""
    merged = {k: v for k, v in row.items() if not k.endswith(("_low", "_high", "caveat"))}
    for name in ("scale", "rate", "floor"):
        low, high = (float(row[f"{name}_{end}"]) for end in ("low", "high"))
        if high < math.inf:
            interval = f"{rounded_down(low, 2)} to {rounded_up(high, 2)}"
        else:
            interval = f"{rounded_down(low, 2)} or more" if low else "no interval"
        merged[name] = f"{row[name]:.2g}\n{interval}"
    return merged


def _sections(study: Study) -> Iterator[str]:
    from iclbounds.plot import figures, study_figures

    figures: dict[str, Callable[[list[Row]], Any]] = {
        "loss": study_figures.plot_loss,
        "sensitivity": lambda rows: study_figures.plot_sensitivity(rows, study.tolerance),
        "mean_gradients": study_figures.plot_gradients,
        "tokens": study_figures.plot_tokens,
    }
    for name, (heading, note) in _SECTIONS.items():
        if rows := study.tables.get(name):
            yield f'<h2>{heading}</h2><p class="note">{escape(note)}</p>'
            if name in figures:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Glyph")  # the table shows any script
                    image = base64.b64encode(figures.render(figures[name](rows), "png")).decode()
                yield f'<img alt="A figure of the table below" src="data:image/png;base64,{image}">'
            yield _table([_with_intervals(row) for row in rows] if name == "fits" else rows)


def write_report(study: Study, file: FileName) -> None:
    """Save a study as one self-contained HTML page: the answers, then figures and tables.

    Parameters
    ----------
    study : Study
    file : str or path

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from iclbounds import studies
    >>> from iclbounds.adapters import LanguageModel
    >>> lm = LanguageModel.load("HuggingFaceTB/SmolLM2-135M")
    >>> study = studies.run_study(lm, [("go", "went"), ("eat", "ate")], n_prompts=2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     studies.write_report(study, f"{folder}/report.html")
    ...     study.answers[0] in pathlib.Path(folder, "report.html").read_text("utf-8")
    True
    """
    checks.instance("study", study, Study)
    title = escape(f"In-context learning by {printable(study.metadata['model'])}")
    *findings, scope = (escape(printable(answer)) for answer in study.answers)
    settings = (
        {"delta": study.delta, "tolerance": study.tolerance} | study.settings | study.metadata
    )
    page = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title><style>{_STYLE}</style></head><body><h1>{title}</h1>",
        f"<ul>{''.join(f'<li>{finding}</li>' for finding in findings)}</ul>",
        f'<p class="note">{scope}</p>',
        *_sections(study),
        "<h2>Settings</h2>",
        _table(
            [
                {"setting": k, "value": json.dumps(v, ensure_ascii=False)}
                for k, v in settings.items()
            ]
        ),
        '<p class="note">Made by iclbounds. Equation numbers refer to <i>Demonstrations, CoT, and '
        "Prompting: A Theoretical Analysis of ICL</i> (arXiv:2603.19611).</p></body></html>\n",
    ]
    write_atomically(file, "\n".join(page).encode(errors="backslashreplace"))
