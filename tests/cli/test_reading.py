"""What the commands read from a table, and show of it."""

import json
from pathlib import Path

import numpy as np
import pytest

from iclbounds import InputError, studies
from iclbounds.cli import main
from tests.files.writers import INPUTS, workbook


@pytest.fixture
def given(tmp_path, monkeypatch):
    """Stop each command where it would start the model, and keep what it passes on."""
    monkeypatch.chdir(tmp_path)
    calls = []

    def stop(_model, read, **_):
        calls.append(read)
        raise InputError("stopped")

    for name in ("run_study", "compare_chains", "compare_to_predictor"):
        monkeypatch.setattr(studies, name, stop)
    return calls


def run(command, *arguments):
    return main([command, *map(str, arguments), "--model=m"])


def test_the_option_in_a_refusal_reads_both_columns(given, capsys):
    file, flags = INPUTS / "passage.jsonl", "--input-column question --input-column passage"
    assert run("study", file) == 2
    assert flags in capsys.readouterr().err
    run("study", file, *flags.split())
    x = {"question": "is the lake deep", "passage": "The lake is two metres deep at most."}
    assert capsys.readouterr().err.startswith(f"Read 2 rows from {file}. The first: {x} -> 'false'")
    run("study", file, "--input-column=question")
    assert [task[0][0] for task in given] == [x, x["question"]]


@pytest.mark.parametrize(
    ("flags", "count", "first"),
    [
        ([], 3, "'English' -> 'French'"),
        (["--header=none"], 3, "'English' -> 'French'"),
        (["--header=1"], 2, "'cat' -> 'chat'"),
    ],
)
def test_the_first_row_shows_a_header_that_was_read_as_data(given, capsys, flags, count, first):
    file = INPUTS / "own-header.json"
    run("study", file, *flags)
    printed = capsys.readouterr()
    assert f"Read {count} rows from {file}. The first: {first}\n" in printed.err
    assert not printed.out


def test_header_0_is_not_taken_for_none(capsys):
    with pytest.raises(SystemExit):
        run("study", "task.csv", "--header=0")
    assert "a line number, counting from 1" in capsys.readouterr().err


def test_a_first_row_is_shown_as_short_text(given, capsys):
    Path("t.json").write_text(json.dumps([{"x": "\x1b[2J" + "a" * 9000, "y": "b"}]))
    run("study", "t.json")
    line = capsys.readouterr().err.splitlines()[0]
    assert r"'\x1b[2Jaaa" in line
    assert len(line) < 150


@pytest.mark.parametrize("columns", [["x"], ["x", "context"]])
def test_chains_are_drawn_from_the_sorted_rows(given, capsys, columns):
    Path("c.csv").write_text("x,context,step1,y\n" + "".join(f"{x},so,s,t\n" for x in "dbeac"))
    flags = [f"--input-column={name}" for name in columns]
    run("chain", "c.csv", *flags, "--steps-column=step1", "--steps-column=y", "--n-demos=1")
    assert "Read 5 rows from c.csv" in capsys.readouterr().err
    drawn = ["abcde"[i] for i in np.random.default_rng(0).permutation(5)[1:]]
    inputs = drawn if len(columns) == 1 else [{"x": x, "context": "so"} for x in drawn]
    assert [(p.query, p.answer) for p in given[0]["c.csv"]] == [(x, ("s", "t")) for x in inputs]


def test_bayes_shows_each_file_and_takes_one_input_column(given, capsys):
    for name, y in [("past", "went"), ("copy", "go")]:
        Path(f"{name}.csv").write_text(f"x,z,y\ngo,now,{y}\n")
    run("bayes", "past.csv", "copy.csv", "--input-column=x")
    assert "Read 1 row from copy.csv. The first: 'go' -> 'go'" in capsys.readouterr().err
    assert run("bayes", "past.csv", "copy.csv", "--input-column=x", "--input-column=z") == 2
    assert "takes one --input-column" in capsys.readouterr().err
    assert [model.input_labels for model in given] == [("go",)]


def test_audit_takes_a_sheet_and_a_header(tmp_path, capsys):
    file = tmp_path / "p.xlsx"
    file.write_bytes(workbook([["t", "loss"]], [["Run"], ["a", "b"], [0, 0], [1, 0.625]]))
    assert main(["audit", str(file), "--sheet=Sheet2", "--header=2", "--coverage=0.5"]) == 0
    assert "0.625" in capsys.readouterr().out
