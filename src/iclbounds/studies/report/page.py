"""Fills the report's template. The page needs no other file."""

import base64
import json
import warnings
from typing import Any

from iclbounds.core.errors import InputError
from iclbounds.core.printing import counted, printable, rounded_down, rounded_up
from iclbounds.files.atomic import FileName, write_atomically
from iclbounds.studies.chain_results import ChainComparison, ChainGuarantee
from iclbounds.studies.report._chain_contents import chain_answers, chain_sections
from iclbounds.studies.report._other_method import study_by_other_method
from iclbounds.studies.sections import Section
from iclbounds.studies.study import Study, measured_in

_LAYOUT = ("template", "separator", "stop", "chat", "system", "bos", "dtype")


def _cell(value: Any, column: str) -> str:
    if value is None:
        return ""
    if column in ("bound", "high", "order_high"):
        return rounded_up(value)
    if column in ("low", "order_low"):
        return rounded_down(value)
    if column in ("token", "template", "written"):
        return repr(value)
    return f"{value:.3g}" if isinstance(value, float) else printable(value, keep="\n")


def _png(section: Section) -> str:
    from iclbounds.plot.figures import render

    assert section.draw is not None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the table shows any script
        return base64.b64encode(render(section.draw(section.rows), "png")).decode()


def _page(
    title: str,
    answers: list[str],
    sections: list[Section],
    settings: dict[str, Any],
    example: str | None,
) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"cell": _cell, "png": _png, "printable": printable}
    return environment.get_template("page.html.jinja").render(
        title=title,
        findings=answers[:-1],
        scope=answers[-1],
        layout={
            name: repr(settings[name])
            for name in _LAYOUT
            if settings.get(name) not in (None, False)
        },
        example=example and printable(example, keep="\n\t"),
        sections=sections,
        settings=[
            {"setting": name, "value": json.dumps(value, ensure_ascii=False)}
            for name, value in settings.items()
        ],
    )


def write_report(study: Study | ChainGuarantee | ChainComparison, file: FileName) -> None:
    """Save a study as one self-contained HTML page: the answers, then figures and tables.

    Parameters
    ----------
    study : Study, ChainGuarantee or ChainComparison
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
    write_atomically(file, report_page(study))


def report_page(study: Study | ChainGuarantee | ChainComparison) -> bytes:
    """Return the content of the report's file."""
    if isinstance(study, Study):
        limits = {"delta": study.delta, "tolerance": study.tolerance, "sharp": study.sharp}
        *findings, scope = study.answers
        page = _page(
            f"{study.metadata['model']} on {study.task_name or 'a task'} "
            f"({counted(study.settings['n_rows'], 'row')})",
            [*findings, study_by_other_method(study), scope],
            [section for each in measured_in(study) for section in each.sections(study)],
            limits | study.settings | study.metadata,
            study.example,
        )
    elif isinstance(study, ChainGuarantee | ChainComparison):
        chain = study if isinstance(study, ChainGuarantee) else next(iter(study.chains.values()))
        delta = chain.delta if isinstance(study, ChainGuarantee) else study.direct.delta
        page = _page(
            f"Chain of thought by {chain.metadata.get('model', 'a model')}",
            list(chain_answers(study)),
            list(chain_sections(study)),
            {
                "delta": delta,
                "sharp": chain.sharp,
                **chain.metadata,
            },
            chain.example,
        )
    else:
        raise InputError(
            "study must be a Study, a ChainGuarantee or a ChainComparison, "
            f"got {type(study).__name__}"
        )
    return page.encode(errors="backslashreplace")
