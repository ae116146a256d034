"""A model that is split over two devices, or offloaded, gives what plain passes give when whole."""

import os

import numpy as np
import pytest
import torch

import iclbounds as ib
from iclbounds import studies
from iclbounds.adapters import LanguageModel
from iclbounds.backends.huggingface._generation import greedy_tokens
from iclbounds.backends.huggingface._network import Network
from iclbounds.tracing.graph import mapped
from iclbounds.tracing.unused import without_unused
from tests import zoo
from tests.tiny_models import ANCHOR, CAPITALS, tiny_model, tokenizer
from tests.two_devices import FIRST, SECOND, TwoDevices, spread, tagged
from tests.zoo_checks import (
    EVEN,
    LONG,
    UNEVEN,
    documented,
    logits_of,
    plain,
    plain_gradient,
    tokens,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:the anchor's own loss", "ignore:.*device_map keys"),
]

INSTRUCTED = LONG.first(1)


@pytest.fixture
def gpus():
    """Two real GPUs where CUDA is asked for, and else two pretended ones that must see no fault."""
    if os.environ.get("ICLBOUNDS_TEST_DEVICE") == "cuda":
        if torch.cuda.device_count() < 2:
            pytest.skip("needs two GPUs")
        yield torch.device("cuda", 0), torch.device("cuda", 1)
        return
    with TwoDevices() as emulation:
        yield FIRST, SECOND
    assert emulation.faults == []


def close_to(expected):
    return pytest.approx(expected, abs=1e-3)


def assert_path(lm, whole, ends):
    path = lm.path(*ends, points=3)
    expected = [plain(whole, *tokens(end)).item() for end in ends]
    assert np.log([path.q0[0], path.q1[-1]]) == close_to(expected)


def assert_gradient(lm, whole):
    found = lm.instruction_gradient(INSTRUCTED)
    expected = plain_gradient(whole, INSTRUCTED)
    assert (found.log_prob, found.log_prob_norm) == pytest.approx(expected, rel=1e-3)


def assert_greedy(whole, context, written):
    logits = logits_of(whole, context + written[:-1])[-len(written) :]
    assert logits[range(len(written)), written].tolist() == close_to(logits.amax(-1).tolist())


@pytest.mark.parametrize("name", zoo.NAMES)
def test_the_zoo(name, request):
    whole, model, can = zoo.build(name), zoo.build(name), documented()[name]
    first, second = request.getfixturevalue("gpus")
    lm = LanguageModel(spread(model, first, second), tokenizer())
    assert (model.device, model.get_output_embeddings().weight.device) == (first, second)

    shorter = [INSTRUCTED.first(0), INSTRUCTED]
    assert lm.sweep(INSTRUCTED) == close_to([plain(whole, *tokens(p)).item() for p in shorter])
    if can["even"] == "yes":
        assert_path(lm, whole, UNEVEN if can["uneven"] == "yes" else EVEN)
    assert_gradient(lm, whole)
    contexts = [tokens(ib.Prompt(CAPITALS[:1], x, "y"))[0] for x in ("ab", "xyz")]
    written = greedy_tokens(lm._backend.passes, contexts, 2, [lambda _: False] * 2)
    for context, new in zip(contexts, written, strict=True):
        assert_greedy(whole, context, new)


def test_pads_the_cube_and_generated_text(gpus):
    whole, lm = tiny_model("gpt2"), LanguageModel(spread(tiny_model("gpt2"), *gpus), tokenizer())
    masked = lm.padding_effect(ANCHOR, n_pads=2).masked
    assert masked == close_to(plain(whole, *tokens(ANCHOR)).item())

    prompt = ib.Prompt([], "Italy", "Rome", instruction="Capital:")
    corners = prompt, ib.Prompt([], "Italy", "Rome", instruction="Copy it:")
    found = np.log1p(-lm.instruction_cube(prompt, "Copy it:")([[0], [1]]))
    assert found == close_to([plain(whole, *tokens(corner)).item() for corner in corners])

    context = tokens(ANCHOR)[0]
    likeliest = tokenizer().decode(logits_of(whole, context)[-1].argmax())
    assert lm.generate(ANCHOR, max_tokens=1).strip() == likeliest.strip() != ""


def test_a_study(request):
    task = [*CAPITALS, ("ab", "qj"), ("xyz", "kx")]
    given = {"correct": "Capital:", "incorrect": "Copy:", "n_prompts": 4, "n_other": 2}
    given |= {"candidates": {"a": task[:2]}, "n_paths": 1, "labels": True, "shuffle": True}
    whole = studies.run_study(LanguageModel(tiny_model("llama"), tokenizer()), task, **given)
    model = spread(tiny_model("llama"), *request.getfixturevalue("gpus"))
    split = studies.run_study(LanguageModel(model, tokenizer()), task, **given)
    sizes = [{name: len(rows) for name, rows in s.measurements.items()} for s in (split, whole)]
    assert sizes[0] == sizes[1]
    for table, column in [("samples", "log_prob"), ("gradients", "log_prob_norm")]:
        found, expected = ([row[column] for row in s.measurements[table]] for s in (split, whole))
        assert found == pytest.approx(expected, rel=1e-3)


def test_the_fingerprint_does_not_depend_on_the_split(gpus):
    models = tiny_model("llama"), spread(tiny_model("llama"), *gpus)
    whole, split = (LanguageModel(each, tokenizer())._backend.fingerprint() for each in models)
    assert split == whole


@pytest.mark.parametrize("name", ["GPT-2", "OPT", "Gemma 4", "Mixtral"])
def test_weights_that_are_offloaded_from_a_gpu(name, gpus):
    whole, model = zoo.build(name), spread(zoo.build(name), "cpu", "cpu", main_device=gpus[1])
    assert all(weight.is_meta for weight in model.parameters())
    lm = LanguageModel(model, tokenizer())
    assert lm.metadata["device"] == str(gpus[1])
    assert_path(lm, whole, UNEVEN)
    assert_gradient(lm, whole)


def test_a_position_table_that_is_offloaded_to_disk(tmp_path):
    whole = tiny_model("gpt2", tie_word_embeddings=False)
    whole.save_pretrained(tmp_path)
    tokenizer().save_pretrained(tmp_path)
    places = {"transformer": "disk", "lm_head": "cpu"}
    lm = LanguageModel.load(tmp_path, device_map=places, offload_folder=tmp_path / "offload")
    assert_path(lm, whole, UNEVEN)
    assert lm.model.transformer.wpe.weight.is_meta


def test_the_emulation_catches_logits_to_keep_as_a_tensor(monkeypatch):
    forward = Network._forward

    def with_a_tensor(network, **inputs):
        if "logits_to_keep" in inputs:
            inputs["logits_to_keep"] = torch.as_tensor(inputs["logits_to_keep"])
        return forward(network, **inputs)

    monkeypatch.setattr(Network, "_forward", with_a_tensor)
    with TwoDevices() as emulation:
        lm = LanguageModel(spread(tiny_model("llama"), FIRST, SECOND), tokenizer())
        with pytest.raises(ib.InputError, match="indices should be either on cpu"):
            lm.log_prob(ANCHOR)
    assert emulation.faults


@pytest.mark.parametrize(
    "mistake",
    [
        lambda first, second: first + second,
        lambda first, _: first * torch.ones(2),
        lambda first, second: torch.cat([first[:1], second.exp()]),
        lambda first, second: first[second.long()],
        lambda first, _: torch.ones(2)[first.long()],
        lambda first, _: first.detach().numpy(),
        lambda first, _: np.asarray(first),
    ],
)
def test_the_emulation_refuses_to_mix_devices(mistake):
    with TwoDevices(), pytest.raises((RuntimeError, TypeError), match="device"):
        mistake(torch.ones(2, device=FIRST), torch.ones(2).to(SECOND))


def assert_certificate(model, expected):
    lm = LanguageModel(model, tokenizer())
    found = lm.path(*EVEN, loss="nll", certify=True).certificate
    assert found.converged and expected.attained_slope <= found.slope <= 1.01 * expected.slope


@pytest.fixture(scope="module")
def whole_certificate():
    lm = LanguageModel(tiny_model("llama"), tokenizer())
    return lm.path(*EVEN, loss="nll", certify=True).certificate


def test_a_certificate_of_a_split_model(whole_certificate, gpus, monkeypatch):
    def with_tagged_constants(graph):
        """The recorder places its constants beneath the emulation, which must be told of them."""

        def place(x):
            return tagged(x.clone(), FIRST) if isinstance(x, torch.Tensor) else x

        for step in graph.steps:
            step.arguments, step.keywords = mapped(place, (step.arguments, step.keywords))
        return without_unused(graph)

    if gpus[0] == FIRST:
        monkeypatch.setattr("iclbounds.tracing.recorder.without_unused", with_tagged_constants)
    assert_certificate(spread(tiny_model("llama"), *gpus), whole_certificate)


def test_a_certificate_of_offloaded_weights(whole_certificate, tmp_path):
    import accelerate

    device = torch.device(os.environ.get("ICLBOUNDS_TEST_DEVICE", "cpu"))
    assert_certificate(accelerate.cpu_offload(tiny_model("llama"), device), whole_certificate)
    on_disk = accelerate.disk_offload(tiny_model("llama"), tmp_path, device)
    assert_certificate(on_disk, whole_certificate)


def test_a_certificate_of_weights_left_in_their_file(whole_certificate, tmp_path):
    import transformers

    tiny_model("llama").save_pretrained(tmp_path)
    device = os.environ.get("ICLBOUNDS_TEST_DEVICE", "cpu")
    places = dict.fromkeys(
        ["model.embed_tokens", "model.rotary_emb", "model.norm", "lm_head"], device
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path, device_map=places | {"model.layers": "disk"}, offload_folder=tmp_path
    )
    assert_certificate(model, whole_certificate)
