"""Tests of the paper's statements and of your own, symbolic forms, and rigorous enclosures."""

from iclbounds.verify import strategies
from iclbounds.verify.catalogue import claims
from iclbounds.verify.checking import Report, check
from iclbounds.verify.claim import Claim, Result, SymbolicClaim
from iclbounds.verify.enclosure import Enclosure, enclose
from iclbounds.verify.symbolic import expression

__all__ = [
    "Claim",
    "Enclosure",
    "Report",
    "Result",
    "SymbolicClaim",
    "check",
    "claims",
    "enclose",
    "expression",
    "strategies",
]
