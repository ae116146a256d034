"""Inputs of several columns, nested ones, and columns that would be lost."""

import ast
import json
import re

import numpy as np
import pandas as pd
import pytest

import iclbounds as ib
from tests.files.writers import INPUTS, VERBS, parquet, workbook

FRAME = pd.DataFrame(
    [(0, "Deep?", "It is shallow.", "no"), (1, "Cold?", "It froze.", "yes")],
    columns=["idx", "question", "passage", "label"],
)
FORMATS = {
    "csv": FRAME.to_csv,
    "tsv": lambda: FRAME.to_csv(sep="\t", index=False),
    "markdown": lambda: (
        "question|passage|label\n-|-|-\nDeep?|It is shallow.|no\nCold?|It froze.|yes"
    ),
    "lines": lambda: FRAME.to_json(orient="records", lines=True),
    "lists": lambda: json.dumps([list(FRAME), *FRAME.to_numpy().tolist()]),
    "dict": lambda: json.dumps(FRAME.to_dict("list")),
    **{o: lambda o=o: FRAME.to_json(orient=o) for o in ("records", "columns", "split", "index")},
    "excel": lambda: workbook([list(FRAME), *FRAME.to_numpy().tolist()]),
    "parquet": lambda: parquet(FRAME),
}
NESTED = pd.DataFrame(
    {
        "question": [{"stem": "Fish?", "choices": [{"text": "sea"}, {"text": "sky"}]}],
        "answers": [{"text": ["sea", "the sea"]}],
    }
)
STEPS = ["it's 1+2=3", 'say "3", \\n\n猫', "6"]


def advice(read, file, keyword):
    """Return the first value of a keyword that a refusal offers."""
    with pytest.raises(ib.InputError) as refusal:
        read(file)
    return ast.literal_eval(re.search(rf"{keyword}=(\S.*?) \(--", str(refusal.value))[1])


@pytest.mark.parametrize("kind", FORMATS)
def test_several_columns_in_every_format(saved, kind):
    file = saved(FORMATS[kind]())
    assert advice(ib.read_task, file, "input_column") == ["question", "passage"]
    task = ib.read_task(file, input_column=["Passage", "question"])
    assert [(list(x.items()), y) for x, y in task] == [
        ([("Passage", "It is shallow."), ("question", "Deep?")], "no"),
        ([("Passage", "It froze."), ("question", "Cold?")], "yes"),
    ]
    chains = ib.read_chains(file, input_column=("Passage", "question"))
    assert chains == [(x, (y,)) for x, y in task]
    assert ib.read_task(file, input_column="question")[0] == ("Deep?", "no")
    assert ib.read_task(file, input_column=["question"])[0] == ({"question": "Deep?"}, "no")


@pytest.mark.parametrize(
    ("name", "columns", "last"),
    [
        ("two-texts.tsv", ["question", "sentence"], "entailment"),
        ("passage.jsonl", ["question", "passage"], "true"),
        ("choices.jsonl", ["premise", "choice1", "choice2", "question"], "1"),
    ],
)
def test_the_refusal_gives_the_option_that_reads_the_whole_input(name, columns, last):
    assert advice(ib.read_task, INPUTS / name, "input_column") == columns
    x, y = ib.read_task(INPUTS / name, input_column=columns)[-1]
    assert (list(x), y) == (columns, last)


def test_columns_by_number_take_the_names_in_the_header(saved):
    options = {"input_column": [1, "0"], "output_column": 2}
    file = saved("a,b,c\nd,e,f\n")
    assert ib.read_task(file, header=1, **options) == [({"b": "e", "a": "d"}, "f")]
    assert ib.read_task(file, **options)[0] == ({"column1": "b", "column0": "a"}, "c")
    with pytest.raises(ib.InputError, match="different names"):
        ib.read_task(saved("a,a,c\nd,e,f\n"), header=1, **options)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, ["a1", "b2"]) for name in ("id", "ID", "pairID", "question_id", "Unnamed: 0")),
        ("Notes", ["", "rare, but right"]),
        ("score", ["-1e-3", "1,200.50"]),
        ("made", ["2026-01-05", "2026-01-05T10:00:00Z"]),
        ("checked", ["TRUE", "false"]),
        ("passage", ["", ""]),
    ],
)
def test_ids_numbers_and_notes_need_no_choice(saved, name, cells):
    frame = pd.DataFrame(VERBS, columns=["x", "y"]).assign(**{name: cells})
    assert ib.read_task(saved(frame.to_csv())) == VERBS


@pytest.mark.parametrize(
    ("further", "names"),
    [
        ({"context": "1+2"}, ["context"]),
        ({"liquid": "water"}, ["liquid"]),
        ({"id": "saya pergi"}, ["id"]),
        ({"note": "The patient has a cough. " * 9}, ["note"]),
        ({"choices": [1, 2]}, ["choices"]),
        ({"about": {"id": "a", "year": 1999, "title": "Bees"}}, ["about.title"]),
    ],
)
def test_text_in_any_row_is_asked_about(saved, further, names):
    rows = [{"x": "a", "y": "b"}] * 100 + [{"x": "a", "y": "b", **further}]
    assert advice(ib.read_task, saved(json.dumps(rows)), "input_column") == ["x", *names]


@pytest.mark.parametrize(
    "write", [parquet, pd.DataFrame.to_json, lambda frame: frame.to_json(orient="records")]
)
def test_nested_columns(saved, write):
    file = saved(write(NESTED))
    columns = ["question.choices.1.text", "question.stem"]
    assert ib.read_task(file, input_column=columns, output_column="answers.text.0") == [
        (dict(zip(columns, ["sky", "Fish?"], strict=True)), "sea")
    ]
    for column, message in [
        ("question.choices", r"nested in it: \['question.choices.0.text', "),
        ("question.choices.2.text", "1: 'question.choices.2.text' is missing"),
        ("question.stme", "no 'stme' in the keys"),
        ("question.stem.0", "no '0' in 'Fish"),
    ]:
        with pytest.raises(ib.InputError, match=message):
            ib.read_task(file, input_column=column, output_column="answers.text.0")


def test_no_choice_of_a_question_is_lost(saved):
    rows = [{"q": {"choices": [{"text": c} for c in each]}, "y": "a"} for each in ("ab", "abc")]
    file = saved(json.dumps(rows))
    with pytest.raises(ib.InputError, match=r"record 2: 'q\.choices' has 3 items, and only 2"):
        ib.read_task(file, input_column=["q.choices.0.text", "q.choices.1.text"])
    assert ib.read_task(file, input_column="q.choices.1.text") == [("b", "a")] * 2


def test_a_name_with_a_dot_is_nested_or_flat(saved):
    file = INPUTS / "nested.jsonl"
    assert advice(ib.read_task, file, "input_column") == "question.stem"
    task = [("Where does bread come from?", "A"), ("Where do fish live?", "C")]
    assert ib.read_task(file, input_column="question.stem") == task
    flat = pd.json_normalize(list(map(json.loads, file.read_text().splitlines())))
    for content in (flat.to_csv(), parquet(flat)):
        assert ib.read_task(saved(content), input_column="question.stem") == task


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([], "must list names"),
        (["a", None], "must list names"),
        ({"a", "b"}, "must be a name"),
        (["a", "A"], "is chosen twice"),
        (["a", "y"], "is chosen twice"),
        (["b"], "line 3: the input is empty"),
    ],
)
def test_a_bad_list_of_columns(saved, columns, message):
    with pytest.raises(ib.InputError, match=message):
        ib.read_task(saved("a,b,y\n1,2,3\n4,,6\n"), input_column=columns)


@pytest.mark.parametrize("write", [repr, json.dumps, tuple, np.array])
def test_a_list_of_steps_that_was_saved_as_text(saved, write):
    frame = pd.DataFrame({"question": ["q"], "steps": [str(write(STEPS))]})
    assert ib.read_chains(saved(frame.to_csv())) == [("q", tuple(STEPS))]


def test_steps_that_only_look_like_a_list(saved):
    assert ib.read_chains(saved('x,steps\nq,"[3, 1]\n[1, 3]"')) == [("q", ("[3, 1]", "[1, 3]"))]
    for rows in ("q,['a' 'b']\nr,c", "q,['a' None]"):
        with pytest.raises(ib.InputError, match=r"lists written as text.*JSON Lines"):
            ib.read_chains(saved(f"x,steps\n{rows}"))


def test_steps_in_columns(saved):
    file = INPUTS / "steps-in-columns.csv"
    columns = advice(ib.read_chains, file, "steps_column")
    chains = [("1+2+3", ("1+2=3", "3+3=6", "6")), ("2+2+2", ("2+2=4", "4+2=6", "6"))]
    assert ib.read_chains(file, steps_column=columns) == chains
    assert ib.read_chains(INPUTS / "steps-from-pandas.csv") == chains
    file = saved("x,Step 1,Step 2,answer\nq,3,,6\nr,1,2,\n")
    assert ib.read_chains(file, steps_column=[1, "Step 2"]) == [("q", ("3",)), ("r", ("1", "2"))]
    with pytest.raises(ib.InputError, match="line 3: the chain must be text"):
        ib.read_chains(file, steps_column=["Step 1", "answer"])


@pytest.mark.parametrize("further", ["step1,step2", "rationale,id"])
def test_a_chosen_input_does_not_settle_where_the_steps_are(saved, further):
    file = saved(f"x,{further},answer\nq,1+2=3,3,6\n")
    with pytest.raises(ib.InputError, match=f"could hold steps.*{further[:5]}"):
        ib.read_chains(file, input_column="x")


ARC = [
    {"question": "Wet?", "options": ["ice", "rain"], "answer": "rain"},
    {"question": "Hot?", "options": ["ice", " fog", "fire"], "answer": "fire"},
    {"question": "Cold?", "options": ["ice"], "answer": "ice"},
]
ALPACA = pd.DataFrame(
    [("Name a colour.", "", "Blue"), ("Add them.", "1, 2", "3"), ("Greet.", None, "Hello")],
    columns=["instruction", "input", "output"],
)


@pytest.mark.parametrize(
    "write", [parquet, pd.DataFrame.to_json, lambda frame: frame.to_json(orient="records")]
)
def test_choices_of_varying_number_are_read_whole(saved, write):
    file = saved(write(pd.DataFrame(ARC)))
    columns = advice(ib.read_task, file, "input_column")
    assert ib.read_task(file, input_column=columns) == [
        ({"question": "Wet?", "options": ["ice", "rain"]}, "rain"),
        ({"question": "Hot?", "options": ["ice", "fog", "fire"]}, "fire"),
        ({"question": "Cold?", "options": ["ice"]}, "ice"),
    ]
    with pytest.raises(ib.InputError, match="list 'options' among the input's columns"):
        ib.read_task(file, input_column=["question", "options.2"])


def test_choices_that_are_records_are_read_whole(saved):
    choices = [{"label": label, "text": text} for label, text in ("Ax", "By", "Cz")]
    rows = [{"question": {"stem": "?", "choices": choices[:n]}, "answerKey": "B"} for n in (2, 3)]
    file = saved("\n".join(map(json.dumps, rows)))
    task = ib.read_task(file, input_column=advice(ib.read_task, file, "input_column"))
    assert task == [({"question.stem": "?", "question.choices": choices[:n]}, "B") for n in (2, 3)]


@pytest.mark.parametrize(
    "write",
    [
        parquet,
        pd.DataFrame.to_csv,
        pd.DataFrame.to_json,
        lambda frame: json.dumps(frame.fillna(np.nan).to_dict("records")),
        lambda frame: workbook([list(frame), *frame.fillna("").to_numpy().tolist()]),
    ],
)
def test_an_optional_field_is_empty_text_but_an_input_is_never_empty(saved, write):
    file = saved(write(ALPACA))
    columns = advice(ib.read_task, file, "input_column")
    assert ib.read_task(file, input_column=columns) == [
        ({"instruction": "Name a colour.", "input": ""}, "Blue"),
        ({"instruction": "Add them.", "input": "1, 2"}, "3"),
        ({"instruction": "Greet.", "input": ""}, "Hello"),
    ]
    with pytest.raises(ib.InputError, match="the input is empty"):
        ib.read_task(saved(write(ALPACA.replace("Greet.", " "))), input_column=columns)


@pytest.mark.parametrize("more", [[], ["gone"]])
@pytest.mark.parametrize("layout", ["one object", "a line for each"])
def test_the_refusal_names_the_columns_of_examples_under_a_key(saved, layout, more):
    instances = [
        {"id": "t-1", "input": "go", "output": ["went", *more]},
        {"id": "t-2", "input": "eat", "output": ["ate"]},
    ]
    shown = [{"input": "see", "output": "saw", "explanation": "It is past."}]
    task = {
        "Definition": ["Give the past."],
        "Positive Examples": shown,
        "Negative Examples": shown,
    }
    content = json.dumps(task | {"Instances": instances})
    if layout == "a line for each":
        content = "\n".join(json.dumps(task | {"Instance": each}) for each in instances)
    file = saved(content)
    columns = {key: advice(ib.read_task, file, key) for key in ("input_column", "output_column")}
    assert ib.read_task(file, **columns) == VERBS


def test_a_workbook_with_a_formatted_cell_at_the_end_of_each_row_is_read(saved):
    rows = [(f"q{i}", f"a{i}") for i in range(5000)]
    formats = [(f"XFD{line}", "0.00") for line in (*range(1, 5002), 1048576)]
    assert ib.read_task(saved(workbook([("x", "y"), *rows], formats=formats))) == rows
