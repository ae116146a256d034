"""Checkpoints that version 0.1.0 wrote: those that resume, and those that must not."""

import json
import shutil
from pathlib import Path

import pytest

import iclbounds as ib
from iclbounds import studies
from tests.studies.test_study import SMALL, TASK, Scripted

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).parent / "released"
EVERY_TABLE = {**SMALL, "candidates": {"a": TASK[:2], "b": TASK[2:5]}, "n_paths": 2, "rng": 7}


def released(name, folder):
    return Path(shutil.copy(RELEASED / f"{name}.jsonl", folder))


def refused_untouched(file, message, model, task, **settings):
    before = file.read_bytes()
    with pytest.raises(ib.InputError, match=message):
        studies.run_study(model, task, **settings, checkpoint=file)
    assert file.read_bytes() == before


def test_a_released_checkpoint_moves_to_todays_format_with_its_work(tmp_path, monkeypatch):
    monkeypatch.setattr("iclbounds.runs.probe.MOST_PROBES", 0)  # which leaves one of each kind
    file, lm = released("every-table", tmp_path), Scripted()
    resumed = studies.run_study(lm, TASK, **EVERY_TABLE, checkpoint=file, tolerance=0.3)
    _, *jobs = map(json.loads, (RELEASED / "every-table.jsonl").read_text().splitlines())
    rows = [row for job in jobs for row in job["rows"] if "log_prob" in row]
    found = [
        row for name in resumed.measurements.keys() - {"paths"} for row in resumed.tables[name]
    ]
    columns = {name for row in rows for name in row}
    found = [{name: row[name] for name in row if name in columns} for row in found]
    assert sorted(map(json.dumps, found)) == sorted(map(json.dumps, rows))
    assert len(lm.scored) <= 8  # its probe
    assert resumed == studies.run_study(
        Scripted(), TASK, **EVERY_TABLE, checkpoint=file, tolerance=0.3
    )
    added = file.read_text().removeprefix((RELEASED / "every-table.jsonl").read_text())
    assert json.loads(added.splitlines()[0])["format_version"] == 4


def test_a_released_checkpoints_seed_is_named(tmp_path):
    file = released("every-table", tmp_path)
    refused_untouched(file, "was 7 and is now 8", Scripted(), TASK, **EVERY_TABLE | {"rng": 8})


def test_a_released_checkpoint_that_two_studies_wrote_is_refused(tmp_path):
    file = released("every-table", tmp_path)
    again = json.loads(file.read_text().splitlines()[1])
    again["rows"][0]["log_prob"] -= 0.5
    file.write_text(file.read_text() + json.dumps(again) + "\n")
    refused_untouched(file, "two studies wrote to it", Scripted(), TASK, **EVERY_TABLE)


def test_a_released_draw_that_showed_the_query_is_refused(tmp_path):
    task = [("caf\u00e9", "a"), ("cafe\u0301", "b"), *TASK[:2]]
    file = released("two-forms", tmp_path)
    refused_untouched(file, "two Unicode forms", Scripted(), task, n_prompts=6, n_demos=[2])


VERBS = [("go", "went"), ("see", "saw"), ("eat", "ate"), ("run", "ran")]
FOUR = {"n_prompts": 4, "n_demos": [0, 2]}
GPT2 = "distilbert/distilgpt2"


@pytest.mark.pretrained
@pytest.mark.parametrize(
    ("name", "model", "options"),
    [("line-break", GPT2, {}), ("chat", "HuggingFaceTB/SmolLM2-135M-Instruct", {"chat": True})],
)
def test_a_real_models_released_checkpoint_resumes(name, model, options, tmp_path):
    file = released(name, tmp_path)
    kept = [row for line in file.read_text().splitlines()[1:] for row in json.loads(line)["rows"]]
    study = studies.run_study(model, VERBS, **FOUR, model_options=options, checkpoint=file)
    for row, old in zip(study.tables["samples"], kept, strict=False):
        assert {name: row[name] for name in old} == pytest.approx(old, abs=1e-4)
    assert len(study.tables["samples"]) == 8 > len(kept)


@pytest.mark.pretrained
@pytest.mark.parametrize(
    ("name", "task", "options"),
    [
        ("blank-line", VERBS, {"separator": "\n\n"}),
        ("control-token", [(x + "<|endoftext|>", y) for x, y in VERBS], {}),
    ],
)
def test_released_work_on_other_tokens_is_refused(name, task, options, tmp_path):
    file = released(name, tmp_path)
    refused_untouched(file, "scored other tokens", GPT2, task, **FOUR, model_options=options)


@pytest.mark.pretrained
def test_released_work_that_the_model_does_not_bear_out_is_refused(tmp_path):
    file = released("line-break", tmp_path)
    header, first, *rest = map(json.loads, file.read_text().splitlines())
    first["rows"][-1]["log_prob"] -= 0.1
    file.write_text("".join(json.dumps(line) + "\n" for line in (header, first, *rest)))
    refused_untouched(file, "scored this architecture wrongly", GPT2, VERBS, **FOUR)
