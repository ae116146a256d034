import numpy as np
import pytest
from scipy import stats

import iclbounds as ib
from notebooks.lab import addition, intervals, pools

pytest.importorskip("torch")

import torch

from notebooks.lab import training


def test_the_chains_are_those_of_appendix_h4():
    assert addition.by_units(1234561, 1323212) == (
        "1234561=1234560+1",
        "1323212=1323210+2",
        "123456+132321=255777",
        "1+2=3",
        "2557773",
    )
    assert addition.by_leading_digit(1234561, 1323212) == (
        "1234561=1000000+234561",
        "1323212=1000000+323212",
        "1000000+1000000=2000000",
        "234561+323212=557773",
        "2557773",
    )


def test_no_test_query_is_trained_on():
    rng = np.random.default_rng(0)
    trained = set(addition.training_problems(2, 30_000, rng))
    queries = {addition.unseen_problems(2, 1, rng)[-1] for _ in range(500)}
    assert len(trained) > 7000
    assert len(queries) > 300
    assert not trained & queries
    assert {len(str(number)) for problem in queries for number in problem} == {2}


@pytest.mark.parametrize("share", [0, 0.2, 0.5])
def test_distractors_make_up_their_share_and_leave_the_sums_alone(share):
    text = "".join(f"{i}+1 -> {i + 1}\n" for i in range(4000))
    mixed = addition.with_distractors(text, share, np.random.default_rng(0))
    assert 1 - len(text) / len(mixed) == pytest.approx(share, abs=0.02)
    assert "".join(line for line in mixed.splitlines(True) if line[0].isdigit()) == text


def test_wrong_operators_keep_the_sum_as_the_answer():
    prompt = addition.operator_prompt([(1, 2), (3, 4)], ["×"], np.random.default_rng(0))
    assert prompt == ib.Prompt([((1, 2), 3)], (3, 4), 7, instructions=["×", "×"])


@pytest.mark.parametrize("task", pools.PAIRS)
def test_the_pools_are_disjoint_and_get_the_same_queries(task):
    assert len({x for pairs in pools.PAIRS[task].values() for x, _ in pairs}) == 10 + 10 + 16
    first, second = (pools.prompts(task, pool, 8, 20, 0) for pool in ("ambiguous", "identifying"))
    assert [p.query for p in first] == [p.query for p in second]
    assert all(len(set(p.demos) & set(pools.PAIRS[task]["ambiguous"])) == 8 for p in first)


def test_intervals():
    assert intervals.of_share([False] * 10) == pytest.approx((0, 0, 1 - 0.025**0.1))
    assert intervals.of_median(range(10)) == (4.5, 1, 8)
    values = [0.1, 0.5, 0.2, 0.9]
    assert intervals.of_mean(values)[1:] == pytest.approx(
        tuple(stats.ttest_1samp(values, 0).confidence_interval())
    )


@pytest.mark.parametrize(
    ("name", "lora_rank", "steps"),
    [(None, None, 60), pytest.param("distilbert/distilgpt2", 4, 12, marks=pytest.mark.pretrained)],
)
@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
def test_training_teaches_a_copy_and_leaves_the_original(name, lora_rank, steps):
    lm, prompt = training.starting_model(name, device="cpu", seed=0), addition.prompt([(12, 30)])
    before = lm.log_prob(prompt)
    options = {"batch_size": 2, "learning_rate": 5e-3, "lora_rank": lora_rank, "seed": 0}
    tuned = training.trained(lm, [lm.render(prompt)] * 2 * steps, **options)
    assert tuned.log_prob(prompt) > before + 5
    assert lm.log_prob(prompt) == before
    embeddings = [each.model.get_input_embeddings().weight for each in (lm, tuned)]
    assert torch.equal(*embeddings) == (lora_rank is not None)


def test_questions_and_padding_are_left_out_of_the_loss():
    tokenizer = training.character_tokenizer()
    batch = training.encode_batch(tokenizer, ["sum\n1+2 -> 3\nA fox.\n", "4+4 -> 8\n"])
    scored = [tokenizer.decode(row[row >= 0]) for row in batch["labels"]]
    assert scored == ["sum\n 3\nA fox.\n", " 8\n"]
