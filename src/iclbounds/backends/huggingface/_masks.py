"""The additive 4D attention masks of a batch of rows."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from iclbounds.backends.huggingface._rows import Batch
from iclbounds.core.checks import Ints


def _is_near(kind: str, size: int, query: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
    return query // size == key // size if kind == "chunked_attention" else query - size < key


def _for_each_kind(
    mask: Callable[[str, int | None], torch.Tensor], layers: Mapping[str, int | None], last: int
) -> Any:
    sizes = {kind: size if size and last >= size else None for kind, size in layers.items()}
    if len(set(sizes.values())) == 1:
        return mask(*sizes.popitem())
    return {kind: mask(kind, size) for kind, size in sizes.items()}


def attention_masks(
    batch: Batch,
    layers: Mapping[str, int | None],
    dtype: torch.dtype,
    device: torch.device,
    *,
    finite: bool = True,
) -> Any:
    """Return one mask, or one for each kind of layer in `layers`.

    A model takes a 4D mask as it is, so its windows and chunks have to be put in here. A hidden
    slot has the least finite number, or else −inf.
    """
    wide = torch.promote_types(dtype, torch.float32)
    slot = torch.arange(batch.t.shape[1], device=device)
    reach = torch.as_tensor(batch.reach, device=device)
    in_tree = (slot[:, None] >= slot) & (slot[:, None] < reach[:, None, :])
    t = torch.as_tensor(batch.t, dtype=wide, device=device)
    present = torch.as_tensor(batch.present, device=device)[:, :, None, :]
    positions = torch.as_tensor(batch.positions, device=device)
    query, key = positions[..., None], positions[:, :, None]

    def blend(ends: torch.Tensor, share: torch.Tensor) -> torch.Tensor:
        return (1 - share) * ends[0] + share * ends[1]

    def weights(kind: str, size: int | None) -> torch.Tensor:
        if size is None:
            return blend(present, t[:, None, :])
        near = _is_near(kind, size, query, key)
        if not batch.moves_apart:
            return blend(present & near, t[..., None])
        moved = torch.as_tensor(batch.position_t, dtype=wide, device=device)
        return blend(present, t[:, None, :]) * blend(near, moved[..., None])

    def mask(kind: str, size: int | None) -> torch.Tensor:
        weight = weights(kind, size) * in_tree
        weight.diagonal(dim1=1, dim2=2).fill_(1)
        bias = weight.log_()
        return (bias.clamp_(min=torch.finfo(dtype).min) if finite else bias).to(dtype)[:, None]

    return _for_each_kind(mask, layers, batch.positions.max())


def decoding_masks(
    sees: NDArray[np.bool_],
    positions: Ints,
    layers: Mapping[str, int | None],
    dtype: torch.dtype,
    device: torch.device,
) -> Any:
    """Return the masks of a row's newest slots. `sees` has a row for each, over all slots."""
    allowed, key = torch.as_tensor(sees, device=device), torch.as_tensor(positions, device=device)

    def mask(kind: str, size: int | None) -> torch.Tensor:
        query = key[-len(sees) :, None]
        seen = allowed if size is None else allowed & _is_near(kind, size, query, key)
        hidden = torch.full(seen.shape, torch.finfo(dtype).min, dtype=dtype, device=device)
        return hidden.masked_fill_(seen, 0)[None, None]

    return _for_each_kind(mask, layers, positions.max())
