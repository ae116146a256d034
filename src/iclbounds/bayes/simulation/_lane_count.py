"""The one number that the simulation's kernel and its padded tables must agree on."""

#: The rivals that the kernel reads at a time, with no check on the end of a row.
LANES = 8
