"""A study on disk, as versioned JSON that opens again."""

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.files import decoding, versioned
from iclbounds.files.atomic import FileName
from iclbounds.studies.measurements import MEASUREMENTS
from iclbounds.studies.study import FORMAT_VERSION, Study, keep_stored


def write_study(study: Study, file: FileName) -> None:
    """Save a study as versioned JSON, whole or not at all.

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
    ...     studies.write_study(study, f"{folder}/study.json")
    ...     pathlib.Path(folder, "study.json").read_text().splitlines()[1]
    ' "format": "iclbounds.study",'
    """
    checks.instance("study", study, Study)
    versioned.write_json(file, study.to_dict())


def read_study(file: FileName) -> Study:
    """Open a study from `write_study` or ``iclbounds study``. It needs no torch.

    Parameters
    ----------
    file : str or path

    Returns
    -------
    Study
        With the bounds, verdicts and sentences that were stored, whichever release wrote them.

    Examples
    --------
    >>> import tempfile
    >>> from iclbounds import studies
    >>> from iclbounds.adapters import LanguageModel
    >>> lm = LanguageModel.load("HuggingFaceTB/SmolLM2-135M")
    >>> study = studies.run_study(lm, [("go", "went"), ("eat", "ate")], n_prompts=2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     studies.write_study(study, f"{folder}/study.json")
    ...     studies.read_study(f"{folder}/study.json") == study
    True
    """
    with decoding.naming(file):
        document = decoding.json_values(decoding.decode(decoding.read_bytes(file, limited=False)))[
            0
        ][1]
        keys = ("settings", "metadata", "tables", "delta", "tolerance", "answers")
        versioned.check_envelope(document, "study", FORMAT_VERSION, *keys)
        settings, metadata, tables, delta, tolerance, answers = (document[key] for key in keys)
        try:
            known = {measurement.table for measurement in MEASUREMENTS}
            measured = {name: rows for name, rows in tables.items() if name in known}
            study = Study(
                settings,
                metadata,
                measured,
                delta,
                tolerance,
                document.get("task_name"),
                document.get("example"),
                document["sharp"] if document["format_version"] > 1 else False,
            )
            keep_stored(study, tables, answers)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"it is damaged ({type(error).__name__}: {error})") from None
        return study
