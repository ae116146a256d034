"""Certified slopes of a user's own torch function."""

from collections.abc import Callable
from typing import Any

from iclbounds.core.errors import needs_extra
from iclbounds.paths.samples import PathSamples


def certify_path(
    f: Callable[[Any], Any],
    start: Any,
    end: Any,
    *,
    ceiling: float | None = None,
    rtol: float = 0.01,
    timeout: float = 600,
    progress: bool = False,
) -> PathSamples:
    """Prove a bound on the slope of f((1 − t)·start + t·end) over t in [0, 1] (Eqs. 5 and 44).

    That is the Lipschitz constant l of Theorem 2.3. The operations of one call to `f` are
    recorded, and each number in them is then carried as a polynomial in t with a bounded remainder.

    Parameters
    ----------
    f : callable
        A deterministic torch function from embeddings to one number. It may use linear layers,
        attention, norms, smooth activations, and piecewise linear functions such as ReLU, `abs`,
        `clamp` and `max`. Any other operation, and any branch that can make the output
        discontinuous, is refused with an error that names it. For `iclbounds.audit` the result must
        be a non-negative loss.
    start, end : Tensor
        The embeddings at t = 0 and t = 1. The work is done on their device, in float64.
    ceiling : float, optional
        As in `iclbounds.sample_path`.
    rtol : float, default 0.01
        The relative amount by which the bound may exceed a slope that is attained on the path. It
        must be at least 1e-4.
    timeout : float, default 600
        The time limit in seconds, including sampling. When it is reached, the certificate so far is
        returned, which is valid but not converged, and a warning says how long the whole path would
        take. Its `slope` is infinite if some interval of t has not been bounded yet.
    progress : bool, default False
        Show a progress bar on standard error.

    Returns
    -------
    PathSamples
        With a `certificate`.

    Examples
    --------
    >>> import torch
    >>> from iclbounds.adapters import certify_path
    >>> spike = lambda x: torch.exp(-(x**2).sum())
    >>> path = certify_path(spike, torch.tensor([-300.0, 0]), torch.tensor([700.0, 0]))
    >>> print(f"sampled {path.slope:.0f}, certified {path.certificate.slope:.0f}")
    sampled 0, certified 858
    """
    with needs_extra("models"):
        from iclbounds.tracing.certified import Search, certify_function
    return certify_function(f, start, end, ceiling, Search(rtol, timeout, progress))
