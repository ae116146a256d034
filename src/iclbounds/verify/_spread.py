"""The optimiser's random numbers: a range's ends, its middle, and every order of magnitude."""

import math
from random import Random

#: The least magnitude that is drawn next to 0.
TINY = 1e-300
_FLOAT_DIGITS = 16
#: A range wider than this is mostly tried at ordinary sizes, where lemmas tend to be tight.
_WIDE, ORDINARY = 1e6, 10


def log_uniform(rng: Random, least: float, most: float) -> float:
    """Return a positive number with every decade equally likely."""
    start, end = math.log(least), math.log(most)
    return min(most, math.exp(min(709.0, rng.uniform(start, end))))


def usual_part(low: float, high: float) -> tuple[float, float]:
    """Return the range, or the part of a very wide one that is nearest to 0."""
    if high - low <= _WIDE:
        return low, high
    centre = min(high, max(low, 0))
    reach = ORDINARY * max(1, abs(centre))
    return max(low, centre - reach), min(high, centre + reach)


def _by_decade(rng: Random, low: float, high: float) -> float:
    if high <= 0 or (low < 0 and rng.random() < 0.5):
        return -_by_decade(rng, max(0.0, -high), -low)
    least = low if low > 0 else min(TINY, high)
    if rng.random() < 0.7:  # of very many decades, those nearest to 1 come most often
        centre = min(high, max(least, 1))
        least, high = max(least, centre * 1e-8), min(high, centre * 1e8)
    return log_uniform(rng, least, high)


def any_real(rng: Random, low: float, high: float) -> float:
    """Return a float of a finite range."""
    (start, end), way = usual_part(low, high), rng.random()
    if way < 0.1 or low == high:
        return rng.choice([low, high, min(high, max(low, 0.0))])
    if way < 0.2:  # exact sums of sixteenths give the ties at which a bound is attained
        value = rng.uniform(start, end)
        value -= math.remainder(value, 1 / 16)
    elif way < 0.28:
        gap = (end - start) * log_uniform(rng, 10.0**-_FLOAT_DIGITS, 0.1)
        value = rng.choice([start + gap, end - gap])
    elif way < 0.45 or (way < 0.6 and high - low > _WIDE):
        value = _by_decade(rng, low, high)
    else:
        value = rng.uniform(start, end)
    return min(high, max(low, value))


def any_integer(rng: Random, low: int, high: int) -> int:
    """Return a whole number. A short range is a choice among options, which are equally likely."""
    way = rng.random()
    if high - low < 8 or way < (0.45 if high - low < _WIDE else 0.05):
        return rng.randint(low, high)
    if way > 0.88:
        return rng.choice([low, high])
    centre, n_bits = min(high, max(low, 0)), (high - low).bit_length()
    distance = rng.getrandbits(rng.randint(0, n_bits if rng.random() < 0.3 else min(8, n_bits)))
    sign = rng.choice([sign for sign, end in ((-1, low), (1, high)) if end != centre])
    return min(high, max(low, centre + sign * distance))
