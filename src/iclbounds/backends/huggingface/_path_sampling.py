"""Samples a loss along the path between two prompts."""

import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from iclbounds.backends.huggingface import _losses, _noise, _path_passes
from iclbounds.backends.huggingface._alignment import AlignedPath
from iclbounds.backends.huggingface._checked import CheckedPasses
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError, WeakAnchorWarning
from iclbounds.paths.samples import CEILINGS, PathSamples
from iclbounds.paths.sampling import sample_path

_WEAK_ANCHOR = 0.5


def loss_record(loss: Any, has_reference: bool, ceiling: float | None) -> dict[str, Any]:
    """Check the choice of loss, and return its name and ceiling."""
    if (loss == "reference") != has_reference:
        raise InputError('loss="reference" and a reference model go together; give both or neither')
    if callable(loss):
        top = np.inf if ceiling is None else checks.real("ceiling", ceiling, checks.CEILING)
        name = getattr(loss, "__qualname__", type(loss).__name__)
        return {"loss": f"custom: {name}", "ceiling": top}
    name = checks.one_of("loss, unless it is a function,", loss, CEILINGS)
    if ceiling is not None:
        raise InputError(
            f"ceiling is for your own loss function; leave it out, since {name} already has the "
            f"ceiling {CEILINGS[name]}"
        )
    return {"loss": name, "ceiling": CEILINGS[name]}


def _is_noisy(passes: CheckedPasses) -> bool:
    with passes.measuring():
        return passes.network.epsilon > 1e-6 or passes.structure.noise > _noise.NEGLIGIBLE


def measure_path(
    models: Sequence[tuple[CheckedPasses, AlignedPath]],
    loss: str | Callable[..., Any],
    record: dict[str, Any],
    deadline: float,
    **sampling: Any,
) -> PathSamples:
    """Sample the loss of the first model; a second one is the reference.

    If the next points would end after the deadline, the samples are those so far.
    """
    same = len(models[0][1].answers) == 1
    # The sampler measures each t once, and after the scan for noise, so its q are the ones kept.
    q_at: dict[float, list[float]] = {}

    def loss_at(t: Floats) -> Floats:
        log_q = [_path_passes.along(passes, path, t) for passes, path in models]
        q_at.update(zip(t.tolist(), np.exp(log_q[0]).T.tolist(), strict=True))
        if callable(loss):
            return checks.as_floats("the result of loss", loss(t, *np.exp(log_q[0])))
        if loss == "reference":
            return _losses.reference_distance(*log_q, same_answer=same)
        if loss == "nll":
            return _losses.negative_log_likelihood(t, log_q[0])
        return _losses.total_variation(t, log_q[0], same_answer=same)

    measured: dict[float, float] = {}
    seconds_per_point = 0.0

    def in_time(t: Floats) -> Floats:
        nonlocal seconds_per_point
        if (began := time.monotonic()) + seconds_per_point * len(t) > deadline and measured:
            raise TimeoutError
        measured.update(zip(t.tolist(), (values := loss_at(t)).tolist(), strict=True))
        seconds_per_point = (time.monotonic() - began) / len(t)
        return values

    is_noisy, timed = any(_is_noisy(passes) for passes, _ in models), deadline < np.inf
    try:
        if timed:
            in_time(np.array([0.0, 1.0]))
        if is_noisy:
            record = {**record, "noise": _losses.noise_floor(in_time if timed else loss_at)}
        samples = sample_path(in_time if timed else loss_at, metadata=record, **sampling)
    except TimeoutError:
        samples = PathSamples([*measured], [*measured.values()], record)
    q0, q1 = np.transpose([q_at[t] for t in samples.t.tolist()])
    if (samples.loss[0] if loss == "reference" else 1 - q0[0]) > _WEAK_ANCHOR:
        warnings.warn(
            f"the anchor's own loss is high ({samples.loss[0]:.3g}; its answer has probability "
            f"{q0[0]:.3g}), so the anchor is a poor substitute for a pretraining prompt",
            WeakAnchorWarning,
            stacklevel=3,
        )
    return PathSamples(samples.t, samples.loss, samples.metadata, q0=q0, q1=q1)
