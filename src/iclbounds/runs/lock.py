"""Keeps a second study away from a checkpoint that one is writing."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from iclbounds.core.errors import InputError


@contextmanager
def locked(checkpoint: Path) -> Iterator[None]:
    """Hold the checkpoint's lock, which the system frees if the process is killed."""
    file = checkpoint.with_name(f".{checkpoint.name}.lock")
    lock = FileLock(file, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"{checkpoint}: another study is using it. Wait for that one to end, or choose "
            "another checkpoint"
        ) from None
    except OSError as error:
        raise InputError(f"cannot lock {checkpoint}: {error.strerror}") from None
    try:
        yield
    finally:
        # Removed while still held: filelock never takes a lock whose file has gone.
        with suppress(OSError):
            file.unlink()
        lock.release()
