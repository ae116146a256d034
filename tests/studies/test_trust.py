"""Which of a model's own answers can be trusted."""

import math
import re

import numpy as np
import pytest

import iclbounds as ib
from iclbounds import plot, studies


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


@pytest.mark.parametrize(
    ("labelled", "others", "cause"),
    [
        (questions([1, 2, 1]), None, "twice"),
        (questions([1, 2]), questions([2]), "labelled too"),
        ([ib.Prompt([], 1)], None, "needs an answer"),
    ],
)
def test_prompts_that_would_void_the_guarantee_are_refused(labelled, others, cause):
    with pytest.raises(ib.InputError, match=cause):
        studies.when_to_trust(Doubler(), labelled, unlabelled=others)


def test_answers_that_were_cut_off_are_not_blamed_on_the_model():
    class Wordy(Doubler):
        def generate(self, prompts, max_tokens):
            return ["a" * min(40, max_tokens) for _ in prompts]

    labelled = [ib.Prompt([], i, "a" * 40) for i in range(100)]
    cut, whole = (studies.when_to_trust(Wordy(), labelled, max_tokens=room) for room in (32, 64))
    assert "most answers did not end" in cut.answers[0]
    assert "100 of 100 answers did not end within max_tokens=32" in cut.answers[1]
    assert whole.threshold < math.inf and "did not end" not in str(whole)
