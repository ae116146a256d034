"""Which steps of a chain of thought are not the greedy tokens, and what the model writes there."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from iclbounds.adapters import defaults
from iclbounds.adapters.inspection import inspector_of
from iclbounds.backends.results import Continuation
from iclbounds.adapters.scorer import Generates, Scorer
from iclbounds.core.prompt import Prompt
from iclbounds.studies.chain_judging import after_right_steps
from iclbounds.studies.engine.jobs import Job, Measurement, Row

_PROBLEMS_A_CALL = 32
_FEW_MORE_TOKENS = 8
_LEAST_ROOM, _ROOM_A_TOKEN = 512, 8

#: A problem's place, and the number of its right steps that the model is given.
_Start = tuple[int, int]


def step_separator(metadata: Mapping[str, object]) -> str:
    """Return what stands between the steps that a model writes."""
    return str(metadata.get("step_separator", "; "))


class ChainSteps(Measurement):
    """A row for each problem. It holds text and no verdict, so that any rule can judge it later.

    "written" holds, under 0, the free-running chain; and under k, the chain that the model
    writes on from k right steps, where the free-running one has gone wrong before step k.
    """

    table = "steps"
    column = "n_steps"

    def __init__(self, max_tokens: int | None) -> None:
        self.max_tokens = max_tokens

    def jobs_a_call(self, scorer: Scorer) -> int:
        return _PROBLEMS_A_CALL

    def measure(self, scorer: Scorer, jobs: Sequence[Job]) -> Iterator[list[Row]]:
        prompts = [job.prompts[0] for job in jobs]
        chains = defaults.step_errors(scorer, prompts)
        rows: list[Row] = [
            {
                **job.labels[0],
                "n_steps": len(chain.errors),
                "step_errors": [bool(error) for error in chain.errors],
                "is_exact": chain.is_exact,
                "written": {},
            }
            for job, chain in zip(jobs, chains, strict=True)
        ]
        if isinstance(scorer, Generates):
            lengths = {
                i: chain.n_tokens or len(str(prompts[i].answer))
                for i, chain in enumerate(chains)
                if chain.errors.any()
            }
            self._add_texts(scorer, prompts, lengths, rows)
        yield from ([row] for row in rows)

    def _add_texts(
        self, scorer: Generates, prompts: list[Prompt], lengths: dict[int, int], rows: list[Row]
    ) -> None:
        separator = step_separator(scorer.metadata)
        most = {i: self.max_tokens or _full_room(length) for i, length in lengths.items()}
        # Most chains end early, and a server writes on to the limit, so a short try comes first.
        short = {i: min(most[i], _room(length)) for i, length in lengths.items()}
        written = _write(scorer, prompts, {(i, 0): room for i, room in short.items()})
        rooms = {
            (i, 0): most[i] for i in most if not written[i, 0].has_ended and most[i] > short[i]
        }
        written |= _write(scorer, prompts, rooms)
        rooms = {}
        for i, length in lengths.items():
            steps = rows[i]["steps"] = inspector_of(scorer).steps(prompts[i])
            reached = len(after_right_steps(steps, separator, written[i, 0].text))
            for k in range(reached, len(steps)):
                if rows[i]["step_errors"][k]:
                    rooms[i, k] = _room(length * len(steps[k]) // max(1, len("".join(steps))))
        for (i, k), each in (written | _write(scorer, prompts, rooms)).items():
            rows[i]["written"][str(k)] = each


class ChainAnswers(ChainSteps):
    """The same, for a guarantee on whole chains."""

    table = "chains"


class ComparedAnswers(ChainSteps):
    """The same, for a comparison, which cannot do without the final answers."""

    needs = Generates
    table = "final answers"


def _room(n_tokens: int) -> int:
    """Return room for twice so many tokens: a power of two, so that many share a call."""
    return 1 << (2 * n_tokens + _FEW_MORE_TOKENS - 1).bit_length()


def _full_room(n_tokens: int) -> int:
    return max(_LEAST_ROOM, 1 << (_ROOM_A_TOKEN * n_tokens - 1).bit_length())


def _write(
    scorer: Generates, prompts: Sequence[Prompt], rooms: Mapping[_Start, int]
) -> dict[_Start, Continuation]:
    """Return what the model writes from each start, leaving out those that it cannot take."""
    by_room, written = defaultdict(list), dict[_Start, Continuation]()
    for start, room in rooms.items():
        by_room[room].append(start)
    for room, starts in by_room.items():
        found = defaults.continuations(scorer, [(prompts[i], k) for i, k in starts], room)
        written |= {start: each for start, each in zip(starts, found, strict=True) if each}
    return written
