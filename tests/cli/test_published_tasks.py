"""`iclbounds study` with a real, tiny model, on files that are shaped like published tasks."""

import json
from pathlib import Path

import pytest

from iclbounds import studies
from iclbounds.cli import main

pytest.importorskip("torch")

from tests.tiny_models import plain_log_prob, tiny_model, tokenizer

pytestmark = pytest.mark.slow

CHOICES = {"Wet?": ["ice", "rain"], "Hot?": ["ice", "fog", "fire"]}
ORDERS = {"Name a colour.": "", "Add them.": "1, 2"}
#: The rows, the input's columns, any template, and each input's text, in the rows' order.
FILES = {
    "ARC": (
        [{"question": q, "options": each, "answer": each[-1]} for q, each in CHOICES.items()],
        ["question", "options"],
        "{x} -> {y}",
        ["question: Wet?\noptions:\nice\nrain ->", "question: Hot?\noptions:\nice\nfog\nfire ->"],
    ),
    "ARC with labels": (
        [
            {
                "question": {"stem": q, "choices": [{"n": n, "t": t} for n, t in enumerate(each)]},
                "answerKey": str(len(each) - 1),
            }
            for q, each in CHOICES.items()
        ],
        ["question.stem", "question.choices"],
        r"{question.stem}\n{question.choices}\nA: {y}",
        [
            "Wet?\nn: 0, t: ice\nn: 1, t: rain\nA:",
            "Hot?\nn: 0, t: ice\nn: 1, t: fog\nn: 2, t: fire\nA:",
        ],
    ),
    "Alpaca": (
        [{"instruction": a, "input": b, "output": b[:1] or "Red\nBlue"} for a, b in ORDERS.items()],
        ["instruction", "input"],
        r"{x[instruction]}\n{input}\nA: {y}",
        ["Name a colour.\n\nA:", "Add them.\n1, 2\nA:"],
    ),
    "Alpaca by default": (
        [{"instruction": a, "input": b, "output": b[:1] or "Red"} for a, b in ORDERS.items()],
        ["instruction", "input"],
        "{x} -> {y}",
        ["instruction: Name a colour.\ninput:  ->", "instruction: Add them.\ninput: 1, 2 ->"],
    ),
}


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("iclbounds.studies.report.page._png", lambda _: "")
    model = tiny_model("llama")
    model.save_pretrained("tiny")
    tokenizer().save_pretrained("tiny")
    return model


@pytest.mark.parametrize("name", FILES)
def test_the_model_is_scored_on_the_text_of_each_row(name, model):
    rows, columns, template, texts = FILES[name]
    Path("task.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("first.jsonl").write_text(json.dumps(rows[0]))
    options = [f"--input-column={column}" for column in columns] + [f"--template={template}"]
    options += ["--correct=Go.", "--n-gradients=1", "--candidate=first.jsonl", "--n-paths=1"]
    assert main(["study", "task.jsonl", "--model=tiny", "--n-prompts=6", *options]) == 0
    samples = studies.read_study("report.study.json").tables["samples"]
    found = {
        row["answer"]: row["log_prob"] for row in samples if row["n_demos"] == row["format"] == 0
    }
    answers = [list(row.values())[-1] for row in rows]
    expected = {
        answer: plain_log_prob(model, tokenizer(), text, f" {answer}\n")
        for answer, text in zip(answers, texts, strict=True)
    }
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "mistake", ["--model=./tinny", "--model=" + "n" * 300, "--correct=" + "猫" * 90], ids=len
)
def test_a_mistaken_command_with_overwrite_changes_no_file(mistake, tmp_path):
    Path("task.csv").write_text("x,y\nPeru,Lima\nItaly,Rome\n")
    command = ["study", "task.csv", "--model=tiny", "--n-prompts=2"]
    assert main(command) == 0
    before = {file: file.read_bytes() for file in tmp_path.glob("*.*")}
    assert main([*command, "--overwrite", "--seed=1", mistake]) == 2
    assert {file: file.read_bytes() for file in tmp_path.glob("*.*")} == before
