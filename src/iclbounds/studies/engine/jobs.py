"""The piece of work that the engine hands out, and the kind of thing that it measures."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

from iclbounds.adapters.scorer import Scorer
from iclbounds.core.prompt import Prompt

Row = dict[str, Any]


class Job(NamedTuple):
    """One piece of work: prompts to measure for a table, and the columns that say which."""

    table: str
    labels: tuple[Row, ...]
    prompts: tuple[Prompt, ...]
    n_demos: tuple[int, ...] = ()

    def scored(self) -> list[Prompt]:
        """Return every prompt that the model reads: with `n_demos`, one for each number."""
        return [self.prompts[0].first(n) for n in self.n_demos] or list(self.prompts)


class Measurement(ABC):
    """One kind of job. It holds no more than settings, since it travels to every worker."""

    #: The name of the table that its rows go to.
    table: ClassVar[str]
    #: The protocol that a scorer must have, which is checked before any job starts.
    needs: ClassVar[type] = object
    #: The keyword that asks for it, if some models have the protocol and still cannot give it.
    #: One of its jobs is then tried before the others.
    option: ClassVar[str | None] = None
    #: A column that is a number in every row.
    column: ClassVar[str] = "log_prob"

    @abstractmethod
    def measure(self, scorer: Any, jobs: Sequence[Job]) -> Iterable[list[Row]]:
        """Yield the rows of each job. They must not depend on the other jobs."""

    def jobs_a_call(self, scorer: Scorer) -> int | None:
        """Return how many jobs `measure` should get, or None for as many as fill a pass."""
        return None

    def check(self, scorer: Any, job: Job) -> None:  # noqa: B027
        """Refuse a job that cannot be done, though each of its prompts can be scored."""

    def n_rows(self, job: Job) -> int | None:
        """Return how many rows the job gives, if that is known beforehand."""
        return len(job.n_demos or job.labels)
