"""Ridge regression at every position of a batch, by the fastest method that is accurate there.

The prediction at n is x_nᵀ(XᵀX + λI)⁻¹Xᵀy, where X and y are the n earlier pairs. Short prompts
take a Cholesky factor of XXᵀ + λI. Long or ill-conditioned ones take Givens rotations, and where
their rounding would show, as with repeated inputs at a tiny λ, decimal arithmetic takes over.
At λ = 0 the rotations work in a basis of the inputs' span, which gives the solution of least norm.
"""

import decimal
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError

_VALUES_PER_BLOCK = 2**18
_LONGEST_GRAM = 4097
#: Up to this condition number, rounding moves a prediction by a relative 1e-10 at most.
_SAFE_CONDITION = 1e6
#: Inputs move by 256 times their rounding, and the predictions may then move by `_ALLOWED_MOVE`.
_NUDGE, _ALLOWED_MOVE = 2.0**-44, 3e-8
_SPARE_DIGITS = 30
_MOST_DECIMAL_PRODUCTS = 10**8  # for one prompt
#: At λ = 0, an input that is this near to the span of the earlier ones, for its size, lies in it.
_DEPENDENT = 1e-10


def ridge_predictions(inputs: Floats, outputs: Floats, root_penalty: float) -> Floats:
    """Return the prediction at each position, which is not finite where it passes float64."""
    _, length, dim = inputs.shape
    out, is_open = np.empty(outputs.shape), np.ones(len(outputs), bool)
    with np.errstate(all="ignore"):
        # The Gram matrix costs N³, and the rotations N·d².
        if root_penalty and length <= min(4 * dim + 8, _LONGEST_GRAM):
            for rows in _blocks(len(out), length**2, out.size):
                out[rows], is_accurate = _by_cholesky(inputs[rows], outputs[rows], root_penalty**2)
                is_open[rows] = ~is_accurate
        left = np.flatnonzero(is_open)
        for rows in _blocks(left.size, (min(dim, length) + 2) ** 2 + length * (dim + 1), out.size):
            own = left[rows]
            if root_penalty:
                out[own] = _by_checked_rotations(inputs[own], outputs[own], root_penalty)
            else:
                out[own] = _by_rotations(_in_own_basis(inputs[own]), outputs[own], 0.0)
    return out


def _blocks(n_prompts: int, values_per_prompt: int, result_size: int) -> Iterator[slice]:
    """Split the prompts, so that a large batch needs little memory beside its result."""
    room = max(2**17, min(_VALUES_PER_BLOCK, result_size // 2))
    size = max(1, room // values_per_prompt)
    return (slice(first, first + size) for first in range(0, n_prompts, size))


def _by_cholesky(inputs: Floats, outputs: Floats, penalty: float) -> tuple[Floats, Any]:
    """Return the predictions from XXᵀ + λI = LLᵀ, and for each prompt whether they are accurate.

    With z = L⁻¹y, the prediction at n is Σ_{j<n} L_nj·z_j, so one factor serves all positions.
    """
    length = outputs.shape[1]
    gram = inputs @ inputs.transpose(0, 2, 1)
    diagonal = np.einsum("pii->pi", gram)
    is_accurate = (diagonal.max(axis=1) > 1e-200) & (diagonal.max(axis=1) < 1e200)
    diagonal += penalty
    gram[~is_accurate] = np.eye(length)
    least = length / _SAFE_CONDITION
    if (least * diagonal > penalty).any():  # the penalty alone does not keep the condition low
        is_accurate &= _has_eigenvalues_above(gram, least)
        gram[~is_accurate] = np.eye(length)
    factor = np.linalg.cholesky(gram)
    out, solved = np.empty((2, *outputs.shape))
    for n in range(length):
        out[:, n] = np.vecdot(factor[:, n, :n], solved[:, :n])
        solved[:, n] = (outputs[:, n] - out[:, n]) / factor[:, n, n]
    return out, is_accurate & np.isfinite(out).all(axis=1)


def _has_eigenvalues_above(gram: Floats, least: float) -> NDArray[np.bool_]:
    """Return whether each matrix, scaled to a diagonal of ones, has no eigenvalue below `least`."""
    shifted = gram.copy()
    np.einsum("pii->pi", shifted)[...] *= 1 - least
    try:
        np.linalg.cholesky(shifted)
    except np.linalg.LinAlgError:  # which does not say for which matrix
        roots = np.sqrt(np.einsum("pii->pi", gram))
        return np.linalg.eigvalsh(gram / roots[:, None] / roots[..., None])[:, 0] > least
    return np.ones(len(gram), bool)


def _by_checked_rotations(inputs: Floats, outputs: Floats, root_penalty: float) -> Floats:
    """Return the predictions by rotations, or in decimals where the inputs' last bits matter."""
    out = _by_rotations(inputs, outputs, root_penalty)
    conditions = np.einsum("pnd,pnd->p", inputs, inputs) / root_penalty**2
    doubtful = np.flatnonzero(conditions > _SAFE_CONDITION)
    if not doubtful.size:
        return out
    x, y, found = inputs[doubtful], outputs[doubtful], out[doubtful]
    nudges = np.random.default_rng(0).uniform(-_NUDGE, _NUDGE, x.shape[1:])
    moves = np.abs(_by_rotations(x + x * nudges, y, root_penalty) - found)[:, 1:]
    # A prediction that cancels to nearly 0 is judged by the size that it would otherwise have.
    sizes = np.abs(x).max(axis=2)
    slopes = np.maximum.accumulate(np.abs(y), axis=1) / np.maximum.accumulate(sizes, axis=1)
    typical = np.abs(found[:, 1:]) + sizes[:, 1:] * np.nan_to_num(slopes[:, :-1], posinf=0)
    for row in doubtful[~(moves <= _ALLOWED_MOVE * typical).all(axis=1)]:
        out[row] = _in_decimals(inputs[row], outputs[row], root_penalty)
    return out


def _in_own_basis(inputs: Floats) -> Floats:
    """Return the inputs' coordinates in a basis that grows with them, by Gram and Schmidt's method.

    An input has exact zeros along every direction that a later one brings.
    """
    n_prompts, length, dim = inputs.shape
    size, prompts = min(length, dim), np.arange(n_prompts)
    basis, coordinates = np.zeros((n_prompts, size, dim)), np.zeros((n_prompts, length, size))
    ranks = np.zeros(n_prompts, int)
    for n in range(length):
        scale = np.abs(inputs[:, n]).max(axis=1, keepdims=True)
        rest = inputs[:, n] / np.where(scale, scale, 1)
        for _ in range(2):  # the second pass removes the rounding of the first
            along = np.vecdot(basis, rest[:, None])
            rest -= (along[:, None] @ basis)[:, 0]
            coordinates[:, n] += along
        norms = np.linalg.norm(rest, axis=1)
        new = prompts[(norms > _DEPENDENT) & (ranks < size)]
        basis[new, ranks[new]] = rest[new] / norms[new, None]
        coordinates[new, n, ranks[new]] = norms[new]
        ranks[new] += 1
        coordinates[:, n] *= scale
    return coordinates


def _by_rotations(inputs: Floats, outputs: Floats, root_penalty: float) -> Floats:
    """Return the predictions from a QR factor of [√λ·I, 0; X, y], which each pair is rotated into.

    Updating the inverse of XᵀX + λI instead would lose all digits where the noise is small.
    """
    if inputs.shape[1] < inputs.shape[2]:  # only the space that the inputs span matters
        inputs = np.swapaxes(np.linalg.qr(inputs.transpose(0, 2, 1), mode="r"), 1, 2)
    n_prompts, length, dim = inputs.shape
    out, factor = np.empty(outputs.shape), np.zeros((dim, dim + 1, n_prompts))
    factor[range(dim), range(dim)] = root_penalty
    for n in range(length):
        row = np.vstack([inputs[:, n].T, outputs[:, n]])
        query = np.vstack([inputs[:, n].T, np.zeros(n_prompts)])
        for j in range(dim):
            upper, lower = factor[j, j:], row[j:]
            # At λ = 0 the row of a direction that no input has had is 0, and stays out.
            query[j:] -= query[j] / np.where(upper[0], upper[0], np.inf) * upper
            radius = np.hypot(upper[0], lower[0])
            is_empty = radius == 0
            radius += is_empty
            cosine, sine = upper[0] / radius + is_empty, lower[0] / radius
            upper[:], lower[:] = cosine * upper + sine * lower, cosine * lower - sine * upper
        out[:, n] = 0 - query[dim]
    return out


def _in_decimals(inputs: Floats, outputs: Floats, root_penalty: float) -> Floats:
    """Return one prompt's predictions, with as many digits as its condition number takes."""
    length, dim = inputs.shape
    if length * dim * min(length, dim) > _MOST_DECIMAL_PRODUCTS:
        raise InputError(
            "a prompt's inputs are so nearly linearly dependent that float64 cannot give its "
            "predictions at this noise, and the prompt is too large to solve in higher precision; "
            "use more noise"
        )
    log_ratio = math.log10(np.abs(inputs).max()) - math.log10(root_penalty)
    log_condition = math.ceil(max(0, 2 * log_ratio) + math.log10(inputs.size))
    with decimal.localcontext(decimal.Context(prec=_SPARE_DIGITS + 2 * log_condition)) as context:
        convert: Any = np.frompyfunc(context.create_decimal_from_float, 1, 1)
        x, y, penalty = convert(inputs), convert(outputs), decimal.Decimal(root_penalty) ** 2
        # Each pair in turn conditions a normal law: of the outputs' means, or of the weights.
        is_short = length <= dim
        covariance = x @ x.T if is_short else np.eye(dim, dtype=object)
        means, out = np.zeros(len(covariance), object), np.empty(length)
        for n in range(length):
            shared = covariance[n] if is_short else covariance @ x[n]
            mean, variance = (means[n], shared[n]) if is_short else (means @ x[n], shared @ x[n])
            gain = shared / (variance + penalty)
            out[n], means = float(mean), means + gain * (y[n] - mean)
            covariance = covariance - np.outer(gain, shared)
    return out
