"""Tiny models of many architectures, built from configs, and what each is expected to do."""

import peft
import torch
import transformers

from tests.tiny_models import tokenizer

SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 256,
    "initializer_range": 0.2,
    "tie_word_embeddings": False,
    **dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], 0),
}
ROPE_LIMIT = 32
_WINDOW = {"sliding_window": 12}
_MIXED = {**_WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
_LOCAL_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
_PER_LAYER = {
    **_MIXED,
    "vocab_size_per_layer_input": len(tokenizer()),
    "hidden_size_per_layer_input": 8,
    "num_kv_shared_layers": 0,
}
_DELTA_NET = {
    "layer_types": ["linear_attention", "full_attention"],
    **dict.fromkeys(["linear_key_head_dim", "linear_value_head_dim"], 8),
    **dict.fromkeys(["linear_num_key_heads", "linear_num_value_heads"], 2),
}
_LLAMA_3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
_LONGROPE = {
    "rope_type": "longrope",
    "short_factor": [1.0] * 4,
    "long_factor": [1.0, 3.0, 9.0, 27.0],
}
_LLAMA_4 = {**_LOCAL_EXPERTS, "intermediate_size_mlp": 64, "no_rope_layers": [1, 0]}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "image_size": 16}

# Name: (model_type, settings). None removes a setting that the config computes.
CONFIGS = {
    "GPT-2": ("gpt2", {}),
    "OPT": ("opt", {"ffn_dim": 64, "word_embed_proj_dim": 16, "init_std": 0.2}),
    "GPT-NeoX (Pythia)": ("gpt_neox", {}),
    "Llama 3": (
        "llama",
        {
            "rope_parameters": {
                "rope_type": "llama3",
                **_LLAMA_3,
                "original_max_position_embeddings": 16,
            }
        },
    ),
    "Qwen 2": ("qwen2", {}),
    "Qwen 3": ("qwen3", {}),
    "Qwen 3 MoE": ("qwen3_moe", _EXPERTS),
    "Mixtral": ("mixtral", _LOCAL_EXPERTS),
    "OLMoE": ("olmoe", _EXPERTS),
    "Mistral": ("mistral", _WINDOW),
    "Gemma": ("gemma", {}),
    "Gemma 2": ("gemma2", _MIXED),
    "Gemma 3": ("gemma3_text", _MIXED),
    "Gemma 3 with vision": ("gemma3", _MIXED),
    "Gemma 3n": (
        "gemma3n_text",
        {**_PER_LAYER, "laurel_rank": 4, "activation_sparsity_pattern": [0.0] * 2},
    ),
    "Gemma 4": ("gemma4_text", {**_PER_LAYER, "global_head_dim": 8}),
    "GPT-OSS": ("gpt_oss", {**_MIXED, **_LOCAL_EXPERTS}),
    "Llama 4 (chunked)": ("llama4_text", {**_LLAMA_4, "attention_chunk_size": 12}),
    "Phi-3 (longrope)": (
        "phi3",
        {"original_max_position_embeddings": ROPE_LIMIT, "rope_parameters": _LONGROPE},
    ),
    "GPT-Neo (local)": (
        "gpt_neo",
        {"attention_types": [[["global", "local"], 1]], "window_size": 16},
    ),
    "GPT-J": ("gptj", {"rotary_dim": 4}),
    "XGLM": ("xglm", {"ffn_dim": 64, "init_std": 0.2}),
    "BLOOM (ALiBi)": ("bloom", {}),
    "MPT (ALiBi)": ("mpt", {}),
    "Falcon (ALiBi)": ("falcon", {"alibi": True, "head_dim": None}),
    "Mamba": ("mamba", {"state_size": 4}),
    "Mamba 2": ("mamba2", {"num_heads": 8, "state_size": 4, "n_groups": 1, "chunk_size": 8}),
    "Jamba": (
        "jamba",
        {**_EXPERTS, "attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    ),
    "LFM2": ("lfm2", {"layer_types": ["conv", "full_attention"]}),
    "Qwen3-Next": ("qwen3_next", {**_DELTA_NET, **_EXPERTS, "shared_expert_intermediate_size": 16}),
    "Qwen 3.5": ("qwen3_5_text", _DELTA_NET),
}

_TASK = {"task_type": "CAUSAL_LM"}
_LORA = {**_TASK, "target_modules": ["q_proj", "v_proj"], "init_lora_weights": False}
_VIRTUAL = {**_TASK, "num_virtual_tokens": 3}
ADAPTERS = {
    "LoRA": lambda: peft.LoraConfig(**_LORA),
    "DoRA": lambda: peft.LoraConfig(**_LORA, use_dora=True),
    "IA3": lambda: peft.IA3Config(**_TASK, init_ia3_weights=False),
    "Activated LoRA": lambda: peft.LoraConfig(
        **_LORA, alora_invocation_tokens=tokenizer()(" ->")["input_ids"]
    ),
    "Prompt tuning": lambda: peft.PromptTuningConfig(**_VIRTUAL),
    "P-tuning": lambda: peft.PromptEncoderConfig(**_VIRTUAL, encoder_hidden_size=16),
    "Prefix tuning": lambda: peft.PrefixTuningConfig(**_VIRTUAL),
}
NAMES = [*CONFIGS, *ADAPTERS]


def from_config(model_type, changes):
    settings = {**SIZES, "vocab_size": len(tokenizer()), **changes}
    settings = {key: value for key, value in settings.items() if value is not None}
    if model_type == "gemma3":
        vision = {**_VISION, "num_attention_heads": 2, "patch_size": 8}
        settings = {"text_config": settings, "vision_config": vision, "mm_tokens_per_image": 4}
        settings |= {"tie_word_embeddings": False, "initializer_range": 0.2}
    config = transformers.AutoConfig.for_model(model_type, **settings)
    return transformers.AutoModelForCausalLM.from_config(config)


def build(name, dtype=torch.float32, seed=0):
    torch.manual_seed(seed)
    if name in ADAPTERS:
        model = peft.get_peft_model(from_config("llama", {}), ADAPTERS[name]())
    else:
        model = from_config(*CONFIGS[name])
    return model.to(dtype).eval()
