"""Fills the report's template. The page needs no other file."""

import base64
import json
import warnings
from typing import Any

from iclbounds.core import checks
from iclbounds.core.printing import printable, safe_rounding
from iclbounds.files.atomic import FileName, write_atomically
from iclbounds.studies.result import Finding, Result, sections

_LAYOUT = ("template", "separator", "stop", "chat", "system", "bos", "dtype")
#: The headings of the columns whose keys do not read as words.
_HEADINGS = {
    "low": "lower bound",
    "bound": "upper bound",
    "high": "upper bound",
    "n_demos": "N",
    "from_n_demos": "from N",
    "to_n_demos": "to N",
    "n_prompts": "prompts",
    "loss_correct": "loss, correct instruction",
    "loss_incorrect": "loss, incorrect instruction",
    "order_low": "order effect, lower bound",
    "order_high": "order effect, upper bound",
    "answer_wrong": "final answer wrong",
    "direct_wrong": "direct answer wrong",
    "log_prob": "log-probability",
    "prob_norm": "‖∇p‖",
    "log_prob_norm": "‖∇ ln p‖",
    "token_norm": "‖∇ ln p‖ per token",
}


def _heading(column: str) -> str:
    return _HEADINGS.get(column) or printable(column).replace("_", " ")


def _cell(value: Any, column: str) -> str:
    if value is None:
        return ""
    if isinstance(value, float) and (rounded := safe_rounding(column)):
        return rounded(value, 3)
    if column in ("token", "template", "written"):
        return repr(value)
    return f"{value:.3g}" if isinstance(value, float) else printable(value, keep="\n")


def _png(section: Finding) -> str:
    from iclbounds.plot.figures import render

    assert section.draw is not None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the table shows any script
        return base64.b64encode(render(section.draw(list(section.rows or ())), "png")).decode()


def report_page(result: Result) -> bytes:
    """Return the content of the report's file."""
    import jinja2

    checks.instance("study", result, Result)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"cell": _cell, "heading": _heading, "png": _png, "printable": printable}
    limits = [name for name in ("delta", "tolerance", "sharp") if hasattr(result, name)]
    settings = {name: getattr(result, name) for name in limits} | result.settings | result.metadata
    page = environment.get_template("page.html.jinja").render(
        title=result.title,
        findings=result.answers[:-1],
        scope=result.answers[-1],
        warnings=result.warnings,
        layout={
            name: repr(settings[name])
            for name in _LAYOUT
            if settings.get(name) not in (None, False)
        },
        example=result.example and printable(result.example, keep="\n\t"),
        sections=[
            part._replace(rows=part.shown(list(part.rows or ()))) if part.shown else part
            for part in sections(result)
        ],
        settings=[
            {"setting": name, "value": json.dumps(value, ensure_ascii=False)}
            for name, value in settings.items()
        ],
    )
    return page.encode(errors="backslashreplace")


def write_report(study: Result, file: FileName) -> None:
    """Save any result as one self-contained HTML page: the answers, then figures and tables.

    Parameters
    ----------
    study : Result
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
    ...     study.title in pathlib.Path(folder, "report.html").read_text("utf-8")
    True
    """
    write_atomically(file, report_page(study))
