"""Models as sources of measurements. Nothing here computes a bound."""

from typing import TYPE_CHECKING

from iclbounds.adapters.certifying import certify_path
from iclbounds.adapters.function import FunctionModel
from iclbounds.adapters.scorer import Scorer
from iclbounds.adapters.served_model import ServedModel
from iclbounds.backends.results import InstructionGradient, PaddingEffect, StepErrors, TokenScores
from iclbounds.backends.server.connection import ServerError
from iclbounds.core.errors import needs_extra

if TYPE_CHECKING:
    from iclbounds.adapters.language_model import LanguageModel

__all__ = [
    "FunctionModel",
    "InstructionGradient",
    "LanguageModel",
    "PaddingEffect",
    "Scorer",
    "ServedModel",
    "ServerError",
    "StepErrors",
    "TokenScores",
    "certify_path",
]


def __getattr__(name: str) -> type:
    """Import torch only for the one adapter that needs it."""
    if name != "LanguageModel":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("models"):
        from iclbounds.adapters.language_model import LanguageModel
    return LanguageModel


def __dir__() -> list[str]:
    return __all__
