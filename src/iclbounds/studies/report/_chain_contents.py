"""What the report of a chain, or of a comparison of chains, says."""

from collections.abc import Iterator, Mapping

from iclbounds.core.printing import confidence
from iclbounds.studies.chain_results import (
    ChainComparison,
    ChainGuarantee,
    step_rows,
    summary,
    unfinished_sentence,
    weakest_sentence,
)
from iclbounds.studies.report._other_method import comparison_by_other_method
from iclbounds.studies.sections import Section

_VERDICTS = {
    "better": "is better than",
    "worse": "is worse than",
    "cannot tell": "cannot be told from",
}


def chain_answers(result: ChainGuarantee | ChainComparison) -> Iterator[str]:
    """Yield the findings, and last what the bounds are over."""
    if isinstance(result, ChainGuarantee):
        yield from summary(result)
        yield f"{weakest_sentence(result)}."
        yield "The guarantee is for greedy decoding, on problems drawn independently as these were."
        return
    for name, chain in result.chains.items():
        verdict = _VERDICTS[result.verdicts[name]]
        most = "at most " * bool(result.direct.unfinished.any())
        direct = f"{most}{100 * result.direct.answer_errors.mean():.3g}%"
        yield f"“{name}” {verdict} the direct answer, which was wrong on {direct}."
        yield " ".join([*summary(chain), f"{weakest_sentence(chain)}."])
    yield from unfinished_sentence(result.direct, "direct answer")
    yield comparison_by_other_method(result)
    yield (
        f"All verdicts hold together with {confidence(result.direct.delta)} confidence, and so do "
        "the chains' guarantees. They are for greedy decoding, on problems drawn independently as "
        "these were."
    )


def _steps_section(chains: Mapping[str, ChainGuarantee]) -> Section:
    from iclbounds.plot.steps import plot_steps

    rows = [
        {"chain": name, **row} if name else row
        for name, chain in chains.items()
        for row in step_rows(chain)
    ]
    return Section(
        "Which step goes wrong?",
        "Each step follows the correct earlier ones. A step is wrong unless it has the very words "
        "of the given one or, at the end, the same answer. One chain's bounds hold together.",
        rows,
        lambda _: plot_steps(chains),
    )


def chain_sections(result: ChainGuarantee | ChainComparison) -> Iterator[Section]:
    """Yield the tables and figures."""
    if isinstance(result, ChainGuarantee):
        yield _steps_section({"": result})
        return
    rows = [
        {
            "chain": name,
            "answer_wrong": float(result.chains[name].answer_errors.mean()),
            "direct_wrong": float(result.direct.answer_errors.mean()),
            "low": low,
            "high": high,
            "verdict": result.verdicts[name],
        }
        for name, (low, high) in result.intervals.items()
    ]
    yield Section(
        "Does the chain beat the direct answer?",
        "The chain's final error minus the direct answer's, problem by problem, from low to high.",
        rows,
    )
    yield _steps_section(result.chains)
