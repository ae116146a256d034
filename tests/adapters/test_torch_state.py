"""What torch holds for the whole process, and errors that come from a device and not a model.

No GPU is needed: each test sets the flag, or raises the error, that torch would.
"""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import iclbounds as ib
from iclbounds.adapters import LanguageModel
from iclbounds.backends.huggingface._network import Network
from tests.tiny_models import ANCHOR, CAPITALS, tiny_model, tokenizer
from tests.zoo_checks import UNEVEN, plain, tokens

pytestmark = pytest.mark.filterwarnings("ignore:the anchor's own loss")

CUDA, MKLDNN = torch.backends.cuda, torch.backends.mkldnn


def network_on(device, monkeypatch, dtype=torch.float32):
    """Return a network that reports this device. It can run no pass."""
    monkeypatch.setattr(Network, "device", torch.device(device))
    return Network(tiny_model("llama").to(dtype), None)


@pytest.fixture
def precision_is_put_back():
    settings = torch.backends, CUDA.matmul, MKLDNN.matmul
    before = [each.fp32_precision for each in settings]
    yield
    torch.set_float32_matmul_precision("highest")
    for each, precision in zip(settings, before, strict=True):
        each.fp32_precision = precision


@pytest.mark.usefixtures("precision_is_put_back")
@pytest.mark.parametrize(
    ("device", "settings", "bits"),
    [
        ("cuda", [], 23),
        ("cuda", [(CUDA.matmul, "allow_tf32", True)], 10),
        ("cuda", [(CUDA.matmul, "fp32_precision", "tf32")], 10),
        ("cuda", [(torch.backends, "fp32_precision", "tf32")], 10),
        ("cuda", [(CUDA.matmul, "allow_tf32", True), (CUDA.matmul, "fp32_precision", "ieee")], 23),
        ("cpu", [(CUDA.matmul, "allow_tf32", True)], 23),
        ("cpu", [(MKLDNN.matmul, "fp32_precision", "bf16")], 7),
    ],
)
def test_rounding_follows_both_ways_to_set_the_precision(device, settings, bits, monkeypatch):
    for setting in settings:
        setattr(*setting)
    assert network_on(device, monkeypatch).epsilon == 2.0**-bits


@pytest.mark.parametrize(("dtype", "bits"), [(torch.float32, 7), (torch.float64, 52)])
def test_autocast_rounds_all_but_float64(dtype, bits, monkeypatch):
    with torch.autocast("cpu", torch.bfloat16):
        assert network_on("cpu", monkeypatch, dtype).epsilon == 2.0**-bits


def test_cudnn_attention_is_left_out_until_the_last_of_two_models_is_done(monkeypatch):
    first, second = (network_on("cuda", monkeypatch).measuring() for _ in range(2))
    # In one thread, leaving out of order would keep gradients off.
    with torch.enable_grad(), sdpa_kernel([SDPBackend.CUDNN_ATTENTION, SDPBackend.MATH]):
        first.__enter__()
        with second:  # as two threads overlap
            first.__exit__(None, None, None)
            assert not CUDA.cudnn_sdp_enabled()
            assert (CUDA.math_sdp_enabled(), CUDA.flash_sdp_enabled()) == (True, False)
        assert CUDA.cudnn_sdp_enabled()


def test_cudnn_attention_stays_if_the_user_allows_no_other(monkeypatch):
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION), network_on("cuda", monkeypatch).measuring():
        assert CUDA.cudnn_sdp_enabled()


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
        RuntimeError("Invalid buffer size: 36.00 GB"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes"),
        MemoryError(),
    ],
    ids=["cuBLAS", "cuDNN", "MPS", "host", "Python"],
)
def test_a_lack_of_memory_is_not_held_against_the_model(error):
    model, errors, n_rows = tiny_model("llama"), [error], []
    prompts = [ib.Prompt(CAPITALS, x, y) for x, y in CAPITALS]
    expected = [plain(model, *tokens(prompt)).item() for prompt in prompts]

    def fail_once_under_a_mask(_module, _arguments, inputs):
        n_rows.append(len(inputs["input_ids"]))
        if errors and inputs["attention_mask"].ndim == 4:
            raise errors.pop()

    model.register_forward_pre_hook(fail_once_under_a_mask, with_kwargs=True)
    lm = LanguageModel(model, tokenizer())
    assert lm.log_prob(prompts, share_prefixes=True) == pytest.approx(expected, abs=1e-4)
    n_rows.clear()
    lm.log_prob(prompts, share_prefixes=True)
    assert (errors, n_rows) == ([], [1])


def counting_backend(runs):
    """Return a backend for torch.compile that notes each run of compiled code."""
    return lambda graph, _: lambda *inputs: (runs.append(None), graph(*inputs))[1]


def test_other_threads_keep_their_compiled_code():
    runs, passes, model = [], [], tiny_model("llama")
    double = torch.compile(lambda x: 2 * x, backend=counting_backend(runs))
    double(torch.ones(1))  # torch 2.10 crashes later if its first compiling thread has ended
    runs.clear()
    with ThreadPoolExecutor(1) as other:
        model.register_forward_pre_hook(
            lambda *_: passes.append(other.submit(double, torch.ones(1)).result())
        )
        LanguageModel(model, tokenizer()).path(*UNEVEN, points=3)
    assert len(runs) == len(passes) > 0


def without_hooks(function, model):
    """Return `function` as compiled code runs it: blind to new hooks."""
    table = model.get_input_embeddings()

    @functools.wraps(function)
    def blind(*arguments, **inputs):
        hooks = table._forward_pre_hooks, table._forward_hooks
        table._forward_pre_hooks, table._forward_hooks = {}, {}
        try:
            return function(*arguments, **inputs)
        finally:
            table._forward_pre_hooks, table._forward_hooks = hooks

    return blind


def compile_in_place(model, backend):
    model.compile(backend=backend)
    return model


def compile_forward(model, backend):
    model.forward = torch.compile(model.forward, backend=backend)
    return model


@pytest.mark.parametrize("compiled", [torch.compile, compile_in_place, compile_forward])
def test_a_compiled_model_blends_uncompiled_and_stays_compiled(compiled):
    runs, whole = [], tiny_model("gpt2", num_hidden_layers=0)
    model = compiled(tiny_model("gpt2", num_hidden_layers=0), backend=counting_backend(runs))
    lm = LanguageModel(model, tokenizer())
    ends = ib.Prompt([], "a", "b"), ib.Prompt([], "xz", "b")
    expected = [plain(whole, *tokens(end)).item() for end in ends]
    with torch.compiler.set_stance("force_eager"):  # the self-checks would compile many shapes
        lm.path(*ends, points=3)
    assert np.log(lm.path(*ends, points=3).q0[[0, -1]]) == pytest.approx(expected, abs=1e-4)
    assert not runs
    assert lm.log_prob(ends[0]) == pytest.approx(expected[0], abs=1e-4)
    assert runs
    torch.compiler.reset()


def test_a_model_that_skips_hooks_is_refused():
    model = tiny_model("llama")
    model.forward = without_hooks(model.forward, model)
    with pytest.raises(ib.InputError, match="skips the hooks"):
        LanguageModel(model, tokenizer()).path(*UNEVEN, points=3)


@pytest.fixture
def folder(tmp_path):
    tiny_model("llama").save_pretrained(tmp_path)
    tokenizer().save_pretrained(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "where", [{}, {"device": "cuda:1"}, {"device_map": "auto"}, {"device_map": {"": 0}}], ids=str
)
def test_cuda_after_a_fork_is_refused_with_the_remedy(where, folder, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: True)
    with pytest.raises(ib.InputError, match=r"^CUDA cannot be used .* forked .*spawn"):
        LanguageModel.load(folder, **where)


def test_after_a_fork_only_the_parents_gpu_is_lost(folder, monkeypatch):
    monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: True)
    lm = LanguageModel.load(folder, device="cpu")
    assert lm.log_prob(ANCHOR) == pytest.approx(plain(lm.model, *tokens(ANCHOR)).item(), abs=1e-4)
    monkeypatch.setattr(Network, "device", torch.device("cuda"))
    with pytest.raises(ib.InputError, match="spawn"):
        lm.log_prob(ANCHOR)


def test_float64_on_a_mac_runs_on_the_cpu_unless_mps_is_asked_for(folder, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    metadata = LanguageModel.load(folder, dtype="float64").metadata
    assert (metadata["device"], metadata["dtype"]) == ("cpu", "float64")
    for where in ({"device": "mps"}, {"device_map": "auto"}, {"device_map": {"": "mps:0"}}):
        with pytest.raises(ib.InputError, match=r"^MPS has no float64"):
            LanguageModel.load(folder, dtype="float64", **where)
