"""Groups jobs, so that one call to a scorer fills a forward pass."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from iclbounds.adapters.inspection import inspector_of
from iclbounds.adapters.scorer import Scorer
from iclbounds.studies.engine.work import Work

_JOBS_A_CALL_WITHOUT_TOKENS = 8


def plan_batches(scorer: Scorer, work: Work, widths: Mapping[int, int]) -> list[list[int]]:
    """Return the places of the jobs in each call. `widths` are the tokens of each job's row."""
    by_table = defaultdict(list)
    for index, job in enumerate(work.jobs):
        by_table[job.table].append(index)
    room = inspector_of(scorer).tokens_a_pass
    batches: list[list[int]] = []
    for table, places in by_table.items():
        count = work.measurements[table].jobs_a_call(scorer)
        if count is None and room is not None:
            batches += _filling(places, widths, room)
        else:
            count = count or _JOBS_A_CALL_WITHOUT_TOKENS
            batches += [places[start : start + count] for start in range(0, len(places), count)]
    return batches


def _filling(places: Sequence[int], widths: Mapping[int, int], room: int) -> Iterator[list[int]]:
    """Yield jobs of like width. The widest go first, so the self-check runs once, on them."""
    ordered, start = sorted(places, key=lambda index: -widths[index]), 0
    while start < len(ordered):
        count = max(1, room // widths[ordered[start]])
        yield ordered[start : start + count]
        start += count
