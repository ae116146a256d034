"""No command or export replaces what it should not, and a full disk leaves earlier files whole."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import iclbounds as ib
from iclbounds import studies
from iclbounds.cli import main
from tests.stored_runs import REVIEWS, STUDIES, Hashing
from tests.support import n_answers

pytestmark = pytest.mark.slow

STUDY = ["study", "task.csv", "--n-prompts=2"]
PROMPTS = ["--anchor", "a -> b", "--test", "c -> d"]


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("task.csv").write_text("input,output\n" + "".join(f"{x},{y}\n" for x, y in REVIEWS))
    Path("path.csv").write_text("t,loss\n0,0\n1,1\n")
    model = Hashing()
    monkeypatch.setattr("iclbounds.cli._model_options.chosen_model", lambda _: (model, {}))
    return model


@pytest.mark.parametrize(
    ("command", "file"),
    [
        (STUDY, "report.html"),
        (STUDY, "report.study.json"),
        ([*STUDY, "-o", "mine.html"], "mine.study.json"),
        (["chain", "task.csv"], "chain.html"),
        (["bayes", "--n-prompts=1", "--n-demos=1", "--plot=b.png"], "b.png"),
        (["audit", "path.csv", "--coverage=0.5", "--plot=a.svg"], "a.svg"),
    ],
)
def test_a_result_is_replaced_only_on_request(command, file, model, tmp_path, capsys):
    Path(file).write_text("hours of work")
    before = contents(tmp_path)
    assert main(command) == 2
    assert f"would replace {file}" in capsys.readouterr().err
    assert (contents(tmp_path), model.scored) == (before, [])
    assert main([*command, "--overwrite"]) == 0
    assert Path(file).stat().st_size > 1000


def test_a_path_is_not_replaced(capsys):
    Path("p.json").write_text("hours of work")
    assert main(["sample", "--model=never loaded", "-o", "p.json", *PROMPTS]) == 2
    assert "--overwrite" in capsys.readouterr().err


def test_a_result_that_appears_meanwhile_is_kept_and_so_is_the_work(model, monkeypatch):
    score = model.log_prob
    monkeypatch.setattr(
        model, "log_prob", lambda p: (Path("report.html").write_text("other"), score(p))[1]
    )
    assert main(STUDY) == 2
    assert Path("report.html").read_text() == "other"
    assert Path("report.checkpoint.jsonl").exists()


def test_the_command_checks_its_folder_of_tables_before_any_work(model, capsys):
    assert main([*STUDY, "--csv=tables"]) == 0
    model.scored.clear()
    assert main([*STUDY, "--csv=tables", "-o", "second.html"]) == 2
    with Path("tables/loss.csv").open("a") as stream:
        stream.write("mine\n")
    assert main([*STUDY, "--csv=tables", "--overwrite"]) == 2
    assert "loss.csv is not a table as" in capsys.readouterr().err
    assert model.scored == []


def test_only_tables_that_are_as_we_wrote_them_are_replaced_or_removed(tmp_path):
    folder = tmp_path / "tables"
    full, small = (STUDIES[name](Hashing()) for name in ("candidates", "templates"))
    studies.write_tables(full, folder)
    lines = (folder / "candidates.csv").read_bytes().splitlines()
    mine = {
        folder / "candidates.csv": b"\r\n".join(line + b",mine" for line in lines),
        folder / "notes.csv": b"format,n_demos,n_prompts,\n",
    }
    for file, data in mine.items():
        file.write_bytes(data)
    studies.write_tables(small, folder)
    assert {file.stem for file in folder.glob("*.csv")} == {*small.tables, "candidates", "notes"}
    before = contents(folder)
    with pytest.raises(ib.InputError, match=r"candidates\.csv is not a table as"):
        studies.write_tables(full, folder)
    assert contents(folder) == before
    assert mine.items() <= before.items()


def test_a_number_is_exported_as_it_is_and_a_formula_is_not(tmp_path):
    answers = {"-1": "-1", "+2.5e3": "+2.5e3", "-1+A1": "'-1+A1", "=1": "'=1", "-": "'-"}
    task = [(f"q{i}", answer) for i, answer in enumerate(answers)]
    studies.write_tables(studies.run_study(Hashing(), task, n_demos=[0]), tmp_path / "t")
    with (tmp_path / "t/samples.csv").open(encoding="utf-8-sig") as stream:
        assert {row["answer"] for row in csv.DictReader(stream)} == set(answers.values())


def test_a_stored_table_cannot_name_a_file_elsewhere(tmp_path):
    document = STUDIES["labels"](Hashing()).to_dict()
    document["tables"]["../task"] = [{"a": 1}]
    Path("s.json").write_text(json.dumps(document))
    with pytest.raises(ib.InputError, match="not a valid file name"):
        studies.write_tables(studies.read_study("s.json"), tmp_path / "t")


@pytest.mark.parametrize("n_fitting", [0, 1])
def test_a_full_disk_leaves_earlier_files_whole(n_fitting, tmp_path, monkeypatch, capsys):
    kept = ["--checkpoint=c.jsonl", "--csv=tables"]
    assert main([*STUDY, *kept]) == 0
    n_kept = n_answers(checkpoint := tmp_path / "c.jsonl")
    before, room = contents(tmp_path), iter(range(1 + n_fitting))  # the checkpoint comes first

    def filling(_):
        if next(room, None) is None:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", filling)
    assert main([*STUDY, *kept, "--overwrite", "--delta=0.1"]) == 2
    assert "No space left on device" in capsys.readouterr().err
    with pytest.raises(ib.InputError, match="No space left"):
        studies.write_tables(STUDIES["labels"](Hashing()), "tables")
    assert contents(tmp_path) | {checkpoint: None} == before | {checkpoint: None}
    assert n_answers(checkpoint) == n_kept


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_output_to_a_full_disk_gives_the_cause():
    command = [sys.executable, "-m", "iclbounds", "audit", "path.csv", "--json"]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr == "iclbounds: error: cannot write the output: No space left on device\n"


@pytest.mark.parametrize("more", ["--n-prompts=9", "--max-prompts=9"])
def test_a_study_grows_without_overwrite_and_pays_only_for_what_is_new(more, model, monkeypatch):
    monkeypatch.setattr("iclbounds.runs.probe.MOST_PROBES", 0)  # which leaves one of each kind
    assert main(STUDY) == 0
    first, n_first = studies.read_study("report.study.json"), len(model.scored)
    assert main([*STUDY, more]) == 0
    grown = studies.read_study("report.study.json").loss[0].samples
    assert len(grown) == 9
    assert grown[:2].tolist() == first.loss[0].samples.tolist()
    again = set(map(repr, model.scored[:n_first])) & set(map(repr, model.scored[n_first:]))
    assert len(again) < n_first  # the probe alone


@pytest.mark.parametrize("other", [["--n-prompts=1"], ["--n-prompts=9", "--seed=1"]])
def test_a_study_that_would_lose_samples_does_not_pass_for_growth(other, tmp_path):
    assert main(STUDY) == 0
    before = contents(tmp_path)
    assert main([*STUDY, *other]) == 2
    assert contents(tmp_path) == before
    assert main([*STUDY, *other, "--overwrite"]) == 0


def test_a_study_that_settled_early_grows_within_its_earlier_cap():
    assert main([*STUDY, "--n-demos=2", "--max-prompts=500", "--tolerance=0.01"]) == 0
    assert len(studies.read_study("report.study.json").loss[0].samples) < 100
    assert main([*STUDY, "--n-demos=2", "--n-prompts=100", "--tolerance=0.01"]) == 0
    assert len(studies.read_study("report.study.json").loss[0].samples) == 100


def test_a_run_that_may_settle_sooner_is_refused_before_any_work(model):
    assert main([*STUDY, "--n-demos=2", "--max-prompts=60", "--tolerance=0.5"]) == 0
    n_scored = len(model.scored)
    assert main([*STUDY, "--n-demos=2", "--max-prompts=80", "--tolerance=0.01"]) == 2
    assert len(model.scored) == n_scored


@pytest.mark.parametrize(
    ("first", "second"),
    [(["--sharp"], ["--sharp", "--n-prompts=9"]), (["--sharp"], []), ([], ["--sharp"])],
)
def test_overwrite_gives_no_second_look_at_the_same_prompts(first, second, tmp_path, capsys):
    assert main([*STUDY, *first]) == 0
    before = contents(tmp_path)
    assert main([*STUDY, *second, "--overwrite"]) == 2
    assert "another seed" in capsys.readouterr().err and contents(tmp_path) == before
    assert main([*STUDY, *second, "--overwrite", "--seed=1"]) == 0


def test_lack_of_memory_gives_the_cause(model, monkeypatch, capsys):
    def failing(prompts):
        raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")

    monkeypatch.setattr(model, "log_prob", failing)
    assert main(STUDY) == 2
    assert "error: out of memory. CUDA error" in capsys.readouterr().err
