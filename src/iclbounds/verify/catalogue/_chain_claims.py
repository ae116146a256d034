"""Claims about chains of thought and about padding."""

import math
from fractions import Fraction
from typing import Any

from hypothesis import strategies as st
from mpmath import mp

from iclbounds.core.bound import Bound
from iclbounds.cot.recursion import cot_bound, cot_drift
from iclbounds.paths.padding import max_padding, padding_bound
from iclbounds.verify._objects import AttentionHead, LinearRollout, LipschitzFunction, softmax_mean
from iclbounds.verify._ranges import sequences
from iclbounds.verify.catalogue._path_claims import PATH, RAMP, informal
from iclbounds.verify.claim import REFUTED, Claim
from iclbounds.verify.strategies import attention_heads, numbers, rollouts

# Without drift, both sides of Eq. 77 are one number and any rollout would look tight.
_DRIFTING = {"rollout": rollouts(max_steps=8).filter(lambda r: r.slope and r.run()[0])}


def _eq77(rollout: LinearRollout, final_loss: Any) -> Bound:
    return cot_bound(
        **rollout.recursion, oracle_lipschitz=abs(rollout.slope), final_loss=final_loss
    )


def _two_steps(f: LipschitzFunction, last_error: Any) -> LinearRollout:
    """Return a chain that passes its first answer on, and errs there by f(1)."""
    return LinearRollout((0,), (1,), 1, (f(1), last_error))


def _appended_drift(gap: list[Any], weights: list[Any], error: Any) -> Any:
    return mp.norm([*gap, mp.fdot(weights, gap) + error])


def _wrong_chains(table: list[tuple[int, int]], **_: Any) -> Fraction:
    """Return the share of the two inputs on which a free-running chain leaves the right one.

    The right chain repeats its input. At step k the model maps the last symbol by `table[k]`.
    """
    wrong = 0
    for start in (0, 1):
        chain = [start]
        for step in table:
            chain.append(step[chain[-1]])
        wrong += set(chain) != {start}
    return Fraction(wrong, 2)


def _padding(head: AttentionHead, *, sharp: bool) -> Bound:
    return padding_bound(
        scores=head.scores, pad_scores=head.pad_scores, value_norm=head.value_norm, sharp=sharp
    )


def _with_tolerance(head: AttentionHead, share: float) -> dict[str, Any]:
    return {"head": head, "tolerance": float(2 * share * head.value_norm)}


def _change_at_the_limit(head: AttentionHead, tolerance: Any) -> Any:
    """Return the change under as many copies of the first pad as Eq. 55 allows."""
    # Rounded up to a float, the gap could allow a pad too many.
    gap = mp.fsub(max(head.scores), head.pad_scores[0], prec=53, rounding="f")
    count = max_padding(tolerance=tolerance, value_norm=head.value_norm, logit_gap=gap)
    if not 0 < count < math.inf:
        return 0
    merged = (head.pad_scores[0] + mp.log(count),)
    return head._replace(pad_scores=merged, pad_values=head.pad_values[:1]).change()


def _rotary_change(reach: Any, near: Any) -> Any:
    """Return the change when one pad, of score and value 0, moves a key from distance 1 to 2."""
    before = softmax_mean([reach * mp.cos(1), near], [1, -1])
    return abs(softmax_mean([reach * mp.cos(2), 0, near], [1, 0, -1]) - before)


# Two errors that cancel leave R = 0, which is the tight case, and too rare among all.
_CANCELLING = st.builds(lambda f, e: {"f": f, "e": e, "last_error": -f(1)}, **PATH)
_PAIR = sequences(numbers(-2, 2) | numbers(-1e6, 1e6), 2, 2)

CLAIMS = [
    Claim(
        "drift",
        source="Theorem E.5, Eq. 80",
        statement="Δ ≤ Σ_m (Π_{j>m} α_j)·β_m·ℓ_m",
        premises=_DRIFTING,
        left=lambda rollout: rollout.run()[0],
        right=lambda rollout: cot_drift(**rollout.recursion),
    ),
    Claim(
        "chain",
        source="Theorem E.5, Eq. 77",
        statement="the last step's loss ≤ R + L*·Δ",
        premises=_DRIFTING,
        left=lambda rollout: abs(rollout.errors[-1]),
        right=lambda rollout: _eq77(rollout, rollout.run()[1]),
    ),
    Claim(
        "chain-reversed",
        source="Theorem E.5, Eq. 77 reversed",
        statement="R ≤ the last step's loss + L*·Δ",
        premises=_DRIFTING,
        left=lambda rollout: rollout.run()[1],
        right=lambda rollout: _eq77(rollout, abs(rollout.errors[-1])),
    ),
    Claim(
        "chain-substituted",
        source="Theorem E.5, Eq. 78",
        statement="Eq. 77 with C·exp(L²)·s for the first of two steps, whose loss is f(1)",
        premises=st.fixed_dictionaries({**PATH, "last_error": numbers(-1, 1)}) | _CANCELLING,
        left=lambda f, e, last_error: abs(last_error),
        right=lambda f, e, last_error: cot_bound(
            [informal(f, e)],
            carry=1,
            injection=1,
            oracle_lipschitz=1,
            final_loss=_two_steps(f, last_error).run()[1],
        ),
        expected=REFUTED,
        witnesses=[{"f": RAMP, "e": 0.5, "last_error": -0.5}],
    ),
    Claim(
        "chain-informal",
        source="Theorem 3.1, Eq. 15",
        statement="R ≤ Σ_k C·exp(L_k²)·s_k, for two steps that each have the loss f(1)",
        premises=PATH,
        left=lambda f, e: _two_steps(f, f(1)).run()[1],
        right=lambda f, e: informal(f, e) + informal(f, e),
        expected=REFUTED,
        witnesses=[{"f": RAMP, "e": 0.5}],
    ),
    Claim(
        "appending",
        source="Assumption E.2, Eq. 72",
        statement="appending an answer in a Euclidean space has β = 1 and α = √(1 + L*²)",
        premises={"gap": _PAIR, "weights": _PAIR, "error": numbers(-1, 1)},
        left=_appended_drift,
        right=lambda gap, weights, error: abs(error) + mp.norm([1, *weights]) * mp.norm(gap),
    ),
    Claim(
        "greedy-chain",
        source="Union bound over the steps",
        statement="P(a greedy chain is wrong) ≤ Σ_k P(step k is wrong on the correct prefix)",
        premises={"table": sequences(st.tuples(*[st.integers(0, 1)] * 2), 1, 16)},
        left=_wrong_chains,
        right=lambda table: sum(Fraction(step[x] != x, 2) for step in table for x in (0, 1)),
    ),
    Claim(
        "padding-sharp",
        source="Lemma D.1, Eq. 54, first form",
        statement="‖y′ − y‖ ≤ 2·C_V·Z_pad/(Z_orig + Z_pad)",
        premises={"head": attention_heads(dim=1) | attention_heads()},
        left=lambda head: head.change(),
        right=lambda head: _padding(head, sharp=True),
        witnesses=[{"head": AttentionHead((0.0,), ((1.0,),), (0.0,), ((-1.0,),))}],
    ),
    Claim(
        "padding",
        source="Lemma D.1, Eq. 54",
        statement="‖y′ − y‖ ≤ 2·C_V·m·exp(x_pad,max)/Z_orig",
        premises={"head": attention_heads()},
        left=lambda head: head.change(),
        right=lambda head: _padding(head, sharp=False),
    ),
    Claim(
        "padding-count",
        source="Lemma D.1, Eq. 55",
        statement="‖y′ − y‖ ≤ ε with ⌊ε·exp(Δ)/(2·C_V − ε)⌋ pads",
        premises=st.builds(_with_tolerance, attention_heads(dim=1), numbers(0, 1)),
        left=_change_at_the_limit,
        right=lambda head, tolerance: tolerance,
    ),
    Claim(
        "padding-with-positions",
        source="Remark 2.4, with rotary positions",
        statement="Eq. 54 when a pad changes the scores (reach·cos 1, near) to (reach·cos 2, near)",
        premises={"reach": numbers(0, 20), "near": numbers(0, 8)},
        left=_rotary_change,
        right=lambda reach, near: padding_bound(
            scores=[reach * mp.cos(1), near], pad_scores=[0], value_norm=1
        ),
        expected=REFUTED,
        witnesses=[{"reach": 20.0, "near": 8.0}],
    ),
]
