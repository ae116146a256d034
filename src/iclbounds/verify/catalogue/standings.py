"""The standing of the paper's statement that each claim tests.

A refuted claim does not make its statement false: it may test that statement without its premise.
Sharp forms, repairs and the library's own bounds are no statements of the paper, and have none.
"""

from iclbounds.verify.claim import CONDITIONAL, FALSE, TRUE

_TRUE = (
    *("remez", "bernstein", "bernstein-cube", "binomial-variance"),
    *("chebyshev", "chebyshev-sharp", "chebyshev-growth"),
    *("path-bound", "path-bound-chosen-degree", "drift", "chain", "unrolled-recursion"),
    *("instruction-swap", "gradient", "softmax-gradient"),
    *("inner-ball", "outer-ball", "outer-gradient", "outer-ball-limit"),
)
_FALSE = (
    *("informal", "proof-sketch", "proof-sketch-any-constant", "chain-informal"),
    *("chain-substituted", "markov-diameter", "learned-predictor", "inner-ball-limit"),
)
_CONDITIONS = {
    "Lemma E.4 assumes Eq. 4": ("step-bound",),
    "Lemma D.1 needs the other scores to stay as they are, which positions break": (
        *("padding", "padding-sharp", "padding-count", "padding-solved"),
        "padding-with-positions",
    ),
    "Lemma F.1 holds from a random N₀ on, and from no fixed one": ("burn-in", "burn-in-fixed"),
    "Lemma F.2's constant needs a convex domain": ("odds", "odds-split-domain"),
    "Theorem 4.3 counts a repeated instruction once": (
        "convergence",
        "convergence-counting-repeats",
    ),
    "Eq. 117 holds from a random N on, so it cannot be solved for N or averaged": (
        "inverted-rate",
        "mean-rate",
    ),
    "Eq. 129 needs G for the whole vector of instructions": ("gradient-varying",),
    "Eq. 152 needs a correct instruction at the centre": ("centre-odds",),
    "Eq. 34 needs a correct instruction at the centre, and another proof": ("gradient-constant",),
}

#: For each claim's name, the standing and its condition.
STANDINGS: dict[str, tuple[str, str | None]] = {
    **dict.fromkeys(_TRUE, (TRUE, None)),
    **dict.fromkeys(_FALSE, (FALSE, None)),
    **{name: (CONDITIONAL, text) for text, names in _CONDITIONS.items() for name in names},
}
