"""Forward passes through a model, in batches of bounded size."""

import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray

from iclbounds.backends.huggingface import _compiled, _embeddings, _kernels
from iclbounds.backends.huggingface._architecture import Architecture
from iclbounds.backends.huggingface._masks import attention_masks
from iclbounds.backends.huggingface._rows import Batch, Row
from iclbounds.backends.huggingface.devices import (
    BatchSize,
    input_device,
    refuse_after_fork,
)
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.errors import InputError, UntraceableError
from iclbounds.core.memory import is_out_of_memory

_READS_PER_SOFTMAX = 128

# Keyed by the input embedding, which a model shares with every wrapper around it.
_LOCKS: WeakKeyDictionary[Any, threading.RLock] = WeakKeyDictionary()

_SHARE_FOR_SHORT_ROWS = 1 / 16


class FailedPassError(InputError):
    """The model raised an error, or its logits are not finite."""


class Scores(NamedTuple):
    """Of each token asked about: its log-probability, if it is the likeliest, and which is."""

    log_probs: Floats
    greedy: NDArray[np.bool_]
    likeliest: Ints


class Network:
    """Runs rows through a causal language model, and trusts the model to follow them."""

    def __init__(self, model: Any, batch_tokens: int | None) -> None:
        self.architecture = Architecture(model)
        self.model: Any = model
        self.batch_size = BatchSize(batch_tokens, partial(input_device, model))
        self._tables: _embeddings.Tables | None = None
        self._keeps_logits = "logits_to_keep" in self.architecture.arguments
        self._cache_name = "cache" if "cache" in self.architecture.arguments else "past_key_values"
        self._gathers = True
        self._compiled: list[_compiled.CompiledCall] = []

    @property
    def _embedding_weight(self) -> torch.Tensor:
        return self.model.get_input_embeddings().weight

    @property
    def n_tokens(self) -> int:
        """The size of the vocabulary."""
        return len(self._embedding_weight)

    @property
    def device(self) -> torch.device:
        """Where the inputs go."""
        return input_device(self.model)

    @property
    def dtype(self) -> torch.dtype:
        """The type of the embeddings."""
        return self._embedding_weight.dtype

    @property
    def epsilon(self) -> float:
        """The relative rounding of a matrix product, with TF32 and autocast counted."""
        return _kernels.epsilon(self.dtype, self.device)

    @property
    def setup(self) -> Hashable:
        """What a user can change between calls, after which no earlier check holds."""
        kernels = self.architecture.attention, self.architecture.mask_obstacle
        return self.dtype, self.device, self.epsilon, kernels

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Take the model for this thread with dropout off, and give each module its mode back."""
        refuse_after_fork(self.device.type)
        with _LOCKS.setdefault(self.model.get_input_embeddings(), threading.RLock()):
            self._compiled = _compiled.compiled_calls(self.model)
            training = [module for module in self.model.modules() if module.training]
            try:
                for module in training:
                    module.training = False
                with torch.no_grad(), _kernels.CUDNN_ATTENTION.left_out(self.device):
                    yield
            finally:
                for module in training:
                    module.training = True

    def eager(self) -> AbstractContextManager[None]:
        """Run the model uncompiled, within `measuring`, so that it meets new hooks."""
        return _compiled.eager(self._compiled)

    def refuse_unfit(self, tokens: Sequence[int], positions: int) -> None:
        """Refuse tokens that the model does not have, or more positions than it has."""
        most = self.architecture.context_length
        if most is not None and positions > most:
            raise InputError(
                f"the prompt and its answer need {positions} positions, and the model's context "
                f"length is {most}; use fewer or shorter demonstrations"
            )
        if max(tokens) >= self.n_tokens:
            raise InputError(
                f"the tokenizer gave token {max(tokens)}, but the model's vocabulary has only "
                f"{self.n_tokens} tokens; use the tokenizer that belongs to this model"
            )

    def tensor(self, array: Any) -> torch.Tensor:
        """Return `array` on the model's device."""
        return torch.as_tensor(np.ascontiguousarray(array), device=self.device)

    def _forward(self, **inputs: Any) -> Any:
        try:
            return self.model(**inputs)
        except Exception as error:
            if is_out_of_memory(error) or isinstance(error, UntraceableError):
                raise
            raise FailedPassError(
                f"{self.architecture.name}'s forward pass failed with "
                f"{type(error).__name__}: {error}"
            ) from error

    @property
    def tables(self) -> _embeddings.Tables:
        """The model's embedding tables, found by watching one short pass."""
        if self._tables is None or self._tables.tokens[0] is not self.model.get_input_embeddings():
            tokens = self.tensor([[self.n_tokens // 4, self.n_tokens // 8]])
            inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
            with self.eager():
                self._tables = _embeddings.find_tables(
                    self.model, tokens, lambda: self._forward(**inputs, use_cache=False)
                )
        return self._tables

    def position_ids(self, batch: Batch) -> torch.Tensor:
        """Return the batch's positions: blended, unless a table of positions blends its rows."""
        positions = self.tensor(batch.positions)
        if not batch.moves or self.tables.positions is not None:
            return positions[0]
        wide = torch.promote_types(self.dtype, torch.float32)
        return _embeddings.blend(positions[..., None].to(wide), batch.position_t)[..., 0]

    def _inputs(self, batch: Batch) -> dict[str, Any]:
        inputs = {"input_ids": self.tensor(np.maximum(batch.tokens[0], 0))}
        if not batch.needs_mask:
            return inputs | {"attention_mask": self.tensor(batch.reach > 0).long()}
        masks = attention_masks(batch, self.architecture.local_layers, self.dtype, self.device)
        return inputs | {"position_ids": self.position_ids(batch), "attention_mask": masks}

    def _gathered_logits(
        self, rows: Sequence[Row], batch: Batch, inputs: dict[str, Any]
    ) -> Sequence[torch.Tensor] | None:
        """Run the head on the reads alone, or return None if this model does not allow that.

        `logits_to_keep` takes the same slots from every row, which in a large batch is all slots.
        """
        sizes, width = [len(row.reads) for row in rows], batch.t.shape[1]
        places = [np.repeat(np.arange(len(rows)), sizes), np.concatenate([r.reads for r in rows])]
        index = self.tensor(places)

        def gather(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
            hidden = arguments[0][:, -width:]  # after any virtual tokens
            return hidden[tuple(index.to(hidden.device))][None], *arguments[1:]

        head = self.model.get_output_embeddings()
        with suppress(FailedPassError), _embeddings.hooked(head.register_forward_pre_hook, gather):
            logits = self._forward(**inputs, use_cache=False).logits
            if logits.shape[:2] == (1, sum(sizes)):
                return logits[0].split(sizes)
        return None

    def _kept_logits(
        self, rows: Sequence[Row], batch: Batch, inputs: dict[str, Any]
    ) -> Iterator[torch.Tensor]:
        width, kept = batch.t.shape[1], np.unique(np.concatenate([row.reads for row in rows]))
        if self._keeps_logits and not self.architecture.virtual_tokens:
            # accelerate would move a tensor to the first GPU, and this indexes one on the last.
            inputs["logits_to_keep"] = kept
        logits = self._forward(**inputs, use_cache=False).logits
        if logits.shape[1] >= width:  # all of them, after those of any virtual tokens
            logits, kept = logits[:, -width:], np.arange(width)
        for row, values in zip(rows, logits, strict=True):
            places = np.searchsorted(kept, row.reads)
            if (np.diff(places) == 1).all():  # a slice is no copy, and logits are the largest array
                yield values[places[0] : places[-1] + 1]
            else:
                yield values[torch.as_tensor(places)]

    def _raw_logits(
        self, rows: Sequence[Row], edit: _embeddings.Edit | None
    ) -> Sequence[torch.Tensor]:
        batch = Batch(rows)
        inputs = self._inputs(batch)
        is_hooked = batch.blends_tokens or batch.moves or edit is not None
        with (
            _embeddings.blending(self.tables, batch, edit),
            self.eager() if is_hooked else nullcontext(),
        ):
            # A row alone never gathers, so the self-check compares the two ways. Nor does a
            # compiled model, which would skip the hook.
            tries = self._gathers and len(rows) > 1 and not self._compiled
            if tries and (gathered := self._gathered_logits(rows, batch, inputs)):
                return gathered
            kept = list(self._kept_logits(rows, batch, inputs))
        if tries:
            self._gathers = False
        return kept

    def logits(
        self, rows: Sequence[Row], edit: _embeddings.Edit | None = None
    ) -> Iterator[torch.Tensor]:
        """Run one pass, within `measuring`, and yield each row's logits at its reads."""
        return map(self._usable, self._raw_logits(rows, edit))

    def next_logits(self, tokens: torch.Tensor, cache: Any) -> tuple[torch.Tensor, Any]:
        """Return the logits after `tokens`, and a cache for the call with one token more."""
        name = self._cache_name
        inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        if cache is not None:
            inputs |= {"input_ids": tokens[:, -1:], name: cache}
        keep = {"logits_to_keep": 1} if self._keeps_logits else {}
        output = self._forward(**inputs, **keep, use_cache=True)
        return self._usable(output.logits[:, -1]), output.get(name)

    def cached_logits(
        self, tokens: Ints, positions: Ints, masks: Any, cache: Any, reads: Ints
    ) -> torch.Tensor:
        """Add slots to the cache of one masked row, and return the logits at some of them."""
        logits = self.logits_after(
            cache,
            input_ids=self.tensor(tokens[None]),
            position_ids=self.tensor(positions[None]),
            attention_mask=masks,
            **({"logits_to_keep": reads} if self._keeps_logits else {}),
        )[0]
        return self._usable(logits if self._keeps_logits else logits[torch.as_tensor(reads)])

    def logits_after(self, cache: Any, **inputs: Any) -> torch.Tensor:
        """Return the logits of a pass that reads `cache` and adds to it."""
        return self._forward(**inputs, **{self._cache_name: cache}, use_cache=True).logits

    def _refuse_unless(self, is_finite: Any) -> None:
        if not is_finite:
            raise FailedPassError(f"the model's logits are not finite in {self.dtype}; try float32")

    def _usable(self, logits: torch.Tensor) -> torch.Tensor:
        self._refuse_unless(logits.amax(dim=-1).isfinite().all())
        return _widened(logits)

    def batches(self, rows: Sequence[Row], share: float = 1.0) -> Iterator[list[int]]:
        """Group rows by length, to fill a share of a pass.

        The longest go first, so that a lack of memory shows early.
        """
        kinds = [(self.architecture.regime(row.span), row.needs_mask) for row in rows]
        batch: list[int] = []
        room, n_pads = share * self.batch_size.tokens, 0
        for index in sorted(range(len(rows)), key=lambda i: (kinds[i], len(rows[i])), reverse=True):
            if batch:
                width = len(rows[batch[0]])
                # A few much shorter rows cost less as padding than as a pass of their own.
                if len(rows[index]) < 0.75 * width - 4:
                    n_pads += width - len(rows[index])
                if (
                    width * (len(batch) + 1) > room
                    or n_pads > _SHARE_FOR_SHORT_ROWS * room
                    or kinds[index] != kinds[batch[0]]
                ):
                    yield batch
                    batch, n_pads = [], 0
            batch.append(index)
        if batch:
            yield batch

    def score(self, rows: Sequence[Row]) -> list[Scores]:
        """Score each row's targets in one pass, within `measuring`, and wait for it once."""
        sizes = [len(row.targets) for row in rows]
        targets = self.tensor(np.concatenate([row.targets for row in rows])).split(sizes)
        columns = []
        for logits, wanted in zip(self._raw_logits(rows, None), targets, strict=True):
            top, likeliest = logits.max(dim=-1)
            log_probs = token_log_probs(logits, wanted)
            is_greedy = likeliest == wanted.to(logits.device)
            columns.append(torch.stack([log_probs, is_greedy, top.isfinite(), likeliest]))
        table = torch.cat(columns, dim=1).cpu().double().numpy()
        self._refuse_unless(table[2].all())
        parts = np.split(table, np.cumsum(sizes[:-1]), axis=1)
        return [
            Scores(values, greedy.astype(bool), ids.astype(int)) for values, greedy, _, ids in parts
        ]


def _widened(logits: torch.Tensor) -> torch.Tensor:
    return logits.to(torch.promote_types(logits.dtype, torch.float32))


def token_log_probs(logits: torch.Tensor, targets: Ints | torch.Tensor) -> torch.Tensor:
    """Return the log-probability of each row's target token."""
    index = torch.as_tensor(targets, device=logits.device)[:, None]
    parts = zip(logits.split(_READS_PER_SOFTMAX), index.split(_READS_PER_SOFTMAX), strict=True)
    return torch.cat([_widened(part).log_softmax(dim=-1).gather(-1, i)[:, 0] for part, i in parts])
