"""A language model measured on your own task or chain, with guarantees."""

from iclbounds.studies.chains import chain_guarantee, compare_chains, stepwise_guarantee

__all__ = ["chain_guarantee", "compare_chains", "stepwise_guarantee"]
