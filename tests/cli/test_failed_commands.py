"""After a refused or failed command, every file is as it was, but for a checkpoint that grew."""

import errno
import io
import itertools
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from matplotlib.figure import Figure

import iclbounds as ib
from iclbounds import plot, studies
from iclbounds.cli import main
from tests.stored_runs import REVIEWS, STUDIES, Hashing

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[1] / "stored"
STUDY = "study task.csv --n-demos 0 2 --csv tables"
OLDER = "study task.csv --n-demos 0 2 --n-other 0 --n-gradients 0 --seed 3 --n-prompts 4"
COMMANDS = {
    "study anew": f"{STUDY} --n-prompts 30 --seed 1 --overwrite",
    "study grown": f"{STUDY} --n-prompts 30",
    "study of 0.2.0": f"{OLDER} --labels --correct Rate. -o old.html --overwrite",
    "study of 0.3.0": f"{OLDER}9 -o stopped.html",
    "chain": "chain task.csv --overwrite",
    "bayes": "bayes --n-prompts 2 --n-demos 1 --checkpoint bayes.jsonl --plot old.png --overwrite",
    "compare": "compare a.json b.json --latex old.tex -o old.html --plot old.png --overwrite",
    "audit": "audit path.csv --plot old.png --overwrite",
    "sample": "sample --model m --anchor a->b --test c->d -o old.json --plot old.png --overwrite",
    "demo": "demo --json --plot old.png --overwrite",
}
FULL = OSError(errno.ENOSPC, "No space left on device")
#: What fails, and how. Each fails at its first call, then at its second, and so on.
FAILURES = {
    "full disk": (os, "fsync", FULL),
    "full disk for a copy": (shutil, "copy2", FULL),
    "locked file": (Path, "replace", PermissionError(errno.EACCES, "Permission denied")),
    "interrupted writing": (Path, "replace", KeyboardInterrupt()),
    "interrupted scoring": (Hashing, "log_prob", KeyboardInterrupt()),
    "refused prompt": (Hashing, "token_scores", ib.InputError("it is too long")),
    "figure": (Figure, "savefig", MemoryError()),
}


def contents():
    return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}


def assert_kept(before):
    after = contents()
    for file, data in before.items():
        assert after[file].startswith(data) if file.suffix == ".jsonl" else after[file] == data, (
            file
        )
    assert not list(Path().rglob("*.tmp"))


def use_quick_parts(patch):
    """Stand in for the model, and for the figures, which take most of a command's time."""
    patch.setattr("iclbounds.cli._model_options.chosen_model", lambda _: (Hashing(), {}))
    patch.setattr("iclbounds.studies.report.page._png", lambda _: "")
    for name in ("plot_audit", "plot_predictor", "plot_comparison", "audits.plot_audit"):
        patch.setattr(f"{plot.__name__}.{name}", lambda _: Figure(figsize=(1, 1)))


@pytest.fixture(scope="module")
def earlier_work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        use_quick_parts(patch)
        Path("task.csv").write_text("input,output\n" + "".join(f"{x},{y}\n" for x, y in REVIEWS))
        Path("path.csv").write_text("t,loss\n0,0\n1,1\n")
        assert main([*STUDY.split(), "--n-prompts=2"]) == 0
        assert main(["chain", "task.csv", "--checkpoint=chain.checkpoint.jsonl"]) == 0
        for name in ("a.json", "b.json"):
            shutil.copy("report.study.json", name)
        shutil.copy(STORED / "0.2.0/labels.checkpoint.jsonl", "old.checkpoint.jsonl")
        shutil.copy(STORED / "0.3.0/study.checkpoint.jsonl", "stopped.checkpoint.jsonl")
        for suffix in ("png", "tex", "html", "json"):
            Path(f"old.{suffix}").write_text("hours of work")
    return folder


@pytest.fixture(autouse=True)
def in_a_copy(earlier_work, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(earlier_work, tmp_path / "work"))
    use_quick_parts(monkeypatch)


@pytest.fixture(params=COMMANDS)
def command(request, monkeypatch):
    if request.param == "sample":
        pytest.importorskip("torch")
        model = SimpleNamespace(path=lambda *_, **__: ib.PathSamples([0, 1], [0, 1]))
        monkeypatch.setattr("iclbounds.adapters.LanguageModel.load", lambda *_, **__: model)
    return COMMANDS[request.param].split()


@pytest.mark.parametrize("failure", FAILURES)
def test_a_command_that_fails_at_any_step_changes_no_file(command, failure, monkeypatch):
    owner, name, error = FAILURES[failure]
    working, calls = getattr(owner, name), []

    def failing(*arguments, **options):
        calls.append(name)
        if len(calls) == n_calls:
            raise error
        return working(*arguments, **options)

    monkeypatch.setattr(owner, name, failing)
    before = contents()
    for n_calls in itertools.count(1):
        calls.clear()
        if (status := main(command)) == 0:
            assert len(calls) < n_calls
            break
        assert status in (2, 130) and len(calls) >= n_calls
        assert_kept(before)
    assert contents() != before


class Output(io.StringIO):
    def __init__(self, error):
        super().__init__()
        self.error = error

    def flush(self):
        if self.getvalue():
            raise self.error


def test_a_command_that_cannot_print_its_result_changes_no_file(command, monkeypatch):
    monkeypatch.setattr("iclbounds.cli._drop_output", lambda: None)
    monkeypatch.setattr(sys, "stdout", Output(FULL))
    before = contents()
    assert main(command) == 2
    assert_kept(before)


def test_a_closed_pipe_loses_no_result(monkeypatch):
    monkeypatch.setattr("iclbounds.cli._drop_output", lambda: None)
    monkeypatch.setattr(sys, "stdout", Output(BrokenPipeError()))
    assert main(COMMANDS["study anew"].split()) == 141
    assert studies.read_study("report.study.json").settings["seed"] == 1


def test_a_study_that_replaces_another_resumes_and_then_takes_its_checkpoint(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before, command = contents(), COMMANDS["study anew"].split()
    with monkeypatch.context() as patch:
        patch.setattr("iclbounds.studies.report.page.report_page", interrupt)
        assert main(command) == 130
    work = Path("report.next.jsonl").read_bytes()
    assert main(command) == 0
    assert Path("report.checkpoint.jsonl").read_bytes() == work
    assert contents().keys() == before.keys()
    assert main([*STUDY.split(), "--n-prompts=40", "--seed=1"]) == 0


@pytest.mark.parametrize("name", ["n" * 300, "n" * 300 + "/a", "missing/a", "task.csv/a"], ids=len)
@pytest.mark.parametrize(
    "words",
    [
        "study task.csv -o {}.html",
        "study task.csv -o new.html --checkpoint {}",
        "chain task.csv -o {}.html",
        "chain task.csv --overwrite --checkpoint {}",
        "bayes --plot {}.png",
        "bayes --checkpoint {}",
        "compare a.json b.json -o {}.html",
        "compare a.json b.json --latex {}",
        "compare a.json b.json --plot {}.png",
        "audit path.csv --plot {}.png",
        "audit {}",
        "sample --model m --anchor a->b --test c->d -o {}.json",
        "sample --model m --anchor a->b --test c->d -o new.json --plot {}.png",
        "demo --plot {}.png",
    ],
)
def test_a_name_that_no_file_can_have_is_refused_before_any_work(words, name, monkeypatch, capsys):
    monkeypatch.setattr(Hashing, "q", None)
    before = contents()
    assert main(words.format(name).split()) == 2
    assert name in capsys.readouterr().err and contents() == before


@pytest.mark.parametrize("option", ["-o={}.html", "--csv={}", "--checkpoint={}"])
@pytest.mark.parametrize("length", [236, 240, 247, 250, 253, 300])
def test_a_name_that_is_too_long_only_with_its_ending_gives_no_traceback(option, length):
    before = contents()
    status = main(
        ["study", "task.csv", "--n-prompts=1", "-o=new.html", option.format("n" * length)]
    )
    assert status == 2 or length < 300
    assert_kept(before)


def test_every_writer_refuses_a_name_that_is_too_long():
    study, name = STUDIES["labels"](Hashing()), "n" * 300
    for write in (
        lambda: studies.write_study(study, name),
        lambda: studies.write_report(study, name),
        lambda: studies.write_tables(study, name),
        lambda: ib.write_path(ib.read_path("path.csv"), name),
        lambda: ib.write_network_audit(
            ib.read_network_audit(STORED / "network-audit-1.json"), name
        ),
        lambda: STUDIES["labels"](Hashing(), checkpoint=name),
    ):
        with pytest.raises(ib.InputError, match="name too long"):
            write()


def grown(first, second):
    base = ["study", "task.csv", "-o=g.html", "--correct=Rate."]
    assert main([*base, *first.split()]) == 0
    assert main([*base, *second.split()]) == 0
    study = studies.read_study("g.study.json")
    return {"delta": study.delta, "tolerance": study.tolerance, **study.settings}


@pytest.mark.parametrize("more", [{"n_prompts": 4}, {"n_other": 2}, {"max_prompts": 9}], ids=str)
def test_a_study_that_grows_keeps_the_settings_that_are_not_given_again(more):
    first = {"delta": 0.001, "tolerance": 0.5, "n_prompts": 2, "n_other": 0, "n_gradients": 1}
    first |= {"n_paths": 0, "max_prompts": 5}
    given = (" ".join(f"--{k.replace('_', '-')}={v}" for k, v in o.items()) for o in (first, more))
    settings = grown(next(given) + " --n-demos 0 2", next(given))
    assert (first | more | {"n_demos": [0, 2]}).items() <= settings.items()


def test_a_study_that_is_given_no_larger_size_grows_to_the_default_sizes():
    settings = grown("--n-prompts=2 --n-demos 2 --delta=0.01 --n-other=0", "--n-demos 2")
    assert (settings["n_prompts"], settings["n_other"], settings["delta"]) == (200, 10, 0.01)


def test_a_study_that_grows_takes_other_limits_only_with_overwrite():
    command = [*COMMANDS["study grown"].split(), "--delta=0.2"]
    assert main(command) == 2
    assert main([*command, "--overwrite"]) == 0
    assert studies.read_study("report.study.json").delta == 0.2
