import os

import numpy as np
import pytest
import torch

import iclbounds as ib
from iclbounds import studies
from iclbounds.adapters import LanguageModel, certify_path
from tests.random_networks import excess_over, hard_case, kinked_case
from tests.tiny_models import ANCHOR, CAPITALS, TEST, as_text, plain_log_prob, tiny_model, tokenizer

GPU = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None
# ICLBOUNDS_TEST_DEVICE=cpu rehearses these tests on a machine that has no GPU.
GPU = os.environ.get("ICLBOUNDS_TEST_DEVICE", GPU)

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(GPU is None, reason="needs CUDA or MPS"),
    pytest.mark.filterwarnings("ignore:the anchor"),
]


@pytest.mark.parametrize("kind", ["gpt2", "llama", "gemma2"])
def test_a_path_has_the_plain_ends_and_agrees_with_the_cpu(kind):
    model = tiny_model(kind)
    on_cpu = LanguageModel(model, tokenizer()).path(ANCHOR, TEST, points=9, loss="nll")
    on_gpu = LanguageModel(model.to(GPU), tokenizer()).path(ANCHOR, TEST, points=9, loss="nll")
    plain = [-plain_log_prob(model, tokenizer(), *as_text(prompt)) for prompt in (ANCHOR, TEST)]
    assert on_gpu.loss[[0, -1]] == pytest.approx(plain, abs=1e-4)
    assert on_gpu.loss == pytest.approx(on_cpu.loss, abs=1e-3)


@pytest.mark.skipif(GPU == "mps", reason="a certificate needs float64")
@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_a_certificate_agrees_with_the_cpu(kind):
    model, asked = tiny_model(kind), {"loss": "nll", "certify": True}
    on_cpu = LanguageModel(model, tokenizer()).path(ANCHOR, TEST, **asked).certificate
    on_gpu = LanguageModel(model.to(GPU), tokenizer()).path(ANCHOR, TEST, **asked).certificate
    assert on_gpu.converged and on_cpu.attained_slope <= on_gpu.slope <= 1.01 * on_cpu.slope


@pytest.mark.skipif(GPU == "mps", reason="a certificate needs float64")
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("network", [hard_case, kinked_case])
def test_a_certificate_holds_a_hard_network(network, seed):
    case = [each.to(GPU) for each in network(seed)]
    certificate = certify_path(*case).certificate
    true, outside = excess_over(certificate, *case, 200)
    assert true <= certificate.slope <= 1.01 * true + 1e-9 and outside <= 1e-12


@pytest.mark.skipif(GPU == "mps", reason="a certificate needs float64")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_certificate_in_half_precision_is_that_of_the_same_weights(dtype):
    model, asked = tiny_model("llama", 0, "eager").to(dtype), {"loss": "nll", "certify": True}
    half = LanguageModel(model.to(GPU), tokenizer()).path(ANCHOR, TEST, **asked).certificate
    wide = LanguageModel(model.cpu().float(), tokenizer()).path(ANCHOR, TEST, **asked).certificate
    assert half.converged and wide.attained_slope <= half.slope <= 1.01 * wide.slope


def test_a_sweep_agrees_with_the_cpu():
    model, prompt = tiny_model("llama"), ib.Prompt(CAPITALS * 3, "Peru", "Lima")
    on_cpu = LanguageModel(model, tokenizer()).sweep(prompt)
    assert LanguageModel(model.to(GPU), tokenizer()).sweep(prompt) == pytest.approx(
        on_cpu, abs=1e-3
    )


def test_a_batched_study_agrees_with_the_cpu():
    model, task = tiny_model("llama"), [*CAPITALS, ("ab", "qj"), ("xyz", "kx")]
    given = {"correct": ["Capital:", "City:"], "incorrect": "Copy:", "n_prompts": 40, "n_other": 3}
    given |= {"candidates": {"a": task[:2]}, "n_paths": 1, "labels": True, "shuffle": True}
    on_cpu = studies.run_study(LanguageModel(model, tokenizer(), batch_tokens=256), task, **given)
    on_gpu = studies.run_study(LanguageModel(model.to(GPU), tokenizer()), task, **given)
    assert on_gpu.measurements.keys() == on_cpu.measurements.keys()
    columns = dict.fromkeys(["samples", "tokens", "orderings", "shuffles"], "log_prob")
    for table, column in (columns | {"gradients": "log_prob_norm", "labels": "loss"}).items():
        found, expected = ([row[column] for row in s.measurements[table]] for s in (on_gpu, on_cpu))
        assert found == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_the_instruction_cube_agrees_with_the_cpu():
    model = tiny_model("llama")
    prompt = ib.Prompt(CAPITALS[:2], "Italy", "Rome", instruction="Capital:", repeat=True)
    points = np.random.default_rng(0).choice([0, 0.3, 1], (40, 3))
    on_cpu = LanguageModel(model, tokenizer()).instruction_cube(prompt, "Copy it:")(points)
    on_gpu = LanguageModel(model.to(GPU), tokenizer()).instruction_cube(prompt, "Copy it:")(points)
    assert np.log1p(-on_gpu) == pytest.approx(np.log1p(-on_cpu), abs=1e-2)


def test_load_takes_the_gpu_and_half_precision_gets_a_noise_floor(tmp_path):
    tiny_model("llama").save_pretrained(tmp_path)
    tokenizer().save_pretrained(tmp_path)
    lm = LanguageModel.load(tmp_path, dtype="float16", device="cpu" if GPU == "cpu" else None)
    metadata = lm.path(ANCHOR, TEST, loss="nll").metadata
    assert metadata["device"].startswith(GPU)
    assert 0 < metadata["noise"] < np.inf
