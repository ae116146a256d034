"""The additive 4D attention masks of a batch of rows."""

from collections.abc import Mapping
from typing import Any

import torch

from iclbounds.adapters.huggingface._rows import Batch


def attention_masks(
    batch: Batch, layers: Mapping[str, int | None], dtype: torch.dtype, device: torch.device
) -> Any:
    """Return one mask, or one for each kind of layer in `layers`.

    A model takes a 4D mask as it is, so its windows and chunks have to be put in here.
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
        is_chunked = kind == "chunked_attention"
        near = query // size == key // size if is_chunked else query - size < key
        if not batch.moves_apart:
            return blend(present & near, t[..., None])
        moved = torch.as_tensor(batch.position_t, dtype=wide, device=device)
        return blend(present, t[:, None, :]) * blend(near, moved[..., None])

    def mask(kind: str, size: int | None) -> torch.Tensor:
        weight = weights(kind, size) * in_tree
        weight.diagonal(dim1=1, dim2=2).fill_(1)
        return weight.log_().clamp_(min=torch.finfo(dtype).min).to(dtype)[:, None]

    last = batch.positions.max()
    sizes = {kind: size if size and last >= size else None for kind, size in layers.items()}
    if len(set(sizes.values())) == 1:
        return mask(*sizes.popitem())
    return {kind: mask(kind, size) for kind, size in sizes.items()}
