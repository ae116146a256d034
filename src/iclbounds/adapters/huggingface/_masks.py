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

    def mask(kind: str, size: int | None) -> torch.Tensor:
        if size is None:
            seen, share = present, t[:, None, :]
        elif kind == "chunked_attention":
            seen, share = present & (query // size == key // size), t[..., None]
        else:
            seen, share = present & (query - size < key), t[..., None]
        weight = ((1 - share) * seen[0] + share * seen[1]) * in_tree
        weight.diagonal(dim1=1, dim2=2).fill_(1)
        return weight.log_().clamp_(min=torch.finfo(dtype).min).to(dtype)[:, None]

    last = batch.positions.max()
    sizes = {kind: size if size and last >= size else None for kind, size in layers.items()}
    if len(set(sizes.values())) == 1:
        return mask(*sizes.popitem())
    return {kind: mask(kind, size) for kind, size in sizes.items()}
