"""Samples and certifies a loss that is given as a torch function of t."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.paths.certificate import TOLERANCES, Certificate
from iclbounds.paths.certifying import certify, stopped_by_memory, warn_of_time
from iclbounds.paths.samples import PathSamples, recorded_ceiling
from iclbounds.paths.sampling import sample_curve
from iclbounds.tracing.branches import GraphBranches
from iclbounds.tracing.graph import Graph, Step
from iclbounds.tracing.noise import Jitter
from iclbounds.tracing.recorder import record

# The function's own values may be this many times the largest measured noise from the recorded.
_NOISE_MARGIN, _NOISE_ROUNDS = 8, 3


class Search:
    """The settings of one certificate. Its time runs from now."""

    def __init__(self, rtol: float, timeout: float, progress: bool) -> None:
        self._rtol = checks.real("rtol", rtol, TOLERANCES)
        seconds = checks.real("timeout", timeout, checks.Interval(0, np.inf))
        self.deadline = time.monotonic() + seconds
        self._progress = checks.flag("progress", progress)

    def certified(
        self, sampled: Callable[[], PathSamples], work: Callable[[], PathSamples]
    ) -> PathSamples:
        """Return the certified samples or, if memory or time runs out first, the function's own."""
        try:
            with stopped_by_memory():
                if time.monotonic() > self.deadline:
                    raise TimeoutError
                return work()
        except TimeoutError:
            warn_of_time(0, 0)
        own, nothing = sampled(), Certificate([], self._rtol, 0.0)
        return PathSamples(own.t, own.loss, own.metadata, q0=own.q0, q1=own.q1, certificate=nothing)

    def certificate(
        self, graph: Graph, n_branches: int, t: Floats, loss: Floats, leaders: Mapping[float, int]
    ) -> Certificate:
        """Certify the largest of the graph's first outputs, which has been sampled as `loss`."""
        branches = GraphBranches(graph, n_branches, leaders)
        limits = {"rtol": self._rtol, "deadline": self.deadline}
        return certify(branches, t, loss, **limits, progress=self._progress)


def refuse_other_values(
    graph: Graph, t: Floats, own: Floats, recorded: Floats, read: Callable[[Floats], Floats]
) -> None:
    """Refuse a recording that does not give the function's own values, up to its rounding.

    `own` and `recorded` have a row for each t, which `read` makes from the graph's output.
    """
    gaps, noise = np.abs(own - recorded), np.zeros(own.shape[1])
    jitter = Jitter(Step.call, graph.device, own_dtypes=True)
    # Noise is measured only until it explains the gaps, and first where they are widest.
    for place in [*np.argsort(-gaps.max(axis=1))] * _NOISE_ROUNDS:
        if (gaps <= _NOISE_MARGIN * noise).all():
            return
        moved = np.abs(read(graph.values(t[place], jitter).numpy()) - recorded[place])
        noise = np.maximum(noise, np.where(np.isfinite(moved), moved, 0))
    if (is_unexplained := ~(gaps <= _NOISE_MARGIN * noise)).any():
        place, column = np.argwhere(is_unexplained)[0]
        raise InputError(
            f"no certificate: at t = {t[place]:.6g} the function gives {own[place, column]:.6g} "
            f"and its recorded operations give {recorded[place, column]:.6g} in float64, while "
            f"its rounding explains a difference of {_NOISE_MARGIN * noise[column]:.2g}. It must "
            "give the same result at each call, by torch operations alone. If it overflows, use a "
            "wider dtype"
        )


def _end(name: str, value: Any) -> torch.Tensor:
    is_tensor = isinstance(value, torch.Tensor)
    checks.reals(name, value)
    tensor = value.detach() if is_tensor else torch.tensor(checks.as_array(value))
    if not tensor.is_floating_point():
        raise InputError(f"{name} must hold embeddings, as floats; got {tensor.dtype}")
    return tensor


def certify_function(
    f: Callable[..., Any], start: Any, end: Any, ceiling: float | None, search: Search
) -> PathSamples:
    """Return `certify_path`'s result."""
    checks.function("f", f)
    first, last = _end("start", start), _end("end", end)
    kinds = [(tuple(each.shape), each.dtype, str(each.device)) for each in (first, last)]
    if kinds[0] != kinds[1]:
        raise InputError(
            f"start and end must have one shape, dtype and device; got {kinds[0]} and {kinds[1]}"
        )
    name = getattr(f, "__qualname__", type(f).__name__)
    metadata = {"loss": f"custom: {name}", "sampling": "adaptive", **recorded_ceiling(ceiling)}

    def loss(t: torch.Tensor) -> torch.Tensor:
        found = f(torch.lerp(first.double(), last.double(), t).to(first.dtype))
        if not isinstance(found, torch.Tensor) or found.numel() != 1:
            got = tuple(found.shape) if isinstance(found, torch.Tensor) else type(found).__name__
            raise InputError(f"f must return a tensor with one number, got {got}")
        return found.reshape(1).to(t)

    def own_values(t: Any) -> Floats:
        with torch.no_grad():
            return np.array([loss(first.new_tensor(x, dtype=torch.float64)).item() for x in t])

    at_ends = checks.reals("the result of f at start and end", own_values([0.0, 1.0]))

    def work() -> PathSamples:
        graph = record(loss, first.device)

        def recorded(t: Floats) -> Floats:
            values = [graph.values(point, deadline=search.deadline).item() for point in t]
            return checks.reals("the result of f along the path", values)

        t, values = sample_curve(recorded)
        own = np.array([at_ends[0], *own_values(t[1:-1]), at_ends[1]])
        refuse_other_values(graph, t, own[:, None], values[:, None], lambda output: output)
        certificate = search.certificate(graph, 1, t, values, {})
        return PathSamples(t, values, metadata, certificate=certificate)

    return search.certified(lambda: PathSamples([0, 1], at_ends, metadata), work)
