"""Evaluates each bound at plain arguments, to read off the LaTeX of each of its forms."""

import inspect
import itertools
import typing
from collections.abc import Callable
from typing import Any

import iclbounds as ib

_PAIR = [0.5, 0.5]
_COUNTS = ("degree", "dim", "n_demos", "n_tasks", "ratio", "shift")
_SEQUENCES = ("step_losses", "scores", "pad_scores", "prior")
_ARGUMENTS: dict[str, Any] = {
    **dict.fromkeys(_COUNTS, 2),
    **dict.fromkeys([*_SEQUENCES, "query_likelihood", "instruction_likelihood"], _PAIR),
    "samples": [0, 1],
    "true_task": 0,
    "model": ib.RegressionModel([0, 30], noise=1),
}
#: The optional arguments that choose a form, each with the value that is not its default.
_FORMS = {"sharp": True, "ball": True, "binary": True, "degree": 2, "at": 0.5}


def bounds() -> list[Callable[..., ib.Bound]]:
    """Return the public functions that give a `Bound` by a formula of their own."""
    functions = filter(inspect.isfunction, (getattr(ib, name) for name in ib.__all__))
    return [
        f
        for f in functions
        if typing.get_type_hints(f)["return"] is ib.Bound and f is not ib.tightest
    ]


def forms(function: Callable[..., ib.Bound]) -> dict[str, str]:
    """Return the source of each of the function's formulas, by that formula's LaTeX."""
    parameters = inspect.signature(function).parameters
    required = [name for name, each in parameters.items() if each.default is each.empty]
    given = {name: _ARGUMENTS.get(name, 0.5) for name in required}
    options = [{name: _FORMS[name]} for name in parameters if name in _FORMS and name not in given]
    results = (function(**given, **each) for each in itertools.chain([{}], options))
    return {bound.latex: bound.source for bound in results}
