"""Small transformers from scratch, and fine-tuning of any causal model."""

import copy
import re
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

from iclbounds.adapters import LanguageModel

_LAYOUT = ("template", "separator", "step_separator")
_BATCHES_SORTED_TOGETHER = 16
_QUESTION = re.compile(r"^.*?( ->|=)", re.MULTILINE)
_UNSCORED = -100


def character_tokenizer() -> Any:
    """Return a tokenizer with a token for each ASCII character, and one for the arrow."""
    vocabulary = {token: i for i, token in enumerate([" ->", *string.printable])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r" ->|[\s\S]"), "isolated")
    tokenizer.decoder = decoders.Fuse()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)


def starting_model(
    name: str | None, *, device: str, seed: int, layers: int = 2, width: int = 64, **layout: Any
) -> LanguageModel:
    """Return the pretrained model of this name or, for None, an untrained Llama of this size."""
    if name is not None:
        return LanguageModel.load(name, device=device, **layout)
    tokenizer = character_tokenizer()
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=layers,
        num_attention_heads=4,
        initializer_range=0.7 * width**-0.5,
        # With heads this narrow, the usual base leaves few dimensions to tell digits apart.
        rope_parameters={"rope_type": "default", "rope_theta": 100.0},
    )
    torch.manual_seed(seed)
    model = transformers.LlamaForCausalLM(config).to(device)
    return LanguageModel(model, tokenizer, batch_tokens=8192, **layout)


def _batches(lengths: Sequence[int], size: int, rng: np.random.Generator) -> list[list[int]]:
    """Return shuffled batches of similar length, so that little work goes into padding."""
    order, span = rng.permutation(len(lengths)).tolist(), size * _BATCHES_SORTED_TOGETHER
    batches = []
    for start in range(0, len(order), span):
        group = sorted(order[start : start + span], key=lengths.__getitem__)
        batches += [group[i : i + size] for i in range(0, len(group), size)]
    return [batches[i] for i in rng.permutation(len(batches))]


def encode_batch(tokenizer: Any, texts: Sequence[str]) -> dict[str, torch.Tensor]:
    """Return tokens and labels. Padding comes last, where causal attention hides it."""
    encoded = tokenizer(list(texts), return_offsets_mapping=True)
    tokens = np.zeros((len(texts), max(map(len, encoded["input_ids"]))), dtype=np.int64)
    labels = np.full_like(tokens, _UNSCORED)
    for row, (text, ids) in enumerate(zip(texts, encoded["input_ids"], strict=True)):
        masked = _QUESTION.sub(lambda question: "\0" * len(question[0]), text)
        in_question = [masked[end - 1] == "\0" for _, end in encoded["offset_mapping"][row]]
        tokens[row, : len(ids)] = ids
        labels[row, : len(ids)] = np.where(in_question, _UNSCORED, ids)
    return {"input_ids": torch.from_numpy(tokens), "labels": torch.from_numpy(labels)}


def trained(
    lm: LanguageModel,
    texts: Sequence[str],
    *,
    batch_size: int,
    learning_rate: float,
    seed: int,
    lora_rank: int | None = None,
) -> LanguageModel:
    """Return a copy of `lm` after one pass of next-token training over `texts`.

    Questions, up to an arrow or =, are left out of the loss. The paper scores them too, but their
    random digits drown the signal at this size. With `lora_rank`, only LoRA weights on the
    attention and MLP projections are trained, as in Appendix H.1, and they are merged at the end.
    """
    torch.manual_seed(seed)
    model = copy.deepcopy(lm.model)
    if lora_rank is not None:
        import peft

        lora = peft.LoraConfig(r=lora_rank, lora_alpha=2 * lora_rank, target_modules="all-linear")
        model = peft.get_peft_model(model, lora)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    batches = _batches([len(each) for each in texts], batch_size, np.random.default_rng(seed))
    optimizer = torch.optim.AdamW(weights, learning_rate, (0.9, 0.98), fused=True)
    schedule = transformers.get_cosine_schedule_with_warmup(
        optimizer, len(batches) // 20, len(batches)
    )
    model.train()
    for batch in batches:
        inputs = encode_batch(lm.tokenizer, [texts[i] for i in batch])
        model(**{k: v.to(model.device) for k, v in inputs.items()}, use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    if lora_rank is not None:
        model = model.merge_and_unload()
    layout = {key: lm.metadata[key] for key in _LAYOUT}
    return LanguageModel(model.eval(), lm.tokenizer, **layout)
