import numpy as np
import pytest
import torch

import iclbounds as ib
from iclbounds.adapters import LanguageModel
from tests.tiny_models import ANCHOR, CAPITALS, TEST, as_text, plain_log_prob, tiny_model, tokenizer

pytestmark = pytest.mark.filterwarnings("ignore:the anchor")

PAIRS = {
    "unequal": (ANCHOR, TEST),
    "shared demonstrations": (ANCHOR, ib.Prompt(ANCHOR.demos, "United States", "New York")),
    "same answer": (ANCHOR, ib.Prompt(TEST.demos, "Italy", "Rome", instruction="Name the city.")),
    "no demonstrations": (ib.Prompt([], "a", "New"), TEST),
    "identical": (TEST, TEST),
}


def probabilities(lm, anchor, test, **options):
    """Return t, q₀ and q₁ along the path, through a custom loss."""
    seen = []
    lm.path(anchor, test, loss=lambda *arrays: seen.append(arrays) or 0 * arrays[0], **options)
    table = np.concatenate(seen, axis=1)
    return table[:, np.argsort(table[0])]


@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize(
    ("kind", "attention"),
    [
        *[(kind, attention) for kind in ("gpt2", "llama") for attention in ("sdpa", "eager")],
        *[(kind, None) for kind in ("opt", "gpt_neox", "mistral", "gemma2")],
    ],
)
def test_both_ends_are_the_plain_prompts_and_nothing_jumps(kind, attention, pair):
    model = tiny_model(kind, attention=attention)
    samples = LanguageModel(model, tokenizer()).path(*PAIRS[pair], loss="nll", max_points=65)
    plain = [-plain_log_prob(model, tokenizer(), *as_text(prompt)) for prompt in PAIRS[pair]]
    assert samples.loss[[0, -1]] == pytest.approx(plain, abs=1e-4)
    # A jump would be bisected to a width of 1e-6, and show a slope of many thousands.
    assert samples.slope < 2000


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_the_middle_by_hand(kind):
    # "a=" against "bc=": c fades in at its own position, and "=" moves from 1 to 2.
    model, t = tiny_model(kind), 0.25
    a, b, c, equals, z = tokenizer().convert_tokens_to_ids(list("abc=z"))
    table = model.get_input_embeddings().weight
    embeddings = torch.stack([(1 - t) * table[a] + t * table[b], table[c], table[equals], table[z]])
    positions = torch.tensor([0, 1, 1 + t, 2 + t])
    if kind == "gpt2":
        rows = model.transformer.wpe.weight
        embeddings[2:] += t * (rows[2:4] - rows[1:3])
        positions = positions.long()
    weights = torch.ones(4, 4).tril()
    weights[2:, 1] = t
    logits = model(
        inputs_embeds=embeddings[None],
        position_ids=positions[None],
        attention_mask=weights.log()[None, None],
    ).logits[0]
    q = logits.softmax(-1)
    truth = (q[2, z] * q[3, tokenizer()("\n")["input_ids"][0]]).item()
    lm = LanguageModel(model, tokenizer(), template="{x}={y}")
    found = probabilities(lm, ib.Prompt([], "a", "z"), ib.Prompt([], "bc", "z"), points=5)
    assert found[1, 1] == pytest.approx(truth, rel=1e-4)


def confident_model(seed):
    """Return a model trained a little on both prompts, so that their probabilities are not 0."""
    model = tiny_model("llama", seed)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    for prompt in [ANCHOR, TEST] * 40:
        ids = torch.tensor([tokenizer()("".join(as_text(prompt)))["input_ids"]])
        optimiser.zero_grad()
        model(ids, labels=ids).loss.backward()
        optimiser.step()
    return model


def test_the_named_losses():
    lm, other = (LanguageModel(confident_model(seed), tokenizer()) for seed in (0, 1))
    t, q0, q1 = probabilities(lm, ANCHOR, TEST, points=9)
    _, r0, r1 = probabilities(other, ANCHOR, TEST, points=9)
    assert min(q0[0], q1[-1]) > 0.5
    expected = {
        "total_variation": (1 - np.minimum(q0, 1 - t) - np.minimum(q1, t), 1),
        "nll": (-(1 - t) * np.log(q0) - t * np.log(q1), np.inf),
        "reference": (1 - np.minimum([q0, q1, 1 - q0 - q1], [r0, r1, 1 - r0 - r1]).sum(axis=0), 1),
    }
    for loss, (values, ceiling) in expected.items():
        reference = other if loss == "reference" else None
        samples = lm.path(ANCHOR, TEST, points=9, loss=loss, reference=reference)
        assert samples.loss == pytest.approx(values, abs=1e-9)
        assert (samples.metadata["loss"], samples.ceiling) == (loss, ceiling)
    _, q, _ = probabilities(lm, *PAIRS["same answer"], points=9)
    assert lm.path(*PAIRS["same answer"], points=9).loss == pytest.approx(1 - q)


def test_a_shared_prefix_changes_nothing():
    anchor, test = (ib.Prompt(CAPITALS * 2, *pair) for pair in [("a", "b"), ("New Zealand", "x y")])
    packed, alone = (
        LanguageModel(tiny_model("gemma2"), tokenizer(), batch_tokens=size).path(
            anchor, test, points=17, loss="nll"
        )
        for size in (2048, 1)
    )
    assert packed.loss == pytest.approx(alone.loss, abs=1e-4)


def test_half_precision_has_a_noise_floor_and_does_not_converge():
    model = confident_model(0)
    assert LanguageModel(model, tokenizer()).path(ANCHOR, TEST, max_points=65).converged
    samples = LanguageModel(model.bfloat16(), tokenizer()).path(ANCHOR, TEST, max_points=65)
    assert samples.metadata["noise"] > 1e-4
    assert not samples.converged


def test_zero_padding_is_named_and_changes_the_ends():
    lm = LanguageModel(tiny_model("llama"), tokenizer())
    samples = lm.path(ANCHOR, TEST, points=2, loss="nll", scheme="zero_padding")
    assert samples.metadata["scheme"] == "zero_padding"
    assert abs(samples.loss[0] + lm.log_prob(ANCHOR)) > 0.01


def test_a_weak_anchor_warns():
    with pytest.warns(UserWarning, match="poor substitute"):
        LanguageModel(tiny_model("gpt2"), tokenizer()).path(ANCHOR, TEST, points=2)


def test_a_model_that_takes_no_4d_mask_is_refused():
    with pytest.raises(ib.InputError, match="BloomForCausalLM cannot run a path"):
        LanguageModel(tiny_model("bloom"), tokenizer()).path(ANCHOR, TEST)


def test_a_model_that_silently_ignores_positions_is_refused():
    model = tiny_model("llama")
    model.model.register_forward_pre_hook(
        lambda _, args, kwargs: (args, {**kwargs, "position_ids": None}), with_kwargs=True
    )
    lm = LanguageModel(model, tokenizer())
    # Passing an easier kind of path, on which no token moves, must not vouch for it.
    lm.path(*(ib.Prompt([(x, "-" * 99)], "a", "z") for x in "bc"), points=2)
    with pytest.raises(ib.InputError, match="plain forward passes give"):
        lm.path(ANCHOR, TEST)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "hinge"}, "total_variation, nll, reference"),
        ({"loss": "reference"}, "go together"),
        ({"ceiling": 2}, "your own loss"),
        ({"loss": lambda t, q0, q1: t * np.nan}, "nan"),
        ({"scheme": "left"}, "scheme"),
        ({"points": 1}, "points"),
        ({"step": 1}, "step must be below 1"),
        ({"test": ib.Prompt([], "a", "Rome\nParis")}, "overlap"),
        ({"test": ib.Prompt(CAPITALS * 40, "a", "b")}, "context length"),
    ],
)
def test_bad_input(options, message):
    lm = LanguageModel(tiny_model("gpt2"), tokenizer())
    with pytest.raises(ib.InputError, match=message):
        lm.path(**{"anchor": ANCHOR, "test": TEST, **options})


@pytest.mark.parametrize("kind", ["llama", "mistral", "gemma2"])
@pytest.mark.slow
def test_a_prefix_of_4000_tokens_matches_plain_passes_and_halves_its_batch(kind):
    changes = {} if kind == "llama" else {"sliding_window": 1000}
    model = tiny_model(kind, max_position_embeddings=4500, num_attention_heads=2, **changes)
    demos = [(f"{i:04}", "Rome") for i in range(500)]
    while len(tokenizer()(as_text(ib.Prompt(demos, "x"))[0])["input_ids"]) > 4020:
        del demos[-2:]
    ends = ib.Prompt(demos, "Peru", "Lima"), ib.Prompt(demos, "Japan", "Tokyo")
    plain = [-plain_log_prob(model, tokenizer(), *as_text(end)) for end in ends]
    sizes = []

    def small_gpu(_, inputs):
        sizes.append(inputs[0].shape[:2].numel())
        if sizes[-1] > 4100:
            raise torch.OutOfMemoryError("CUDA out of memory")

    model.model.layers[0].mlp.register_forward_pre_hook(small_gpu)
    path = LanguageModel(model, tokenizer()).path(*ends, points=33, loss="nll")
    assert path.loss[[0, -1]] == pytest.approx(plain, abs=2e-4)
    assert not [size for size in sizes if 32 < size <= 4000]  # trials of structure are short
    assert 4100 < max(sizes) < 4050 + 2048
