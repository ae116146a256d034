"""The audit of a network on disk."""

from iclbounds.bayes.network.result import NetworkAudit, audit_from_dict
from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.files import decoding, versioned
from iclbounds.files.atomic import FileName

FORMAT_VERSION = 2
_ADDED_IN_2 = ("error", "predictor_error", "prompt_format")


def write_network_audit(audit: NetworkAudit, file: FileName) -> None:
    """Save the result of `audit_network` as versioned JSON. The write is atomic.

    Parameters
    ----------
    audit : NetworkAudit
    file : str or path

    Examples
    --------
    >>> import pathlib, tempfile, iclbounds as ib
    >>> model = ib.RidgeModel(2, noise=1)
    >>> audit = ib.audit_network(model.predict_batch, model, n_demos=2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ib.write_network_audit(audit, f"{folder}/audit.json")
    ...     pathlib.Path(folder, "audit.json").read_text().splitlines()[1]
    ' "format": "iclbounds.network_audit",'
    """
    checks.instance("audit", audit, NetworkAudit)
    versioned.write_json(file, versioned.envelope("network_audit", FORMAT_VERSION, audit.to_dict()))


def read_network_audit(file: FileName) -> NetworkAudit:
    """Open a file from `write_network_audit`. It needs neither the network nor the model.

    Parameters
    ----------
    file : str or path

    Returns
    -------
    NetworkAudit

    Examples
    --------
    >>> import tempfile, iclbounds as ib
    >>> model = ib.RidgeModel(2, noise=1)
    >>> audit = ib.audit_network(model.predict_batch, model, n_demos=2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ib.write_network_audit(audit, f"{folder}/audit.json")
    ...     ib.read_network_audit(f"{folder}/audit.json").excess_loss
    array([0., 0., 0.])
    """
    with decoding.naming(file):
        values = decoding.json_values(decoding.decode(decoding.read_bytes(file, limited=False)))
        if len(values) != 1:
            raise InputError(f"it must hold one JSON object, and holds {len(values)} values")
        stored = values[0][1]
        versioned.check_envelope(stored, "network_audit", FORMAT_VERSION)
        if stored["format_version"] == 1:
            stored |= {**dict.fromkeys(_ADDED_IN_2), "left_out": {}}
        try:
            return audit_from_dict(stored)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"it is damaged ({type(error).__name__}: {error})") from None
