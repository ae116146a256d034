"""Each closed-form bound as a sympy expression."""

import inspect
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import sympy as sp

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.labels import labels_of, reordered_like

#: The letter for each argument.
_LETTERS = {
    "carry": "alpha",
    "center_odds": "A_0",
    "coverage": "c",
    "degree": "n",
    "dim": "d",
    "excess_loss": "varepsilon",
    "final_loss": "R",
    "gradient_error": "delta_n",
    "injection": "beta",
    "inner": "b",
    "inner_radius": "r",
    "instruction_likelihood": "p_i",
    "lipschitz": "l",
    "max_odds": "A_max",
    "n_demos": "N",
    "n_tasks": "T",
    "oracle_lipschitz": "L^*",
    "outer_radius": "R",
    "pad_scores": "x_pad",
    "predictor_sensitivity": "S",
    "pretrain_loss": "s",
    "prior": "pi",
    "query_likelihood": "p_x",
    "radius": "r",
    "rate": "alpha",
    "ratio": "x",
    "score_norm": "G",
    "scores": "x",
    "shift": "kappa",
    "step_losses": "ell",
    "true_probability": "p^*",
    "value_norm": "C_V",
    "width": "w",
    "wrong_mass": "w",
}
_SEQUENCES = {
    "step_losses",
    "scores",
    "pad_scores",
    "prior",
    "query_likelihood",
    "instruction_likelihood",
}
_FLAGS = ("sharp", "ball", "vary_query")
#: Arguments that choose a form or do not enter the formula.
OPTIONS = (*_FLAGS, "true_task", "ceiling")


def _growth(degree: Any, x: Any, sharp: bool) -> Any:
    return sp.cosh(degree * sp.acosh(x)) if sharp else (2 * x) ** degree


def _mean_deviation(n: Any, t: Any) -> Any:
    t = sp.Min(t, 1 - t)  # M_n is symmetric, and the formula leaves t = 1 out
    j = sp.floor(n * t)
    return 2 * sp.binomial(n - 1, j) * t ** (j + 1) * (1 - t) ** (n - j)


def _bernstein_error(a: Any) -> Any:
    is_per_axis = isinstance(a.degree, tuple) and (a.dim.is_Symbol or a.dim == len(a.degree))
    if is_per_axis and len(a.degree) > 1:
        point = [sp.S.Half] * len(a.degree) if a.at is None else a.at
        return a.lipschitz * sp.sqrt(
            sum(x * (1 - x) / n for x, n in zip(point, a.degree, strict=True))
        )
    degree = a.degree[0] if is_per_axis else a.degree
    if a.at is None:
        return a.lipschitz * sp.sqrt(a.dim / (4 * degree))
    if isinstance(a.at, list):
        return a.lipschitz * sp.sqrt(sum(x * (1 - x) for x in a.at) / degree)
    return a.lipschitz * _mean_deviation(degree, a.at)


def _generalization_bound(a: Any) -> Any:
    c, s, slope = a.coverage, a.pretrain_loss, a.lipschitz
    if a.sharp:
        n, end = sp.S.One if a.degree is None else a.degree, sp.Min(c, sp.S.Half)
        peak = sp.floor(end * (n + 1)) / (n + 1)
        largest = sp.Max(_mean_deviation(n, end), _mean_deviation(n, peak), evaluate=False)
        return _growth(n, 2 / c - 1, True) * (s + slope * largest)
    if a.degree is None:
        growth = (4 / c) ** sp.Max(1, sp.ceiling(slope**2))
        return growth * s + (1 + growth) / 2
    growth = (4 / c) ** a.degree
    return growth * s + (1 + growth) * slope / (2 * sp.sqrt(a.degree))


def _cot_drift(a: Any) -> Any:
    steps = len(a.step_losses)
    carry, injection = (x if isinstance(x, list) else [x] * steps for x in (a.carry, a.injection))
    terms = (sp.Mul(*carry[m + 1 :]) * injection[m] * a.step_losses[m] for m in range(steps))
    return sp.Add(*terms)


def _padding_bound(a: Any) -> Any:
    own, pads = (sp.Add(*map(sp.exp, scores)) for scores in (a.scores, a.pad_scores))
    if a.sharp or not a.pad_scores:
        return 2 * a.value_norm * pads / (own + pads)
    return 2 * a.value_norm * len(a.pad_scores) * sp.exp(sp.Max(*a.pad_scores)) / own


def _odds_bound(a: Any) -> Any:
    ratios = [
        [x / table[a.true_task] for t, x in enumerate(table) if t != a.true_task]
        for table in (a.prior, a.query_likelihood, a.instruction_likelihood)
    ]
    if a.sharp:
        largest = sp.Max(*(sp.Mul(*rival) for rival in zip(*ratios, strict=True)))
    else:
        largest = sp.Mul(*(sp.Max(*kind) for kind in ratios))
    return largest * sp.exp(2 * a.score_norm * a.radius)


def _gradient_bound(a: Any) -> Any:
    m = sp.Min(a.wrong_mass, sp.S.Half)
    return 2 * a.score_norm * m * (1 - m) if a.sharp else 4 * a.score_norm * a.wrong_mass


def _varied(a: Any) -> Any:
    return a.n_demos + int(a.vary_query)


def _amplified(a: Any, sharp: bool) -> tuple[Any, Any, Any]:
    """Return the total degree nk, the amplified part of Eq. 142, and ε_n."""
    degree = a.degree * _varied(a) * a.dim
    error = 2 * a.score_norm * a.outer_radius * sp.sqrt(a.dim / a.degree) * _varied(a)
    growth = _growth(degree, a.outer_radius / a.inner_radius, sharp)
    return degree, growth * (a.inner + error), error


def _mixed_odds(a: Any) -> Any:
    w = sp.Min(1, a.wrong_mass)
    growth = sp.exp(2 * a.score_norm * sp.sqrt(_varied(a)) * (a.outer_radius - a.inner_radius))
    return w * growth / (1 - w + w * growth)


def _mixed_gradient(a: Any) -> Any:
    degree, amplified, _ = _amplified(a, False)
    return 2 * degree**2 / a.outer_radius * amplified + a.gradient_error


_FORMS: dict[str, Callable[[Any], Any]] = {
    "bernstein_error": _bernstein_error,
    "remez_factor": lambda a: (
        _growth(a.degree, 2 / a.coverage - 1, True) if a.sharp else (4 / a.coverage) ** a.degree
    ),
    "chebyshev_factor": lambda a: _growth(a.degree, a.ratio, a.sharp),
    "markov_factor": lambda a: (2 if a.ball else 4) * a.degree**2 / a.width,
    "generalization_bound": _generalization_bound,
    "lipschitz_bound": lambda a: a.pretrain_loss + a.lipschitz * (1 - a.coverage),
    "informal_bound": lambda a: a.constant * a.shift ** (a.lipschitz**2) * a.pretrain_loss,
    "chain_bound": lambda a: 1 - sp.Mul(*(1 - sp.Min(1, loss) for loss in a.step_losses)),
    "cot_drift": _cot_drift,
    "cot_bound": lambda a: a.final_loss + a.oracle_lipschitz * _cot_drift(a),
    "padding_bound": _padding_bound,
    "posterior_bound": lambda a: (a.n_tasks - 1) * a.max_odds * sp.exp(-a.rate * a.n_demos),
    "odds_bound": _odds_bound,
    "prediction_bound": lambda a: sp.Max(a.true_probability, 1 - a.true_probability) * a.wrong_mass,
    "gradient_bound": _gradient_bound,
    "sensitivity_bound": lambda a: (1 if a.sharp else 2) * a.wrong_mass + 2 * a.model_error,
    "tight_sensitivity_bound": lambda a: a.predictor_sensitivity + 2 * a.model_error,
    "pinsker_bound": lambda a: sp.sqrt(a.excess_loss / 2),
    "instruction_ball_bound": lambda a: (
        (a.n_tasks - 1)
        * a.center_odds
        * sp.exp(2 * a.score_norm * a.radius * sp.sqrt(_varied(a)) - a.rate * a.n_demos)
    ),
    "mixed_instruction_bound": lambda a: sp.Add(*_amplified(a, a.sharp)[1:]),
    "mixed_instruction_lipschitz_bound": lambda a: (
        a.inner + a.score_norm * sp.sqrt(_varied(a)) * (a.outer_radius - a.inner_radius) / 2
    ),
    "mixed_instruction_odds_bound": _mixed_odds,
    "mixed_instruction_gradient_bound": _mixed_gradient,
}


def call_arguments(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return the given arguments and the defaults of a closed-form bound, by name."""
    name = getattr(function, "__name__", None)
    if name not in _FORMS or not function.__module__.startswith("iclbounds."):
        raise InputError(f"function must be one of {', '.join(_FORMS)}; got {name or function!r}")
    try:
        call = inspect.signature(function).bind_partial(*args, **kwargs)
    except TypeError as error:
        raise InputError(f"{name}: {error}") from None
    call.apply_defaults()
    for flag in _FLAGS:
        checks.flag(flag, call.arguments.get(flag, False))
    # Sequences pair up by their pandas labels, as they do in the function itself.
    labelled = [value for value in call.arguments.values() if labels_of(value) is not None]
    return {k: reordered_like(labelled[0], v) if labelled else v for k, v in call.arguments.items()}


def _as_sympy(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray) or labels_of(value) is not None:
        value = np.asarray(value).tolist()
    if name == "degree" and isinstance(value, tuple):  # one for each axis
        return tuple(_as_sympy(name, item) for item in value)
    if isinstance(value, list | tuple):
        return [_as_sympy(name, item) for item in value]
    try:
        return sp.sympify(value, strict=True)
    except sp.SympifyError:
        raise InputError(f"{name} must be a number or a sympy expression, got {value!r}") from None


def _symbol(name: str) -> Any:
    kind = {"real": True} if name.endswith("scores") else {"positive": True}
    if name in _SEQUENCES:
        return [sp.Symbol(f"{_LETTERS[name]}_{k}", **kind) for k in range(2)]
    return sp.Symbol(_LETTERS[name], **kind)


def expression(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> sp.Expr:
    """Return the formula of a closed-form bound as a sympy expression.

    Parameters
    ----------
    function : callable
        A bound or factor of the library, such as `iclbounds.remez_factor`.
    *args, **kwargs
        Its arguments, as numbers or sympy expressions. Each required one that is left out
        becomes a symbol, with the letter that this manual uses. A sequence that is left out becomes
        two symbols.

    Returns
    -------
    sympy.Expr
        `sympy.latex` prints it, and a notebook shows it.

    Examples
    --------
    >>> import sympy, iclbounds as ib
    >>> from iclbounds.verify import expression
    >>> expression(ib.lipschitz_bound)
    l*(1 - c) + s
    >>> expression(ib.remez_factor, coverage=sympy.Rational(1, 2))
    8**n
    """
    given = {"true_task": 0, **call_arguments(function, args, kwargs)}
    values = {}
    for name in inspect.signature(function).parameters:
        if name not in given:
            values[name] = _symbol(name)
        elif name in OPTIONS or given[name] is None:
            values[name] = given[name]
        else:
            values[name] = _as_sympy(name, given[name])
    try:
        return _FORMS[function.__name__](SimpleNamespace(**values))
    except (AttributeError, IndexError, TypeError, ValueError):
        raise InputError(
            f"an expression is for one case of {function.__name__}: give one value for each "
            "argument, and lists of one length where it takes sequences"
        ) from None
