"""Tables of several columns, and the rows of every audit."""

import math
import shutil
import subprocess
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import iclbounds as ib
from tests.core.test_for_papers import AWKWARD
from tests.stored_runs import Hashing
from tests.studies.test_plain_data import KINDS

SIZES = [1, 1000]
GROWTH = ib.remez_factor(coverage=0.5, degree=SIZES)  # 8 and 8^1000
COLUMNS = {"n": SIZES, "growth": GROWTH, "seen": ib.Estimate([0.12349, 2e-9]), "by": ["a_b", None]}
ROWS = [{name: column[i] for name, column in COLUMNS.items()} for i in range(2)]


def cells(table):
    lines = table.splitlines()
    body = [lines[2], *lines[4 : lines.index(r"\bottomrule")]]
    return [line.removesuffix(r" \\").split(" & ") for line in body]


@pytest.mark.parametrize(
    "given",
    [
        COLUMNS,
        ROWS,
        iter(ROWS),
        pd.DataFrame(ROWS),
        pd.DataFrame(ROWS, index=[7, 3]),
        pd.DataFrame(ROWS).set_index("n"),
        COLUMNS | {"n": np.array(SIZES, dtype=float)},
        COLUMNS | {"n": pd.Series(SIZES, ["x", "y"]), "by": pd.Series([None, "a_b"], ["y", "x"])},
    ],
)
def test_every_shape_of_a_table_gives_the_same_cells(given):
    estimated = r"\,\textsuperscript{e}"
    assert cells(ib.to_latex(given)) == [
        ["n", "growth", "seen", "by"],
        ["$1$", "$8$", f"$0.123${estimated}", r"a\_b"],
        ["$1000$", r"$1.24 \times 10^{903}$", rf"$2 \times 10^{{-9}}${estimated}", "--"],
    ]


def test_plain_limits_round_to_their_safe_side():
    headers = "mean", "bound", "upper bound", "high", "lower bound", "low", "threshold", "yellow"
    _, first, second = cells(ib.to_latex(dict.fromkeys(headers, (0.12341, Fraction(12349, 10**5)))))
    assert [cell.strip("$") for cell in first] == [
        *("0.123", "0.124", "0.124", "0.124", "0.123", "0.123", "0.12341", "0.123")
    ]
    assert cells(ib.to_latex({"low": [0.9999, -math.inf], "x": 0.9999}))[1:] == [
        ["$0.999$", "$1$"],
        [r"$-\infty$", "$1$"],
    ]
    assert second[6] == "$0.12349$"


def test_text_is_latex_only_if_asked():
    table = {"$N$": [r"\bf a"], "p": [ib.mean_bound([0, 1], delta=0.011)]}
    assert cells(ib.to_latex(table))[0][0] == r"\$N\$"
    assert [row[0] for row in cells(ib.to_latex(table, escape=False))] == ["$N$", r"\bf a"]
    assert "under ``p'' fails with probability at most $0.011$" in ib.to_latex(table)
    assert cells(ib.to_latex({"$x$": GROWTH[0]}, escape=False))[1][0] == "$x$"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"a": [1, 2], "b": [1]}, "the same length"),
        ([{"a": GROWTH}], "dict of columns"),
        ([{"a": [1, 2]}], "each cell"),
        ([{"a": 1j}], "each cell"),
        ({"a": {"x": 1}}, "a sequence"),
        ([1, 2], "list of dicts"),
        (GROWTH, "list of dicts"),
        ("text", "list of dicts"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "repeats a header"),
        ({"a": []}, "at least one"),
    ],
)
def test_a_table_that_cannot_be_set_is_refused(given, cause):
    with pytest.raises(ib.InputError, match=cause):
        ib.to_latex(given)


def test_a_bound_divides_by_a_positive_number():
    mean = ib.mean_bound([0, 0, 1], delta=0.1, binary=True)
    half = mean / 2
    assert (half.value, half.ceiling, half.failure_probability) == pytest.approx(
        (mean.value / 2, 0.5, 0.1)
    )
    assert (GROWTH / np.array([4, 1e-320])).log10 == pytest.approx(
        [math.log10(2), 1000 * math.log10(8) + 320]
    )
    assert (mean / ib.Estimate(2)).caveats == {ib.Caveat.ESTIMATED}
    for divisor in (0, -1, math.inf, math.nan, mean, "2"):
        with pytest.raises(ib.InputError, match="divisor"):
            mean / divisor


def line(start, end):
    return ib.PathSamples([0, 1], [start, end])


def audits():
    model = ib.TaskModel.arithmetic(max_operand=2, noise=0.3)
    hasty = ib.TaskModel.arithmetic(max_operand=2, noise=0.1)
    return {
        "path": ib.audit(line(0.1, 0.5), coverage=0.5),
        "anchors": ib.audit_anchors({AWKWARD: line(0.9, 0.5), "b": line(0.3, 0.5)}, coverage=0.5),
        "chain": ib.audit_chain([line(0, 0.1), line(0, 0.5)], coverage=0.5, direct=line(0.2, 0)),
        "cube": ib.audit_cube(lambda u: u[:, 0] / 2, dim=1, degree=3, inner=0.5),
        "network": ib.audit_network(hasty.predict_batch, model, n_demos=2, n_prompts=50),
    }


def eq42(slope, pretrain_loss):
    """At degree 1 and coverage ½."""
    return slope / 2 + 8 * (pretrain_loss + slope / 2)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("path", [(0.5, eq42(0.4, 0.3), 0.5)]),
        ("anchors", [(0.5, eq42(0.4, 0.9), 1.1), *[(0.5, eq42(0.2, 0.4), 0.5)] * 2]),
        (
            "chain",
            [
                *((0.1, eq42(0.1, 0.05), 0.1), (0.5, eq42(0.5, 0.25), 0.5)),
                *((0.55, eq42(0.1, 0.05) + eq42(0.5, 0.25), 0.55), (0, eq42(0.2, 0.2), 0.3)),
            ],
        ),
        ("cube", [(0.5, 0.25 + 6 * (0.25 + 0.25), 0.5)]),
    ],
)
def test_an_audits_rows_hold_the_papers_best_form_and_ours(name, expected):
    for row, (measured, paper, best) in zip(audits()[name].rows, expected, strict=True):
        found = [float(row[key]) for key in ("measured", "paper", "best")]
        assert found == pytest.approx([measured, paper, best])
        assert row["ratio"] == (pytest.approx(best / measured) if measured else None)


def test_a_networks_rows_say_which_best_bound_is_no_theorem():
    audit = audits()["network"]
    rows = {(row["quantity"], row["n_demos"]): row for row in audit.rows}
    assert len(rows) == 6 * 3
    swap, bounds = rows["sensitivity", 2], audit.bounds["sensitivity"]
    assert [swap[key] for key in ("measured", "paper", "best", "theorem", "basis")] == [
        *(audit.sensitivity[2], bounds["paper"][2], bounds["direct"][2], bounds["tight"][2]),
        "confidence limit",
    ]
    assert rows["regret", 2]["best"] == audit.bounds["regret"]["entropy"][2]
    assert [rows["excess loss", 1][key] for key in ("paper", "best", "ratio")] == [None] * 3


def test_a_results_table_is_its_main_one_with_limits_rounded_outwards():
    study = KINDS["labels"](Hashing())
    header, *body = cells(ib.to_latex(study))
    for row, shown in zip(study.tables["loss"], body, strict=True):
        low, high = (float(shown[header.index(f"{k} bound")][1:-1]) for k in ("lower", "upper"))
        assert low <= row["low"] <= low + 1e-3 and high - 1e-3 <= row["bound"] <= high
    trust = KINDS["trust"](None)
    assert float(cells(ib.to_latex(trust))[1][0].strip("$")) == trust.threshold


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_table_of_every_audit_and_result_compiles(tmp_path):
    tables = [*audits().values(), *(run(Hashing()) for run in KINDS.values())]
    tables.append([{AWKWARD: AWKWARD, "[b]": ib.mean_bound([0], delta=1e-9)}])
    body = "\n\n\\bigskip\\noindent ".join(map(ib.to_latex, tables))
    start = r"\documentclass{article}\usepackage[margin=1cm]{geometry}\usepackage{booktabs}"
    text = rf"{start}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "table.tex").write_text(text, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "table.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert run.returncode == 0, run.stdout
