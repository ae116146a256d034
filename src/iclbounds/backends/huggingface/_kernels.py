"""Torch's settings for its kernels: how they round, and which attention kernel runs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# float16 has as many digits as TF32.
_ROUNDS_LIKE = {"tf32": torch.float16, "bf16": torch.bfloat16}


def epsilon(dtype: torch.dtype, device: torch.device) -> float:
    """Return the relative rounding of a matrix product, with TF32 and autocast counted."""
    kind = device.type
    autocasts = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
    if autocasts and dtype != torch.float64:
        dtype = torch.get_autocast_dtype(kind)
    if dtype == torch.float32 and kind in ("cuda", "cpu"):
        # This follows `allow_tf32` too, which raises if it is read after this has been set.
        backend = torch.backends.cuda if kind == "cuda" else torch.backends.mkldnn
        dtype = _ROUNDS_LIKE.get(backend.matmul.fp32_precision, dtype)
    return torch.finfo(dtype).eps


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
