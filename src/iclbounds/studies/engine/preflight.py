"""Finds, before a study's first job, whatever would stop it or spoil it later."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from iclbounds.core.errors import InputError
from iclbounds.studies import _fit, migration, version1
from iclbounds.studies._measure import measure
from iclbounds.studies.engine import probe
from iclbounds.studies.engine.checkpoint import Stored
from iclbounds.studies.engine.workers import ModelSource
from iclbounds.studies.plan import Job, Plan, Row

if TYPE_CHECKING:
    from iclbounds.adapters import LanguageModel

#: Tables that some architectures cannot give.
_OPTIONAL = ("gradients", "paths")


class Start(NamedTuple):
    """The model's identity, the jobs done as a trial, and what tokenising warned of."""

    probe: probe.Probe
    finished: dict[int, list[Row]]
    warnings: list[str]


def preflight(source: ModelSource, plan: Plan, jobs: Sequence[Job], stored: Stored | None) -> Start:
    """Check that every prompt fits, and that the model is the checkpoint's and can do each job."""
    with source.holding() as held:
        lm, inspector = held.lm, probe.inspector_of(held.lm)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            tokens = _fit.tokens_digest(inspector, plan, jobs) if inspector else None
        held.accept()
        probe = probe.take_probe(lm, version1.probe_prompts(jobs))
        probe.found["tokens"] = tokens
        if stored is not None:
            _refuse_resume(lm, jobs, stored, probe)
        trials = _trial_jobs(lm, jobs) if inspector and stored is None else {}
        held.refuse_other(probe)
    return Start(probe, trials, list(dict.fromkeys(str(each.message) for each in caught)))


def _refuse_resume(
    lm: "LanguageModel", jobs: Sequence[Job], stored: Stored, probe: probe.Probe
) -> None:
    if change := probe.changed_setting(stored.probe, probe.found):
        raise stored.refusal(f"it was started with other settings: {change}")
    if stored.version == 1:
        migration.refuse_other_tokens(lm, jobs, stored, probe.prompts)
    if change := probe.changed_model(lm, stored.probe, probe):
        name = stored.probe["metadata"].get("model")
        raise stored.refusal(f"it was started with another model ({name}): {change}")
    if stored.version == 1:
        migration.refuse_other_scores(lm, jobs, stored)
    elif stored.probe.get("tokens") != probe.found["tokens"]:
        raise stored.refusal(
            "its prompts had other tokens, from another tokenizer or chat template"
        )


def _trial_jobs(lm: "LanguageModel", jobs: Sequence[Job]) -> dict[int, list[Row]]:
    finished = {}
    for table in _OPTIONAL:
        index = next((i for i, job in enumerate(jobs) if job.table == table), None)
        if index is not None:
            try:
                finished[index] = measure(lm, jobs[index])
            except InputError as error:
                raise InputError(
                    f"{error}. With n_{table}=0, or --n-{table} 0, the study leaves {table} out"
                ) from None
    return finished
