"""What the zoo is held to: the manual's table, and plain forward passes on a few prompts."""

from pathlib import Path

import torch

import iclbounds as ib
from tests.tiny_models import CAPITALS, TEST, as_text, tokenizer

LONG = ib.Prompt([*CAPITALS, *TEST.demos, ("xyz", "qjk")], "Italy", "Rome", instruction="Capital:")
SWEEP = [LONG.first(n) for n in range(len(LONG.demos) + 1)]
EVEN = ib.Prompt(CAPITALS[:2], "ab", "qj"), ib.Prompt(CAPITALS[:2], "xz", "kxz")
UNEVEN = ib.Prompt(CAPITALS[:3], "ab", "Rome"), ib.Prompt(CAPITALS[:3], "xyzzy", "qj")


def documented():
    """Return the manual's table: for each model, whether it shares and why it refuses."""
    manual = (Path(__file__).parents[1] / "docs" / "real-models.md").read_text(encoding="utf-8")
    table = manual.partition("| Models | Shares")[2].partition("\n\n")[0].splitlines()[2:]
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in table]
    columns = ["shares", "even", "uneven", "pads"]
    return {
        name: dict(zip(columns, cells, strict=True))
        for names, *cells in rows
        for name in names.split(", ")
    }


def ids(text):
    return tokenizer()(text)["input_ids"]


def tokens(prompt):
    context, answer = as_text(prompt)
    return ids(context), ids(context + answer)[len(ids(context)) :]


def logits_of(model, fed):
    given = torch.tensor([fed], device=model.device)
    return model(input_ids=given, attention_mask=torch.ones_like(given))["logits"][0].float()


def plain(model, context, answer):
    log_probs = logits_of(model, context + answer[:-1])[-len(answer) :].log_softmax(-1)
    return log_probs[range(len(answer)), answer].sum()


def plain_gradient(model, prompt):
    """Return ln p, and the norm of its gradient in the embeddings of the instruction."""
    outputs = []

    def as_leaf(_module, _arguments, output):
        outputs.append(output.detach().requires_grad_())
        return outputs[-1].clone()

    with model.get_input_embeddings().register_forward_hook(as_leaf):
        total = plain(model, *tokens(prompt))
    (gradient,) = torch.autograd.grad(total, outputs)
    return total.item(), gradient[0, : len(ids(prompt.instruction))].double().norm().item()
