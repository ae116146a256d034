"""Samples and certifies a loss that is given as a torch function of t."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from iclbounds.approx.taylor.model import TaylorModel
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.paths.certificate import TOLERANCES, Certificate
from iclbounds.paths.certifying import Branches, certify
from iclbounds.paths.samples import PathSamples
from iclbounds.paths.sampling import sample_curve
from iclbounds.tracing import rules
from iclbounds.tracing.graph import Graph
from iclbounds.tracing.recorder import record

# A remainder grows with each wide layer, by up to 10⁴⁵ in all. Only a high order makes up for that.
_ORDERS = range(14, 65)
_DEGREES_A_DECADE = 0.5


class Search:
    """The settings of one certificate. Its time runs from now."""

    def __init__(self, rtol: float, timeout: float, progress: bool) -> None:
        self._rtol = checks.real("rtol", rtol, TOLERANCES)
        self._deadline = time.monotonic() + checks.real(
            "timeout", timeout, checks.Interval(0, np.inf)
        )
        self._progress = checks.flag("progress", progress)

    def certificate(
        self, graph: Graph, n_branches: int, t: Floats, loss: Floats, leaders: Mapping[float, int]
    ) -> Certificate:
        """Certify the largest of the graph's first outputs, which has been sampled as `loss`."""
        order = _order(graph)

        def enclose(center: float, radius: float, deadline: float) -> TaylorModel:
            with torch.no_grad():
                found = graph.run(graph.variable(center, radius, order), rules.apply, deadline)
            return rules.evaluated(found).mapped(lambda x: x[..., :n_branches].cpu().numpy())

        def at(t: float) -> tuple[Floats, float]:
            values, slope = graph.values_and_slope(t, n_branches)
            return values.numpy(), slope

        return certify(
            Branches(enclose, at, leaders),
            t,
            loss,
            rtol=self._rtol,
            deadline=self._deadline,
            progress=self._progress,
        )


def _order(graph: Graph) -> int:
    """Return an order to suit the graph, from how far its sums can spread a remainder."""
    decades = sum(np.log10(rules.n_summands(step)) for step in graph.steps)
    return int(np.clip(_ORDERS[0] + _DEGREES_A_DECADE * decades, _ORDERS[0], _ORDERS[-1]))


def refuse_other_values(t: Floats, own: Floats, recorded: Floats, epsilon: float) -> None:
    """Refuse a recording that does not give the function's own values, up to its rounding."""
    gaps = np.abs(own - recorded)
    # Some networks pass through float32, whatever their dtype.
    allowed = max(1e-4, 10 * epsilon**0.5) * max(1, np.abs(recorded).max())
    if not gaps.max() <= allowed:
        raise InputError(
            f"no certificate: at t = {t[gaps.argmax() % t.size]:.6g} the function is "
            f"{gaps.max():.2g} from its recorded operations in float64, and {allowed:.2g} is "
            "allowed for rounding. It must give the same result at each call, by torch operations "
            "alone. If rounding is the cause, use a wider dtype"
        )


def _end(name: str, value: Any) -> torch.Tensor:
    is_tensor = isinstance(value, torch.Tensor)
    checks.reals(name, value)
    tensor = value.detach() if is_tensor else torch.tensor(checks.as_array(value))
    if not tensor.is_floating_point():
        raise InputError(f"{name} must hold embeddings, as floats; got {tensor.dtype}")
    return tensor


def certify_function(f: Callable[..., Any], start: Any, end: Any, search: Search) -> PathSamples:
    """Return `certify_path`'s result."""
    checks.function("f", f)
    first, last = _end("start", start), _end("end", end)
    kinds = [(tuple(each.shape), each.dtype, str(each.device)) for each in (first, last)]
    if kinds[0] != kinds[1]:
        raise InputError(
            f"start and end must have one shape, dtype and device; got {kinds[0]} and {kinds[1]}"
        )

    def loss(t: torch.Tensor) -> torch.Tensor:
        found = f(torch.lerp(first.double(), last.double(), t).to(first.dtype))
        if not isinstance(found, torch.Tensor) or found.numel() != 1:
            got = tuple(found.shape) if isinstance(found, torch.Tensor) else type(found).__name__
            raise InputError(f"f must return a tensor with one number, got {got}")
        return found.reshape(1).to(t)

    graph = record(loss, first.device)

    def recorded(t: Floats) -> Floats:
        values = [graph.values(point).item() for point in t]
        return checks.reals("the result of f along the path", values)

    t, values = sample_curve(recorded)
    with torch.no_grad():
        own = [loss(torch.tensor(point, device=first.device)).item() for point in t]
    refuse_other_values(t, np.array(own), values, torch.finfo(first.dtype).eps)
    name = getattr(f, "__qualname__", type(f).__name__)
    metadata: dict[str, Any] = {"loss": f"custom: {name}", "sampling": "adaptive"}
    certificate = search.certificate(graph, 1, t, values, {})
    if not certificate.maximum() <= 1.001:  # the samples alone might suggest a ceiling of 1
        metadata["ceiling"] = np.inf
    return PathSamples(t, values, metadata, certificate=certificate)
