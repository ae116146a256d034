"""Products and recurrences of truncated series, with the size of what each leaves out.

Real arrays on the CPU go to compiled kernels. All others stay in their library, on their device.
"""

import math
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from iclbounds.core.checks import Floats
from iclbounds.core.threads import for_each_slice

#: A NumPy array or a torch tensor.
Array = Any

_WORK_PER_SLICE = 2**22  # multiply-adds and copies; less does not pay for a thread's start
_COLUMNS_PER_STEP = 32
_LARGE = 2**17  # entries


class Series(NamedTuple):
    """The coefficients of a product or a recurrence, and three sums over the degrees."""

    coefficients: Array
    #: Σ abs(a_i·b_j) over the terms above the order.
    dropped: Array
    #: Σ abs(a_i) and Σ abs(b_j). In a recurrence, a is the multipliers and b the result.
    first_size: Array
    second_size: Array


def library_of(array: Array) -> Any:
    """Return NumPy or torch, whichever made the array."""
    return sys.modules[type(array).__module__.partition(".")[0]]


def leading(values: Any, like: Array) -> Array:
    """Return NumPy's numbers in the library of `like`, shaped to go along its first axes."""
    found = library_of(like).asarray(values, dtype=like.real.dtype, device=like.device)
    return found.reshape(*found.shape, *[1] * (like.ndim - found.ndim), 1)[..., 0]


def is_compiled(*arrays: Array) -> bool:
    """Return whether the kernels take these arrays."""
    return all(
        str(each.device) == "cpu" and str(each.dtype).endswith("float64") and math.prod(each.shape)
        for each in arrays
    )


def _table(array: Array) -> Floats:
    """Return the same memory, if it is contiguous, with a row for each degree."""
    whole = np.ascontiguousarray(array) if library_of(array) is np else array.contiguous().numpy()
    return whole.reshape(len(whole), -1)


def _run(kernel: Any, like: Array, count: int, work: float, *arguments: Any, step: int = 1) -> None:
    """Call a kernel on slices of range(count), each item of which takes so much work."""
    size = step * math.ceil(_WORK_PER_SLICE / (work * step))
    n_threads = 1 if (xp := library_of(like)) is np else xp.get_num_threads()
    size = size if n_threads > 1 else count
    for_each_slice(lambda part: kernel(*arguments, part.start, part.stop), count, size, n_threads)


def _empty(like: Array, *shape: int) -> Array:
    """NumPy asks for huge pages, on which first use and a kernel's long strides cost far less."""
    return library_of(like).asarray(np.empty(shape))


def combined(name: str, a: Array, b: Any) -> Array:
    """Return the `add`, `sub`, `mul` or `matmul` of a and b.

    In torch's own memory, the page faults of a large result take as long as its arithmetic.
    """
    xp = library_of(a)
    is_real = isinstance(b, int | float) or (hasattr(b, "device") and is_compiled(b))
    if xp is np or a.numel() < _LARGE or not (is_real and is_compiled(a)):
        return getattr(operator, name)(a, b)
    if name == "matmul":
        shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    else:
        shape = np.broadcast_shapes(a.shape, getattr(b, "shape", ()))
    return getattr(xp, name)(a, b, out=_empty(a, *shape))


def _by_entry(kernel: Any, like: Array, *arguments: Any) -> Series:
    out, sizes = _empty(like, *like.shape), _empty(like, 3, *like.shape[1:])
    count, work = math.prod(like.shape[1:]), len(like) * (len(like) / 8 + 8)
    _run(kernel, like, count, work, *arguments, _table(out), _table(sizes), step=_COLUMNS_PER_STEP)
    return Series(out, *(sizes[i, ...] for i in range(3)))


def size_of(coefficients: Array) -> Array:
    """Return Σ abs(a_k) over the first axis."""
    if not is_compiled(coefficients):
        return abs(coefficients).sum(0)
    from iclbounds.approx.taylor._kernels import add_up_sizes

    out, table = _empty(coefficients, 1, *coefficients.shape[1:]), _table(coefficients)
    _run(add_up_sizes, out, table.shape[1], len(table), table, _table(out)[0])
    return out[0, ...]


def _tails(sizes: Array) -> Array:
    """Return, for i = 0, 1, ..., the sum of the last i + 1 entries along the first axis."""
    return library_of(sizes).flip(sizes, (0,)).cumsum(0)


def _plain_product(a: Array, b: Array, times: Callable[[Array, Array], Array]) -> Series:
    coefficients = times(a[0], b)
    for k in range(1, len(a)):
        coefficients[k:] += times(a[k], b[:-k])
    sizes, tails = abs(a), _tails(abs(b))
    return Series(coefficients, times(sizes[1:], tails[:-1]).sum(0), sizes.sum(0), tails[-1])


def _broadcast(a: Array, b: Array, n_own: int = 0) -> list[Array]:
    """Give two arrays one shape, apart from their last `n_own` axes."""
    cut = a.ndim - n_own
    shared = np.broadcast_shapes(a.shape[:cut], b.shape[:cut])
    return [library_of(x).broadcast_to(x, (*shared, *x.shape[cut:])) for x in (a, b)]


def product(a: Array, b: Array) -> Series:
    """Multiply entry by entry. Both have as many axes."""
    if not is_compiled(a, b):
        return _plain_product(a, b, operator.mul)
    from iclbounds.approx.taylor._kernels import multiply_entries

    a, b = _broadcast(a, b)
    return _by_entry(multiply_entries, a, _table(a), _table(b))


def matrix_product(a: Array, b: Array) -> Series:
    """Multiply matrices along the last two axes. Both have as many axes."""
    if not is_compiled(a, b):
        return _plain_product(a, b, operator.matmul)
    from iclbounds.approx.taylor._kernels import multiply_matrices

    a, b = _broadcast(a, b, 2)
    (n_rows, n_inner), shape = a.shape[-2:], (*a.shape[1:-1], b.shape[-1])
    out, dropped = _empty(a, len(a), *shape), _empty(a, 1, *shape)
    work = n_rows * n_inner * shape[-1] * len(a) * (len(a) / 8 + 2)
    tables = _table(a), _table(b), n_inner, n_rows, _table(out), _table(dropped)
    _run(multiply_matrices, a, math.prod(shape[:-2]), work, *tables)
    return Series(out, dropped[0], size_of(a), size_of(b))


def recurrence(p: Array, first: Array, factor: Array | None = None) -> Series:
    """Return g with g_0 = `first` and g_k = Σ m_j·g_(k−j), where m_j = factor·p_j for j ≥ 1.

    With no factor, m_j = j·p_j and the sum is divided by k, which gives an exponential.
    """
    xp, order = library_of(p), len(p) - 1
    if is_compiled(p):
        from iclbounds.approx.taylor._kernels import recur

        given = xp.stack([first, first if factor is None else factor])
        return _by_entry(recur, p, _table(p), _table(given), factor is None)
    multipliers = p[1:] * (leading(np.arange(1, order + 1), p) if factor is None else factor)
    series = xp.zeros_like(p)
    series[0] = first
    for k in range(order):
        series[k + 1 :] += series[k] * multipliers[: order - k]
        if factor is None:
            series[k + 1] /= k + 1
    sizes, tails = abs(multipliers), _tails(abs(series))
    return Series(series, (sizes * tails[:-1]).sum(0), sizes.sum(0), tails[-1])
