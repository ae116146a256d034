"""With `each_once`, no measurement asks a query twice."""

import dataclasses
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from iclbounds import studies
from tests.stored_runs import REVIEWS, TEMPLATES, Hashing
from tests.studies.repeated_runs import QUERIES, each_once_study

STORED = Path(__file__).parents[1] / "stored/0.3.0"
HELD_OUT = Counter(x for x, _ in QUERIES[2:])
INSTRUCTIONS = {"correct": ["Rate.", "Judge."], "incorrect": ["Copy.", "Echo."]}

pytestmark = pytest.mark.filterwarnings("ignore:with .* prompts, no bound")


def queries_of(study, table, **where):
    rows = (row for row in study.tables[table] if where.items() <= row.items())
    return Counter(row["query"] for row in rows)


def test_each_measurement_asks_each_query_once():
    more = {"labels": True, "templates": TEMPLATES, "shuffle": True, "n_gradients": 15}
    study = each_once_study(Hashing(), **INSTRUCTIONS, **more, n_other=5, n_paths=20)
    everyone = Counter(x for x, _ in QUERIES)
    for table in ("samples", "labels", "shuffles", "gradients"):
        assert queries_of(study, table, format=1, n_demos=2) == everyone
    for table in ("templates", "template_labels"):
        assert queries_of(study, table, template=TEMPLATES[1], n_demos=2) == everyone
    for table in ("orderings", "candidate_labels"):
        assert queries_of(study, table, candidate="b", ordering=1) == HELD_OUT
    assert queries_of(study, "paths", candidate="a") == HELD_OUT
    for format in (3, 4, 5, 6):
        assert list(queries_of(study, "samples", format=format, n_demos=2).values()) == [1] * 5
    assert "ask only 5 of the queries" in study.answers[-1]
    assert "10 in all, each asked once" in study.answers[-1]


def test_no_more_prompts_are_advised_than_there_are_queries():
    study = each_once_study(Hashing(), **INSTRUCTIONS, n_other=50, tolerance=0.3)
    assert "--n-other" not in str(study)
    assert "ask only" not in study.answers[-1]


class WrongOnSome:
    """Is sure of each answer, unless its query is marked as hard."""

    def __init__(self):
        self.metadata = {"model": "wrong on some"}

    def log_prob(self, prompts):
        return [-50.0 if "hard" in prompt.query else 0.0 for prompt in prompts]


def candidate_failures(n_runs, delta, size=40):
    """Return how often a set's bound is under the wider task's mean loss of one half."""
    rng, failures = np.random.default_rng(0), 0
    given = {"n_demos": [0], "fixed_orders": True, "delta": delta}
    given["tolerance"] = 0.9  # within reach, so that no advice is worked out
    for seed in range(n_runs):
        queries = [
            (f"{i} {kind}", "y") for i, kind in enumerate(rng.choice(["hard", "easy"], size))
        ]
        given["candidates"] = {"a": queries[:-8]}
        study = studies.run_study(
            WrongOnSome(), REVIEWS[:1], queries=queries, each_once=True, rng=seed, **given
        )
        failures += study.tables["candidates"][0]["bound"] < 0.5
    return failures / n_runs


def test_a_candidates_bound_holds_for_the_wider_task():
    assert candidate_failures(60, 0.05) <= 0.05


def test_a_stopped_study_of_0_3_0_resumes_with_each_query_once(tmp_path):
    file = shutil.copy(STORED / "each-once-candidates.checkpoint.jsonl", tmp_path)
    study = each_once_study(Hashing(), checkpoint=file)
    stored = studies.read_study(STORED / "each-once-candidates.study.json")
    assert queries_of(stored, "orderings", candidate="a", ordering=0) != HELD_OUT
    assert queries_of(study, "orderings", candidate="a", ordering=0) == HELD_OUT
    assert study.tables["samples"] == stored.tables["samples"]
    assert study == each_once_study(Hashing())


def test_rows_that_were_drawn_with_replacement_never_get_the_wider_guarantee_anew():
    stored = studies.read_study(STORED / "each-once-candidates.study.json")
    assert "with replacement" not in stored.answers[-1]
    assert "for no wider task" in dataclasses.replace(stored).answers[-1]
