"""Every statement of the paper as printed, its sharp or repaired form, and the library's own."""

import dataclasses
import difflib
import functools
import re

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.verify.claim import Claim, SymbolicClaim

#: The whole catalogue is checked at once, so a claim gets fewer examples than a user's, and fewer
#: still if it finds a polynomial's maximum or builds a task model.
_USUAL_EXAMPLES, _COSTLY_EXAMPLES = 1000, 500
_COSTLY = (
    "remez",
    "chebyshev",
    "markov",
    "convergence",
    "instruction",
    "learned",
    "regret",
    "mean-",
)


def _with_budget(claim: Claim | SymbolicClaim) -> Claim | SymbolicClaim:
    if isinstance(claim, SymbolicClaim):
        return claim
    most = _COSTLY_EXAMPLES if claim.name.startswith(_COSTLY) else _USUAL_EXAMPLES
    return dataclasses.replace(claim, examples=min(claim.examples, most))


@functools.cache
def _everything() -> tuple[Claim | SymbolicClaim, ...]:
    from iclbounds.verify.catalogue import (
        _algebra,
        _approximation,
        _audit_claims,
        _chain_claims,
        _decision_claims,
        _format_claims,
        _instruction_claims,
        _network_claims,
        _path_claims,
        _probabilities,
    )

    parts = (
        _approximation,
        _path_claims,
        _chain_claims,
        _format_claims,
        _instruction_claims,
        _network_claims,
        _probabilities,
        _decision_claims,
        _audit_claims,
        _algebra,
    )
    return tuple(_with_budget(claim) for part in parts for claim in part.CLAIMS)


def claims(query: str | None = None) -> tuple[Claim | SymbolicClaim, ...]:
    """Return the catalogue's claims: all, the one of that name, or those of that source.

    Examples
    --------
    >>> from iclbounds import verify
    >>> [claim.name for claim in verify.claims("Lemma 2.1")]
    ['remez', 'remez-sharp']
    """
    if query is None:
        return _everything()
    checks.instance("a claim's name or source", query, str)
    whole_words = re.compile(rf"(?<![\w.]){re.escape(query.strip())}(?![\w.])", re.IGNORECASE)
    found = [claim for claim in _everything() if claim.name == query.lower()]
    found = found or [claim for claim in _everything() if whole_words.search(claim.source)]
    if not found or not query.strip():
        known = [text for claim in _everything() for text in (claim.name, claim.source)]
        nearest = difflib.get_close_matches(query, dict.fromkeys(known), 3, 0)
        raise InputError(
            f"no claim is named {query!r} or has that source; the nearest are {nearest}"
        )
    return tuple(found)
