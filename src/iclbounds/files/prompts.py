"""A prompt on disk, as the JSON of `Prompt.to_dict`."""

import dataclasses

from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.files import decoding
from iclbounds.files.atomic import FileName


def read_prompt(file: FileName) -> Prompt:
    """Read one JSON object whose keys are the arguments of `Prompt`."""
    allowed = [field.name for field in dataclasses.fields(Prompt)]
    with decoding.naming(file):
        # As text, an answer such as 1.50 is scored as it was written.
        values = decoding.json_values(
            decoding.decode(decoding.read_bytes(file)), numbers_as_text=True
        )
        document = values[0][1]
        if len(values) > 1 or not isinstance(document, dict):
            raise InputError("it must hold one JSON object")
        if not {"demos", "query"} <= set(document) <= set(allowed):
            raise InputError(
                f"its keys must be demos, query, and any of {', '.join(allowed[2:])}; "
                f"got {', '.join(document)}"
            )
        return Prompt(**document)
