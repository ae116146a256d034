"""Torch's settings for its kernels: how they round, and which attention kernel runs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from iclbounds.tracing.noise import product_epsilon


def epsilon(dtype: torch.dtype, device: torch.device) -> float:
    """Return the relative rounding of a matrix product, with TF32 and autocast counted."""
    kind = device.type
    autocasts = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
    if autocasts and dtype != torch.float64:
        dtype = torch.get_autocast_dtype(kind)
    return product_epsilon(dtype, device)


class _CudnnAttention:
    """Torch's switch for this kernel, of which all threads share one.

    `sdpa_kernel` puts back what it found, so two threads that overlap would leave it off.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders, self._was_on = 0, False

    @contextmanager
    def left_out(self, device: torch.device) -> Iterator[None]:
        """Do without the kernel, which builds a plan for each shape; ours seldom repeat."""
        cuda = torch.backends.cuda
        has_another = cuda.mem_efficient_sdp_enabled() or cuda.math_sdp_enabled()
        if device.type != "cuda" or not has_another:
            yield
            return
        with self._lock:
            if not self._holders:
                self._was_on = cuda.cudnn_sdp_enabled()
                cuda.enable_cudnn_sdp(False)
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    cuda.enable_cudnn_sdp(self._was_on)


CUDNN_ATTENTION = _CudnnAttention()
