"""What counts as a right chain, on models whose text is scripted."""

import json
import operator
import re

import numpy as np
import pytest
from scipy import stats

import iclbounds as ib
from iclbounds.adapters import Scorer
from iclbounds.cli import main
from iclbounds.studies import chain_guarantee, compare_chains, stepwise_guarantee, write_report
from tests.stored_runs import Hashing


class Writes:
    """Writes a character for each token: what `text_of` gives for the prompt."""

    def __init__(self, text_of, separator="\n"):
        self.text_of, self.metadata = text_of, {"step_separator": separator}

    def log_prob(self, prompts):
        return [-5.0] * len(prompts)

    def generate(self, prompts, max_tokens):
        return [self.text_of(prompt)[:max_tokens] for prompt in prompts]


def judge(text, answer, **options):
    return chain_guarantee(Writes(lambda _: text), [ib.Prompt([], "q", answer)], **options)


def exact_limit(wrong, total, delta=0.05):
    return stats.binomtest(wrong, total, alternative="less").proportion_ci(1 - delta).high


@pytest.mark.parametrize(
    ("written", "right", "is_right"),
    [
        *((each, "18", True) for each in ["18.0", "$18", "18.", "+18", "$18$", "36/2", "1.8e1"]),
        *((each, "18", False) for each in ["-18", "−18", "18%", "1,8", "018", "18.01", "18 or 19"]),
        ("2400", "2,400", True),
        ("-$2,400.50", "$−2400.5", True),
        (".5", "1/2", True),
        ("50.0 %", "50%", True),
        ("€18", "$18", False),
        ("--18", "18", False),
        ("9007199254740993", "9007199254740992", False),
        ("1/0", "1", False),
        ("Yes", "yes", False),
    ],
)
def test_numbers_are_compared_by_value_and_text_as_it_is(written, right, is_right):
    for text, answer in [(f"a\n{written}", ("a", right)), (written, right)]:
        result = judge(text, answer)
        assert (result.answer_errors[0], result.error) == (not is_right, not is_right)


def test_same_replaces_the_comparison():
    assert not judge("a\nYes", ("a", "yes"), same=lambda a, b: a.lower() == b).answer_errors[0]
    assert judge("a\n18.0", ("a", 18), same=operator.eq).answer_errors[0]


def after_is(text):
    return text.rpartition(" is ")[2].split()[0] if " is " in text else None


@pytest.mark.parametrize("rule", ["answer is (.+)", re.compile(r"= (\d)$|is (\S+)"), after_is])
@pytest.mark.parametrize("answer", [("a", "The answer is 7"), ("a", "The answer is 7", "7")])
@pytest.mark.parametrize(
    ("text", "chain_is_right", "answer_is_right"),
    [
        ("a\nSo the answer is 7", True, True),
        ("a\nSo the answer is $7.", True, True),
        ("a\n7", True, True),
        ("b\nThe answer is 7", False, True),
        ("a\nThe answer is 6\nNo, the answer is 7\nDone", False, True),
        ("a\nThe answer is 7\nNo, the answer is 6", False, False),
        ("a\nThe answer is 17", False, False),
        ("a\nI give up", False, False),
    ],
)
def test_the_answer_is_picked_from_the_models_text_too(
    rule, answer, text, chain_is_right, answer_is_right
):
    result = judge(text, answer, final_answer=rule)
    assert (result.error == 0, not result.answer_errors[0]) == (chain_is_right, answer_is_right)


def test_a_pattern_ends_at_its_step_under_any_separator():
    model = Writes(lambda _: "so it is 7; done", "; ")
    prompts = [ib.Prompt([], "q", ("it is 7", "end"))]
    assert not chain_guarantee(model, prompts, final_answer="is (.+)").answer_errors[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"final_answer": "("}, "not a valid regular expression"),
        ({"final_answer": 3}, "a pattern or a function"),
        ({"final_answer": lambda text: text.split("#")[1]}, "raised IndexError"),
        ({"same": "yes"}, "function of two answers"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"sharp": "no"}, "True or False"),
    ],
)
def test_bad_rules_are_refused(options, message):
    with pytest.raises(ib.InputError, match=message):
        judge("a\n1", ("a", 1), **options)


CHAINS = [ib.Prompt([], f"q{i}", ("a", i)) for i in range(40)]
DIRECT = [ib.Prompt([], f"q{i}", i) for i in range(40)]


def wordy(n_steps, direct=str):
    def text_of(prompt):
        if isinstance(prompt.answer, tuple):
            return "hm\n" * n_steps + str(prompt.answer[-1])
        return direct(prompt.answer)

    return Writes(text_of)


def test_a_long_chain_has_room_to_finish():
    result = compare_chains(wordy(100, lambda _: "no"), {"long": CHAINS}, direct=DIRECT)
    assert not result.chains["long"].answer_errors.any()
    assert result.verdicts == {"long": "better"}


def test_what_runs_on_is_counted_and_decides_no_verdict(tmp_path):
    result = compare_chains(wordy(1000), {"long": CHAINS}, direct=DIRECT)
    chain = result.chains["long"]
    assert (chain.unfinished.sum(), chain.answer_bound.value) == (40, 1)
    assert result.verdicts == {"long": "cannot tell"}
    write_report(result, tmp_path / "r.html")
    assert "40 chains reached max_tokens" in (tmp_path / "r.html").read_text()
    assert "unfinished" in str(result)
    roomy = compare_chains(wordy(1000), {"long": CHAINS}, direct=DIRECT, max_tokens=4000)
    assert not roomy.chains["long"].answer_errors.any()
    endless_direct = compare_chains(wordy(0, lambda _: "z" * 999), {"a": CHAINS}, direct=DIRECT)
    assert endless_direct.verdicts == {"a": "cannot tell"}


def test_repeats_give_the_looser_of_the_two_bounds():
    model = Writes(lambda p: f"a\n{p.answer[-1]}" if isinstance(p.answer, tuple) else "no")
    result = compare_chains(model, {"a": CHAINS[:4] * 20}, direct=DIRECT[:4] * 20)
    chain = result.chains["a"]
    assert chain.bound.value == chain.answer_bound.value == pytest.approx(1 - 0.05 ** (1 / 4))
    assert chain.step_bounds.value == pytest.approx([1 - 0.025 ** (1 / 4)] * 2)
    assert (chain.n_distinct, result.verdicts["a"]) == (4, "cannot tell")
    assert "4 distinct problems" in str(chain)
    apart = stepwise_guarantee(model, [CHAINS[:4] * 20] * 2)
    assert apart.value == pytest.approx(2 * (1 - 0.025 ** (1 / 4)))
    # Where the repeats are the hard problems, they keep their weight.
    fails_first = Writes(lambda p: f"a\n{p.answer[-1] or 'no'}")
    assert chain_guarantee(fails_first, CHAINS + CHAINS[:1] * 40).bound.value == pytest.approx(
        stats.beta.isf(0.05, 40 * 41 / 80 + 1, 40 * 39 / 80)
    )


def test_a_repeat_under_other_demonstrations_or_in_another_case_is_a_repeat():
    prompts = [ib.Prompt([(i, i)], query, ("a", 1)) for i, query in enumerate(["ab c", "AB  c"])]
    assert chain_guarantee(Writes(lambda _: "a\n1"), prompts).n_distinct == 1


def test_the_winner_of_several_decompositions_keeps_its_guarantee():
    model = Writes(lambda p: f"a\n{p.answer[-1]}" if isinstance(p.answer, tuple) else "no")
    result = compare_chains(model, dict.fromkeys("abcde", CHAINS), direct=DIRECT)
    assert result.chains["a"].bound.value == pytest.approx(1 - 0.01 ** (1 / 40))


def test_the_weakest_step_has_the_highest_rate():
    from tests.studies.test_chains import Scripted, problems

    prompts = problems(2, ((0,), 300), total=900) + problems(3, ((2,), 100), total=100)
    result = chain_guarantee(Scripted(), prompts)
    assert (result.weakest_step, result.weakest_is_clear) == (2, True)
    rare = chain_guarantee(Scripted(), prompts[:901])
    assert (rare.weakest_step, rare.weakest_is_clear) == (2, False)


def test_a_checkpoint_serves_any_rule(tmp_path, monkeypatch):
    monkeypatch.setattr("iclbounds.runs.probe.MOST_PROBES", 0)  # which leaves one of each kind
    given = {"prompts": CHAINS, "checkpoint": tmp_path / "c"}
    strict = chain_guarantee(Hashing(), **given, same=operator.eq)
    lenient = chain_guarantee(model := Hashing(), **given)
    assert isinstance(model, Scorer) and len(model.scored) == 2  # the probe
    assert strict.answer_errors.sum() > lenient.answer_errors.sum()
    assert np.array_equal(lenient.answer_errors, chain_guarantee(Hashing(), CHAINS).answer_errors)


def test_the_right_text_in_other_tokens_is_right():
    pytest.importorskip("torch")
    from iclbounds.adapters import LanguageModel
    from tests.tiny_models import reciting, tokenizer

    class ByLetter:
        """Makes `reciting` write the last word letter by letter."""

        def __len__(self):
            return len(tokenizer())

        def __call__(self, text):
            start, _, word = text.rpartition(" ")
            letters = [tokenizer()(each)["input_ids"][0] for each in f" {word}"]
            return {"input_ids": tokenizer()(start)["input_ids"] + letters}

    prompt = ib.Prompt([], "Peru", ("1", "Lima"))
    for first, errors in [("1", [False, False]), ("2", [True, False])]:
        lm = LanguageModel(reciting(f"Peru -> {first}; Lima\n", ByLetter()), tokenizer())
        assert lm.token_scores(prompt).step_errors[1]
        result = chain_guarantee(lm, [prompt])
        assert (result.step_errors[0].tolist(), result.answer_errors[0]) == (errors, False)


@pytest.mark.parametrize(
    ("last_lines", "written", "pattern"),
    [
        (["18"], "18.0", None),
        (["18"], "$18", None),
        (["The answer is 18"], "So the answer is 18", "answer is (.+)"),
        (["The answer is 18", "That is all."], "So the answer is 18", "answer is (.+)"),
        (["Total: 18"], "#### 18", r"^#### (.+)|Total: (.+)"),
    ],
)
def test_the_command_judges_other_words_for_the_answer_as_the_answer(
    last_lines, written, pattern, tmp_path, monkeypatch, capsys
):
    rows = [{"question": f"q{i}", "steps": ["9+9", *last_lines]} for i in range(9)]
    (tmp_path / "c.json").write_text(json.dumps(rows))
    model = Writes(lambda p: f"9+9\n{written}" if isinstance(p.answer, tuple) else written)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("iclbounds.cli._model_options.chosen_model", lambda _: (model, {}))
    flags = [f"--final-answer={pattern}"] if pattern else []
    assert main(["chain", "c.json", "--json", *flags]) == 0
    result = json.loads(capsys.readouterr().out)
    for chain in (result["chains"]["c.json"], result["direct"]):
        assert (chain["error"], chain["answer_errors"]) == (0, [False] * 5)
