"""Tells one set of weights from another, wherever they are kept."""

import hashlib
from collections.abc import Hashable, Iterator
from typing import Any

import torch

_CHUNK = 2**24
_SAMPLES_PER_TENSOR = 8


def _plain_tensors(value: Any) -> Iterator[torch.Tensor]:
    """Yield the ordinary tensors in an entry of a state dict, which quantised layers pack."""
    if isinstance(value, tuple | list):
        for each in value:
            yield from _plain_tensors(each)
    elif hasattr(value, "__tensor_flatten__"):
        yield from _plain_tensors([getattr(value, name) for name in value.__tensor_flatten__()[0]])
    elif isinstance(value, torch.Tensor):
        yield value.dequantize() if value.is_quantized else value.detach()


def _entries(model: Any) -> Iterator[Any]:
    for name, value in model.state_dict().items():
        if isinstance(value, torch.Tensor) and value.is_meta:
            from accelerate.utils import align_module_device

            owner, _, attribute = name.rpartition(".")
            module = model.get_submodule(owner)
            with align_module_device(module, torch.device("cpu")):
                value = getattr(module, attribute)
        yield value


def _digest(tensor: torch.Tensor) -> bytes:
    digest = hashlib.sha256()
    for chunk in tensor.reshape(-1).split(_CHUNK):
        digest.update(chunk.cpu().contiguous().view(torch.uint8).numpy().data)
    return digest.digest()


def fingerprint(model: Any) -> str:
    """Return a hash of every weight. Checkpoints store it, so its value must never change.

    Names are left out, since wrappers change them, and a tensor that repeats counts once, since
    loaders differ in what they tie.
    """
    digests = (_digest(tensor) for entry in _entries(model) for tensor in _plain_tensors(entry))
    return hashlib.sha256(b"".join(dict.fromkeys(digests))).hexdigest()[:16]


def stamp(model: Any) -> Hashable:
    """Return a value that is quick to find, and changes when weights are trained or edited."""
    weights = [p for p in model.parameters() if type(p.data) is torch.Tensor and not p.is_meta]
    edits = tuple(p._version for p in weights if not p.is_inference())
    # An edit through `.data` is not counted, so some values are read too.
    samples: dict[torch.device, list[torch.Tensor]] = {}
    for weight in weights:
        spread = weight.data.reshape(-1)[:: weight.numel() // _SAMPLES_PER_TENSOR + 1]
        samples.setdefault(weight.device, []).append(spread.float())
    return edits, tuple(torch.cat(each).cpu().numpy().tobytes() for each in samples.values())
