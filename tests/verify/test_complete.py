"""A new bound cannot miss its sympy form, its claim or its LaTeX."""

import ast
from pathlib import Path

import pytest
import sympy
from matplotlib.mathtext import MathTextParser

import iclbounds as ib
from docs.formulas import bounds, forms
from iclbounds.verify import catalogue, expression
from tests.verify.test_forms import CASES

#: These are the roots of equations or order statistics, so no expression gives them.
NO_CLOSED_FORM = {ib.mean_bound, ib.quantile_bound, ib.conformal_bound, ib.finite_sample_bound}
#: These take a model.
NO_CLOSED_FORM |= {ib.regret_bound, ib.mean_error_bound}
USED_IN_CLAIMS = {
    node.id
    for file in Path(catalogue.__file__).parent.glob("_*.py")
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
    if isinstance(node, ast.Name)
}

pytestmark = pytest.mark.parametrize("function", bounds())


def test_a_bound_has_a_sympy_form_that_is_tested_and_parses(function):
    if function in NO_CLOSED_FORM:
        with pytest.raises(ib.InputError):
            expression(function)
    else:
        assert function in dict(CASES)
        MathTextParser("path").parse(f"${sympy.latex(expression(function))}$")


def test_a_bound_has_a_claim(function):
    assert function.__name__ in USED_IN_CLAIMS


def test_each_form_of_a_bound_has_latex_that_parses(function):
    for latex in forms(function):
        assert latex and MathTextParser("path").parse(f"${latex}$").width > 0
