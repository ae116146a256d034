import json

import numpy as np
import pytest
from scipy.stats import beta

import iclbounds as ib
from iclbounds import studies
from iclbounds.adapters import FunctionModel
from tests.studies.test_study import SETS, SMALL, TASK, Scripted


def test_a_sharp_study_tightens_every_bound_and_is_stored_as_such(tmp_path):
    given = SMALL | {"n_prompts": 50, "candidates": SETS, "shuffle": True}
    plain = studies.run_study(Scripted(), TASK, **given)
    sharp = studies.run_study(Scripted(), TASK, **given, sharp=True)
    # Every prompt has the same loss, for which the bound has a closed form.
    expected = 1 - np.array([0.48, 0.855]) * (0.05 / 2) ** (1 / 50)
    assert sharp.loss[0].bounds.value == pytest.approx(expected)
    assert plain.loss[0].best_possible == pytest.approx(expected)
    columns = {"sensitivity": "bound", "candidates": "bound", "comparisons": "high"}
    for table, column in (columns | {"order_effect": "high"}).items():
        assert sharp.tables[table][0][column] < plain.tables[table][0][column]
    for study in (plain, sharp):
        studies.write_study(study, file := tmp_path / "study.json")
        assert json.loads(file.read_text())["sharp"] == study.sharp
        assert studies.read_study(file) == study


def test_the_prompts_that_bring_a_bound_near_the_mean():
    equal = studies.Curve([0], [[0.02]] * 10, 0.05, sharp=True)
    assert equal.prompts_within(1.5) == 300  # ln 0.05/ln(0.97/0.98) is 292
    count = studies.Curve([0], [[0]] * 9 + [[1]], 0.05, sharp=True).prompts_within(1.5)
    assert beta.isf(0.05, count / 10 + 1, count * 0.9) == pytest.approx(0.15, abs=0.002)
    assert studies.Curve([0], [[0]] * 10, 0.05).prompts_within(1.5) is None


def test_the_warning_counts_prompts_by_the_studys_own_method():
    with pytest.warns(UserWarning, match=r"of 29$"):  # ln 0.05/ln 0.9 is 28.4
        studies.run_study(Scripted(), TASK, n_demos=[1], n_prompts=4, sharp=True)


def test_the_chain_functions_and_the_predictor_take_sharp():
    model = FunctionModel(lambda pairs: [-0.1] * len(pairs), name="steady")
    prompts = [ib.Prompt([], str(i), ("a", "b")) for i in range(20)]
    guarantee = studies.chain_guarantee(model, prompts, sharp=True)
    assert guarantee.sharp and guarantee.bound.value == pytest.approx(1 - 0.05 ** (1 / 20))
    tasks = ib.TaskModel.arithmetic(max_operand=1, noise=0.5)
    plain, sharp = (
        studies.compare_to_predictor(
            model, tasks, true_task=0, n_demos=[9], n_prompts=9, sharp=each
        )
        for each in (False, True)
    )
    assert sharp.predictor_bound[2].log < plain.predictor_bound[2].log
    assert sharp.model_error[2].bounds.log < plain.model_error[2].bounds.log
