"""Studies of format versions 1 and 2."""

from typing import Any

_SUMMARIES = {
    *("loss", "sensitivity", "fits", "label_error", "label_loss", "order_effect", "candidates"),
    *("comparisons", "template_loss", "template_comparisons", "mean_gradients"),
}


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a stored result with the keys of today's format."""
    if stored["format_version"] > 2:
        return stored
    measured = [name for name in stored["tables"] if name not in _SUMMARIES]
    absent = {"kind": "study", "sharp": False, "example": None, "task_name": None, "warnings": []}
    return absent | {"measured": measured} | stored
