"""Tests of the paper's statements and of your own, symbolic forms, and rigorous enclosures."""

from iclbounds.verify import strategies
from iclbounds.verify.catalogue import claims
from iclbounds.verify.checking import check
from iclbounds.verify.claim import Claim
from iclbounds.verify.enclosure import enclose
from iclbounds.verify.symbolic import expression

__all__ = ["Claim", "check", "claims", "enclose", "expression", "strategies"]
