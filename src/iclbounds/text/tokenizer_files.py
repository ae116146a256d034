"""Loads a Hugging Face tokenizer, which needs no torch."""

import os
from pathlib import Path
from typing import Any

from iclbounds.core.errors import InputError, needs_extra


def load_tokenizer(name: str, **hub: Any) -> Any:
    """Return the tokenizer. With no files, some classes raise and others come out empty."""
    from transformers import AutoTokenizer

    missing = InputError(
        "it has no tokenizer files; save the tokenizer in the same folder as the model"
    )
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, **hub)
    except ValueError:
        folder = Path(name, hub.get("subfolder") or "")
        if folder.is_dir() and not any(folder.glob("tokenizer*")):
            raise missing from None
        raise
    if len(tokenizer) <= len(tokenizer.get_added_vocab()) + 1:
        raise missing
    return tokenizer


def as_tokenizer(given: Any) -> Any:
    """Return the tokenizer of a name or folder, and anything else as it is."""
    if not isinstance(given, str | os.PathLike):
        return given
    with needs_extra("server"):
        import transformers  # noqa: F401
    try:
        return load_tokenizer(os.fspath(given), trust_remote_code=False)
    except Exception as error:  # each reader of a damaged file has an error of its own
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot load the tokenizer {os.fspath(given)!r}: {reason}") from error
