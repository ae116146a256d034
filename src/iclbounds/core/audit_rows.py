"""The one shape in which every audit gives its result."""

from typing import Any

from iclbounds.core.bound import Bound
from iclbounds.core.estimate import Estimate

Rows = list[dict[str, Any]]


def audit_row(
    quantity: str, measured: float | Estimate, paper: Bound | None, best: Bound | None, **own: Any
) -> dict[str, Any]:
    """Return a row with its `own` parameters. A ratio needs a bound and a positive measurement."""
    ratio = float(best) / float(measured) if best is not None and measured > 0 else None
    cells = {"measured": measured, "paper": paper, "best": best, "ratio": ratio}
    return {"quantity": quantity, **own, **cells}
