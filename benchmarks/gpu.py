"""The adapter on a GPU, with a Llama-shaped model of random weights, so nothing is downloaded.

python -m benchmarks.gpu [--device cuda] [--layers 16] [--width 2048]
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


def random_llama(layers, width):
    """Return 1.2 billion weights at the default size, and a tokenizer with a token a word."""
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


def run(device, layers, width, n_prompts):
    warnings.filterwarnings("ignore", "the anchor")
    lm = random_llama(layers, width)
    on_cpu = lm.path(*UNRELATED, points=33, loss="nll").loss
    lm.model.to(device)
    name = torch.cuda.get_device_name(device) if device.startswith("cuda") else device
    header(f"{lm.model.num_parameters():,} random weights on {name}", *COMPARISON)
    compare_path(lm, "33-point path, 16 shared demonstrations", SHARED)
    compare_sweep(lm)
    compare_cube(lm)
    compare_greedy(lm)
    compare_path(lm, "33-point path, unrelated prompts", UNRELATED)

    profile(lm, PAIRS, correct="Answer:", incorrect="Copy it:", n_prompts=n_prompts)

    header("Largest errors in −ln q", "Arithmetic", "Ends", "Against the CPU", "Noise floor")
    for arithmetic in ("float32", "TF32", "bfloat16"):
        torch.backends.cuda.matmul.allow_tf32 = arithmetic == "TF32"
        lm.model.to(torch.bfloat16 if arithmetic == "bfloat16" else torch.float32)
        path = lm.path(*UNRELATED, points=33, loss="nll")
        ends = np.abs(path.loss[[0, -1]] + [plain_log_prob(lm, end) for end in UNRELATED]).max()
        apart = np.abs(path.loss - on_cpu).max()
        row(arithmetic, f"{ends:.1e}", f"{apart:.1e}", f"{noise_floor(lm):.1e}")
        if arithmetic == "float32" and (ends > 1e-4 or apart > 1e-3):
            raise SystemExit("float32 on this device disagrees with plain passes or with the CPU")


def noise_floor(lm):
    """Return the adapter's measure of noise, which it takes by itself only below float32."""
    path = lm._aligned(*UNRELATED, "aligned", None)
    return _losses.noise_floor(
        lambda t: _losses.negative_log_likelihood(t, _path_passes.along(lm._passes, path, t))
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--layers", type=int, default=16)
    parser.add_argument("--width", type=int, default=2048)
    parser.add_argument("--n-prompts", type=int, default=200, help="for the study")
    arguments = parser.parse_args()
    if arguments.device.startswith("cuda") and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device here")
    run(**vars(arguments))
