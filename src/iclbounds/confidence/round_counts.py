"""The numbers of samples that advice may name."""

#: Rising, with two significant digits, up to 10⁶.
ROUND_COUNTS = sorted({digits * 10**power for digits in range(1, 101) for power in range(5)})
