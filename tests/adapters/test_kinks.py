"""Certificates through kinks, and through entries that the result never uses."""

import math
import threading
import time

import numpy as np
import pytest
import torch
from torch.nn import functional

import iclbounds as ib
from iclbounds.adapters import certify_path
from iclbounds.tracing import recorder
from tests.random_networks import excess_over, kinked_case, relu_encoder


def certified(f, start, end, **options):
    ends = (torch.tensor(each, dtype=torch.float64) for each in (start, end))
    return certify_path(f, *ends, **options)


def assert_slope(f, start, end, slope):
    certificate = certified(f, start, end).certificate
    assert certificate.converged
    assert certificate.attained_slope <= slope * (1 + 1e-9)
    assert slope <= certificate.slope <= 1.01 * slope + 1e-9
    t = np.linspace(0, 1, 41)
    points = (torch.tensor(np.add(start, s * np.subtract(end, start))) for s in t)
    values, (lower, upper) = np.array([f(x).item() for x in points]), certificate.enclosure(t)
    assert (lower - 1e-12 <= values).all() and (values <= upper + 1e-12).all()


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (torch.relu, 3),
        (lambda x: x.clone().relu_() * x, 12),
        (torch.abs, 3),
        (lambda x: functional.leaky_relu(x, -5), 15),
        (lambda x: functional.elu(x, 4), 12),
        (lambda x: functional.elu(1000 * x), 3000),
        (functional.selu, 3 * 1.0507009873554805 * 1.6732632423543772),
        (lambda x: functional.celu(x - 3, 2), 3 * math.exp(-0.5)),
        (lambda x: (x * x).clamp(0.25, 1), 6),
        (lambda x: x.clamp(min=-x, max=x * x / 8), 1.5),
        (lambda x: torch.ones(()).clamp(max=x * x), 6),
        (lambda x: functional.relu6(5 * x) * x, 36),
        (functional.hardswish, 3 * 7 / 6),
        (lambda x: torch.maximum(2 * x, x**3 - 100), 6),
        (lambda x: torch.minimum(x * x, torch.tensor(1.0)), 6),
        (lambda x: functional.l1_loss(x, x * 0 + 0.3), 3),
        (lambda x: torch.stack([x, -2 * x, x * 0, 9 * x - 20]).max(), 6),
        (lambda x: torch.stack([x, -2 * x]).expand(3, 2).min(dim=1).values.sum(), 18),
        (lambda x: (torch.stack([x, 7 * x]) + torch.tensor([0, -math.inf])).amax(0), 3),
        # Units that flip together, a switch that only touches 0, and one that stays at 0.
        (lambda x: x.relu() - (-x).relu(), 3),
        (lambda x: (3 * x).relu() / 3 - (-x).relu(), 3),
        (lambda x: (x * x).relu() + (-x * x).relu(), 12),
        (lambda x: (1 - x.cos()).relu(), 3),
        (lambda x: x.relu().relu().abs(), 3),
        (lambda x: torch.maximum(x.sin(), x.sin()), 3),
        (lambda x: (x.sin() ** 2 + x.cos() ** 2 - 1).relu() + x, 3),
        # A dip between two samples.
        (lambda x: (1e-12 - (x - 0.3137) ** 2).relu() * 1e6, 6),
        (lambda x: (1e9 * x).clamp(0, 1), 3e9),
    ],
)
def test_the_slope_through_a_kink_is_the_steepest_branchs(f, slope):
    assert_slope(f, -1.0, 2.0, slope)


def test_a_kink_at_a_discs_centre_or_at_an_end():
    for ends in ((-1.0, 1.0), (0.0, 2.0), (-2.0, 0.0), (-0.8, 1.2)):
        assert_slope(lambda x: x.relu() - (-x).relu(), *ends, 2)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (1e20 * x).clamp(0, 1),
        lambda x: (1 - (1e20 * x).abs()).relu(),
        lambda x: (1 - (1e17 * x).abs()).relu() + x,
    ],
)
def test_a_move_between_kinks_that_float64_cannot_part_is_never_called_flat(f):
    try:
        certificate = certified(f, -0.3, 0.7).certificate
    except ib.InputError as error:
        assert "sample_path" in str(error)
    else:
        assert certificate.slope >= 1e17


@pytest.mark.parametrize(
    "f",
    [
        lambda x: torch.where(x > 0, x, 0.0).sum(),
        lambda x: x[x.max(0).indices],
        lambda x: x.min(0).indices * 1.0,
        lambda x: x.round().sum(),
        lambda x: x.topk(1).values,
    ],
)
def test_a_choice_that_can_jump_is_refused(f):
    with pytest.raises(ib.InputError, match=r"may jump.*sample_path"):
        certified(f, [-1.0, 1], [2.0, 0])


# Seed 13 has a piece narrower than 1e-13. In 122, rounding t moves the loss by over 1e-12.
# In 166, so does the other branch, where a piece ends just past a kink.
@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(8), 13, 122, 166])
def test_a_random_network_with_kinks_never_leaves_its_certificate(seed):
    certificate = certify_path(*(case := kinked_case(seed))).certificate
    true, outside = excess_over(certificate, *case, 200)
    assert true <= certificate.slope <= 1.01 * true + 1e-9 and outside <= 1e-12


@pytest.mark.slow
def test_pytorchs_own_encoder_is_certified_and_stored_in_a_kilobyte_a_piece(tmp_path):
    path = certify_path(*(case := relu_encoder()))
    true, outside = excess_over(path.certificate, *case, 200)
    assert true <= path.certificate.slope <= 1.01 * true and outside <= 1e-12
    ib.write_path(path, file := tmp_path / "path.json")
    assert 100 < path.certificate.n_pieces > file.stat().st_size / 1000
    assert ib.read_path(file).certificate.slope == path.certificate.slope


def test_pytorchs_attention_is_certified_as_it_comes():
    torch.manual_seed(0)
    attention = torch.nn.MultiheadAttention(8, 2, batch_first=True).double().eval()
    padding = torch.tensor([False, True, False])

    def f(x):
        x = x.reshape(-1, 3, 8)
        found, _ = attention(x, x, x, key_padding_mask=padding.expand(len(x), 3))
        return (found[:, -1, 0] - 0.1).abs()

    case = f, *torch.randn(2, 3, 8, dtype=torch.float64)
    certificate = certify_path(*case).certificate
    true, outside = excess_over(certificate, *case, 200)
    assert true <= certificate.slope <= 1.01 * true and outside <= 1e-12


MASK = torch.tensor([[0.0, 0], [-math.inf, -math.inf]])


@pytest.mark.parametrize(
    ("f", "start", "end", "slope"),
    [
        (lambda x: (x ** torch.arange(4)).sum(), 0.0, 1.0, 6),
        (lambda x: ((x + 1) ** torch.tensor([0.5, 2])).sum(), 0.0, 3.0, 3 * 8.25),
        (lambda x: (x * x).sum(-1).sqrt().sum(), [[3.0, 4], [0, 0]], [[6.0, 8], [0, 0]], 5),
        (lambda x: x.norm(dim=-1).sum(), [[3.0, 4], [0, 0]], [[6.0, 8], [0, 0]], 5),
        (lambda x: x.log()[0] + x.sum(), [1.0, -1], [2.0, 1], 4),
        (lambda x: (1 / x)[0], [1.0, -1], [2.0, 1], 1),
        (lambda x: (x + MASK).softmax(-1)[0, 0], [[-2.0, 0], [0, 0]], [[2.0, 0], [1, 3]], 1),
        (lambda x: (x + MASK).log_softmax(-1)[0, 0], [[0.0, 0], [0, 0]], [[2.0, 0], [1, 3]], 1),
        (
            lambda x: functional.cross_entropy(x + MASK, torch.tensor([0, -100])),
            [[0.0, 0], [0, 0]],
            [[2.0, 0], [1, 3]],
            1,
        ),
        (
            lambda x: functional.layer_norm(x.new_tensor([0, 2]), (2,), x, eps=0)[1],
            [0.0, 0],
            [1.0, 3],
            3,
        ),
    ],
)
def test_entries_that_stay_at_0_or_are_never_used_are_no_singularity(f, start, end, slope):
    assert_slope(f, start, end, slope)


@pytest.mark.parametrize(
    ("parts", "large", "small", "slope"),
    [
        (lambda x: [x**14, (1 - x) ** 300], 1e29, 1e-9, 3e-7),
        (lambda x: [(x - 0.52) ** 32, (1 - (x - 0.52) ** 2) ** 256], 1e120, 1, 13.74),
    ],
)
@pytest.mark.filterwarnings("ignore:the certified slope is infinite")
def test_no_remainder_is_dropped_beside_a_huge_term(parts, large, small, slope):
    def f(x):
        h = torch.cat(parts(x))[None] @ x.new_tensor([[large, large], [small, 0]])
        return h[0, 0] - h[0, 1]

    try:
        certificate = certified(f, [0.0], [1.0], timeout=2).certificate
    except ib.InputError as error:
        assert "no certificate" in str(error)
    else:
        assert certificate.slope >= slope * 0.999


def test_a_stopped_search_says_how_long_the_whole_path_would_take(monkeypatch):
    clock, variable = [0.0], recorder.Graph.variable

    def slowly(*arguments):
        clock[0] += 60
        return variable(*arguments)

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(recorder.Graph, "variable", slowly)
    with pytest.warns(UserWarning, match="time limit") as caught:
        certificate = certified(lambda x: (40 * x).sin() + 1, 0.0, 9.0, timeout=200).certificate
    assert f"about {4 / certificate.enclosed:,.0f} minutes" in str(caught[0].message)
    assert (certificate.n_pieces, float(certificate.slope)) == (3, math.inf)


def test_two_threads_leave_fused_attention_as_it_was():
    def f(x):
        time.sleep(0.02)
        return x * x

    threads = [threading.Thread(target=certified, args=(f, 0.0, 1.0)) for _ in range(4)]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    assert torch.backends.cuda.flash_sdp_enabled()


def test_a_softmax_that_widens_half_precision_is_recorded_without_that_flag():
    class OnCuda(torch.utils._python_dispatch.TorchDispatchMode):
        """Only CUDA has this form, and only for float16."""

        def __torch_dispatch__(self, operation, _types, arguments=(), keywords=None):
            is_softmax = operation.overloadpacket.__name__ in ("_softmax", "_log_softmax")
            if is_softmax and arguments[2] and arguments[0].dtype == torch.float16:
                arguments = arguments[0].float(), arguments[1], False
            return operation(*arguments, **(keywords or {}))

    ends = torch.tensor([[0, 0], [2, 0]], dtype=torch.float16)
    for softmax, slope in ((torch._softmax, 0.5), (torch._log_softmax, 1)):
        with OnCuda():
            path = certify_path(lambda x, f=softmax: f(x, 0, True)[0].abs(), *ends)
        assert slope <= path.certificate.slope <= 1.01 * slope


def test_every_audit_takes_a_certificate_of_ones_own_function():
    steps = [certified(lambda x: x.clamp(0, 1), -1.0, end, ceiling=1) for end in (0.1, 0.5)]
    chain = ib.audit_chain(steps, coverage=0.9, direct=steps[1])
    assert chain.measured == pytest.approx(0.55) and chain.direct.certified
    assert not chain.bounds["lipschitz"].caveats
    assert float(chain.bounds["lipschitz"]) == pytest.approx(1 - 0.89 * 0.5, rel=1e-4)
    assert not ib.audit_anchors([steps[1]], coverage=0.9).bounds["lipschitz"].caveats
    with pytest.raises(ib.InputError, match="ceiling=1"):
        ib.audit_chain([certified(lambda x: x.clamp(0, 1), -1.0, 0.5)], coverage=0.9)
