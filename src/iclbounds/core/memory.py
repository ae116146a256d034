"""Tells lack of memory from a fault of the model."""

# Most libraries raise a plain RuntimeError for it.
_LACK_OF_MEMORY = (
    "out of memory",  # torch, CUDA's runtime, and MPS
    "_ALLOC_FAILED",  # cuBLAS, cuDNN 8 and their kin
    "_ALLOCATION_FAILED",  # cuDNN 9
    "Invalid buffer size",  # MPS, for one tensor that is too large
    "DefaultCPUAllocator",
    "std::bad_alloc",
)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether the GPU or the host ran out of memory."""
    return isinstance(error, MemoryError) or any(words in str(error) for words in _LACK_OF_MEMORY)
