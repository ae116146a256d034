"""Forward passes through a transformer, in batches of bounded size."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from iclbounds.adapters._rows import ZERO_EMBEDDING, Row
from iclbounds.adapters._tokens import Encoded
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.errors import InputError

_Result = TypeVar("_Result")


class Scores(NamedTuple):
    """For each token asked about: its log-probability, and whether it is the likeliest."""

    log_probs: Floats
    greedy: NDArray[np.bool_]


def _batches(lengths: Sequence[int], batch_tokens: int) -> Iterator[list[int]]:
    """Group indices by length. The longest go first, so that a lack of memory shows early."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lambda i: -lengths[i]):
        if batch:
            width = lengths[batch[0]]
            if width * (len(batch) + 1) > batch_tokens or lengths[index] < 0.75 * width - 4:
                yield batch
                batch = []
        batch.append(index)
    if batch:
        yield batch


def _padded(arrays: Sequence[Any], fill: Any) -> NDArray[Any]:
    """Stack arrays, padding their last axis on the right."""
    arrays = [np.asarray(array) for array in arrays]
    width = max(array.shape[-1] for array in arrays)
    out = np.full((len(arrays), *arrays[0].shape[:-1], width), fill, dtype=arrays[0].dtype)
    for target, array in zip(out, arrays, strict=True):
        target[..., : array.shape[-1]] = array
    return out


class Network:
    """A causal language model, and what must be known of its architecture."""

    def __init__(self, model: Any, batch_tokens: int) -> None:
        if not all(hasattr(model, name) for name in ("config", "get_input_embeddings")):
            raise InputError(f"model must be a transformers model, got {type(model).__name__}")
        if model.config.is_encoder_decoder or model.get_output_embeddings() is None:
            raise InputError(f"model must be a causal language model, got {type(model).__name__}")
        self.model: Any = model
        self.batch_tokens = batch_tokens
        self._config = model.config.get_text_config()
        self.context_length: int | None = getattr(self._config, "max_position_embeddings", None)
        # Wrappers such as peft's pass the argument on without naming it.
        inner = model.get_base_model() if hasattr(model, "get_base_model") else model
        arguments = inspect.signature(inner.forward).parameters
        self._keeps_logits = "logits_to_keep" in arguments
        self._cache_name = "cache" if "cache" in arguments else "past_key_values"  # renamed in 5.x
        self._position_table = self._find_position_table()

    def _find_position_table(self) -> Any:
        for name, module in self.model.named_modules():
            leaf = name.rpartition(".")[2]
            if isinstance(module, torch.nn.Embedding) and (leaf == "wpe" or "position" in leaf):
                return module
        return None

    @property
    def _embedding_weight(self) -> torch.Tensor:
        return self.model.get_input_embeddings().weight

    @property
    def device(self) -> torch.device:
        """Where the inputs go."""
        device = self._embedding_weight.device
        return torch.device("cpu") if device.type == "meta" else device  # offloaded weights

    @property
    def dtype(self) -> torch.dtype:
        """The type of the embeddings."""
        return self._embedding_weight.dtype

    @property
    def epsilon(self) -> float:
        """The relative rounding of a matrix product, with TF32 and autocast counted."""
        dtype, device = self.dtype, self.device.type
        if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
            dtype = torch.get_autocast_dtype(device)
        if dtype == torch.float32 and device == "cuda":
            matmul = torch.backends.cuda.matmul
            if getattr(matmul, "fp32_precision", None) == "tf32" or matmul.allow_tf32:
                dtype = torch.float16  # as many digits as TF32
        return torch.finfo(dtype).eps

    @contextmanager
    def measuring(self, *, gradients: bool = False) -> Iterator[None]:
        """Turn dropout off, and afterwards give each module the mode that it had."""
        training = [module for module in self.model.modules() if module.training]
        try:
            for module in training:
                module.training = False
            with torch.set_grad_enabled(gradients):
                yield
        finally:
            for module in training:
                module.training = True

    def within_memory(self, work: Callable[[], _Result]) -> _Result:
        """Run `work`, and halve the batch for good each time that the GPU runs out of memory."""
        while True:
            try:
                return work()
            except RuntimeError as error:
                if not is_out_of_memory(error) or self.batch_tokens == 1:
                    raise
            self.batch_tokens //= 2

    def refuse_unfit(self, tokens: Sequence[int], positions: int) -> None:
        """Refuse tokens that the model does not have, or more positions than it has."""
        if self.context_length is not None and positions > self.context_length:
            raise InputError(
                f"the prompt and its answer need {positions} positions, and the model's context "
                f"length is {self.context_length}; use fewer or shorter demonstrations"
            )
        known = len(self._embedding_weight)
        if max(tokens) >= known:
            raise InputError(
                f"the tokenizer gave token {max(tokens)}, and the model has {known} tokens; "
                "they do not belong together"
            )

    def tensor(self, array: Any, dtype: torch.dtype | None = None) -> torch.Tensor:
        """Return `array` on the model's device."""
        return torch.as_tensor(np.ascontiguousarray(array), dtype=dtype).to(self.device)

    def embed(self, tokens: Any) -> torch.Tensor:
        """Return the embeddings, through the module, since some models scale them there."""
        embeddings = self.model.get_input_embeddings()(self.tensor(np.maximum(tokens, 0)))
        return embeddings * self.tensor(np.asarray(tokens) != ZERO_EMBEDDING)[..., None]

    def logits(self, inputs: dict[str, Any], reads: Sequence[Ints]) -> Iterator[torch.Tensor]:
        """Run one pass, and yield for each row its logits at the slots in `reads`."""
        kept = np.unique(np.concatenate(reads))
        if self._keeps_logits:
            # On the CPU an index works on any device, and the head may be on another GPU.
            output = self.model(**inputs, use_cache=False, logits_to_keep=torch.as_tensor(kept))
        else:
            output = self.model(**inputs, use_cache=False)
        for row, slots in zip(output.logits, reads, strict=True):
            picked = row[
                torch.as_tensor(np.searchsorted(kept, slots) if self._keeps_logits else slots)
            ]
            yield self._usable(picked)

    def next_logits(self, tokens: torch.Tensor, cache: Any) -> tuple[torch.Tensor, Any]:
        """Return the logits after `tokens`, and a cache for the call with one token more."""
        inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        if cache is not None:
            inputs |= {"input_ids": tokens[:, -1:], self._cache_name: cache}
        keep = {"logits_to_keep": 1} if self._keeps_logits else {}
        output = self.model(**inputs, **keep, use_cache=True)
        return self._usable(output.logits[:, -1]), output.get(self._cache_name)

    def _usable(self, logits: torch.Tensor) -> torch.Tensor:
        if not logits.amax(dim=-1).isfinite().all():
            raise InputError(f"the model's logits are not finite in {self.dtype}; try float32")
        return logits.to(torch.promote_types(logits.dtype, torch.float32))

    def _run(
        self,
        reads: Sequence[Ints],
        targets: Sequence[Any],
        lengths: Sequence[int],
        inputs: Callable[[list[int]], dict[str, Any]],
    ) -> list[Scores]:
        scores: dict[int, Scores] = {}
        with self.measuring():
            for batch in _batches(lengths, self.batch_tokens):
                rows = self.logits(inputs(batch), [reads[i] for i in batch])
                for index, logits in zip(batch, rows, strict=True):
                    scores[index] = _score(logits, targets[index])
        return [scores[index] for index in range(len(lengths))]

    def plain_inputs(self, sequences: Sequence[Sequence[int]]) -> dict[str, Any]:
        """Return a batch padded on the right, where padding shifts no position."""
        return {
            "input_ids": self.tensor(_padded(sequences, 0)),
            "attention_mask": self.tensor(_padded([[1] * len(each) for each in sequences], 0)),
        }

    def run_plain(self, prompts: Sequence[Encoded]) -> list[Scores]:
        """Score each answer by an ordinary forward pass."""
        fed = [prompt.tokens[:-1] for prompt in prompts]
        return self.within_memory(
            lambda: self._run(
                [np.arange(len(p.context) - 1, len(p.tokens) - 1) for p in prompts],
                [prompt.answer for prompt in prompts],
                [len(tokens) for tokens in fed],
                lambda batch: self.plain_inputs([fed[i] for i in batch]),
            )
        )

    def run_rows(self, rows: Sequence[Row]) -> list[Scores]:
        """Score the targets of each row, with blended embeddings and a tree-shaped mask."""
        return self._run(
            [row.reads for row in rows],
            [row.targets for row in rows],
            [len(row) for row in rows],
            lambda batch: self._row_inputs([rows[i] for i in batch]),
        )

    def _row_inputs(self, rows: Sequence[Row]) -> dict[str, Any]:
        tokens = _padded([row.slots.tokens for row in rows], 0).swapaxes(0, 1)
        positions = _padded([row.slots.positions for row in rows], 0).swapaxes(0, 1)
        present = _padded([row.slots.present for row in rows], True).swapaxes(0, 1)
        t = _padded([row.t for row in rows], 0)
        reach = _padded([row.reach for row in rows], 0)

        wide = torch.promote_types(self.dtype, torch.float32)
        share = self.tensor(t, wide)[..., None]

        def blend(ends: torch.Tensor) -> torch.Tensor:
            return torch.lerp(ends[0].to(wide), ends[1].to(wide), share)

        embeddings = blend(self.embed(tokens))
        position_ids = self.tensor(positions[0])
        if (positions[0] != positions[1]).any():
            if self._position_table is None:
                position_ids = blend(self.tensor(positions)[..., None])[..., 0]
            else:  # the model adds the anchor's row itself, so add the rest of the blend
                table = self._position_table
                learned = table.weight[self.tensor(positions + getattr(table, "offset", 0))]
                embeddings = embeddings + (blend(learned) - learned[0])
        return {
            "inputs_embeds": embeddings.to(self.dtype),
            "position_ids": position_ids,
            "attention_mask": self._masks(t, present, positions, reach),
        }

    def _masks(self, t: Floats, present: Any, positions: Ints, reach: Ints) -> Any:
        """Return the additive 4D mask, or one for each kind of layer.

        A model takes a 4D mask as it is, so its sliding window has to be put in here.
        """
        slot = self.tensor(np.arange(t.shape[1]))
        in_tree = (slot[:, None] >= slot) & (slot[:, None] < self.tensor(reach)[:, None, :])
        wide = torch.promote_types(self.dtype, torch.float32)
        weights = self.tensor(np.array([1 - t, t]) * present, wide)[:, :, None, :]

        def mask(window: int | None) -> torch.Tensor:
            if window is None:
                weight = weights.sum(dim=0) * in_tree
            else:
                at = self.tensor(positions)
                seen = self.tensor(present)[:, :, None, :] & (
                    at[..., None] - window < at[:, :, None]
                )
                share = self.tensor(t, wide)[..., None]
                weight = ((1 - share) * seen[0] + share * seen[1]) * in_tree
            weight.diagonal(dim1=1, dim2=2).fill_(1)
            return weight.log_().clamp_(min=torch.finfo(self.dtype).min).to(self.dtype)[:, None]

        window = getattr(self._config, "sliding_window", None)
        kinds = set(getattr(self._config, "layer_types", None) or ["sliding_attention"])
        if not window or positions.max() < window or "sliding_attention" not in kinds:
            return mask(None)
        if kinds == {"sliding_attention"}:
            return mask(window)
        return {"full_attention": mask(None), "sliding_attention": mask(window)}


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether a GPU ran out of memory; MPS says so only in its message."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


def token_log_probs(logits: torch.Tensor, targets: Any) -> torch.Tensor:
    """Return the log-probability of each row's target token."""
    index = torch.as_tensor(np.asarray(targets), device=logits.device)
    return logits.log_softmax(dim=-1).gather(-1, index[:, None])[:, 0]


def _score(logits: torch.Tensor, targets: Any) -> Scores:
    log_probs = token_log_probs(logits, targets).cpu().double().numpy()
    return Scores(log_probs, logits.argmax(dim=-1).cpu().numpy() == np.asarray(targets))
