"""A small causal transformer over batches of prompts, and its training loop."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

import iclbounds as ib


class Block(nn.Module):
    """Causal attention and an MLP, each after a layer norm."""

    def __init__(self, width: int, n_heads: int = 4) -> None:
        super().__init__()
        self.n_heads = n_heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        """Map (prompts, positions, width) to the same shape."""
        q, k, v = self.qkv(hidden).unflatten(-1, (3, self.n_heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        hidden = hidden + self.mix(attended.transpose(1, 2).flatten(2))
        return hidden + self.mlp(hidden)


class Transformer(nn.Module):
    """One token a position, made by `embed` from the query and the demonstration before it."""

    def __init__(self, n_demos: int, n_outputs: int, width: int, n_layers: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(0.1 * torch.randn(n_demos + 1, width))
        self.blocks = nn.Sequential(*(Block(width) for _ in range(n_layers)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, n_outputs))

    def from_embeddings(self, tokens: torch.Tensor) -> torch.Tensor:
        """Return the logits, or the mean, at each position."""
        return self.head(self.blocks(tokens + self.positions[: tokens.shape[1]]))


class TableTransformer(Transformer):
    """For a `TaskModel`. The instruction stands where the first token has no demonstration."""

    def __init__(self, model: ib.TaskModel, n_demos: int, width: int = 48, n_layers: int = 2):
        _, n_inputs, self.n_outputs = model.outputs.shape
        super().__init__(n_demos, self.n_outputs, width, n_layers)
        self.queries = nn.Embedding(n_inputs, width)
        self.pairs = nn.Embedding(n_inputs * self.n_outputs, width)
        self.instructions = nn.Embedding(len(model.instruction_labels), width)

    def embed(self, batch: ib.PromptBatch) -> torch.Tensor:
        """Return the tokens."""
        x, y, i = map(torch.from_numpy, (batch.inputs, batch.outputs, batch.instructions))
        pairs = self.pairs(x * self.n_outputs + y)[:, :-1]
        return self.queries(x) + torch.cat([self.instructions(i)[:, None], pairs], dim=1)

    def forward(self, batch: ib.PromptBatch) -> torch.Tensor:
        """Return each output's probability."""
        return self.from_embeddings(self.embed(batch)).softmax(dim=-1)

    def loss(self, batch: ib.PromptBatch) -> torch.Tensor:
        """Return the mean log loss."""
        logits = self.from_embeddings(self.embed(batch))
        return functional.cross_entropy(logits.mT, torch.from_numpy(batch.outputs))


class FormatTransformer(TableTransformer):
    """For a `TaskModel` in all six formats. Each token has its position's instruction, if any.

    The predictor counts a repeated instruction once and varying ones each time, so the network is
    told the layout too: single, repeated or varying. It is not told whether they are correct.
    """

    def __init__(self, model: ib.TaskModel, n_demos: int, width: int = 48, n_layers: int = 2):
        super().__init__(model, n_demos, width, n_layers)
        self.layouts = nn.Embedding(3, width)

    def embed(self, batch: ib.PromptBatch) -> torch.Tensor:
        """Return the tokens."""
        x, y, i = map(torch.from_numpy, (batch.inputs, batch.outputs, batch.instructions))
        pairs = functional.pad(self.pairs(x * self.n_outputs + y), (0, 0, 1, -1))
        shown = self.instructions(i.reshape(len(i), -1))
        shown = functional.pad(shown, (0, 0, 0, x.shape[1] - shown.shape[1]))
        layout = ((batch.prompt_format or 1) - 1) // 2
        return self.queries(x) + pairs + shown + self.layouts.weight[layout]


class LineTransformer(Transformer):
    """For regression in `dim` dimensions."""

    def __init__(self, dim: int, n_demos: int, width: int = 48, n_layers: int = 3) -> None:
        super().__init__(n_demos, 1, width, n_layers)
        self.tokens = nn.Linear(2 * dim + 1, width)

    def forward(self, batch: ib.PromptBatch) -> torch.Tensor:
        """Return the output's mean."""
        x, y = (torch.from_numpy(each).float() for each in (batch.inputs, batch.outputs))
        before = functional.pad(torch.cat([x, y[..., None]], dim=-1), (0, 0, 1, -1))
        return self.from_embeddings(self.tokens(torch.cat([x, before], dim=-1)))[..., 0]

    def loss(self, batch: ib.PromptBatch) -> torch.Tensor:
        """Return the mean squared error."""
        return functional.mse_loss(self(batch), torch.from_numpy(batch.outputs).float())


def train(network: nn.Module, draw: Callable[[], ib.PromptBatch], n_steps: int) -> None:
    """Train on a fresh batch at each step, and leave the network frozen."""
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, n_steps, pct_start=0.1)
    for _ in range(n_steps):
        optimizer.zero_grad()
        network.loss(draw()).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    network.eval().requires_grad_(False)
