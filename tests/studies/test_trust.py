"""Which of a model's own answers can be trusted."""

import dataclasses
import math
import re
from pathlib import Path

import numpy as np
import pytest

import iclbounds as ib
from iclbounds import plot, studies
from tests.studies.repeated_runs import Answerer, nearly_sure_questions, question


class Doubler:
    """Grows less sure with the query, and is wrong from 600 on."""

    def __init__(self, name="doubler"):
        self.metadata, self.seen = {"model": name}, []

    def generate(self, prompts, max_tokens):
        self.seen += prompts
        return [f"{2.0 * p.query if p.query < 600 else 0}" for p in prompts]

    def log_prob(self, prompts):
        return [-prompt.query / 1000 for prompt in prompts]


def questions(numbers):
    return [ib.Prompt([], int(i), 2 * int(i)) for i in numbers]


def test_the_threshold_is_that_of_the_own_answers_probabilities():
    numbers, model = np.random.default_rng(0).permutation(1000), Doubler()
    labelled, others = numbers[:300], numbers[300:]
    trust = studies.when_to_trust(model, questions(labelled), unlabelled=questions(others))
    expected = ib.selective_threshold(
        np.exp(-labelled / 1000),
        labelled >= 600,
        risk=0.1,
        delta=0.05,
        unlabelled=np.exp(-others / 1000),
    )
    assert trust.threshold == pytest.approx(expected)
    accepted = others[trust.accepts(questions(others))]
    assert len(accepted) > 0.55 * len(others)
    assert np.mean(accepted >= 600) <= 0.1
    assert {prompt.answer for prompt in model.seen} == {None}


def test_too_few_accept_nothing_and_the_advised_number_does():
    trust = studies.when_to_trust(Doubler(), questions(range(20)))
    assert (trust.threshold, trust.accepts(ib.Prompt([], 1))) == (math.inf, False)
    needed = int(re.search(r"accepts nothing.* About (\d+) ", str(trust))[1])
    assert needed == math.ceil(math.log(0.05 / 20) / math.log(0.9))
    assert studies.when_to_trust(Doubler(), questions(range(needed))).accepts(ib.Prompt([], 1))


def test_a_stored_threshold_serves_only_its_own_model(tmp_path):
    trust = studies.when_to_trust(Doubler(), questions(range(0, 1000, 5)))
    studies.write_study(trust, tmp_path / "t.json")
    opened = studies.read_study(tmp_path / "t.json")
    assert (opened.threshold, opened.answers) == (trust.threshold, trust.answers)
    assert opened.accepts(questions([1, 999]), model=Doubler()).tolist() == [True, False]
    for options, cause in (({}, "model="), ({"model": Doubler("other")}, "another model")):
        with pytest.raises(ib.InputError, match=cause):
            opened.accepts(questions([1]), **options)
    drawn = plot.plot_trust(opened).axes[0].lines[0].get_xydata()
    assert drawn[[119, -1]] == pytest.approx(np.array([[0.6, 0], [1, 0.4]]))


def test_a_labelled_prompt_needs_an_answer():
    with pytest.raises(ib.InputError, match="needs an answer"):
        studies.when_to_trust(Doubler(), [ib.Prompt([], 1)])


def printed_threshold(text):
    return float(re.search(r"at least ([-\d.e]*\d)", text)[1])


@pytest.mark.parametrize("has_unlabelled", [False, True])
@pytest.mark.parametrize("closeness", [1, 1e-6])
def test_the_printed_rule_is_the_tested_one_wherever_it_is_shown(
    closeness, has_unlabelled, tmp_path
):
    asked = [prompt.query for prompt in nearly_sure_questions()]
    prompts = [question(name, 1 - closeness * (1 - score), wrong) for name, score, wrong in asked]
    others = prompts[1::2] if has_unlabelled else None
    trust = studies.when_to_trust(Answerer(), prompts, risk=0.13, unlabelled=others)
    assert printed_threshold(str(trust)) == trust.threshold
    assert printed_threshold(plot.plot_trust(trust).axes[0].get_title()) == trust.threshold
    accepted = [row for row in trust.tables["labelled"] if row["score"] >= trust.threshold]
    assert len(accepted) >= 200 and np.mean([row["wrong"] for row in accepted]) < 0.13
    studies.write_report(trust, tmp_path / "report.html")
    cells = re.findall(r"<tr><td>([\d.]+)</td>", (tmp_path / "report.html").read_text("utf-8"))
    tested = [row["threshold"] for row in trust.tables["cuts"]]
    assert list(map(float, cells)) == tested
    studies.write_tables(trust, tmp_path)
    lines = (tmp_path / "cuts.csv").read_text("utf-8").splitlines()[1:]
    as_in_a_spreadsheet = [float(f"{float(line.split(',')[0]):.15g}") for line in lines]
    assert as_in_a_spreadsheet == tested


def test_a_threshold_that_rejects_only_the_score_zero_is_not_zero_in_float32():
    class Mute(Answerer):
        def generate(self, prompts, max_tokens):
            return ["" if prompt.query[2] else "yes" for prompt in prompts]

    trust = studies.when_to_trust(Mute(), [question(i, 0.5, i % 2) for i in range(200)])
    assert 0 < np.float32(printed_threshold(str(trust))) < 0.5


def test_a_stored_rule_opens_as_it_was_and_is_worked_out_anew_on_request():
    opened = studies.read_study(Path(__file__).parents[1] / "stored/0.3.0/trust-result.stored.json")
    assert (printed_threshold(str(opened)), opened.threshold) == (0.999, math.nextafter(0.99805, 1))
    anew = dataclasses.replace(opened)
    assert printed_threshold(str(anew)) == anew.threshold == 0.998050000000001


def test_the_risk_is_never_printed_lower_and_no_error_is_made_up():
    right = [question(i, 0.5 + i / 1000, False) for i in range(100)]
    assert "at most 12.3457%" in str(studies.when_to_trust(Answerer(), right, risk=0.12345649))
    assert "wrong" not in studies.when_to_trust(Answerer(), right, risk=1e-6).answers[0]


def test_answers_that_were_cut_off_are_not_blamed_on_the_model():
    class Wordy(Doubler):
        def generate(self, prompts, max_tokens):
            return ["a" * min(40, max_tokens) for _ in prompts]

    labelled = [ib.Prompt([], i, "a" * 40) for i in range(100)]
    cut, whole = (studies.when_to_trust(Wordy(), labelled, max_tokens=room) for room in (32, 64))
    assert "Most answers did not end" in cut.answers[0]
    assert "100 of 100 answers did not end within max_tokens=32" in cut.answers[1]
    assert whole.threshold < math.inf and "did not end" not in str(whole)
