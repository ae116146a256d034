"""The errors that the library raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """An argument or a file that cannot be used.

    The message names the argument, its value and what is allowed.

    Examples
    --------
    >>> import iclbounds as ib
    >>> ib.remez_factor(coverage=0, degree=3)
    Traceback (most recent call last):
    iclbounds.core.errors.InputError: coverage must be in (0, 1], got 0.0
    """


class NoConvergenceError(InputError):
    """No number of demonstrations suffices. The message names the rival task."""


class UnsupportedError(InputError):
    """A model is asked for something that its kind cannot give."""


class WeakAnchorWarning(UserWarning):
    """A path starts at a prompt that the model gets wrong."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed. The message gives the command that installs it."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into the command that installs `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs the '{extra}' extra ({error}). "
            f'In your clone of iclbounds, run: pip install ".[{extra}]"'
        ) from error


class UntraceableError(InputError):
    """A function does something that a certificate cannot follow."""
