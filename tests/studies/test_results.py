"""Every kind of result is stored, opened, exported and reported."""

import dataclasses
import json
import random
import warnings
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import iclbounds as ib
from iclbounds import studies
from tests.stored_runs import REVIEWS, RUNS, STUDIES, Hashing

KINDS = RUNS | {"chain": lambda model: RUNS["chains"](model).chains["twice"]}


def reopened(result, folder, change=lambda document: None):
    studies.write_study(result, file := folder / "r.json")
    change(document := json.loads(file.read_text()))
    file.write_text(json.dumps(document))
    return studies.read_study(file)


@pytest.mark.parametrize("name", KINDS)
def test_a_result_opens_whole_and_has_tables_and_a_report(name, tmp_path):
    result = KINDS[name](Hashing())
    opened = reopened(result, tmp_path)
    assert isinstance(result, studies.Result)
    assert (opened, opened.to_dict(), str(opened)) == (result, result.to_dict(), str(result))
    studies.write_tables(opened, tmp_path)
    for table, rows in result.tables.items():
        assert len(pd.read_csv(tmp_path / f"{table}.csv")) == len(rows)
    studies.write_report(opened, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert result.title in page
    assert "data:image/png" in page


def shuffle_rows(document):
    for rows in document["tables"].values():
        random.Random(0).shuffle(rows)


@pytest.mark.parametrize("name", KINDS)
def test_the_order_of_stored_rows_does_not_matter(name, tmp_path):
    result = KINDS[name](Hashing())
    opened = reopened(result, tmp_path, shuffle_rows)
    assert str(opened) == str(dataclasses.replace(opened)) == str(result)
    for table in result.tables.keys() - result.measurements.keys():
        expected = [pytest.approx(row) for row in result.tables[table]]
        assert dataclasses.replace(opened).tables[table] == expected
    if name in STUDIES:
        assert opened.loss[0].samples.tolist() == result.loss[0].samples.tolist()
        assert opened.loss[0].bounds.log.tolist() == result.loss[0].bounds.log.tolist()


def test_a_stored_result_with_a_row_missing_is_refused(tmp_path):
    with pytest.raises(ib.InputError, match=r"damaged.*missing"):
        reopened(RUNS["labels"](Hashing()), tmp_path, lambda d: d["tables"]["samples"].pop(2))


def test_chains_and_the_predictor_open_with_their_stored_bounds(tmp_path):
    def change(document):
        for row in (row for rows in document["tables"].values() for row in rows):
            row |= {
                key: 0.125 for key in ("bound", "low", "high", "direct", "order_gap") if key in row
            }

    chains = reopened(RUNS["chains"](Hashing()), tmp_path, change)
    twice = chains.chains["twice"]
    values = [twice.bound.value, *twice.step_bounds.value, chains.direct.bound.value]
    assert (values, chains.verdicts) == (pytest.approx([0.125] * 4), {"twice": "worse"})
    predictor = reopened(RUNS["predictor"](Hashing()), tmp_path, change)
    values = [*predictor.sensitivity_bounds[1, 2]["direct"].value, *predictor.order_gap[1]]
    assert values == pytest.approx([0.125] * 4)


class Wary(Hashing):
    def log_prob(self, prompts):
        if len(prompts) > 20:  # so not in a probe
            warnings.warn("the <cache> is cold", stacklevel=1)
        return super().log_prob(prompts)


def test_warnings_reach_the_terminal_the_report_and_the_stored_result(tmp_path):
    given = {"task": REVIEWS, "n_prompts": 9, "checkpoint": tmp_path / "c"}
    with pytest.warns(UserWarning) as caught, ThreadPoolExecutor(1) as thread:
        study = studies.run_study(Wary(), **given, executor=thread)
    assert list(study.warnings) == [str(each.message) for each in caught]
    assert ["with 9 prompts" in study.warnings[0], study.warnings[1]] == [
        True,
        "the <cache> is cold",
    ]
    assert studies.run_study(Wary(), **given).warnings == study.warnings
    studies.write_report(reopened(study, tmp_path), tmp_path / "r.html")
    assert "<li>the &lt;cache&gt; is cold</li>" in (tmp_path / "r.html").read_text()
