import json

import numpy as np
import pytest
from scipy import stats

import iclbounds as ib
from iclbounds.plot import plot_steps
from iclbounds.studies import chain_guarantee, compare_chains, stepwise_guarantee, write_report

pytest.importorskip("torch")

from iclbounds.adapters import LanguageModel, TokenScores


class Scripted:
    """Gets step k wrong if the query lists k, and ends well anyway if it lists "recovers"."""

    @property
    def metadata(self):
        return {"step_separator": "; "}

    def token_scores(self, prompts, share_prefixes):
        def scores(prompt):
            steps = tuple(range(len(prompt.answer)))
            greedy = np.array([k not in prompt.query for k in steps])
            return TokenScores(steps, np.zeros(len(steps)), greedy, steps)

        return [scores(prompt) for prompt in prompts]

    def generate(self, prompts, max_tokens):
        return [f"x; {p.answer[-1] if 'recovers' in p.query else 'no'}" for p in prompts]


def problems(steps, *groups, total=200):
    queries = [query for query, count in groups for _ in range(count)]
    queries += [()] * (total - len(queries))
    return [
        ib.Prompt([], (*query, f"#{steps}.{i}"), ["s"] * steps) for i, query in enumerate(queries)
    ]


def exact_limit(wrong, total, delta):
    return stats.binomtest(wrong, total, alternative="less").proportion_ci(1 - delta).high


def test_the_guarantee_counts_each_chain_once():
    prompts = problems(3, ((1,), 40), ((0, 1), 5), ((0, "recovers"), 3), ((2,), 2))
    result = chain_guarantee(Scripted(), prompts)
    assert (result.error, result.answer_errors.sum()) == (0.25, 47)
    assert result.bound.value == pytest.approx(exact_limit(50, 200, 0.05))
    by_step = [exact_limit(wrong, 200, 0.05 / 3) for wrong in (8, 45, 2)]
    assert result.step_bounds.value == pytest.approx(by_step)
    assert (result.weakest_step, result.weakest_is_clear) == (1, True)
    apart = stepwise_guarantee(Scripted(), [prompts] * 3)
    assert (apart.value, apart.failure_probability) == pytest.approx((sum(by_step), 0.05))
    heights = [bar.get_height() for bar in plot_steps(result).axes[0].patches]
    assert heights == [0.04, 0.225, 0.01]


def test_a_comparison_gives_each_verdict():
    chains = {
        "good": problems(2, ((0,), 4), ((1,), 3)),
        "same": problems(2, ((0,), 62)),
        "bad": problems(2, ((1,), 120)),
    }
    result = compare_chains(Scripted(), chains, direct=problems(1, ((0,), 60)))
    assert result.verdicts == {"good": "better", "same": "cannot tell", "bad": "worse"}
    assert "0 (not clearly the weakest)" in str(result)
    assert json.loads(json.dumps(result.to_dict()))["chains"]["bad"]["weakest_step"] == 1


def test_chains_may_differ_in_length():
    prompts = problems(2, ((1,), 10), total=60) + problems(3, ((2,), 8), ((0,), 2), total=40)
    result = chain_guarantee(Scripted(), prompts)
    assert result.bound.value == pytest.approx(exact_limit(20, 100, 0.05))
    counts = [(2, 100), (10, 100), (8, 40)]
    assert result.step_rates == pytest.approx([wrong / total for wrong, total in counts])
    assert result.step_bounds.value == pytest.approx([exact_limit(*c, 0.05 / 3) for c in counts])
    assert [bar.get_height() for bar in plot_steps(result).axes[0].patches] == [0.02, 0.1, 0.2]
    apart = stepwise_guarantee(Scripted(), [prompts] * 3)
    assert apart.value == pytest.approx(sum(exact_limit(n, 100, 0.05 / 3) for n in (2, 10, 8)))


class Writer(Scripted):
    """Slips in the first step, and writes as much of one text as it may."""

    def __init__(self, separator, text):
        self.separator, self.text = separator, text

    @property
    def metadata(self):
        return {"step_separator": self.separator}

    def generate(self, prompts, max_tokens):
        return [self.text[:max_tokens]] * len(prompts)


@pytest.mark.parametrize(
    ("separator", "text", "answer", "is_right"),
    [
        (". ", "b. 2.5", ("a", 2.5), True),
        (". ", "b. 2.5", ("a", 5), False),
        (", ", "b, 1,000", ("a", "000"), False),
        ("; ", "b; c; d", ("a", "c; d"), True),
        ("\n", "b\n 7", ("a", 7), True),
        ("; ", "b; 17", ("a", 7), False),
        ("; ", "b; 7", (7,), False),
        ("; ", "bbbbbbbbb; 7; 8", ("a", 7), False),
    ],
)
def test_the_final_answer_is_the_whole_last_step(separator, text, answer, is_right):
    result = chain_guarantee(Writer(separator, text), [ib.Prompt([], (0,), answer)])
    assert result.answer_errors.tolist() == [not is_right]


def test_a_comparison_needs_the_same_problems_in_order_however_they_are_worded():
    direct = [ib.Prompt([], (name,), ["yes"]) for name in "abcd"]
    chains = [ib.Prompt([], (name,), ["so", "yes"]) for name in "acbd"]
    with pytest.raises(ib.InputError, match=r"index 1 they have the queries \('c',\) and \('b',"):
        compare_chains(Scripted(), {"mine": chains}, direct=direct)
    reworded = [ib.Prompt([], (name, "think"), ["so", "yes"]) for name in "abcd"]
    assert compare_chains(Scripted(), {"mine": reworded}, direct=direct).chains["mine"].error == 0
    reworded[2] = ib.Prompt([], ("z",), ["so", "no"])
    with pytest.raises(ib.InputError, match="at index 2"):
        compare_chains(Scripted(), {"mine": reworded}, direct=direct)


def test_a_printed_guarantee_is_on_the_safe_side():
    prompts = problems(1, total=9000)
    result = compare_chains(Scripted(), {"a\x1b[2J": prompts}, direct=prompts)
    assert 0.000332 < 1 - 0.05 ** (1 / 9000) < 0.000333
    assert "0.000333" in str(result)
    assert r"a\x1b[2J" in str(result)
    assert "With 99.999999% confidence" in str(chain_guarantee(Scripted(), prompts, delta=1e-8))
    assert 0.13910 < 1 - 0.05 ** (1 / 20) < 0.13911
    assert str(chain_guarantee(Scripted(), prompts[:20]).bound).startswith("0.1392 ")


def test_bad_input():
    with pytest.raises(ib.InputError, match="at least one"):
        chain_guarantee(Scripted(), [])
    with pytest.raises(ib.InputError, match="has 5 prompts and direct has 200"):
        compare_chains(Scripted(), {"a": problems(2, total=5)}, direct=problems(1))
    with pytest.raises(ib.InputError, match="one for each step"):
        stepwise_guarantee(Scripted(), [problems(2)])


@pytest.mark.pretrained
def test_the_free_running_chain_is_wrong_exactly_when_a_step_is():
    def solved(a, b):
        return f"{a} {b}", (str(a), str(b), str(a + b))

    lm = LanguageModel.load("HuggingFaceTB/SmolLM2-135M")
    demos = [solved(1, 5), solved(3, 4), solved(2, 6)]
    prompts = [ib.Prompt(demos, *solved(*pair)) for pair in [(1, 2), (2, 3), (4, 1), (9, 7)]]
    prompts.append(ib.Prompt(demos, "1 2", ("7", "2", "3")))
    result, texts = chain_guarantee(lm, prompts), lm.generate(prompts, max_tokens=16)
    wrong = [text != "; ".join(p.answer) for text, p in zip(texts, prompts, strict=True)]
    assert result.step_errors.any(axis=1).tolist() == wrong
    assert 0 < sum(wrong) < len(wrong)
    finals = [text.split("; ")[-1] != p.answer[-1] for text, p in zip(texts, prompts, strict=True)]
    assert result.answer_errors.tolist() == finals


def test_a_chain_and_a_comparison_have_reports(tmp_path):
    chains = {"<b>mine</b>": problems(2, ((1,), 7))}
    comparison = compare_chains(Scripted(), chains, direct=problems(1, ((0,), 60)))
    for result in (comparison.chains["<b>mine</b>"], comparison):
        write_report(result, tmp_path / "r.html")
        page = (tmp_path / "r.html").read_text()
        assert "wrong on 3.5% of 200 problems" in page
        assert page.count("data:image/png") == 1
    assert "“&lt;b&gt;mine&lt;/b&gt;” is better than the direct answer" in page
