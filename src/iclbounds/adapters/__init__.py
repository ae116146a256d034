"""Measurements on real language models. Needs the `models` extra, and computes no bound."""

from iclbounds.core.errors import needs_extra

with needs_extra("models"):
    from iclbounds.adapters.huggingface.language_model import LanguageModel

__all__ = ["LanguageModel"]
