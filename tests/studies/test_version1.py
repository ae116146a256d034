"""The draw that stored checkpoints depend on. Every expected value was written by version 0.1.0."""

import json
from pathlib import Path

import pytest

import iclbounds as ib
from iclbounds import studies
from iclbounds.studies._plan import Job
from tests.studies.test_study import SMALL, TASK, WORDINGS, Scripted

RELEASED = Path(__file__).parent / "released"
EVERY_TABLE = {**SMALL, "candidates": {"a": TASK[:2], "b": TASK[2:5]}, "n_paths": 2, "rng": 7}
ANY_CELLS = [
    (1, 2.5),
    (("a", 2), "it's"),
    ("猫\n", ("x", "y")),
    (" B", True),
    ("b", '"'),
    ({"k": 1}, 0),
]


@pytest.mark.filterwarnings("ignore:.*read as the steps")
@pytest.mark.parametrize(
    ("digest", "settings"),
    [
        ("a188aff1b8b6d929", {}),
        ("fa265423352d17de", {"correct": "right", "incorrect": "wrong", "n_prompts": 3}),
        ("4b57802105abd06c", {"incorrect": ["a", "b"], "n_prompts": 3, "rng": 2**40}),
        ("301870ccc7e9adc8", {**SMALL, "n_other": 0, "n_demos": [3]}),
        (
            "b9a55a966ec1e315",
            {"n_prompts": 23, "n_orderings": 3, "candidates": {"z": TASK[12:8:-1], 7: TASK[:1]}},
        ),
        ("c9e2e36ac863ae2f", {"task": ANY_CELLS, **WORDINGS, "n_prompts": 9}),
    ],
)
def test_the_digest_is_the_released_one_whatever_a_class_prints(digest, settings, monkeypatch):
    for kind in (Job, ib.Prompt):
        monkeypatch.setattr(kind, "__repr__", lambda _: "changed")
    study = studies.run_study(Scripted(), **{"task": TASK} | settings)
    assert study.settings["prompts_digest"] == digest


def test_the_settings_the_probe_and_each_jobs_place_are_the_released_ones(tmp_path):
    studies.run_study(Scripted(), TASK, **EVERY_TABLE, checkpoint=tmp_path / "c.jsonl")
    (header, *jobs), (old_header, *old_jobs) = (
        map(json.loads, file.read_text().splitlines())
        for file in (tmp_path / "c.jsonl", RELEASED / "every-table.jsonl")
    )
    assert header["settings"] | {"delta": 0.05, "tolerance": 0.1} == old_header["settings"]
    assert header["probe"]["log_probs"] == pytest.approx(old_header["probe"]["log_probs"])
    for job, old in zip(jobs, old_jobs, strict=True):
        assert job["job"] == old["job"]
        for row, old_row in zip(job["rows"], old["rows"], strict=True):
            assert {column: row[column] for column in old_row} == pytest.approx(old_row)
