"""Real servers on 127.0.0.1, with a float32 GGUF file made from a Llama-shaped checkpoint."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

MODEL = "HuggingFaceTB/SmolLM2-135M"


def write_gguf(file, model, tokenizer, pre_tokenizer):
    gguf = pytest.importorskip("gguf")
    config, writer = model.config, gguf.GGUFWriter(file, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    kinds = dict.fromkeys(range(config.vocab_size), gguf.TokenType.NORMAL)
    kinds |= dict.fromkeys(tokenizer.added_tokens_decoder, gguf.TokenType.CONTROL)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(kinds)))
    writer.add_token_types(list(kinds.values()))
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weight = parameter.detach().numpy()
        if "q_proj" in name or "k_proj" in name:
            # transformers rotates the two halves of a head, and llama.cpp its neighbouring rows.
            halves = weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def llama_server():
    found = shutil.which("llama-server", path=Path(os.environ.get("LLAMA_PREFIX", "."), "bin"))
    if not (found := found or shutil.which("llama-server")):
        pytest.skip("needs llama-server; scripts/install_servers.sh installs it")
    return [found, "-ctk", "f32", "-ctv", "f32", "--threads", "1"]


def llama_cpp_python():
    python = Path(os.environ.get("LLAMA_PREFIX", "."), "bin", "python")
    if not python.exists():
        pytest.skip("needs llama-cpp-python; scripts/install_servers.sh installs it")
    return [python, "-m", "llama_cpp.server", "--n_threads", "1", "--n_threads_batch", "1"]


@contextmanager
def running(command, model, *more):
    """Start a server, and yield its URL once it answers."""
    port = free_port()
    where = ["--model", model, "--host", "127.0.0.1", "--port", port]
    url, deadline = f"http://127.0.0.1:{port}/v1", time.monotonic() + 120
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([str(part) for part in (*command, *where, *more)], **quiet) as process:
        try:
            while not _answers(url):
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.1)
            yield url
        finally:
            process.kill()


def _answers(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/models"):
            return True
    except OSError:
        return False
