from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import iclbounds as ib
from iclbounds.cli import main
from iclbounds.core.printing import confidence, printable, rounded_down, rounded_up


@given(st.floats(-1e30, 1e30, allow_subnormal=False))
def test_a_printed_bound_is_on_its_safe_side_and_close(value):
    low, high = float(rounded_down(value)), float(rounded_up(value))
    assert low <= value <= high
    assert high - low <= 0.0101 * abs(value)


def test_a_short_decimal_is_not_moved():
    assert [rounded_up(x) for x in (0.1, 0.0003, 0.00030001, 1)] == [
        "0.1",
        "0.0003",
        "0.000301",
        "1",
    ]


@pytest.mark.parametrize(
    ("delta", "text"),
    [(0.05, "95%"), (0.5, "50%"), (1e-8, "99.999999%"), (1 / 3, "66.6%"), (1e-20, "1 − 1e-20")],
)
def test_a_confidence_is_never_rounded_up(delta, text):
    assert confidence(delta) == text
    if text.endswith("%"):
        assert Fraction(text[:-1]) / 100 <= 1 - Fraction(str(delta))


def test_controls_become_escapes_and_words_stay():
    assert printable("a\x1b[2J\x9b\r\u202eb") == r"a\x1b[2J\x9b\r\u202eb"
    assert printable("東京 می‌خواهم\n", keep="\n") == "東京 می‌خواهم\n"


def test_the_command_line_shows_escapes_in_metadata_and_names_as_text(tmp_path, capsys):
    ib.write_path(ib.PathSamples([0, 1], [0, 1], {"model": "\x1b[31mred"}), tmp_path / "p.json")
    assert main(["audit", str(tmp_path / "p.json")]) == 0
    assert main(["audit", str(tmp_path / "\x1b]0;title\x07.json")]) == 2
    printed = "".join(capsys.readouterr())
    assert "\x1b" not in printed
    assert r"model: \x1b[31mred" in printed
    assert r"\x1b]0;title\x07.json" in printed


@pytest.mark.parametrize("value", [0.12344, 1.00001e-9, 99991.0, 7.75])
def test_a_printed_bound_is_never_below_its_value(value):
    bound = ib.lipschitz_bound(lipschitz=0, coverage=1, pretrain_loss=value, ceiling=1e6)
    for text in (str(bound), bound.explain().splitlines()[0].rpartition(" ")[2]):
        assert value <= float(text) < value * 1.001
