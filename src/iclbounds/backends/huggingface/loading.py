"""Loads a model and its tokenizer from the Hugging Face Hub or a folder."""

import json
import os
import pickle
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.utils.peft_utils import find_adapter_config_file

from iclbounds.backends.huggingface._architecture import check_transformers, refuse_encoder
from iclbounds.backends.huggingface.devices import choose_device, refuse_unusable
from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.memory import is_out_of_memory
from iclbounds.files.atomic import as_path
from iclbounds.text.tokenizer_files import load_tokenizer

DTYPES = ("float32", "float64", "bfloat16", "float16")

_IMPORTED_IN = os.getpid()
_OTHER_HEADS = ("ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering")
_NEEDED_FILES = (".safetensors", ".bin", ".json", ".model")
_LFS_POINTER = b"version https://git-lfs"
_DAMAGE = (SafetensorError, pickle.UnpicklingError, EOFError, json.JSONDecodeError)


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
    check_transformers()
    if not isinstance(source, str | os.PathLike) or not str(source):
        raise InputError(f"the model must be a Hub name or a folder, got {source!r}")
    name = os.fspath(source)
    as_path(name)  # refuses a name that is too long for any folder
    if os.getpid() != _IMPORTED_IN:  # a forked child would wait for its parent's threads for ever
        torch.set_num_threads(1)
    precision = getattr(torch, checks.one_of("dtype", str(dtype).removeprefix("torch."), DTYPES))
    spread = options.get("device_map") is not None
    if spread and device is not None:
        raise InputError(f"give device or device_map, not both; got device={device!r}")
    if spread:
        refuse_unusable(options["device_map"], precision)
    else:  # so that the weights do not pass through the host's memory all at once
        options["device_map"] = {"": choose_device(device, precision)}
    hub_keys = ("cache_dir", "token", "local_files_only", "subfolder", "trust_remote_code")
    # Left unset, transformers would stop to ask whether to run a repository's code.
    options = {"revision": revision, "trust_remote_code": False, **options}
    hub = {key: options[key] for key in (*hub_keys, "revision") if key in options}
    try:
        tokenizer, model = _read(name, hub, {**options, "dtype": precision})
    except Exception as error:  # each reader of a damaged file has an error of its own
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"cannot load {name!r} as a causal language model; give a name on huggingface.co "
            f"or a folder from save_pretrained. The cause: {_cause(Path(name), error)}"
        ) from error
    return model, tokenizer, cached_revision(name, revision, options.get("cache_dir"))


def _read(name: str, hub: dict[str, Any], options: dict[str, Any]) -> tuple[Any, Any]:
    if adapter := find_adapter_config_file(name, **_without(hub, "trust_remote_code")):
        # With an adapter, transformers reports on the adapter's weights and not on these.
        base = json.loads(Path(adapter).read_bytes())["base_model_name_or_path"]
        if not (Path(name) / "config.json").exists():
            _whole_model(base, _without(options, "revision", "subfolder"))
    else:
        refuse_encoder(AutoConfig.from_pretrained(name, **hub))
    return load_tokenizer(name, **hub), _whole_model(name, options)


def _without(options: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key not in keys}


def _whole_model(name: str, options: dict[str, Any]) -> Any:
    """Return the model, unless transformers would make up some of its weights at random."""
    reporting = {"output_loading_info": True, "ignore_mismatched_sizes": True}
    loaded: Any = AutoModelForCausalLM.from_pretrained(name, **options | reporting)
    model, report = loaded
    for keys, fault in [
        (report["missing_keys"], "are missing from its files"),
        (
            [key for key, *_ in report["mismatched_keys"]],
            "have shapes that differ from those in its config",
        ),
    ]:
        if keys:
            raise InputError(f"{len(keys)} of the weights {fault}, such as {min(keys)}")
    # A classifier's files load whole where the head is tied, and that head was never trained.
    saved_as = model.config.architectures or []
    if heads := [each for each in saved_as if each.endswith(_OTHER_HEADS)]:
        raise InputError(f"it was saved as {heads[0]}, which does not predict tokens")
    return model


def _cause(folder: Path, error: Exception) -> str:
    for file in sorted(folder.glob("*.*")) if folder.is_dir() else ():
        if file.suffix in _NEEDED_FILES and file.is_file():
            with file.open("rb") as stream:
                if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
                    return f"{file.name} is a Git LFS pointer; fetch the file with 'git lfs pull'"
    reason = str(error).strip().partition("\n")[0]
    if isinstance(error, _DAMAGE):
        return f"one of its files is damaged or cut short ({type(error).__name__}: {reason})"
    return reason or type(error).__name__
