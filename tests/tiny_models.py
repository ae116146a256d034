"""Small random transformers, a tokenizer for them, and the plain forward pass to check against."""

import functools

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import iclbounds as ib

_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
_LLAMA_LIKE = {**_SIZES, "intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}
ARCHITECTURES = {
    "gpt2": _SIZES,
    "opt": {**_SIZES, "ffn_dim": 64, "word_embed_proj_dim": 32, "init_std": 0.2},
    "llama": _LLAMA_LIKE,
    "gpt_neox": {**_SIZES, "intermediate_size": 64},
    "mistral": {**_LLAMA_LIKE, "sliding_window": 6},
    "gemma2": {**_LLAMA_LIKE, "sliding_window": 6},
    "bloom": _SIZES,
    "gpt_neo": {
        "hidden_size": 32,
        "num_layers": 2,
        "num_heads": 4,
        "attention_types": [[["global", "local"], 1]],
        "window_size": 24,
    },
}

CAPITALS = [("Japan", "Tokyo"), ("France", "Paris"), ("Peru", "Lima"), ("Italy", "Rome")]
ANCHOR = ib.Prompt(CAPITALS[:3], "Italy", "Rome")
TEST = ib.Prompt([("New Zealand", "Auckland"), ("Peru", "Lima")], "United States", "New York")


@functools.cache
def tokenizer():
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bpe.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=300, initial_alphabet=alphabet, special_tokens=["<s>"], show_progress=False
    )
    bpe.train_from_iterator([f"{x} -> {y}\n" for x, y in [*CAPITALS, *TEST.demos]], trainer)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=bpe, bos_token="<s>")


def tiny_model(kind, seed=0, attention=None, **changes):
    torch.manual_seed(seed)
    settings = {
        "vocab_size": len(tokenizer()),
        "max_position_embeddings": 256,
        "initializer_range": 0.2,
        **dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], 0),
        **ARCHITECTURES[kind],
        **changes,
    }
    config = transformers.AutoConfig.for_model(kind, **settings)
    return transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation=attention
    ).eval()


def as_text(prompt):
    """Return (context, answer) in the default template, written without the adapter."""
    lines = [] if prompt.instruction is None else [prompt.instruction]
    lines += [f"{x} -> {y}" for x, y in prompt.demos]
    return "\n".join([*lines, f"{prompt.query} ->"]), f" {prompt.answer}\n"


def plain_log_prob(model, tokenize, context, answer):
    """Return the answer's log-probability from one unbatched, unmasked forward pass."""
    start = len(tokenize(context)["input_ids"])
    ids = torch.tensor([tokenize(context + answer)["input_ids"]], device=model.device)
    with torch.no_grad():
        log_probs = model(ids).logits[0].float().log_softmax(-1)
    return sum(log_probs[i - 1, ids[0, i]].item() for i in range(start, ids.shape[1]))


def score_of(model, context, answer):
    """Return the log-probability of the tokens `answer` after `context`, from one plain pass."""
    with torch.no_grad():
        logits = model(torch.tensor([context + answer])).logits[0, len(context) - 1 : -1]
    return logits.log_softmax(-1)[range(len(answer)), answer].sum().item()


def fed_tokens(lm, prompt):
    """Return the tokens that reach the model when the prompt is scored."""
    lm.log_prob(prompt)  # the self-check's passes come first
    fed = []
    embedding = lm.model.get_input_embeddings()
    with embedding.register_forward_pre_hook(lambda _, inputs: fed.extend(inputs[0][0].tolist())):
        lm.log_prob(prompt)
    return fed


def reciting(text, tokenize=None):
    """Return a model that predicts the token of `text` at each position, whatever it has read."""
    tokenize = tokenize or tokenizer()
    ids = tokenize(text)["input_ids"][1:]
    model = tiny_model("gpt2", vocab_size=len(tokenize), hidden_size=128, tie_word_embeddings=False)
    with torch.no_grad():
        for weight in model.parameters():
            weight.zero_()
        model.transformer.ln_f.weight += 1
        model.transformer.wpe.weight[:128] = torch.eye(128)
        model.lm_head.weight[ids, range(len(ids))] = 1
    return model
