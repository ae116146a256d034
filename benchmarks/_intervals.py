"""Plain interval arithmetic for a slope: each number and its derivative in t, as ranges."""

import math
from typing import NamedTuple

import torch


class Range(NamedTuple):
    low: torch.Tensor
    high: torch.Tensor

    def __add__(self, other):
        return Range(self.low + other.low, self.high + other.high)

    def __mul__(self, other):
        corners = torch.stack(torch.broadcast_tensors(*(a * b for a in self for b in other)))
        return Range(corners.amin(0), corners.amax(0))

    def each(self, rising):
        return Range(*map(rising, self))

    def linear(self, weight):
        middle, radius = (
            (self.high + self.low) / 2 @ weight,
            (self.high - self.low) / 2 @ weight.abs(),
        )
        return Range(middle - radius, middle + radius)

    def square(self):
        nearest = torch.zeros_like(self.low).clamp(self.low, self.high)
        return Range(nearest**2, torch.maximum(self.low**2, self.high**2))

    def flipped(self, falling):
        return Range(falling(self.high), falling(self.low))


class Dual(NamedTuple):
    value: Range
    slope: Range

    def __add__(self, other):
        return Dual(self.value + other.value, self.slope + other.slope)

    def __mul__(self, other):
        return Dual(self.value * other.value, self.value * other.slope + self.slope * other.value)

    def each(self, rising_linear):
        return Dual(*(part.each(rising_linear) for part in self))

    def linear(self, weight, bias=0):
        return Dual(self.value.linear(weight).each(lambda x: x + bias), self.slope.linear(weight))


def _norm(x, layer):
    width = len(layer.weight)
    x = x.linear(torch.eye(width, dtype=torch.float64) - 1 / width)
    variance = x.value.square().each(lambda y: y.mean(-1, keepdim=True) + layer.eps)
    change = (x.value * x.slope).each(lambda y: y.mean(-1, keepdim=True)).flipped(torch.neg)
    scale = Dual(variance.flipped(torch.rsqrt), variance.flipped(lambda y: y**-1.5) * change)
    found = x * scale
    limit = math.sqrt(width)
    return Dual(found.value.each(lambda y: y.clamp(-limit, limit)), found.slope)


def _softmax(x, is_hidden):
    low, high = x.value.each(lambda y: y.masked_fill(is_hidden, -1e300))
    probs = Range(
        (low - high.logsumexp(-1, True)).exp(), (high - low.logsumexp(-1, True)).exp().clamp(max=1)
    )
    mean = (probs * x.slope).each(lambda y: y.sum(-1, keepdim=True))
    return Dual(probs, probs * (x.slope + mean.flipped(torch.neg)))


def _gelu(x):
    density = x.value.square().flipped(lambda y: (-y / 2).exp() / math.sqrt(2 * math.pi))
    return x * Dual(x.value.each(torch.special.ndtr), density * x.slope)


def _matrix_product(a, b):
    return (a.each(lambda x: x[..., None]) * b.each(lambda x: x.unsqueeze(-3))).each(
        lambda x: x.sum(-2)
    )


def _slope_on(network, start, end, t):
    ends = start + t[..., None, None] * (end - start)
    x = Dual(Range(ends.amin(0), ends.amax(0)), Range(*[(end - start).expand_as(ends[0])] * 2))
    later = torch.ones(len(start), len(start), dtype=torch.bool).triu(1)
    for first, second, qkv, mix, up, down in network.layers:
        heads = _norm(x, first).linear(qkv.weight.T, qkv.bias)
        heads = heads.each(lambda y: y.unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4))
        q, k, v = (heads.each(lambda y, i=i: y[i]) for i in range(3))
        scale = network.sharpness / (start.shape[1] / 2) ** 0.5
        scores = _matrix_product(q, k.each(lambda y, scale=scale: y.mT * scale))
        mixed = _matrix_product(_softmax(scores, later), v)
        x = x + mixed.each(lambda y: y.transpose(1, 2).flatten(2)).linear(mix.weight.T, mix.bias)
        x = x + _gelu(_norm(x, second).linear(up.weight.T, up.bias)).linear(
            down.weight.T, down.bias
        )
    logits = _norm(x.each(lambda y: y[:, -1]), network.norm).linear(
        network.head.weight.T, network.head.bias
    )
    return max(
        each[:, 0].abs().max().item() for each in _softmax(logits, torch.tensor(False)).slope
    )


def interval_slope(network, start, end, n_pieces):
    """Bound the slope of a `Transformer` of variant 0, on equal pieces."""
    edges = torch.linspace(0, 1, n_pieces + 1, dtype=torch.float64)
    pieces = torch.stack([edges[:-1], edges[1:]])
    return max(_slope_on(network, start, end, t) for t in pieces.split(16, dim=1))
