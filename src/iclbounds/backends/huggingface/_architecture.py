"""What a model's class and configuration say about the passes that it can take."""

import inspect
from typing import Any

import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from iclbounds.core.errors import InputError, MissingExtraError

_CONTEXT_LENGTHS = ("max_position_embeddings", "max_seq_len", "max_target_positions")


def check_transformers() -> None:
    """Refuse another major version, which reads masks, positions and dtypes in another way."""
    if not transformers.__version__.startswith("5."):
        raise MissingExtraError(
            f"this needs transformers 5, and {transformers.__version__} is installed. "
            'Run: pip install "transformers>=5.7,<6"'
        )


def refuse_encoder(config: Any) -> None:
    """Refuse BERT and its kin, which load as causal models and then read their own answer."""
    decodes = getattr(config, "is_decoder", False) or getattr(config, "causal", False)
    if config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not decodes:
        raise InputError(f"{config.model_type} is not a causal architecture")


class Architecture:
    """Facts that a small trial cannot find, because they show only in long rows or kill CUDA."""

    def __init__(self, model: Any) -> None:
        check_transformers()
        if not all(hasattr(model, name) for name in ("config", "get_input_embeddings")):
            raise InputError(f"model must be a transformers model, got {type(model).__name__}")
        self._model = model
        # Wrappers, such as peft's and torch.compile's, pass arguments on without naming them.
        inner = getattr(model, "_orig_mod", model)
        inner = inner.get_base_model() if hasattr(inner, "get_base_model") else inner
        self.name = type(inner).__name__
        if model.config.is_encoder_decoder or model.get_output_embeddings() is None:
            raise InputError(f"model must be a causal language model, got {self.name}")
        refuse_encoder(model.config)
        self._config = model.config.get_text_config()
        self.arguments = set(inspect.signature(inner.forward).parameters)
        self.is_recurrent = bool(getattr(inner, "_is_stateful", False)) or any(
            kind in ("linear_attention", "conv", "mamba") for kind in self._layer_types
        )

    def _setting(self, name: str) -> Any:
        return getattr(self._config, name, None)

    @property
    def _layer_types(self) -> set[str]:
        return set(self._setting("layer_types") or ())

    @property
    def _adapter(self) -> Any:
        return getattr(self._model, "active_peft_config", None)

    @property
    def attention(self) -> str:
        """The name of the attention kernel."""
        return str(self._setting("_attn_implementation"))

    @property
    def virtual_tokens(self) -> int:
        """How many positions PEFT's prompt or prefix tuning takes before the prompt."""
        return getattr(self._adapter, "num_virtual_tokens", None) or 0

    @property
    def adapts_by_token(self) -> bool:
        """Whether an adapter looks for tokens in the row, as activated LoRA does."""
        return bool(getattr(self._adapter, "alora_invocation_tokens", None))

    @property
    def context_length(self) -> int | None:
        """The most positions that a prompt and its answer may take."""
        lengths = (self._setting(name) for name in _CONTEXT_LENGTHS)
        return next((n - self.virtual_tokens for n in lengths if n and n > 0), None)

    @property
    def frequency_limits(self) -> list[int]:
        """The lengths past which a whole batch gets other rotary frequencies (Phi-3's longrope)."""
        parameters = self._setting("rope_parameters") or {}
        return [
            each["original_max_position_embeddings"] - self.virtual_tokens
            for each in (parameters, *parameters.values())
            if isinstance(each, dict) and each.get("rope_type") == "longrope"
        ]

    def regime(self, positions: int) -> int:
        """Return a label that is equal for lengths that may share a pass."""
        return sum(positions > limit for limit in self.frequency_limits)

    @property
    def local_layers(self) -> dict[str, int | None]:
        """Each kind of attention layer, with the size of its window or chunk if it has one."""
        sizes = {
            "sliding_attention": self._setting("sliding_window"),
            "chunked_attention": self._setting("attention_chunk_size"),
        }
        kinds = self._layer_types or {"sliding_attention"}
        return {kind: sizes.get(kind) or None for kind in sorted(kinds)}

    @property
    def slot_limit(self) -> int | None:
        """The longest masked row, where layers count places in the row and not positions."""
        if "local" in (self._setting("attention_layers") or ()):  # GPT-Neo
            return int(self._setting("window_size"))
        if self._setting("attn_temperature_tuning") and not all(self._setting("no_rope_layers")):
            return int(self._setting("floor_scale")) - 1  # Llama 4
        return None

    @property
    def mask_obstacle(self) -> str | None:
        """Why the model must never be given a mask and positions of ours, if it must not."""
        if "flash" in self.attention or "paged" in self.attention:
            return (
                f"{self.attention} does not accept a 4D attention mask; load the model with "
                "attn_implementation='sdpa'"
            )
        if self.virtual_tokens:
            return "PEFT's virtual tokens replace the attention mask and the position ids"
        if self.adapts_by_token:
            return "its adapter is switched on by tokens anywhere in the sequence"
        if self._config.model_type in ("bloom", "mpt") or self._setting("alibi"):
            return (
                "ALiBi measures distance by index in the sequence, which counts masked tokens too"
            )
        return None
