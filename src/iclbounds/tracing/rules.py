"""Each torch operation that can be followed, as a rule on Taylor models."""

import contextlib
import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from iclbounds.approx.taylor import functions, layers
from iclbounds.approx.taylor.model import TaylorModel, matrix_product
from iclbounds.core.checks import Floats
from iclbounds.core.errors import UntraceableError
from iclbounds.tracing import domains, kinks, moves
from iclbounds.tracing.graph import Step, mapped

_BRANCHES = {
    *("_local_scalar_dense", "is_nonzero", "equal", "nonzero", "topk", "sort", "argmax", "argmin"),
    *("gt", "ge", "lt", "le", "eq", "ne", "isnan", "isinf"),
}
_RESHAPES = {"reshape", "expand", "unsqueeze", "slice", "permute", "transpose"}
_JUMPS = {
    "floor",
    "ceil",
    "round",
    "trunc",
    "sign",
    "sgn",
    "frac",
    "remainder",
    "fmod",
    "threshold",
}
KINKS = {*kinks.BY_ENTRY, *kinks.ALONG}
#: These work along the axes that their argument "dim" names, or along all.
_ALONG = {
    *("sum", "mean", "cumsum", "var", "std", "logsumexp", "linalg_vector_norm", *kinks.ALONG),
    *("_softmax", "_safe_softmax", "_log_softmax"),
}
_MOST_EXPONENTS = 64


@dataclass(frozen=True)
class Logarithm:
    """scores + ln(weights), left as it is in case a softmax comes next, which needs no log."""

    weights: TaylorModel
    scores: Any = None


def evaluated(x: Any) -> Any:
    """Return a Logarithm as a model, and anything else as it is."""
    if not isinstance(x, Logarithm):
        return x
    return functions.log(x.weights) + (0 if x.scores is None else x.scores)


def overwrite(old: torch.Tensor, new: torch.Tensor, sources: torch.Tensor) -> torch.Tensor:
    """Return `old` with entries of `new` in the places where `sources` names one."""
    return torch.where(sources < 0, old, new.flatten()[sources.clamp(min=0)])


def _along(rule: Callable[[TaylorModel], TaylorModel], x: TaylorModel, dims: Any) -> TaylorModel:
    """Apply a rule for the last axis along other axes. The result keeps them all."""
    x = x.with_axes(max(1, x.ndim))
    listed = [dims] if isinstance(dims, int) else dims or range(x.ndim)
    axes = sorted(dim % x.ndim - x.ndim for dim in listed)
    last, sizes = list(range(-len(axes), 0)), [x.remainder.shape[axis] for axis in axes]
    found = rule(x.mapped(lambda array: array.movedim(axes, last).flatten(-len(axes))))
    sizes = sizes if found.remainder.shape[-1] == math.prod(sizes) else [1] * len(axes)
    return found.mapped(lambda array: array.unflatten(-1, sizes).movedim(last, axes))


def _reduction(rule: Callable[[TaylorModel], TaylorModel]) -> Callable[..., TaylorModel]:
    return lambda x, dim=None, keepdim=False, dtype=None: _along(rule, x, dim)


def _add(a: Any, b: Any, alpha: float = 1) -> Any:
    if alpha == -1 and isinstance(a, TaylorModel):
        return a - b
    return a + (b if alpha == 1 else b * alpha)


def _divide(a: Any, b: Any) -> TaylorModel:
    if isinstance(b, TaylorModel):
        return functions.reciprocal(b) * a
    return a * (1 / b)


def _power(base: Any, exponent: Any) -> TaylorModel:
    if isinstance(exponent, int | float):
        return functions.power(base, exponent)
    if isinstance(exponent, torch.Tensor) and len(values := exponent.unique()) <= _MOST_EXPONENTS:
        # Each exponent gets its own rule, since a whole one needs no positive base.
        masks = {value: (exponent == value).double() for value in values.tolist()}
        parts = (functions.power(base * own + (1 - own), k) * own for k, own in masks.items())
        return functools.reduce(operator.add, parts)
    if isinstance(base, TaylorModel):
        return functions.exp(functions.log(base) * exponent)
    return functions.exp(exponent * torch.as_tensor(base, dtype=torch.float64).log())


def _variance(x: TaylorModel, dim: Any = None, *, correction: Any = None, keepdim: Any = 0) -> Any:
    def rule(flat: TaylorModel) -> TaylorModel:
        count = flat.remainder.shape[-1] - (1 if correction is None else correction)
        return layers.total(functions.power(flat - layers.mean(flat), 2)) * (1 / count)

    return _along(rule, x, dim)


def _layer_norm(x: Any, shape: Sequence[int], weight: Any, bias: Any, epsilon: float) -> Any:
    found: Any
    if isinstance(x, TaylorModel):
        found = _along(lambda flat: layers.layer_norm(flat, epsilon), x, range(-len(shape), 0))
    else:
        found = torch.layer_norm(x, shape, eps=epsilon)
    found = found if weight is None else found * weight
    return found if bias is None else found + bias


def _softmax(x: Any, dim: int, _option: Any = None) -> TaylorModel:
    if isinstance(x, Logarithm):
        weights, scores = x.weights, 0 if x.scores is None else x.scores
        if not isinstance(scores, TaylorModel):
            scores = weights * 0 + scores
        if dim in (-1, max(weights.ndim, scores.ndim) - 1):
            return layers.softmax(scores, weights)
    return _along(layers.softmax, evaluated(x), dim)


def _nll_loss(x: TaylorModel, target: Any, weight: Any, reduction: int, ignored: int) -> Any:
    is_counted = target != ignored
    places = torch.where(is_counted, target, 0).long()
    shares = is_counted.double() * (1 if weight is None else weight[places])

    def picked(array: torch.Tensor) -> torch.Tensor:
        return array.gather(-1, places.expand(array.shape[:-1])[..., None])[..., 0]

    losses = x.mapped(picked) * -(shares / shares.sum() if reduction == 1 else shares)
    return _along(layers.total, losses, None) if reduction else losses


_RULES: dict[str, Callable[..., Any]] = {
    "neg": lambda x: -x,
    "add": _add,
    "sub": lambda a, b, alpha=1: _add(a, b, -alpha),
    "rsub": lambda a, b, alpha=1: _add(b, a, -alpha),
    "mul": lambda a, b: a * b,
    "div": _divide,
    "lerp": lambda a, b, share: a + (b - a) * share,
    "addcmul": lambda a, b, c, value=1: _add(a, b * c, value),
    "sum": _reduction(layers.total),
    "mean": _reduction(layers.mean),
    "cumsum": lambda x, dim, dtype=None: _along(lambda y: y.mapped(lambda a: a.cumsum(-1)), x, dim),
    "var": _variance,
    "std": lambda x, dim=None, *, correction=None, keepdim=False: functions.power(
        _variance(x, dim, correction=correction), 0.5
    ),
    "dot": lambda a, b: layers.total(a * b),
    "mv": lambda a, b: layers.total(a * b),
    "pow": _power,
    "sqrt": lambda x: functions.power(x, 0.5),
    "rsqrt": lambda x: functions.power(x, -0.5),
    "reciprocal": functions.reciprocal,
    "exp": functions.exp,
    "expm1": functions.expm1,
    "log": Logarithm,
    "log1p": functions.log1p,
    "sin": functions.sin,
    "cos": functions.cos,
    "erf": functions.erf,
    "tanh": functions.tanh,
    "sigmoid": functions.sigmoid,
    "silu": layers.silu,
    "gelu": lambda x, approximate="none": (
        layers.gelu(x) if approximate == "none" else layers.gelu_by_tanh(x)
    ),
    "native_layer_norm": _layer_norm,
    "linalg_vector_norm": lambda x, ord=2, dim=None, keepdim=False, dtype=None: functions.power(
        _along(layers.total, x * x, dim), 0.5
    ),
    "_softmax": _softmax,
    "_safe_softmax": _softmax,
    "_log_softmax": lambda x, dim, _option: _along(layers.log_softmax, x, dim),
    "logsumexp": _reduction(layers.log_sum_exp),
    "nll_loss_forward": _nll_loss,
    "mse_loss": lambda a, b, reduction=1: _along(
        [lambda x: x, layers.mean, layers.total][reduction], functions.power(a - b, 2), None
    ),
}
MATRIX_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm"}


def _matrix_product(step: Step, *factors: Any, beta: float = 1, alpha: float = 1) -> Any:
    *bias, a, b = factors
    weights = [each for each in (a, b) if isinstance(each, torch.Tensor)]
    if len(weights) == 1 and "sizes" not in step.memo:
        step.memo["sizes"] = weights[0].abs()
    found = a @ b if len(weights) == 2 else matrix_product(a, b, step.memo.get("sizes"))
    found = found if alpha == 1 else found * alpha
    return _add(found, bias[0], beta) if bias and beta else found


def name_of(operation: Any) -> str:
    """Return an operation's name, without its overload."""
    return getattr(getattr(operation, "overloadpacket", operation), "__name__", "")


def n_summands(step: Step) -> int:
    """Return how many terms each entry of a matrix product adds up, and 1 for any other step."""
    is_product = name_of(step.operation) in MATRIX_PRODUCTS
    return max(1, step.arguments[-1].shape[-2]) if is_product else 1


def _named_arguments(operation: Any, arguments: Sequence[Any], keywords: Any) -> dict[str, Any]:
    names = (each.name for each in operation._schema.arguments)
    return dict(zip(names, arguments, strict=False)) | keywords


def axes_of(step: Step) -> list[int] | None:
    """Return the axes of its first argument along which a step works, if it works along any."""
    name, ndim = name_of(step.operation), len(getattr(step.arguments[0], "shape", ()))
    if name == "native_layer_norm":
        return list(range(ndim - len(step.arguments[1]), ndim))
    if name not in _ALONG:
        return None
    dims = _named_arguments(step.operation, step.arguments, step.keywords).get("dim")
    listed = [dims] if isinstance(dims, int) else dims or range(ndim)
    return [dim % max(1, ndim) for dim in listed]


def may_hold_a_logarithm(value: Step, reader: Step) -> bool:
    """Return whether a softmax reads the value as scores and weights, which no mask may join."""
    if _RULES.get(name_of(reader.operation)) is not _softmax:
        return False
    pending = [value]
    while pending and (name := name_of((step := pending.pop()).operation)) != "log":
        if name in {"add", "alias", "clone", "_to_copy", *_RESHAPES}:
            pending += [each for each in step.inputs if each.operation is not None]
    return name == "log"


def branch_error(operation: Any) -> UntraceableError:
    """Return the refusal of an operation that makes a choice by the data."""
    name = name_of(operation)
    shown = "item(), float(), bool(), tolist() or numpy()" if "scalar" in name else operation
    return UntraceableError(
        f"the function branches on its data, in {shown}, as a mixture-of-experts router, a "
        "rounding or an `if` does. The loss may jump there, so no slope can be certified. Write a "
        "continuous choice with relu, clamp or maximum, or estimate the slope with sample_path"
    )


def _binds(rule: Callable[..., Any], *arguments: Any, **keywords: Any) -> bool:
    with contextlib.suppress(TypeError):
        return bool(inspect.signature(rule).bind(*arguments, **keywords))
    return False


def refuse_unknown(operation: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> None:
    """Refuse an operation on what moves with t, unless it has a rule for these arguments."""
    name, named = name_of(operation), _named_arguments(operation, arguments, keywords)
    if name in _BRANCHES | _JUMPS or named.get("rounding_mode"):
        raise branch_error(operation)
    is_known = name in {*moves.NAMES, *MATRIX_PRODUCTS, *kinks.ALONG}
    if name in _RULES:
        is_known = _binds(_RULES[name], *arguments, **keywords) and named.get("ord", 2) == 2
    if name in kinks.BY_ENTRY:
        is_known = _binds(kinks.BY_ENTRY[name], None, *arguments, **keywords)
    if not is_known or named.get("accumulate") or operation._overloadname == "dtype":
        options = f" with {', '.join(keywords)}" if keywords else ""
        raise UntraceableError(
            f"there is no rule for the operation {operation}{options}, so no slope can be "
            "certified. Use supported operations only, or use sample_path, which estimates the "
            "slope of any function"
        )


def _kept_logarithm(step: Step, name: str, arguments: Any, keywords: Any) -> Logarithm | None:
    """Return the step's value as a Logarithm, if it only moves one or adds scores to it."""
    logarithms = [x for x in arguments if isinstance(x, Logarithm)]
    if len(logarithms) != 1 or (name != "add" and len(step.inputs) > 1):
        return None
    (own,) = logarithms
    if name == "add" and len(arguments) == 2 and not keywords:
        (other,) = (x for x in arguments if x is not own)
        return Logarithm(own.weights, other if own.scores is None else own.scores + other)
    if name in ("alias", "clone", "_to_copy"):
        return own
    if name in _RESHAPES and own.scores is None:
        return Logarithm(moves.move(step, own.weights, *arguments[1:], **keywords))
    return None


class Discs(NamedTuple):
    """The centres of a batch of discs, and the stretch round each on which the branches hold."""

    centers: Floats
    stretch: kinks.Stretch


def apply(discs: Discs, step: Step, *arguments: Any, **keywords: Any) -> Any:
    """Return a step's value, where those of earlier steps are models on these discs."""
    found = _applied(discs, step, arguments, keywords)
    model = found.scores if isinstance(found, Logarithm) else found
    if isinstance(model, TaylorModel) and name_of(step.operation) not in moves.NAMES:
        domains.refuse_overflow(model)
    return found


def _applied(discs: Discs, step: Step, arguments: Any, keywords: Any) -> Any:
    name = name_of(step.operation)
    if (kept := _kept_logarithm(step, name, arguments, keywords)) is not None:
        return kept
    if _RULES.get(name) is not _softmax:
        arguments, keywords = mapped(evaluated, (arguments, keywords))
    elif isinstance(logarithm := arguments[0], Logarithm):
        weights = domains.where_non_negative(logarithm.weights, discs.centers)
        arguments = Logarithm(weights, logarithm.scores), *arguments[1:]
    if name in moves.NAMES:
        return moves.move(step, *arguments, **keywords)
    if name in MATRIX_PRODUCTS:
        return _matrix_product(step, *arguments, **keywords)
    if step.place:
        raise UntraceableError(
            f"there is no rule for result {step.place} of {step.operation}, so no slope can be "
            "certified; estimate the slope with sample_path"
        )
    arguments = mapped(lambda x: x.double() if isinstance(x, torch.Tensor) else x, arguments)
    choose = kinks.Chooser(discs.stretch, step)
    if name in kinks.ALONG:
        found = _along(functools.partial(kinks.ALONG[name], choose), arguments[0], axes_of(step))
    elif name in kinks.BY_ENTRY:
        found = kinks.BY_ENTRY[name](choose, *arguments, **keywords)
    else:
        found = _RULES[name](*arguments, **keywords)
    return found if isinstance(found, Logarithm) else found.reshaped(step.shape)
