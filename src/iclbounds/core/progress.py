"""The progress bar."""

from typing import Any


def progress_bar(total: int, unit: str, shown: bool) -> Any:
    """Return a bar on standard error, which appears only once the work has taken a second."""
    from tqdm import tqdm

    return tqdm(total=total, unit=unit, disable=not shown, delay=1, leave=False)
