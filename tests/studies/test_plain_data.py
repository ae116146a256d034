"""A result is analysed once: `replace` analyses it again, and opening it computes nothing."""

import copy
import json
import pickle
from dataclasses import replace
from pathlib import Path

import pytest

import iclbounds as ib
from iclbounds import studies
from tests.stored_runs import REVIEWS, RUNS, STUDIES, Hashing
from tests.studies.test_results import reopened

STORED = Path(__file__).parent.parent / "stored"
RESULTS = sorted(
    [*STORED.glob("study-*"), *STORED.glob("*/*.study.json"), *STORED.glob("*/*.stored.json")]
)
SUMS = [ib.Prompt([], f"{i}+1", (f"{i}+1", str(i + 1))) for i in range(30)]


class Doubler:
    metadata = {"model": "doubler"}  # noqa: RUF012

    def generate(self, prompts, max_tokens):
        return [str(2 * p.query if p.query % 40 and p.query < 150 else -1) for p in prompts]

    def log_prob(self, prompts):
        return [-p.query / 100 for p in prompts]


def two_models(model, delta=0.05):
    pair = {"a": STUDIES["labels"](model), "b": STUDIES["labels"](model.with_template("{x}:{y}"))}
    return studies.compare_studies(pair, delta=delta)


KINDS = RUNS | {
    "chain": lambda model, **more: studies.chain_guarantee(model, SUMS, **more),
    "models": two_models,
    "trust": lambda _, **more: studies.when_to_trust(
        Doubler(), [ib.Prompt([], i, 2 * i) for i in range(200)], risk=0.15, **more
    ),
}


@pytest.mark.parametrize("name", sorted(KINDS.keys() - {"predictor"}))
def test_another_delta_gives_the_result_of_a_fresh_run(name, tmp_path):
    result, fresh = KINDS[name](Hashing()), KINDS[name](Hashing(), delta=1e-6)
    assert fresh.tables != result.tables
    for each in (result, reopened(result, tmp_path)):
        moved = replace(each, delta=1e-6, warnings=fresh.warnings)  # which record the run
        assert (moved.tables, moved.answers, str(moved)) == (
            fresh.tables,
            fresh.answers,
            str(fresh),
        )
        assert (moved, moved.to_dict()) == (fresh, fresh.to_dict())


@pytest.mark.parametrize("change", [{"delta": 1e-6}, {"sharp": True}])
def test_bounds_that_need_the_task_model_do_not_move(change, tmp_path):
    result = RUNS["predictor"](Hashing())
    for each in (result, reopened(result, tmp_path), replace(result, example="another")):
        with pytest.raises(ib.InputError, match="compare_to_predictor again"):
            replace(each, **change)
    assert replace(result, delta=result.delta) == result


def test_a_networks_audit_does_not_move_to_another_delta():
    for audit in (
        ib.read_network_audit(STORED / "network-audit-1.json"),
        ib.audit_network((law := ib.RidgeModel(1, noise=1)).predict_batch, law, n_demos=1),
    ):
        assert replace(audit, description="mine").delta == audit.delta
        with pytest.raises(ib.InputError, match="audit_network again"):
            replace(audit, delta=1e-6)


def test_a_results_curve_at_another_delta_is_a_fresh_curve():
    curve = STUDIES["labels"](Hashing()).loss[0]
    moved, fresh = replace(curve, delta=1e-6), studies.Curve(curve.n_demos, curve.samples, 1e-6)
    assert moved.bounds.to_dict() == fresh.bounds.to_dict() != curve.bounds.to_dict()
    assert moved.lower_bounds.tolist() == fresh.lower_bounds.tolist()


def forbid_bounds(monkeypatch):
    def computed(*args, **options):
        pytest.fail("a bound was computed")

    for name in (
        "iclbounds.confidence.upper_bounds._read_samples",
        "iclbounds.confidence.selective.loosest_passing",
        "iclbounds.studies.curves.fit_decay",
        "scipy.optimize.brentq",
        "scipy.special.betainccinv",
    ):
        monkeypatch.setattr(name, computed)


@pytest.mark.parametrize("file", RESULTS, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_opening_a_stored_result_computes_no_bound(file, monkeypatch):
    forbid_bounds(monkeypatch)
    result, stored = studies.read_study(file), json.loads(file.read_text())
    assert (result.tables, result.answers) == (stored["tables"], stored["answers"])
    assert str(result) and ib.to_latex(result)
    with pytest.raises(pytest.fail.Exception):
        replace(result)


@pytest.mark.parametrize("name", KINDS)
def test_a_fresh_result_only_reads_its_tables_and_can_be_copied(name, monkeypatch):
    result = KINDS[name](Hashing())
    forbid_bounds(monkeypatch)
    text, members = str(result), result.to_dict()
    for twin in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert (twin, str(twin), twin.to_dict()) == (result, text, members)


def test_a_slip_in_a_users_findings_keeps_the_measurements():
    class Slip(studies.Measurement):
        def rows(self, draws, answers):
            return [{"mine": 1}]

        def findings(self, result):
            return [studies.Finding(result.measurements["slips"])]

    with pytest.raises(KeyError, match="slips") as caught:
        studies.run_study(Hashing(), REVIEWS, also=[Slip()])
    assert caught.value.study.tables == studies.run_study(Hashing(), REVIEWS).tables | {
        "slip": [{"mine": 1}]
    }
