"""Keeps parallel requests within the one cache that llama-server's slots share."""

import contextlib
import threading
from collections.abc import Iterator


class SharedCache:
    """Room for so many tokens. When it overflows, the server fails every running request."""

    def __init__(self, size: float) -> None:
        self._size, self._held = size, 0
        self._freed = threading.Condition()

    @contextlib.contextmanager
    def holding(self, n_tokens: int) -> Iterator[None]:
        """Wait for room. A request that can never fit goes alone, for the server to refuse."""
        with self._freed:
            self._freed.wait_for(lambda: not self._held or self._held + n_tokens <= self._size)
            self._held += n_tokens
        try:
            yield
        finally:
            with self._freed:
                self._held -= n_tokens
                self._freed.notify_all()
