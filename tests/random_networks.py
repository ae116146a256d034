"""Random transformers as functions of their embeddings, and their true slopes along a path."""

import numpy as np
import torch
from torch.nn import functional

ACTIVATIONS = [
    functional.gelu,
    lambda x: functional.gelu(x, approximate="tanh"),
    functional.silu,
    torch.tanh,
]
READINGS = [
    lambda logits: 1 - logits.softmax(-1)[..., 0],
    lambda logits: -logits.log_softmax(-1)[..., 0],
    lambda logits: logits.softmax(-1)[..., 1],
]


class Transformer(torch.nn.Module):
    """Maps (..., tokens, width) to a loss. `sharpness` scales the attention's scores."""

    def __init__(
        self, width=48, n_layers=2, *, gain=1.0, sharpness=1.0, head_gain=1.0, variant=0, eps=1e-5
    ):
        super().__init__()

        def linear(n_in, n_out, scale=gain):
            layer = torch.nn.Linear(n_in, n_out)
            torch.nn.init.normal_(layer.weight, std=scale / n_in**0.5)
            return layer

        norm = torch.nn.RMSNorm if variant // 4 % 2 else torch.nn.LayerNorm
        self.activation, self.reading = ACTIVATIONS[variant % 4], READINGS[variant % 3]
        self.sharpness, self.is_rotary = sharpness, variant // 8 % 2
        sizes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
        self.layers = torch.nn.ModuleList(
            torch.nn.ModuleList([norm(width, eps), norm(width, eps), *(linear(*s) for s in sizes)])
            for _ in range(n_layers)
        )
        self.norm, self.head = norm(width, eps), linear(width, 5, head_gain)
        self.double().requires_grad_(False)

    def rotated(self, x):
        half = x.shape[-1] // 2
        positions, rates = (torch.arange(n).to(x) for n in (x.shape[-2], half))
        angles = positions[:, None] / 10**rates
        a, b = x[..., :half], x[..., half:]
        return torch.cat(
            [a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()], -1
        )

    def forward(self, x):
        later = torch.ones(x.shape[-2], x.shape[-2], dtype=torch.bool, device=x.device).triu(1)
        for first, second, qkv, mix, up, down in self.layers:
            q, k, v = (
                part.unflatten(-1, (2, -1)).transpose(-2, -3) for part in qkv(first(x)).chunk(3, -1)
            )
            if self.is_rotary:
                q, k = self.rotated(q), self.rotated(k)
            scores = (q @ k.mT * self.sharpness / q.shape[-1] ** 0.5).masked_fill(later, -torch.inf)
            x = x + mix((scores.softmax(-1) @ v).transpose(-2, -3).flatten(-2))
            x = x + down(self.activation(up(second(x))))
        return self.reading(self.head(self.norm(x[..., -1, :])))


def ends(n_tokens, width, *, near_zero=None):
    """Return two prompts. With `near_zero`, the last token passes that near to 0 on the way."""
    start, end = torch.randn(2, n_tokens, width, dtype=torch.float64)
    if near_zero is not None:
        end[-1] = -start[-1] * (0.3 + 2 * torch.rand(())) + near_zero * end[-1]
    return start, end


def hard_case(seed):
    """Return a small network and a path, with large weights, flat stretches or saturation."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)

    def sometimes(low, high):
        return 10 ** rng.uniform(low, high) if rng.random() < 0.4 else 1.0

    width, n_tokens = 4 * int(rng.integers(1, 4)), int(rng.integers(1, 6))
    network = Transformer(
        width,
        int(rng.integers(1, 3)),
        gain=sometimes(-2, 0.8),
        sharpness=sometimes(0, 2),
        head_gain=sometimes(-3, 2.5),
        variant=int(rng.integers(48)),
        eps=10 ** rng.uniform(-10, -4),
    )
    near_zero = 10 ** rng.uniform(-5, -1) if rng.random() < 0.25 else None
    start, end = ends(n_tokens, width, near_zero=near_zero)
    return network, start, torch.lerp(start, end, sometimes(-6, 0.5))


KINKED = [
    functional.relu,
    functional.elu,
    lambda x: functional.leaky_relu(x, 0.2),
    lambda x: x.abs() - x.clamp(-0.5, 0.25),
    lambda x: x - x.amax(-1, keepdim=True) + torch.minimum(x, x.flip(-1)),
    lambda x: x.relu() - (-x).relu() / 2 + (3 * x).relu(),  # its units flip together
    lambda x: (x * x).relu() / 4 + (-x * x).relu() + x.relu(),  # two switches only touch 0
    lambda x: x.relu().relu() + torch.maximum(x, x) - x.clamp(min=0).abs() / 2,  # 0 on a stretch
]


def kinked_case(seed):
    """Return `hard_case` with an activation that has kinks."""
    network, start, end = hard_case(10**6 + seed)
    network.activation = KINKED[seed % len(KINKED)]
    return network, start, end


def relu_encoder(n_layers=2, width=48, hidden=192, n_tokens=17):
    """Return PyTorch's own encoder as a loss, and a path on which two tokens change."""
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(width, 4, hidden, batch_first=True)
    encoder, head = torch.nn.TransformerEncoder(layer, n_layers), torch.nn.Linear(width, 4)
    for module in (encoder, head):
        module.double().eval().requires_grad_(False)
    start = torch.randn(n_tokens, width, dtype=torch.float64)
    end = torch.cat([start[:6], torch.randn(2, width, dtype=torch.float64), start[8:]])

    def loss(x):
        return 1 - head(encoder(x.reshape(-1, n_tokens, width))[:, -1]).softmax(-1)[:, 0]

    return loss, start, end


def values_and_slopes(f, start, end, t):
    """Return f and its derivative at each t, by autograd. f must take a batch."""
    found = []
    for part in torch.as_tensor(t, dtype=start.dtype, device=start.device).split(500):
        points = part.clone().requires_grad_()
        values = f(start + points.reshape(-1, *[1] * start.ndim) * (end - start))
        found.append(torch.stack([values.detach(), *torch.autograd.grad(values.sum(), points)]))
    return torch.cat(found, dim=1).cpu().numpy()


def steepest(f, start, end, n_points, more=()):
    """Return the largest slope at even points and at `more`, refined round the five steepest."""
    t = np.union1d(np.linspace(0, 1, n_points), more)
    for _ in range(4):
        slopes = np.abs(values_and_slopes(f, start, end, t)[1])
        best = np.argsort(slopes)[-5:]
        sides = t[np.maximum(best - 1, 0)], t[np.minimum(best + 1, t.size - 1)]
        t = np.union1d(np.linspace(*sides, 21), t[best])
    return slopes.max()


def excess_over(certificate, f, start, end, n_points):
    """Return the true slope, and the most by which f leaves the certificate, beside its size."""
    seams = np.concatenate([np.linspace(each.start, each.end, 5) for each in certificate._pieces])
    t = np.union1d(np.linspace(0, 1, n_points), seams)
    values = values_and_slopes(f, start, end, t)[0]
    lower, upper = certificate.enclosure(t)
    outside = np.maximum(lower - values, values - upper).max()
    above = max(values[t <= e].max() - float(certificate.maximum(0, e)) for e in (0.25, 1))
    return steepest(f, start, end, n_points, seams), max(outside, above) / max(1, values.max())
