"""The adapter on a GPU, with a Llama-shaped model of random weights, so nothing is downloaded.

python -m benchmarks.gpu [--part speed] [--device cuda] [--layers 16] [--width 2048]
"""

import argparse
import warnings

import numpy as np
import torch
import transformers
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from benchmarks._timing import COMPARISON, header, row
from benchmarks.models import (
    PAIRS,
    SHARED,
    UNRELATED,
    compare_cube,
    compare_greedy,
    compare_path,
    compare_sweep,
    plain_log_prob,
)
from benchmarks.study_profile import profile
from iclbounds.adapters import LanguageModel
from iclbounds.backends.huggingface import _losses, _path_passes

PARTS = ("speed", "study", "noise")  # noise is last, since it rounds the weights to bfloat16
FULL_SIZE = {"layers": 16, "width": 2048, "n_prompts": 200}
SIZE_ON_A_CPU = {"layers": 2, "width": 128, "n_prompts": 10}


def random_llama(layers, width):
    """Return 1.2 billion weights at the full size, and a tokenizer with a token a word."""
    words = ["\n", " ->", "Answer:", "Copy", " it:"]
    words += [word for x, y in PAIRS for word in (x, f" {y}")]
    tokenizer = Tokenizer(models.WordLevel({w: i for i, w in enumerate(dict.fromkeys(words))}))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"\n| ?\S+"), "isolated")
    config = transformers.LlamaConfig(
        vocab_size=64 * width,
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=layers,
        num_attention_heads=width // 64,
        num_key_value_heads=max(1, width // 256),
        tie_word_embeddings=True,
    )
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(config).eval()
    return LanguageModel(model, transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer))


def speed(lm, device):
    name = torch.cuda.get_device_name(device) if device.startswith("cuda") else device
    header(f"{lm.model.num_parameters():,} random weights on {name}", *COMPARISON)
    compare_path(lm, "33-point path, 16 shared demonstrations", SHARED)
    compare_sweep(lm)
    compare_cube(lm)
    compare_greedy(lm)
    compare_path(lm, "33-point path, unrelated prompts", UNRELATED)


def noise(lm, on_cpu):
    header("Largest errors in −ln q", "Arithmetic", "Ends", "Against the CPU", "Noise floor")
    for arithmetic in ("float32", "TF32", "bfloat16"):
        torch.backends.cuda.matmul.fp32_precision = "tf32" if arithmetic == "TF32" else "ieee"
        lm.model.to(torch.bfloat16 if arithmetic == "bfloat16" else torch.float32)
        path = lm.path(*UNRELATED, points=33, loss="nll")
        ends = np.abs(path.loss[[0, -1]] + [plain_log_prob(lm, end) for end in UNRELATED]).max()
        apart = np.abs(path.loss - on_cpu).max()
        row(arithmetic, f"{ends:.1e}", f"{apart:.1e}", f"{noise_floor(lm):.1e}")
        if arithmetic == "float32" and (ends > 1e-4 or apart > 1e-3):
            raise SystemExit("float32 on this device disagrees with plain passes or with the CPU")


def noise_floor(lm):
    """Return the adapter's measure of noise, which it takes by itself only below float32."""
    path = lm._backend._aligned(*UNRELATED, "aligned", None)
    return _losses.noise_floor(
        lambda t: _losses.negative_log_likelihood(
            t, _path_passes.along(lm._backend.passes, path, t)
        )
    )


def run(parts, device, layers, width, n_prompts):
    warnings.filterwarnings("ignore", "the anchor")
    lm = random_llama(layers, width)
    on_cpu = lm.path(*UNRELATED, points=33, loss="nll").loss if "noise" in parts else None
    lm.model.to(device)
    if "speed" in parts:
        speed(lm, device)
    if "study" in parts:
        profile(lm, PAIRS, correct="Answer:", incorrect="Copy it:", n_prompts=n_prompts)
    if "noise" in parts:
        noise(lm, on_cpu)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--part", dest="parts", action="append", choices=PARTS, help="default: all")
    parser.add_argument("--device", default="cuda", help="on the CPU the default size is small")
    parser.add_argument("--layers", type=int)
    parser.add_argument("--width", type=int)
    parser.add_argument("--n-prompts", type=int, help="for the study")
    arguments = parser.parse_args()
    if arguments.device.startswith("cuda") and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device here")
    size = SIZE_ON_A_CPU if arguments.device == "cpu" else FULL_SIZE
    run(**{"parts": PARTS} | size | vars(arguments))
