"""A stand-in for vLLM's completions, with the replies of its version 0.35, on a tiny real model."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch

from tests.tiny_models import tiny_model, tokenizer


class StandIn:
    """Override `reply` or `completion` to make it misbehave."""

    has_tokenize = True
    location = ""

    def __init__(self, model=None, tokenize=None):
        self.model, self.tokenizer = model or tiny_model("llama"), tokenize or tokenizer()
        self.headers, self.lock = set(), threading.Lock()

    def ids(self, prompt):
        return self.tokenizer(prompt)["input_ids"] if isinstance(prompt, str) else prompt

    def values(self, logits):
        """Return what is reported as log-probabilities."""
        return logits.log_softmax(-1)

    def pick(self, values, written, body):
        """Return the next token."""
        return int(values.argmax())

    def token_text(self, token):
        return self.tokenizer.decode(token)

    def reply(self, path, body):
        if path == "/v1/models":
            return 200, {"data": [{"id": "tiny", "owned_by": "vllm", "max_model_len": 256}]}
        with self.lock:
            if path == "/tokenize" and self.has_tokenize:
                return 200, {"tokens": self.ids(body["prompt"])}
            if path == "/detokenize" and self.has_tokenize:
                return 200, {"prompt": self.tokenizer.decode(body["tokens"])}
            if path == "/v1/completions":
                return 200, self.completion(self.ids(body["prompt"]), body)
        return 404, {"detail": "Not Found"}

    def completion(self, prompt, body):
        ids = list(prompt)
        for _ in range(body["max_tokens"]):
            with torch.no_grad():
                table = self.values(self.model(torch.tensor([ids])).logits[0])
            ids.append(self.pick(table[-1], ids[len(prompt) :], body))
        shown = range(0 if body.get("echo") else len(prompt), len(ids))
        by_id, logprobs = body.get("return_tokens_as_token_ids"), None
        name = "token_id:{}".format if by_id else self.token_text
        if "logprobs" in body:

            def top(i):
                listed = [ids[i], *table[i - 1].topk(body["logprobs"]).indices.tolist()]
                return {name(each): float(table[i - 1, each]) for each in dict.fromkeys(listed)}

            logprobs = {
                "tokens": [name(ids[i]) for i in shown],
                "token_logprobs": [float(table[i - 1, ids[i]]) if i else None for i in shown],
                "top_logprobs": [top(i) if i else None for i in shown],
            }
        text = self.tokenizer.decode([ids[i] for i in shown])
        choice = {"index": 0, "text": text, "logprobs": logprobs, "finish_reason": "length"}
        usage = {"prompt_tokens": len(prompt), "completion_tokens": body["max_tokens"]}
        return {"choices": [choice], "usage": usage}


@contextmanager
def serving(stand_in):
    """Yield the URL of a server on 127.0.0.1."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            stand_in.headers.update((name.title(), value) for name, value in self.headers.items())
            status, reply = stand_in.reply(self.path, json.loads(body or "{}"))
            data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.send_header("Retry-After-Ms", "1")
            self.send_header("Location", stand_in.location)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
