"""Which steps of a chain of thought go wrong, and whether its final answer does."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from iclbounds.adapters import defaults
from iclbounds.adapters.inspection import inspector_of
from iclbounds.adapters.results import StepErrors
from iclbounds.adapters.scorer import Generates, Scorer
from iclbounds.core.prompt import Prompt
from iclbounds.studies.engine.jobs import Job, Measurement, Row
from iclbounds.studies.problems import steps

_PROBLEMS_A_CALL = 32
_FEW_MORE_TOKENS = 8


class ChainSteps(Measurement):
    """A row for each problem: its wrong steps, each on the correct prefix."""

    table = "steps"
    column = "n_steps"

    def jobs_a_call(self, scorer: Scorer) -> int:
        return _PROBLEMS_A_CALL

    def measure(self, scorer: Scorer, jobs: Sequence[Job]) -> Iterator[list[Row]]:
        prompts = [job.prompts[0] for job in jobs]
        chains = defaults.step_errors(scorer, prompts)
        answers = self._final_errors(scorer, prompts, chains)
        for job, chain, is_wrong in zip(jobs, chains, answers, strict=True):
            found = {
                "n_steps": len(chain.errors),
                "step_errors": [bool(error) for error in chain.errors],
                "is_exact": chain.is_exact,
                "answer_error": is_wrong,
            }
            yield [job.labels[0] | found]

    def _final_errors(
        self, scorer: Scorer, prompts: Sequence[Prompt], chains: Sequence[StepErrors]
    ) -> list[bool | None]:
        return [None] * len(prompts)


class ChainAnswers(ChainSteps):
    """The same, with whether the free-running chain ends in a wrong answer, where that is known."""

    table = "chains"

    def _final_errors(
        self, scorer: Scorer, prompts: Sequence[Prompt], chains: Sequence[StepErrors]
    ) -> list[bool | None]:
        errors: list[bool | None] = [None if chain.errors.any() else False for chain in chains]
        if not isinstance(scorer, Generates):
            return errors
        by_room = defaultdict(list)
        for index, (prompt, chain) in enumerate(zip(prompts, chains, strict=True)):
            if chain.errors.any():
                by_room[_room(chain.n_tokens or len(str(prompt.answer)))].append(index)
        separator = scorer.metadata.get("step_separator", "; ")
        for room, wrong in by_room.items():
            ended = _ends_well(scorer, [prompts[i] for i in wrong], room, separator)
            for index, is_right in zip(wrong, ended, strict=True):
                errors[index] = not is_right
        return errors


class ComparedAnswers(ChainAnswers):
    """The same, for a comparison, which cannot do without the final answers."""

    needs = Generates
    table = "final answers"


def _room(n_tokens: int) -> int:
    """Return how long a wrong chain may run: a power of two, so that many share a call."""
    return 1 << (2 * n_tokens + _FEW_MORE_TOKENS - 1).bit_length()


def _ends_well(
    scorer: Generates, prompts: Sequence[Prompt], room: int, separator: str
) -> list[bool]:
    """Return whether each free-running chain ends in its last step."""
    texts = scorer.generate(prompts, max_tokens=room)
    right = [i for i, text in enumerate(texts) if _is_final(scorer, prompts[i], text, separator)]
    # A chain that was cut off after the right answer had not ended there.
    longer = scorer.generate([prompts[i] for i in right], max_tokens=room + _FEW_MORE_TOKENS)
    ended = {i for i, text in zip(right, longer, strict=True) if text == texts[i]}
    return [i in ended for i in range(len(prompts))]


def _is_final(scorer: Generates, prompt: Prompt, text: str, separator: str) -> bool:
    last = inspector_of(scorer).last_step(prompt).strip()
    if len(steps(prompt)) == 1:
        return text.strip() == last
    return bool(re.search(rf"(?:\A|{re.escape(separator)})\s*{re.escape(last)}\s*\Z", text))
