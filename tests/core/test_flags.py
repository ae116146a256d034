"""Every flag of the mathematics is a bool. The flags are found from the signatures."""

import inspect

import numpy as np
import pytest

import iclbounds as ib
from iclbounds import plot, studies
from tests.task_models import two_tasks

MODELS = [two_tasks(), ib.RegressionModel([1, -1], noise=1)]


def callables():
    """Yield the public functions, classes and methods; a task model's methods are bound."""
    yield studies.compare_to_predictor
    for module in (ib, plot):
        for item in (getattr(module, name) for name in module.__all__):
            if inspect.isfunction(item):
                yield item
            elif inspect.isclass(item) and not issubclass(item, Exception):
                owner = next((model for model in MODELS if type(model) is item), item)
                members = (getattr(owner, name, None) for name in dir(item) if name[0] != "_")
                yield from (m for m in members if inspect.isfunction(m) or inspect.ismethod(m))
                yield item


FLAGS = [
    pytest.param(function, name, id=f"{function.__qualname__}-{name}")
    for function in callables()
    for name, parameter in inspect.signature(function).parameters.items()
    if (parameter.annotation in (bool, "bool") or isinstance(parameter.default, bool))
    and function is not ib.NetworkAudit  # a result, whose bools are no options
]


def test_the_search_finds_functions_methods_and_classes():
    found = {flag.id for flag in FLAGS}
    assert {"mean_bound-binary", "RegressionModel.posterior-count_repeats"} <= found
    assert {"Prompt-repeat", "plot_ball-vary_query"} <= found


@pytest.mark.parametrize(("function", "name"), FLAGS)
def test_a_flag_that_is_no_bool_is_refused_before_any_work(function, name):
    parameters = inspect.signature(function).parameters
    required = {key: [] for key, each in parameters.items() if each.default is each.empty}
    for value in ("no", "", 0, 1, None, [False]):
        with pytest.raises(ib.InputError, match=f"^{name} must be True or False"):
            function(**required, **{name: value})


def test_numpys_bools_are_flags():
    factors = [ib.remez_factor(coverage=0.5, degree=3, sharp=x) for x in np.array([False, True])]
    assert [factor.value for factor in factors] == pytest.approx([8**3, 99])  # T₃(3) = 99
