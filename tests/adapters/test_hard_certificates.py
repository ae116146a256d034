"""Functions that could be given a false certificate: each gets a true one, or is refused."""

import contextlib
import json
import math

import numpy as np
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

import iclbounds as ib
from iclbounds.adapters import certify_path

torch = pytest.importorskip("torch")

from torch.nn import functional  # noqa: E402

from tests.random_programs import ESCAPES, program  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:Use of .* on expanded tensors")

NARROW = [torch.float32, torch.bfloat16]


def certified(f, start, end, dtype=torch.float64, **options):
    return certify_path(f, *(torch.tensor([x], dtype=dtype) for x in (start, end)), **options)


def is_certified(seed, dtype, escapes):
    """Hold a random program's certificate against the program itself, run in float64."""
    f = program(seed, escapes=escapes)
    ends = torch.randint(-16, 17, (2, 6), generator=torch.Generator().manual_seed(seed)) / 16
    t = np.linspace(0, 1, 41)
    try:
        true = np.array([f(torch.lerp(*ends.double(), point)).item() for point in t])
        f(ends[0].to(dtype))
    except (RuntimeError, TypeError):  # torch itself refuses the program
        return None
    try:
        certificate = certify_path(f, *ends.to(dtype)).certificate
    except ib.InputError:
        return False
    lower, upper = certificate.enclosure(t)
    assert (lower <= true).all() and (true <= upper).all()
    assert (upper - lower).max() <= 1e-3 * np.abs(true).max()
    assert certificate.slope >= np.abs(np.diff(true) / np.diff(t)).max()
    return True


@pytest.mark.parametrize("dtype", NARROW, ids=str)
@settings(max_examples=40)
@given(seed=st.integers(0, 2**32 - 1), escapes=st.booleans())
def test_a_random_program_is_enclosed_or_refused(dtype, seed, escapes):
    event(f"certified: {is_certified(seed, dtype, escapes)}")


def test_most_random_programs_that_stay_in_torch_are_certified():
    found = [is_certified(seed, NARROW[seed % 2], escapes=False) for seed in range(30)]
    assert found.count(True) >= 15 and found.count(True) >= 2 * found.count(False)


@pytest.mark.parametrize("through_a_buffer", [False, True])
@pytest.mark.parametrize("name", ESCAPES)
def test_each_way_out_of_torch_is_refused_however_small_its_effect(name, through_a_buffer):
    def f(x):
        source = x
        if through_a_buffer:
            source = torch.zeros(2, dtype=x.dtype)
            source[:] = x
        return x[0] + 1e-6 * ESCAPES[name](source)[1].sigmoid()

    start, end = torch.tensor([[1, -3], [1, 3]], dtype=torch.bfloat16)
    with pytest.raises(ib.InputError, match=r"cannot be recorded|branches on|NumPy|finite"):
        certify_path(f, start, end)


@pytest.mark.parametrize("name", ESCAPES)
def test_a_constant_that_leaves_torch_keeps_its_value_or_is_refused(name):
    def f(x):
        return x + 1e-3 * x * ESCAPES[name](torch.full((2,), 0.5, dtype=x.dtype)).sum()

    with contextlib.suppress(ib.InputError):
        slope = float(certified(f, 0, 1, torch.bfloat16, rtol=1e-4).certificate.slope)
        assert slope == pytest.approx(1.001, rel=2e-4)


def test_constants_may_leave_torch_and_a_moving_value_may_be_printed(capsys):
    def f(x):
        print(x)
        size = torch.tensor(torch.arange(3.0).numpy().sum() + torch.ones(1).tolist()[0])
        return size * x.clone().pow_(2)

    assert float(certified(f, 0, 1).certificate.slope) == pytest.approx(8, rel=0.01)
    assert "recorded for a certificate" in capsys.readouterr().out


def into_shared_entries(x):
    base = torch.full((1,), 20.0, dtype=x.dtype)
    base.expand(2)[torch.tensor([0])] = x[0]
    return torch.exp(-(base[0] ** 2))


def from_overlapping_entries(x):
    table = x.repeat(2, 4)
    table[:, 1:] += table[:, :-1]
    return table.sum()


@pytest.mark.parametrize("f", [into_shared_entries, from_overlapping_entries])
def test_a_write_whose_order_matters_is_refused(f):
    with pytest.raises(ib.InputError, match="share their memory"):
        certified(f, -300, 700)


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_a_function_that_changes_by_a_small_amount_between_calls_is_refused(dtype):
    calls = iter(range(1, 1000))
    with pytest.raises(ib.InputError, match="same result at each call"):
        certified(lambda x: 1e-9 * x.sigmoid() * min(2, next(calls) / 3), -3, 3, dtype)


LEAST = torch.finfo(torch.float64).min


@pytest.mark.filterwarnings("ignore:the certified slope is infinite")
@pytest.mark.parametrize(
    "score", [lambda u: u * u * LEAST, lambda u: u * u * LEAST * 1e-308], ids=["huge", "scaled"]
)
def test_an_overflow_at_the_centre_is_no_mask(score):
    path = certified(lambda u: torch.cat([score(u), u * 0]).softmax(0)[0], -307, 717)
    assert path.certificate.maximum() >= 0.5


def test_two_masks_whose_sum_overflows_are_still_a_mask():
    mask = torch.tensor([0, 0, LEAST], dtype=torch.float64)
    path = certified(lambda x: (torch.cat([x, x * 0, x]) + mask + mask).softmax(0)[0], -3, 3)
    assert float(path.certificate.slope) == pytest.approx(1.5, rel=0.01)


def test_a_value_that_underflows_keeps_its_slope_once_it_is_scaled_up():
    path = certified(lambda x: (-660 - x * x).exp() * 1e290, -300, 700)
    true = math.exp(290 * math.log(10) - 660) * 1000 * math.sqrt(2 / math.e)
    assert float(path.certificate.slope) == pytest.approx(true, rel=0.01)


def weighted(offset):
    return lambda x: torch.cat([x * x + offset, 1 + x * 0]).log().softmax(0)[0]


def test_a_weight_that_is_negative_between_the_samples_leaves_no_finite_slope():
    with pytest.warns(UserWarning, match="singular"):
        assert float(certified(weighted(-1e-8), -3.07, 7.17).certificate.slope) == math.inf
    touching = certified(weighted(0), -3.07, 7.17).certificate  # w/(1 + w) is steepest at w = 1/3
    assert float(touching.slope) == pytest.approx(10.24 * 3 * 3**0.5 / 8, rel=0.01)


@pytest.mark.parametrize(
    ("f", "ends", "highest"),
    [
        (lambda x: torch.expm1(1e-9 * x) / 1e-9, (3e-9, 4e-9), 4e-9),
        (lambda x: torch.log1p(1e-9 * x) / 1e-9, (3e-9, 4e-9), 4e-9),
        (lambda x: torch.sigmoid(-x), (30, 28), 1 / (1 + math.exp(28))),
        (lambda x: 1e-200 * x.sin(), (0, 3), 1e-200),
    ],
)
def test_a_tiny_loss_gets_a_tight_certificate(f, ends, highest):
    certificate = certified(f, *ends).certificate
    assert highest <= certificate.maximum() <= 1.001 * highest and certificate.converged
    assert certificate.slope <= 1.01 * certificate.attained_slope


@pytest.mark.parametrize(
    ("f", "ends", "highest", "slope"),
    [
        (lambda x: 1 - x.sigmoid(), (45, 40), math.exp(-40), 5 * math.exp(-40)),
        (lambda x: -torch.cat([x, x * 0]).log_softmax(0)[0], (45, 40), math.exp(-40), 2.1e-17),
        (lambda x: -functional.gelu(x), (-10, -9), 4.5 * math.erfc(9 / 2**0.5), 9e-18),
        (lambda x: (1e9 + 1e-9 * x) - 1e9, (1, 2), 2e-9, 1e-9),
    ],
)
def test_a_loss_that_float64_rounds_to_nothing_is_still_bounded(f, ends, highest, slope):
    certificate = certified(f, *ends).certificate
    assert certificate.maximum() >= highest and certificate.slope >= slope


def tail(end, start=30):
    return certified(lambda x: torch.sigmoid(-x), start, end)


def test_a_certificate_belongs_to_its_own_samples_however_small_they_are():
    short, long = tail(28), tail(14)
    with pytest.raises(ib.InputError, match="enclosure"):
        ib.PathSamples(long.t, long.loss, certificate=short.certificate)
    rounded = ib.PathSamples(short.t, short.loss.astype("float32"), certificate=short.certificate)
    assert rounded.certificate is short.certificate


def test_anchors_that_end_in_different_tiny_losses_are_refused():
    for other in (7, 14, 27):
        with pytest.raises(ib.InputError, match="end at one test prompt"):
            ib.audit_anchors([tail(28), tail(other)], coverage=0.5)
    alike = [tail(28), tail(28, start=-3)]
    assert ib.audit_anchors(alike, coverage=0.5).best == 0


def test_the_ceiling_is_the_callers():
    def f(x):
        return 0.9 * x**2

    assert certified(f, 0, 1).ceiling == math.inf and certified(f, 0, 1, ceiling=2).ceiling == 2
    with pytest.raises(ib.InputError, match="ceiling"):
        certified(f, 0, 1, ceiling=0.5)


def test_a_plain_pass_just_outside_a_piece_widens_it(monkeypatch):
    from iclbounds.approx.taylor import functions
    from iclbounds.tracing import rules

    monkeypatch.setitem(rules._RULES, "neg", lambda x: functions.power(x, 1) * -(1 + 1e-9))
    path = certified(lambda x: -x, -1, -2)
    lower, upper = path.certificate.enclosure(path.t)
    assert (lower <= 1 + path.t).all() and (1 + path.t <= upper).all()


def test_running_out_of_memory_keeps_the_samples_and_the_finished_pieces(tmp_path, monkeypatch):
    from iclbounds.cli import main
    from iclbounds.tracing.graph import Graph
    from tests.tiny_models import tiny_model, tokenizer

    for part in (tiny_model("gpt2"), tokenizer()):
        part.save_pretrained(tmp_path)
    prompts = ["--anchor", "a -> b", "--test", "c -> b", "--loss", "nll"]

    def sampled(name):
        file = tmp_path / f"{name}.json"
        assert (
            main(["sample", "--model", str(tmp_path), *prompts, "-o", str(file), "--certify"]) == 0
        )
        return ib.read_path(file)

    def failing_after(count, method):
        calls = iter(range(count))

        def call(*arguments, **_):
            if next(calls, None) is None:
                raise RuntimeError("DefaultCPUAllocator: can't allocate memory")
            return method(*arguments)

        return call

    whole = sampled("whole")
    monkeypatch.setattr(Graph, "variable", failing_after(1, Graph.variable))
    part = sampled("part")
    assert part.loss.tolist() == whole.loss.tolist() and part.certificate.n_pieces == 1
    (kept,) = part.certificate._pieces
    (same,) = (each for each in whole.certificate._pieces if each.start == kept.start)
    assert (kept.end, kept.coefficients.tolist()) == (same.end, same.coefficients.tolist())
    assert kept.value_errors == pytest.approx(same.value_errors, abs=1e-11)  # it has no seams
    monkeypatch.setattr(Graph, "values", failing_after(0, Graph.values))
    early = sampled("early")
    assert early.loss == pytest.approx(whole.loss, rel=1e-4)
    assert float(early.certificate.slope) == float(part.certificate.slope) == math.inf
    json.dumps(ib.audit(early, coverage=0.5).to_dict())
