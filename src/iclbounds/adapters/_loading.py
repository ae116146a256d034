"""Loads a model and its tokenizer from the Hugging Face Hub or a folder."""

import os
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from iclbounds.core import checks
from iclbounds.core.errors import InputError

DTYPES = ("float32", "float64", "bfloat16", "float16")

_IMPORTED_IN = os.getpid()


def choose_device(device: Any) -> torch.device:
    """Return `device` if it works here; for None, CUDA or MPS if present, else the CPU."""
    if device is None:
        gpu = (
            "cuda"
            if torch.cuda.is_available()
            else "mps"
            if torch.backends.mps.is_available()
            else None
        )
        return torch.device(gpu or "cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"device {device!r} cannot be used here: {reason}") from None


def cached_revision(name: str, revision: str | None = None, cache_dir: Any = None) -> str | None:
    """Return the commit that a Hub model's files came from, or None for a folder."""
    if not name or Path(name).exists():
        return None
    try:
        config = try_to_load_from_cache(name, "config.json", cache_dir=cache_dir, revision=revision)
    except ValueError:  # not a Hub name
        return None
    return Path(config).parent.name if isinstance(config, str) else None


def load(
    source: Any, *, device: Any, dtype: Any, revision: str | None, **options: Any
) -> tuple[Any, Any, str | None]:
    """Return the model, its tokenizer and its commit."""
    if not isinstance(source, str | os.PathLike) or not str(source):
        raise InputError(f"the model must be a Hub name or a folder, got {source!r}")
    name = os.fspath(source)
    if os.getpid() != _IMPORTED_IN:  # a forked child would wait for its parent's threads for ever
        torch.set_num_threads(1)
    precision = getattr(torch, checks.one_of("dtype", str(dtype).removeprefix("torch."), DTYPES))
    spread = options.get("device_map") is not None
    if spread and device is not None:
        raise InputError(f"give device or device_map, not both; got device={device!r}")
    target = None if spread else choose_device(device)
    hub_keys = ("cache_dir", "token", "local_files_only", "subfolder", "trust_remote_code")
    # Left unset, transformers would stop to ask whether to run a repository's code.
    options = {"revision": revision, "trust_remote_code": False, **options}
    hub = {key: options[key] for key in (*hub_keys, "revision") if key in options}
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, **hub)
        if not (Path(name) / "adapter_config.json").exists():
            _refuse_encoder(AutoConfig.from_pretrained(name, **hub))
        model = AutoModelForCausalLM.from_pretrained(name, dtype=precision, **options)
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(
            f"cannot load {name!r} as a causal language model; give a name on huggingface.co "
            f"or a folder from save_pretrained. The cause: {reason}"
        ) from error
    if target is not None:
        model = model.to(target)
    return model, tokenizer, cached_revision(name, revision, options.get("cache_dir"))


def _refuse_encoder(config: Any) -> None:
    """Refuse BERT and its kin, which load as causal models and then read their own answer."""
    if config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(
        config, "is_decoder", False
    ):
        raise ValueError(f"{config.model_type} is not a causal architecture")
