"""Every bound has a sympy form, LaTeX that parses, and a claim that notices if it is too small."""

import functools
import sys
from dataclasses import replace

import pytest
import sympy
from matplotlib.mathtext import MathTextParser

import iclbounds as ib
from docs.formulas import bounds, forms
from iclbounds import verify
from tests.verify.test_forms import CASES

#: These are the roots of equations or order statistics, so no expression gives them.
NO_CLOSED_FORM = {ib.mean_bound, ib.quantile_bound, ib.conformal_bound, ib.finite_sample_bound}
#: These take a model.
NO_CLOSED_FORM |= {ib.regret_bound, ib.mean_error_bound}

pytestmark = pytest.mark.parametrize("function", bounds())


def test_a_bound_has_a_sympy_form_that_is_tested_and_parses(function):
    if function in NO_CLOSED_FORM:
        with pytest.raises(ib.InputError):
            verify.expression(function)
    else:
        assert function in dict(CASES)
        MathTextParser("path").parse(f"${sympy.latex(verify.expression(function))}$")


def put_in_the_catalogue(monkeypatch, function, replacement):
    for name, module in list(sys.modules.items()):
        if name.startswith("iclbounds.verify.catalogue") and hasattr(module, function.__name__):
            monkeypatch.setattr(module, function.__name__, replacement)


def calls(claim, function, monkeypatch):
    seen = []

    def watched(*args, **options):
        seen.append(function)
        return function(*args, **options)

    put_in_the_catalogue(monkeypatch, function, watched)
    verify.check(claim, examples=1)
    return bool(seen)


@functools.cache
def searched_claims():
    return [claim for claim in verify.claims() if isinstance(claim, verify.Claim)]


@pytest.mark.slow
def test_a_bound_that_is_far_too_small_is_refuted_by_a_claim(function, monkeypatch):
    def too_small(*args, **options):
        bound = function(*args, **options)
        return replace(bound * 1e-30, ceiling=bound.ceiling)

    # The informal bound is false as it is, and its claim is its refutation.
    expected = "refuted" if function is ib.informal_bound else "held"
    claims = (each for each in searched_claims() if each.expected == expected)
    using = (each for each in claims if calls(each, function, monkeypatch))
    for claim in using:
        put_in_the_catalogue(monkeypatch, function, too_small)
        if verify.check(claim, examples=100)[claim.name].verdict == "refuted":
            return
    pytest.fail("no claim notices")


def test_each_form_of_a_bound_has_latex_that_parses(function):
    for latex in forms(function):
        assert latex and MathTextParser("path").parse(f"${latex}$").width > 0
