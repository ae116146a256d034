"""The files that releases stored open and resume. tests/test_docs.py keeps programs working."""

import dataclasses
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import iclbounds as ib
from iclbounds import studies
from tests.stored_runs import (
    REAL_MODEL,
    RUNS,
    STOPPED_RUNS,
    STUDIES,
    Hashing,
    list_study,
    reading,
    real_study,
)
from tests.support import n_answers

STORED = Path(__file__).parent / "stored"
STORED_STUDIES = sorted([*STORED.glob("study-*"), *STORED.glob("*/*.study.json")])


def stored_json(name):
    return json.loads((STORED / "0.2.0" / name).read_text())


def stopped(name, folder, release="0.2.0"):
    return Path(shutil.copy(STORED / release / f"{name}.checkpoint.jsonl", folder))


def answers_in(checkpoint):
    lines = map(json.loads, checkpoint.read_text().splitlines())
    return {key: entry for line in lines for key, entry in line.get("answers", {}).items()}


@pytest.mark.parametrize("file", sorted(STORED.glob("path-*")), ids=lambda file: file.name)
def test_a_stored_path_opens_whole(file):
    stored = json.loads(file.read_text())
    del stored["format"], stored["format_version"]
    assert ib.read_path(file).to_dict() == stored


@pytest.mark.parametrize("file", STORED_STUDIES, ids=lambda file: file.name)
def test_a_stored_study_opens_whole_with_its_own_findings(file, tmp_path):
    stored, study = json.loads(file.read_text()), studies.read_study(file)
    studies.write_study(study, tmp_path / "again.json")
    again = json.loads((tmp_path / "again.json").read_text())
    del stored["format_version"]
    assert {key: again[key] for key in stored} == stored
    for name, rows in stored["tables"].items():
        assert study.tables[name] == rows  # with the ends of every interval
    fits = {row["curve"]: row for row in stored["tables"].get("fits", [])}
    if row := fits.get("loss, no instruction"):
        rate = float(row["rate_low"]), float(row["rate_high"])
        assert study.loss[0].fit.intervals["rate"] == rate
    bounds = [bound for curve in study.loss.values() for bound in curve.bounds.value]
    assert bounds == pytest.approx([row["bound"] for row in stored["tables"]["loss"]], rel=1e-14)
    studies.write_tables(study, tmp_path)
    assert {each.stem for each in tmp_path.glob("*.csv")} == set(stored["tables"])
    studies.write_report(study, tmp_path / "report.html")
    assert stored["answers"][0] in (tmp_path / "report.html").read_text("utf-8")
    assert "90% confidence" in dataclasses.replace(study, delta=0.1).answers[-1]


def test_opening_a_study_works_out_no_bound_or_verdict_anew(tmp_path):
    document = json.loads((STORED / "study-2.json").read_text())
    for table in ("loss", "sensitivity"):
        for row in document["tables"][table]:
            row["bound"] = 0.0625
    document["tables"]["fits"][0]["verdict"] = "power law"
    document["tables"]["later"] = [{"mine": 1}]
    (tmp_path / "s.json").write_text(json.dumps(document))
    study = studies.read_study(tmp_path / "s.json")
    for curve in (study.loss[0], study.sensitivity[1, 2]):
        assert curve.under_from(0.07) == curve.n_demos[0]
    assert (study.loss[0].fit.verdict, study.tables["later"]) == ("power law", [{"mine": 1}])
    assert dataclasses.replace(study).loss[0].under_from(0.07) is None


@pytest.mark.parametrize("name", STUDIES)
def test_a_stopped_study_ends_with_the_released_samples_and_keeps_its_work(name, tmp_path):
    model = Hashing()
    study = STUDIES[name](model, checkpoint=(file := stopped(name, tmp_path)))
    released = stored_json(f"{name}.study.json")["tables"]
    measured = released.keys() & study.measurements.keys()
    assert len(measured) >= 3
    for table in measured:
        for row, old in zip(study.measurements[table], released[table], strict=True):
            assert {name: row[name] for name in old} == pytest.approx(old)
    assert STUDIES[name](Hashing(), checkpoint=file) == study
    assert ("template_labels" in study.tables) == (name == "labels-and-templates")


def test_a_resume_scores_no_finished_prompt_beyond_its_probe_and_can_grow(tmp_path, monkeypatch):
    monkeypatch.setattr("iclbounds.runs.probe.MOST_PROBES", 0)  # which leaves one of each kind
    model, file = Hashing(), stopped("templates", tmp_path)
    study = STUDIES["templates"](model, checkpoint=file)
    asked = [template for template, _ in model.scored]
    # The file lacks three of the second template's four prompts, at two sizes.
    assert len({str(row) for row in study.tables["templates"]}) == 16
    assert asked.count("{x} = {y}") <= 3 * 2 + 2
    assert asked.count("{x} -> {y}") <= 2 + 2 + 2  # its own probe, the guards, and one at each N
    grown = STUDIES["templates"](Hashing(), checkpoint=file, n_prompts=9, n_demos=[0, 2, 14])
    assert grown.loss[0].samples[:4, :2].tolist() == study.loss[0].samples.tolist()


@pytest.mark.pretrained
def test_a_real_models_stopped_study_ends_with_the_released_samples(tmp_path):
    study = real_study(REAL_MODEL, checkpoint=stopped("distilgpt2", tmp_path))
    released = stored_json("distilgpt2.study.json")["tables"]
    for table in ("samples", "tokens", "gradients", "orderings", "labels", "shuffles"):
        found, expected = pd.DataFrame(study.tables[table]), pd.DataFrame(released[table])
        pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-3, atol=1e-3)


def test_stopped_chains_resume_and_are_judged_as_today(tmp_path, monkeypatch):
    monkeypatch.setattr("iclbounds.runs.probe.MOST_PROBES", 0)  # which leaves one of each kind
    resumed, fresh = Hashing(), Hashing()
    result = RUNS["chains"](resumed, checkpoint=stopped("chains", tmp_path))
    assert result.to_dict() == RUNS["chains"](fresh).to_dict()
    assert len(resumed.scored) <= 80 - 53 + 5  # what was left, and the probes
    was, now = stored_json("chains.result.json")["chains"]["twice"], result.chains["twice"]
    assert now.step_errors.tolist() == was["step_errors"]
    assert now.answer_errors.sum() < sum(was["answer_errors"])  # "7.0" is right for 7


def test_a_stopped_comparison_with_the_predictor_ends_with_the_released_samples(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("iclbounds.runs.probe.MOST_PROBES", 0)  # which leaves one of each kind
    model = Hashing()
    result = RUNS["predictor"](model, checkpoint=stopped("predictor", tmp_path))
    for name, curves in stored_json("predictor.result.json")["samples"].items():
        for key, curve in getattr(result, name).items():
            assert curve.samples.tolist() == [pytest.approx(row) for row in curves[str(key)]]
    assert len(model.scored) <= (24 - 16) * 3 + 9  # the jobs that were left, and the probes


@pytest.mark.parametrize("file", sorted(STORED.glob("checkpoint-*")), ids=lambda file: file.name)
def test_a_stored_checkpoint_resumes(file, tmp_path):
    from tests.studies.test_study import SMALL, TASK, Scripted

    lm, copy = Scripted(), shutil.copy(file, tmp_path)
    resumed = studies.run_study(lm, TASK, **SMALL, checkpoint=copy)
    kept = [row for line in file.read_text().splitlines()[1:] for row in json.loads(line)["rows"]]
    for row, old in zip(resumed.tables["samples"], kept, strict=False):
        assert {name: row[name] for name in old} == old
    assert len(resumed.tables["samples"]) == 2 * (3 * 4 + 4 * 2)
    assert resumed.loss[0].mean == pytest.approx([0.52, 0.145])


def test_the_citation_and_the_changelog_have_this_version():
    root = STORED.parents[1]
    assert f"\nversion: {ib.__version__}\n" in (root / "CITATION.cff").read_text()
    assert f"\n## {ib.__version__}\n" in (root / "CHANGELOG.md").read_text("utf-8")


@pytest.mark.parametrize("file", sorted(STORED.glob("*/*.stored.json")), ids=lambda file: file.name)
def test_each_kind_of_result_opens_whole(file, tmp_path):
    stored = json.loads(file.read_text())
    del stored["format_version"]
    studies.write_study(studies.read_study(file), tmp_path / "again.json")
    again = json.loads((tmp_path / "again.json").read_text())
    assert {key: again[key] for key in stored} == stored


def test_a_checkpoint_of_version_3_keeps_its_draws_and_answers(tmp_path, monkeypatch):
    monkeypatch.setattr("iclbounds.runs.probe.MOST_PROBES", 0)  # which leaves one of each kind
    model, file = Hashing(), shutil.copy(STORED / "version-3/labels.checkpoint.jsonl", tmp_path)
    study = STUDIES["labels"](model, checkpoint=file)
    stored = studies.read_study(STORED / "version-3/labels.study.json")
    assert study.loss[0].samples.tolist() == stored.loss[0].samples.tolist()
    STUDIES["labels"](fresh := Hashing())
    assert len(model.scored) < len(fresh.scored) / 3  # its probe


def test_stored_tables_are_known_by_their_hashes(tmp_path):
    folder = shutil.copytree(STORED / "version-3/tables", tmp_path / "tables")
    studies.write_tables(STUDIES["labels"](Hashing()), folder)
    assert not (folder / "differences.csv").exists()


@pytest.mark.parametrize("name", STOPPED_RUNS)
def test_a_run_that_0_3_0_stopped_resumes_and_keeps_its_work(name, tmp_path):
    run, file = STOPPED_RUNS[name], stopped(name, tmp_path, "0.3.0")
    kept = answers_in(file)
    assert run(Hashing(), checkpoint=file) == run(Hashing(), checkpoint=tmp_path / "fresh")
    # Under other keys, the stored answers would have been asked again and kept twice.
    assert kept.items() < answers_in(file).items() == answers_in(tmp_path / "fresh").items()


def test_a_study_of_lists_that_0_3_0_stopped_goes_on_with_its_old_text(tmp_path):
    seen, file = [], stopped("lists", tmp_path, "0.3.0")
    n_kept = n_answers(file)
    for n_prompts in (50, 60):
        study = list_study(reading(seen), checkpoint=file, n_prompts=n_prompts)
    assert n_kept < len(answers_in(file))
    assert all("options: ['ice', 'rain'" in text and ", 9) ->" in text for text in seen)
    assert len(study.loss[0].samples) == 60


def test_a_new_study_of_lists_has_the_new_text_and_so_has_one_of_version_4(tmp_path):
    seen, file = [], shutil.copy(STORED / "version-4/lists.checkpoint.jsonl", tmp_path)
    assert list_study(reading(seen), checkpoint=file) == list_study(reading(seen))
    assert all("options:\nice\nrain" in text and "[" not in text for text in seen)


def test_a_checkpoint_with_two_headers_keeps_its_old_text(tmp_path):
    seen, file = [], shutil.copy(STORED / "version-4/older-lists.checkpoint.jsonl", tmp_path)
    resumed = list_study(reading(seen), checkpoint=file)
    assert resumed == list_study(reading([]), checkpoint=stopped("lists", tmp_path, "0.3.0"))
    assert all("options: ['ice', 'rain'" in text for text in seen)


def test_a_threshold_that_0_3_0_stored_is_matched_by_its_metadata():
    trust, prompt = studies.read_study(STORED / "0.3.0/trust.stored.json"), ib.Prompt([], "q")
    fresh = STOPPED_RUNS["trust"](Hashing())
    assert trust.accepts(prompt, model=Hashing()) == fresh.accepts(prompt)
    (other := Hashing()).metadata["adapter"] = "new"
    with pytest.raises(ib.InputError, match="another model: adapter"):
        trust.accepts(prompt, model=other)
