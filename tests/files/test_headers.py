"""Which rows are the header, data or notes: told by the file or the user, and never guessed."""

import json
import tracemalloc

import numpy as np
import pytest

import iclbounds as ib
from iclbounds.files import decoding
from tests.files.writers import INPUTS, VERBS, workbook

BY_NUMBER = {"input_column": "0", "output_column": "1"}
OPPOSITES = [("question", "answer"), ("hot", "cold"), ("big", "small")]


@pytest.mark.parametrize(
    ("name", "options", "task"),
    [
        ("joined.csv", {}, VERBS),
        ("row-names.csv", {}, VERBS),
        ("header-like-row.csv", {"header": 1}, OPPOSITES),
        ("header-like-row.csv", {"header": 2}, OPPOSITES[1:]),
        ("header-like-row.csv", {"header": False}, [("word", "opposite"), *OPPOSITES]),
        ("own-header.json", {"header": 1}, [("cat", "chat"), ("dog", "chien")]),
        (
            "semicolon-in-cell.csv",
            {"header": 1, "input_column": 2, "output_column": 0},
            [("Grain is dearer; bread too", "3"), ("A late goal", "2")],
        ),
    ],
)
def test_files_that_are_read(name, options, task):
    assert ib.read_task(INPUTS / name, **options) == task


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("short-row.csv", {}, "line 3 has 2 cells where 3"),
        ("header-like-row.csv", {}, "could be data or the header: line 1.*header=2"),
        ("notes-around.csv", {}, "line 1.*line 2.*header=3.*remove.*line 7"),
        ("notes-around.csv", {"header": 3}, "line 7.*if it is a note, remove it"),
        ("semicolon-in-cell.csv", {}, "line 1: .*'Class Index', 'Title', 'Description'"),
        ("semicolon-in-cell.csv", {"input_column": 2, "output_column": 0}, "line 1.*above a col"),
    ],
)
def test_files_that_are_refused(name, options, message):
    with pytest.raises(ib.InputError, match=message):
        ib.read_task(INPUTS / name, **options)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('"x","y"\ngo,went\n\ufeff"x","y"\neat,ate\n', {}),
        ('{"x": "go", "y": "went"}\n\ufeff{"x": "eat", "y": "ate"}\n', {}),
        ('"x" "y"\n"1" "go" "went"\n"2" "eat" "ate"\n', {}),
        ("x\ty\n1\tgo\twent\n2\teat\tate\n", {}),
        ("x,y,\ngo,went\neat,ate,,\n", {}),
        ("```csv\r\nx,y\r\ngo,went\r\neat,ate\r\n```\r\n", {"header": 2}),
        ('```json\n[["go", "went"], ["eat", "ate"]]\n```', {}),
        ("x,y,,\ngo,went,,a note\neat,ate,,\n", {}),
        ('"an open quote\n' + "a,b\n" * 60 + "x,y\ngo,went\neat,ate\n", {"header": 62}),
        ("Verbs\nverb;past\ngo;went\neat;ate\n", {"header": 2, **BY_NUMBER}),
        ('["my verbs"]\n["y", "x"]\n["went", "go"]\n["ate", "eat"]\n', {"header": 2}),
    ],
)
def test_their_siblings(saved, text, options):
    assert ib.read_task(saved(text), **options) == VERBS


@pytest.mark.parametrize("first", [("0", "1"), ("1", "0"), ("text", "b"), ("b", "label")])
def test_a_first_row_that_could_be_a_header_is_settled_by_the_user(saved, first):
    file = saved(",".join(first) + "\ngo,went\neat,ate\n")
    with pytest.raises(ib.InputError, match=r"line 1.*header=1.*header=False"):
        ib.read_task(file, **BY_NUMBER)
    assert ib.read_task(file, header=False, **BY_NUMBER) == [first, *VERBS]
    assert ib.read_task(file, header=1, input_column=0, output_column=1) == VERBS


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y\na,b\nx,y\nc,d\n", {"quoted": True}, "line 3 repeats the header"),
        ("x,y\na,b\nY,X\nc,d\n", {}, "line 3 repeats the header"),
        ('[["x", "y"], ["a", "b"], ["x", "y"]]', {}, "record 3 repeats the header"),
        ("x,y\na,b\n\ufeffy,x\nc,d\n", {}, "line 3 starts another file"),
        ("x,y\n1,000,a thousand\n2,000,two\n", {}, "line 2 has 3 cells"),
        ('[["word", "label"], ["a", "b"]]', {}, "record 1.*could be a header"),
        ('[["review", "good"], ["a", true]]', {}, "record 1.*could be a header"),
        ('[["a", "b"]]', {"input_column": "verb"}, "no column is named 'verb'"),
        ('[["a", "b"]]\n[["c", "d"]]', {}, "line 2 has more text after"),
        ('[["a", "b"]\n["c", "d"]]', {}, "line 2 is not valid JSON"),
        ('[["a", "b"],', {}, "not valid JSON"),
        ("label,review\n1,good\n", {"header": 1}, "no column is named input"),
        ("a,b,c\n", {"header": False}, "every column's number"),
        ("x,y\n\na,b\n", {"header": 2}, "blank or absent"),
        *(("x,y\na,b\n", {"header": bad}, "from 1, or False") for bad in (0, True, "1", 1.0)),
        ('[{"x": "a", "y": "b"}]', {"header": 1}, "has no header row"),
        ("x,y\na,b\n", {"sheet": "Sheet1"}, "not an Excel workbook"),
    ],
)
def test_what_cannot_be_told_is_refused(saved, text, options, message):
    with pytest.raises(ib.InputError, match=message):
        ib.read_task(saved(text), **options)


def test_paths_take_the_same_options(saved, tmp_path):
    path, rows = ib.PathSamples([0, 1], [0.5, 0.25]), [["alpha", "tv"], [0, 0.5], [1, 0.25]]
    assert ib.read_path(saved(workbook([["t", "loss"]], rows)), header=1, sheet="Sheet2") == path
    assert ib.read_path(saved("3,4\nt,loss\n0,0.5\n1,0.25\n"), header=2) == path
    assert ib.read_path(saved('"t" "loss"\n"1" 0 0.5\n"2" 1 0.25\n')) == path
    assert ib.read_path(saved("0 0,5\n1 0,25\n")) == path
    file = saved("0,1\n1,0.25\n")
    assert ib.read_path(file, t_column="0", loss_column="1").loss.tolist() == [1, 0.25]
    np.save(tmp_path / "p.npy", rows[1:])
    with pytest.raises(ib.InputError, match="has no header row"):
        ib.read_path(tmp_path / "p.npy", header=1)


def test_json_is_not_held_twice(saved, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_BYTES", 2**20)
    file = saved(json.dumps([{"x": "ab", "y": "cd"}] * 20_000))
    tracemalloc.start()
    try:
        task = ib.read_task(file)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(task) == 20_000
    assert peak < 1.5 * kept


def test_memory_that_ends_is_named(saved, monkeypatch):
    def out_of_memory(*_):
        raise MemoryError

    monkeypatch.setattr(json.JSONDecoder, "raw_decode", out_of_memory)
    with pytest.raises(ib.InputError, match="table: there is not enough memory"):
        ib.read_task(saved('[["a", "b"]]'))
