"""Finds, before a study's first job, whatever would stop it or spoil it later."""

import hashlib
from collections import defaultdict
from collections.abc import Container
from typing import Any, NamedTuple

from iclbounds.adapters.inspection import inspector_of
from iclbounds.adapters.scorer import Renders, Scorer
from iclbounds.text.tokens import tree_size
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.studies.engine.batches import plan_batches
from iclbounds.studies.engine.checkpoint import Stored
from iclbounds.studies.engine.jobs import Measurement, Row
from iclbounds.studies.engine.probe import (
    Probe,
    changed_model,
    changed_setting,
    first_change,
    take_probe,
)
from iclbounds.studies.engine.work import Work
from iclbounds.studies.engine.workers import ModelSource, measure


class Start(NamedTuple):
    """What the engine needs to know of the model, wherever that is loaded."""

    probe: Probe
    batches: list[list[int]]
    #: The jobs that were done as a trial.
    finished: dict[int, list[Row]]
    #: For each table that the scorer cannot give, why.
    left_out: dict[str, str]
    examples: list[str | None]


def preflight(
    source: ModelSource, work: Work, stored: Stored | None, done: Container[str]
) -> Start:
    """Check the model against the jobs and the checkpoint. Tables in `done` need no trial."""
    with source.holding() as held:
        scorer, left_out = held.scorer, {}
        used = [work.measurements[table] for table in dict.fromkeys(j.table for j in work.jobs)]
        for measurement in used:
            if not isinstance(scorer, measurement.needs):
                left_out[measurement.table] = _leave_out(work, measurement, _lack(measurement))
        digests, widths = _tokenise(scorer, work, left_out)
        probe = take_probe(scorer, work.probe_prompts)
        probe.found["tokens"] = digests or None
        held.accept(probe)
        if stored is not None:
            _refuse_resume(scorer, work, stored, probe)
        finished = {}
        for measurement in used:
            table = measurement.table
            if measurement.option and table not in left_out and table not in done:
                index = next(i for i, job in enumerate(work.jobs) if job.table == table)
                try:
                    (finished[index],) = measure(scorer, measurement, [work.jobs[index]])
                except InputError as error:
                    left_out[table] = _leave_out(work, measurement, str(error))
        held.refuse_other(probe)
        batches = plan_batches(scorer, work, widths)
        examples = [_as_read(scorer, prompt) for prompt in work.examples]
    return Start(probe, batches, finished, left_out, examples)


def _as_read(scorer: Scorer, prompt: Prompt) -> str | None:
    return scorer.render(prompt) if isinstance(scorer, Renders) else None


def _lack(measurement: Measurement) -> str:
    methods = [name for name in vars(measurement.needs) if name[0] != "_" and name != "metadata"]
    return f"the model has no method {' or '.join(methods)}"


def _leave_out(work: Work, measurement: Measurement, reason: str) -> str:
    """Return the reason if the table may be left out, and refuse it if it was asked for."""
    if measurement.table in work.optional:
        return reason
    message = f"{measurement.table} cannot be measured: {reason}"
    if option := measurement.option:
        message += f". With {option}=0, or --{option.replace('_', '-')} 0, they are left out"
    raise InputError(message) from None


def _tokenise(
    scorer: Scorer, work: Work, left_out: Container[str]
) -> tuple[dict[str, str], dict[int, int]]:
    """Return a hash of each table's tokens, which checkpoints store, and each job's width."""
    hashes: dict[str, Any] = defaultdict(hashlib.sha256)
    inspector = inspector_of(scorer)
    widths = dict.fromkeys(range(len(work.jobs)), 1)
    for index, job in enumerate(work.jobs):
        if job.table in left_out:
            continue
        known = []
        try:
            for prompt in job.scored():
                if encoded := inspector.encode(prompt):
                    known.append(encoded)
            work.measurements[job.table].check(scorer, job)
        except InputError as error:
            raise InputError(f"{work.culprit(inspector, prompt)}: {error}") from None
        for encoded in known:
            hashes[job.table].update(f"{list(encoded.context)}{list(encoded.answer)}".encode())
        widths[index] = max(1, tree_size(known))
    return {table: each.hexdigest()[:16] for table, each in hashes.items()}, widths


def _refuse_resume(scorer: Scorer, work: Work, stored: Stored, probe: Probe) -> None:
    if change := changed_setting(stored.probe, probe.found):
        raise stored.refusal(f"it was started with other settings: {change}")
    work.refuse_stale(scorer, stored)
    if change := changed_model(scorer, stored.probe, probe):
        name = stored.probe["metadata"].get("model")
        raise stored.refusal(f"it was started with another model ({name}): {change}")
    before, now = stored.probe.get("tokens") or {}, probe.found["tokens"] or {}
    if stored.version > 1 and (bool(before) != bool(now) or first_change(before, now)):
        raise stored.refusal(
            "its prompts had other tokens, from another tokenizer or chat template"
        )
