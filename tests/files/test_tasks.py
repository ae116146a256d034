import json
import pickle

import pandas as pd
import pytest

import iclbounds as ib
from iclbounds.files.decoding import MAX_BYTES
from iclbounds.files.prompts import read_prompt

PAIRS = [("Bond", "007"), ("Namibia", "NA"), ("nil", "None"), ('a, "b"; c', "1,50"), ("#é", "1.50")]
FRAME = pd.DataFrame(PAIRS, columns=["input", "output"])
CSV = FRAME.to_csv(index=False)


def read(tmp_path, content, **options):
    file = tmp_path / "task.txt"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return ib.read_task(file, **options)


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.encode("utf-8-sig"),
        CSV.replace("\n", "\r\n").encode("utf-16"),
        "My task\n\n" + CSV.replace("\n", "\n,\n\n"),
        FRAME.to_csv(),
        FRAME.to_csv(sep=";", header=["Question", "ANSWER"], index=False),
        FRAME[["output", "input"]].to_csv(sep="\t", header=["label", "text"], index=False),
        FRAME.to_json(orient="records", lines=True),
        *(FRAME.to_json(orient=o) for o in ("records", "columns", "split", "index", "values")),
        json.dumps({"examples": [{"x": x, "y": y} for x, y in PAIRS]}),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_pairs(tmp_path, content):
    assert read(tmp_path, content) == PAIRS


def test_json_numbers_stay_as_written_and_other_columns_can_be_named(tmp_path):
    content = '[{"a": 1.50, "b": 1e3}, {"a": 7, "b": true}]'
    assert read(tmp_path, content, input_column="b", output_column="A") == [
        ("1e3", "1.50"),
        ("true", "7"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("input,output\na,b\nc,\n", "line 3: the output must be text"),
        ("input,output\na,b,c\n", "line 2 has 3 cells"),
        ("go,went\nsee,saw\n", "line 1: no column is named input.*--input-column"),
        ("question,answer,label\na,b,c\n", "'answer' and 'label' could each be the output"),
        ("a,b\nc,d\ninput,output\ne,f\n", "could be data or the header: line 1.*line 2.*header=3"),
        ('{"x": "a", "y": "b"}\n{"x": "c", "y": null}\n', "line 2: the output must be text"),
        ('[{"x": "a", "y": NaN}]', "record 1: the output must be text"),
        (r'[{"x": "\ud800", "y": "b"}]', "surrogate"),
        ('// mine\n{"x": "a", "y": "b"}', "JSON starts on line 2"),
        (pickle.dumps(PAIRS), "a pickle"),
        ("input,output\n", "no rows"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_name_and_line(tmp_path, content, message):
    with pytest.raises(ib.InputError, match=f"task.txt: .*{message}"):
        read(tmp_path, content)


def test_a_title_that_could_be_a_row_is_not_dropped_silently(tmp_path):
    with pytest.raises(ib.InputError, match=r"line 1, \['Verbs', '2026'\].*header=2"):
        read(tmp_path, "Verbs, 2026\n" + CSV)
    assert read(tmp_path, "Verbs, 2026\n" + CSV, header=2) == PAIRS


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "big.csv").open("wb") as stream:
        stream.truncate(100 * MAX_BYTES)
    with pytest.raises(ib.InputError, match="64 MiB"):
        ib.read_task(tmp_path / "big.csv")


def test_a_prompt_file_keeps_its_numbers_as_written(tmp_path):
    (tmp_path / "p.json").write_text('{"demos": [["a", 1.50]], "query": "b", "answer": 2}')
    assert read_prompt(tmp_path / "p.json") == ib.Prompt([("a", "1.50")], "b", "2")
