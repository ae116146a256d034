"""A study of a tiny real transformer: serial, killed, and on other processes."""

import json
import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pandas as pd
import pytest

import iclbounds as ib
from iclbounds.cli import main
from iclbounds.studies import read_study, run_study

pytest.importorskip("torch")

from iclbounds.adapters import LanguageModel
from tests.tiny_models import CAPITALS, as_text, plain_log_prob, tiny_model, tokenizer

pytestmark = pytest.mark.slow

TASK = [(f"{x} {i}", y) for i in range(3) for x, y in CAPITALS]
SETTINGS = {"correct": "Capital:", "incorrect": "River:", "n_prompts": 80, "n_other": 2}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]
MANY_BATCHES = "--batch-tokens=64"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    tiny_model("llama").save_pretrained(folder / "model")
    tokenizer().save_pretrained(folder / "model")
    pd.DataFrame(TASK, columns=["question", "answer"]).to_csv(folder / "task.csv")
    return folder


@pytest.fixture(scope="module")
def serial(folder):
    return run_study(folder / "model", TASK, **SETTINGS)


def command(folder, report, *more):
    paths = [folder / "task.csv", "--model", folder / "model", "-o", report]
    return ["study", *map(str, [*paths, *FLAGS, *more])]


def assert_same(study, serial):
    assert study.settings == serial.settings
    for name, rows in serial.measurements.items():
        found = pd.DataFrame(study.measurements[name])
        pd.testing.assert_frame_equal(found, pd.DataFrame(rows), rtol=1e-4, atol=0)


def wait_for_lines(file, count, is_running):
    deadline = time.monotonic() + 120
    while not file.exists() or file.read_bytes().count(b"\n") < count:
        assert is_running()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_the_samples_are_those_of_plain_forward_passes():
    model, pairs = tiny_model("llama"), CAPITALS[:2]
    sets = {"one": CAPITALS[2:3]}
    study = run_study(LanguageModel(model, tokenizer()), pairs, **SETTINGS, candidates=sets)
    rows = [row for row in study.tables["samples"] if row["format"] <= 2 and row["prompt"] < 3]
    assert len(rows) == 18
    for row in rows:
        demos = [pair for pair in pairs if pair[0] != row["query"]][: row["n_demos"]]
        instruction = [None, "Capital:", "River:"][row["format"]]
        prompt = ib.Prompt(demos, row["query"], row["answer"], instruction=instruction)
        expected = plain_log_prob(model, tokenizer(), *as_text(prompt))
        assert row["log_prob"] == pytest.approx(expected, abs=1e-4)
    assert len(study.tables["paths"]) == 5


def test_the_command_resumes_after_a_kill(folder, serial, tmp_path, capsys):
    arguments = command(
        folder, tmp_path / "r.html", MANY_BATCHES, "--json", "--csv", tmp_path / "tables"
    )
    checkpoint = tmp_path / "r.checkpoint.jsonl"
    with subprocess.Popen([sys.executable, "-m", "iclbounds", *arguments]) as process:
        try:
            wait_for_lines(checkpoint, 20, lambda: process.poll() is None)
        finally:
            process.kill()
    assert not (tmp_path / "r.html").exists()
    assert main([*arguments, "--template", "{x}: {y}"]) == 2
    assert "template was" in capsys.readouterr().err
    assert main(arguments) == 0
    saved = read_study(tmp_path / "r.study.json")
    assert json.loads(capsys.readouterr().out) == saved.to_dict()
    assert_same(saved, serial)
    assert {file.name for file in tmp_path.iterdir()} == {
        "r.html",
        "r.study.json",
        "r.checkpoint.jsonl",
        "tables",
    }


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("kind", ["threads", "fork"])
def test_any_executor_gives_the_serial_result_with_one_load_a_process(
    folder, serial, kind, tmp_path, monkeypatch
):
    load = LanguageModel.load

    def counted(*arguments, **options):
        with (tmp_path / "loads").open("a") as stream:
            stream.write("x")
        return load(*arguments, **options)

    monkeypatch.setattr(LanguageModel, "load", counted)
    forked = kind == "fork"
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(2, context) if forked else ThreadPoolExecutor(2) as executor:
        assert_same(run_study(folder / "model", TASK, **SETTINGS, executor=executor), serial)
        if forked:
            with pytest.raises(ib.InputError, match="name or a folder"):
                run_study(load(folder / "model"), CAPITALS, executor=executor)
    assert 1 <= len((tmp_path / "loads").read_text()) <= 1 + forked


def test_a_dask_cluster_that_loses_a_worker_gives_the_serial_result(folder, serial, tmp_path):
    distributed = pytest.importorskip("distributed")
    import psutil

    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        ThreadPoolExecutor(1) as background,
    ):
        address = cluster.scheduler_address
        arguments = command(folder, tmp_path / "r.html", MANY_BATCHES, "--scheduler", address)
        running = background.submit(main, arguments)
        checkpoint = tmp_path / "r.checkpoint.jsonl"
        wait_for_lines(checkpoint, 20, lambda: not running.done())
        busy = {w.address for w in list(cluster.scheduler.workers.values()) if w.processing}
        victim = next(w for w in cluster.workers.values() if w.worker_address in busy)
        psutil.Process(victim.pid).kill()
        assert checkpoint.read_bytes().count(b"\n") < 200
        assert running.result(timeout=180) == 0
    assert_same(read_study(tmp_path / "r.study.json"), serial)


def test_a_model_spread_by_device_map_gives_the_same_result(folder, serial):
    options = {"device_map": "auto"}
    assert_same(run_study(folder / "model", TASK, **SETTINGS, model_options=options), serial)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["-o", "report.csv"], "should end in .html"),
        (["-o", "missing/report.html"], "does not exist"),
        (["--checkpoint", "task.csv"], "given twice"),
        (["--csv", "."], "a folder of its own"),
        (["--n-demos", "99"], "from 0 to 11"),
        (["--candidate", "missing.csv"], "cannot be read"),
        (["--scheduler", "nonsense://127.0.0.1:1"], "cannot reach"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(folder, more, message, capsys, monkeypatch):
    monkeypatch.chdir(folder)
    assert main(command(folder, "r.html", *more)) == 2
    assert message in capsys.readouterr().err
    assert {file.name for file in folder.iterdir()} == {"model", "task.csv"}


def test_the_command_names_a_changed_seed_and_resumes_under_another_delta(folder, tmp_path, capsys):
    kept = ["--checkpoint", tmp_path / "c.jsonl", "--n-prompts=3", "--n-other=0"]
    given = command(folder, tmp_path / "report.html", *kept)
    assert main([*given, "--seed=7"]) == 0
    given.append("--overwrite")
    assert main([*given, "--seed=8"]) == 2
    assert "--seed) was 7 and is now 8" in capsys.readouterr().err
    assert main([*given, "--seed=7", "--delta=1e-8"]) == 0
    for text in (capsys.readouterr().out, (tmp_path / "report.html").read_text()):
        assert "99.999999% confidence" in text
        assert "100% confidence" not in text
