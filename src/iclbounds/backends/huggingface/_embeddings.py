"""Blends embeddings inside a model's own forward pass.

`inputs_embeds` would skip whatever else a model makes of its tokens, such as Gemma's embeddings
for each layer. So the model is given tokens, and hooks change what its tables return.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

from iclbounds.backends.huggingface._rows import ZERO_EMBEDDING, Batch
from iclbounds.backends.huggingface.devices import weight_of
from iclbounds.core.errors import InputError

Edit = Callable[[torch.Tensor], torch.Tensor]


class Tables(NamedTuple):
    """The modules that look tokens up, the input embedding first, and the one for positions."""

    tokens: list[Any]
    positions: Any


@contextmanager
def hooked(register: Callable[..., Any], hook: Callable[..., Any]) -> Iterator[None]:
    """Hold a hook that other threads' passes do not meet."""
    owner = threading.get_ident()

    def in_this_thread(_module: Any, *arguments: Any) -> Any:
        return hook(*arguments) if threading.get_ident() == owner else None

    with register(in_this_thread):
        yield


def find_tables(model: Any, tokens: torch.Tensor, run: Callable[[], object]) -> Tables:
    """Return the tables that `run` uses for `tokens`; a vision tower's are never called."""
    main = model.get_input_embeddings()
    wrapped = set(main.modules())
    found: dict[str, list[Any]] = {"tokens": [main], "positions": []}

    def watch(name: str, table: Any) -> Callable[[tuple[Any, ...]], None]:
        def note(arguments: tuple[Any, ...]) -> None:
            if name == "wpe" or "position" in name:
                found["positions"].append(table)
            elif arguments and np.array_equal(arguments[0].cpu(), tokens.cpu()):
                found["tokens"].append(table)

        return note

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if isinstance(module, torch.nn.Embedding) and module not in wrapped:
                note = watch(name.rpartition(".")[2], module)
                hooks.enter_context(hooked(module.register_forward_pre_hook, note))
        run()
    return Tables(list(dict.fromkeys(found["tokens"])), next(iter(found["positions"]), None))


def blend(ends: torch.Tensor, t: Any) -> torch.Tensor:
    """Return (1 − t)·ends[0] + t·ends[1], in at least float32; `t` has one axis fewer."""
    wide = torch.promote_types(ends.dtype, torch.float32)
    share = torch.as_tensor(t, dtype=wide, device=ends.device)[..., None]
    return torch.lerp(ends[0].to(wide), ends[1].to(wide), share)


@contextmanager
def blending(tables: Tables, batch: Batch, edit: Edit | None) -> Iterator[None]:
    """Make the tables return the batch's blends, and pass the input embeddings through `edit`."""

    def ask_for_both_ends(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        both = np.concatenate(np.maximum(batch.tokens, 0))
        return torch.as_tensor(both, device=arguments[0].device), *arguments[1:]

    def blend_tokens(_arguments: Any, output: torch.Tensor) -> torch.Tensor:
        kept = torch.as_tensor(batch.tokens != ZERO_EMBEDDING, device=output.device)
        return blend(output.unflatten(0, (2, -1)) * kept[..., None], batch.t).to(output.dtype)

    def blend_positions(_arguments: Any, output: torch.Tensor) -> torch.Tensor:
        table = tables.positions
        ends = weight_of(table)[torch.as_tensor(batch.positions + getattr(table, "offset", 0))]
        return blend(ends, batch.position_t).to(output)

    hooks: list[tuple[Any, Callable[..., Any]]] = []
    if batch.blends_tokens:
        for table in tables.tokens:
            hooks.append((table.register_forward_pre_hook, ask_for_both_ends))
            hooks.append((table.register_forward_hook, blend_tokens))
    if batch.moves and tables.positions is not None:
        hooks.append((tables.positions.register_forward_hook, blend_positions))
    if edit is not None:
        hooks.append((tables.tokens[0].register_forward_hook, lambda _, output: edit(output)))
    calls: list[object] = []
    if hooks:
        hooks.append((tables.tokens[0].register_forward_pre_hook, lambda _: calls.append(None)))
    with ExitStack() as held:
        for register, hook in hooks:
            held.enter_context(hooked(register, hook))
        yield
    if hooks and not calls:
        raise InputError(
            "the model's forward pass skips the hooks on its input embeddings, as compiled code "
            "does; leave it uncompiled, or compile it with torch.compile(model)"
        )
