"""A result on disk, as versioned JSON that opens again."""

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.files import decoding, versioned
from iclbounds.files.atomic import FileName
from iclbounds.runs.legacy.results import upgraded
from iclbounds.studies.chains.comparison import ChainComparison
from iclbounds.studies.chains.guarantee import ChainGuarantee
from iclbounds.studies.comparison import StudyComparison
from iclbounds.studies.predictor.results import PredictorComparison
from iclbounds.studies.result import FORMAT_VERSION, Result, document, from_document
from iclbounds.studies.stored_checks import try_out
from iclbounds.studies.study import Study
from iclbounds.studies.trust import Trust

_KINDS = (Study, ChainGuarantee, ChainComparison, PredictorComparison, StudyComparison, Trust)
_SIGNS_OF_DAMAGE = (
    ArithmeticError,
    AttributeError,
    LookupError,
    StopIteration,
    TypeError,
    ValueError,
)


def write_study(study: Result, file: FileName) -> None:
    """Save any result as versioned JSON. The file is written completely or not at all.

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
    ...     studies.write_study(study, f"{folder}/study.json")
    ...     pathlib.Path(folder, "study.json").read_text().splitlines()[1]
    ' "format": "iclbounds.study",'
    """
    checks.instance("study", study, Result)
    versioned.write_json(file, document(study))


def read_study(file: FileName) -> Result:
    """Open a result from `write_study` or ``iclbounds study``. It needs no torch.

    Parameters
    ----------
    file : str or path

    Returns
    -------
    Result
        It has the class, bounds, verdicts and sentences that were stored, whichever release wrote
        the file.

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
        text = decoding.decode(decoding.read_bytes(file, limited=False))
        (_, stored), *_ = decoding.json_values(text)
        versioned.check_envelope(stored, "study", FORMAT_VERSION, "settings", "metadata", "tables")
        try:
            result = from_document(_KINDS, upgraded(stored))
            try_out(result)
        except _SIGNS_OF_DAMAGE as error:
            raise InputError(f"it is damaged ({type(error).__name__}: {error})") from None
    return result
