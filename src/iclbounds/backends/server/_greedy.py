"""What a request must say for plain greedy decoding. What it leaves out, the server chooses."""

from typing import Any

_OPENAI = {"temperature": 0, "presence_penalty": 0, "frequency_penalty": 0}

_BY_OWNER: dict[str, dict[str, Any]] = {
    # At temperature 0, vLLM sets its own top_k, top_p and min_p aside.
    "vllm": {"repetition_penalty": 1.0},
    "llamacpp": {
        "samplers": ["temperature"],  # no DRY, XTC or typical sampling, which drop the likeliest
        "repeat_penalty": 1.0,
        "dynatemp_range": 0,
        "mirostat": 0,
        "logit_bias": {},
        "ignore_eos": False,
        "grammar": "",
        "stop": ["\uffff"],  # no character; an empty list would bring back the server's own
        "n_cache_reuse": 0,  # it reuses text that was read after another prefix
    },
}


def greedy_settings(owner: str) -> dict[str, Any]:
    """Return the settings for a server, by its `owned_by`. Others may refuse unknown names."""
    return _OPENAI | _BY_OWNER.get(owner, {})
