"""`certify_path` beside autograd and closed forms."""

import math

import numpy as np
import pytest

import iclbounds as ib
from iclbounds.adapters import certify_path

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402

from iclbounds.approx.taylor import functions  # noqa: E402
from iclbounds.tracing import rules  # noqa: E402
from tests.random_networks import excess_over, hard_case  # noqa: E402

torch.manual_seed(0)
START, END, WEIGHTS = torch.randn(3, 4, 8, dtype=torch.float64)
LAYER = nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True).double().eval()
RECURRENT = nn.GRU(8, 4, batch_first=True).double()
TARGETS = torch.tensor([1, -100, 3, 0])


def number(x):
    return torch.tensor(float(x), dtype=torch.float64)


def batched(f):
    return lambda points: torch.stack([f(x).reshape(()) for x in points])


@pytest.mark.parametrize("seed", range(14))
@pytest.mark.slow
def test_a_hard_random_network_never_leaves_its_certificate(seed):
    case = hard_case(seed)
    certificate = certify_path(*case).certificate
    true, outside = excess_over(certificate, *case, 200)
    assert true <= certificate.slope <= 1.01 * true + 1e-9
    assert outside <= 1e-12 and certificate.converged and not certificate.slope.caveats


def in_place(x):
    out = torch.zeros(5, 8, dtype=x.dtype)
    view = out[1:]
    out[1:, :4] = x[:, 4:].sin()
    out[2] += x[0]
    out.mul_(2)
    return (view * x).sum()


def attention(x, **options):
    x = x[None, None]
    return functional.scaled_dot_product_attention(x, x, x * WEIGHTS, **options).sum()


FUNCTIONS = {
    "writes through views": in_place,
    "causal attention": lambda x: attention(x, is_causal=True),
    "a row that is all masked": lambda x: attention(x, attn_mask=torch.ones(4, 4).tril(-1) > 0),
    "a weight as a bias": lambda x: attention(x, attn_mask=x[:, :4].sigmoid().log()),
    "torch's own layer": lambda x: (LAYER(x[None]) * WEIGHTS).sum(),
    "a recurrent layer": lambda x: RECURRENT(x[None])[0][0, -1, 0],
    "softmax down the rows": lambda x: (x.softmax(0) * WEIGHTS).mean(),
    "a norm over two axes": lambda x: (functional.layer_norm(x, (4, 8), WEIGHTS)[0]).sum(),
    "a norm by hand": lambda x: ((x - x.mean(1, True)) / x.std(1, keepdim=True))[:, 0].sum(),
    "cross-entropy": lambda x: functional.cross_entropy(x, TARGETS),
    "squared error": lambda x: functional.mse_loss(x.cumsum(0), WEIGHTS),
    "joins": lambda x: (
        functional.pad(torch.cat([WEIGHTS, x]), (1, 0), value=2).flip(0) ** 2
    ).sum(),
    "picks": lambda x: torch.where(WEIGHTS > 0, x, 3 - x)[[0, 0, 2]].logsumexp((0, 1)),
    "products": lambda x: torch.einsum("ij,kj,ki->", x, x, WEIGHTS[:, :4]) + WEIGHTS[0] @ x[0],
    "powers": lambda x: (2**x + (1 + x * x) ** -1.5 + x.exp().log1p() + x.erf() * x.cos()).sum(),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_kind_of_operation_is_followed(name):
    certificate = certify_path(FUNCTIONS[name], START, END).certificate
    true, outside = excess_over(certificate, batched(FUNCTIONS[name]), START, END, 60)
    assert true <= certificate.slope <= 1.01 * true and outside <= 1e-12


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.detach().sin(),
        lambda x: x.data.sin(),
        lambda x: x.float().sin(),
        torch.inference_mode()(lambda x: functional.linear(x[None], number(1)[None]).sin()),
    ],
)
def test_hiding_a_value_from_autograd_does_not_hide_its_slope(f):
    assert float(certify_path(f, number(0), number(3)).certificate.slope) == pytest.approx(3, 0.01)


def test_a_spike_that_no_sample_sees_is_found():
    path = certify_path(lambda x: torch.exp(-x * x) + x / 1e7, number(-3.1e5), number(6.9e5))
    assert path.slope < 1 and not path.converged and path.certificate.converged
    assert float(path.certificate.slope) == pytest.approx(1e6 * math.sqrt(2 / math.e), rel=0.01)
    assert 1 <= path.certificate.maximum(0.3, 0.4) < 1.01
    assert float(path.certificate.maximum(0.5, 0.5)) == pytest.approx(0.019, rel=1e-3)


def test_a_flat_path_converges():
    for f in (lambda x: number(2), lambda x: x.softmax(1).sum(), lambda x: (x * 0).sum()):
        certificate = certify_path(f, START, END).certificate
        assert certificate.converged and certificate.slope < 1e-9


def test_a_timeout_or_a_singularity_leaves_a_valid_certificate():
    path = certify_path(torch.sigmoid, number(-9), number(9), timeout=0)
    assert float(path.certificate.slope) == math.inf and not path.certificate.converged
    audit = ib.audit(path, coverage=0.5)
    assert all(bound.vacuous for bound in audit.bounds.values()) and "NOT converged" in str(audit)
    with pytest.warns(UserWarning, match="singular.*t = 0.7"):
        certificate = certify_path(lambda x: (x * x).sqrt(), number(-7), number(3)).certificate
    assert float(certificate.slope) == float(certificate.maximum()) == math.inf
    assert float(certificate.maximum(0, 0.5)) == pytest.approx(7, rel=1e-4)


COUNTER = torch.zeros(())


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x.floor().sum(), "floor.*sample_path"),
        (lambda x: x.lgamma().sum(), "no rule for the operation aten.lgamma"),
        (lambda x: x.div(2, rounding_mode="floor").sum(), "a rounding"),
        (lambda x: x.topk(2).values.sum(), "branches on its data, in aten.topk"),
        (lambda x: x.sum() if x[0, 0] > 0 else -x.sum(), "branches on its data"),
        (lambda x: x.long().sum() * 1.0, "branches on its data"),
        (lambda x: x.sum() * float(x[0, 0]), "item"),
        (lambda x: x.sum() * x.tolist()[0][0], "tolist"),
        (lambda x: torch.from_numpy(np.sin(x.numpy())).sum(), "numpy"),
        (lambda x: x.sum() + 1e-6 * torch.tensor([x[0, 0]]), "Python number or list"),
        (lambda x: functional.dropout(x).sum(), "random numbers"),
        (lambda x: x.sum() * COUNTER.add_(1), "did not make"),
        (lambda x: x.sum() * np.random.default_rng().uniform(1, 9), "same result at each call"),
        (lambda x: x.log().sum(), "finite"),
        (lambda x: x, r"one number, got \(4, 8\)"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(f, message):
    with pytest.raises(ib.InputError, match=message):
        certify_path(f, START, END)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"end": END[1:]}, "one shape"),
        ({"start": TARGETS}, "embeddings"),
        ({"rtol": 0}, "rtol"),
        ({"timeout": -1}, "timeout"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ib.InputError, match=message):
        certify_path(torch.sum, **{"start": START, "end": END} | options)


def test_a_wrong_rule_is_caught_by_the_plain_pass(monkeypatch):
    monkeypatch.setitem(rules._RULES, "tanh", lambda x: functions.tanh(x * 1.01))
    with pytest.raises(ib.InputError, match="outside the enclosure"):
        certify_path(torch.tanh, number(0), number(1))
