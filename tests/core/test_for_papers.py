import math
import operator
import shutil
import subprocess
from fractions import Fraction

import numpy as np
import pytest

import iclbounds as ib

HUGE = ib.remez_factor(coverage=0.5, degree=1000)  # 8^1000
TINY = ib.Bound.from_log(-3000 * math.log(2))
AWKWARD = '[a]_b 50% & $x^2$ #1 {\\relax} ~<|>\n*--flag \x1b é δ ≤ 猫 "q"'


def test_bounds_sort_among_bounds_and_numbers():
    half = ib.lipschitz_bound(lipschitz=1, coverage=0.5, pretrain_loss=0)
    zero = ib.Bound.from_log(-math.inf)
    rising = [-1, zero, TINY, 1e-300, Fraction(1, 3), half, 1e308, 8**999, HUGE, 8**1001, math.inf]
    assert sorted(rising[5:] + rising[:5]) == rising
    assert (min(HUGE, half), max(half, HUGE, 3)) == (half, HUGE)
    assert TINY > 0 and zero <= 0 and zero > -1 and half < ib.Estimate(0.6) > half
    assert half <= half.value <= half and not (math.nan > HUGE or math.nan < HUGE)
    assert (np.array([0.1, 0.9]) < half).tolist() == [True, False]
    assert (ib.remez_factor(coverage=0.5, degree=[1, 2000]) < HUGE).tolist() == [True, False]
    with pytest.raises(TypeError):
        operator.lt(half, "1")


@pytest.mark.parametrize(
    ("bound", "spec", "text"),
    [
        (HUGE, ".3g", "1.23e+903"),
        (HUGE, "g", "1.23023e+903"),
        (HUGE, "*>+12.1E", "***+1.2E+903"),
        (HUGE, ".2f", "1.23e+903"),
        (HUGE * HUGE, "11.2e", " 1.51e+1806"),
        (TINY, ".3g", "8.13e-904"),
        (TINY, ".2f", "0.00"),
        (ib.Bound.from_log(math.log(9996 * 10**497)), ".3g", "1e+501"),
        (ib.Bound.from_log(math.log(0.12345)), ".3g", "0.123"),
        (ib.Bound.from_log(math.inf), ".3g", "inf"),
    ],
)
def test_a_bound_formats_as_a_float_of_unlimited_range(bound, spec, text):
    assert format(bound, spec) == text


@pytest.mark.parametrize(
    ("log", "text"),
    [
        (HUGE.log, r"1.24 \times 10^{903}"),
        (TINY.log, r"8.13 \times 10^{-904}"),
        (math.log(0.12301), "0.124"),
        (math.log(7.75), "7.75"),
        (math.log(100), "100"),
        (math.log(999.01), r"1 \times 10^{3}"),
        (-math.inf, "0"),
        (math.inf, r"\infty"),
        (1e20, r"10^{4.34295 \times 10^{19}}"),
    ],
)
def test_a_table_rounds_up(log, text):
    assert f"${text}$" in ib.to_latex({"row": ib.Bound.from_log(log)})


def table():
    path = {"lipschitz": ib.Estimate(9), "pretrain_loss": 0.1}
    return ib.to_latex(
        {
            AWKWARD: ib.generalization_bound(**path, coverage=0.5),
            "*informal": 2 * ib.informal_bound(lipschitz=1, shift=2, pretrain_loss=0.1),
            "mean": ib.mean_bound([0.1, 0.2], delta=[0.05, 1e-9], sharp=True),
            "": ib.Bound.from_log(1e20, source=AWKWARD),
        }
    )


def test_a_table_marks_caveats_and_escapes_text():
    text = table()
    assert r"\textsuperscript{v,e}" in text and "Informal: it is false" in text
    assert "Asymptotic" not in text
    assert r"mean {[}1] & Mean bound, Gaffke & $1$ & $1 \times 10^{-9}$" in text
    assert r"{[}a]\_b 50\% \& \$x\textasciicircum{}2\$ \#1 \{\textbackslash{}relax\}" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_table_compiles(tmp_path):
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "table.tex").write_text(start + table() + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "table.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert run.returncode == 0, run.stdout
