"""Checks a model against what a checkpoint of format version 1 or 2 kept of its own."""

import hashlib
import reprlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from iclbounds.backends.base import Backend
from iclbounds.core.prompt import Prompt
from iclbounds.runs.legacy._tokens import version1_tokens
from iclbounds.runs.probe import gaps_in_rounding
from iclbounds.runs.store import first_change, refusal

START_AGAIN = "Delete this file to start again, or choose another checkpoint"
_TOKENS_SHOWN, _SPOTS = 4, 48
# Rounding reaches its limit in few rows, so that of many the root mean square is far below it.
_MANY_ROWS, _TYPICAL_GAP = 8, 0.25


@dataclass
class ModelCheck:
    """The file's probe, and the prompts that it needs."""

    file: Path
    version: int
    probe: dict[str, Any]
    probed: list[tuple[Prompt, Any]]
    #: The table and the prompts of every job; the prompts of the finished ones; and their scores.
    jobs: list[tuple[str, list[Prompt]]]
    finished: list[Prompt]
    scores: list[tuple[Prompt, Any]]

    def __call__(self, backend: Backend) -> None:
        # Version 1 has no fingerprint, and version 0.1.0 scored some layouts and models wrongly.
        if self.version == 1 and backend.tokens_per_pass is not None:
            self._refuse_other_reading(backend)
            self._refuse_other_scores(backend)
        prompts, before = zip(*self.probed, strict=True)
        now = backend.log_probs([[prompt] for prompt in prompts])
        if gaps_in_rounding(backend, prompts, before, now).max() > 1:
            raise refusal(
                self.file,
                f"it was started with another model ({self.probe['metadata'].get('model')}): the "
                f"same prompts had the log-probabilities {list(before)}, and now {now.tolist()}",
            )
        if self.version > 1:
            self._refuse_other_tokens(backend)

    def _refuse_other_tokens(self, backend: Backend) -> None:
        before = self.probe.get("tokens") or {}
        hashes: dict[str, Any] = defaultdict(hashlib.sha256)
        for table, prompts in self.jobs:
            for prompt in prompts if table in before else ():
                if encoded := backend.encode(prompt):
                    hashes[table].update(f"{list(encoded.context)}{list(encoded.answer)}".encode())
        now = {table: each.hexdigest()[:16] for table, each in hashes.items()}
        if bool(before) != bool(backend.encode(self.probed[0][0])) or first_change(before, now):
            reason = (
                "its prompts had other tokens than they have now, so the tokenizer or chat "
                "template has changed"
            )
            raise refusal(self.file, reason)

    def _refuse_other_reading(self, backend: Any) -> None:
        for prompt in [*(prompt for prompt, _ in self.probed), *self.finished]:
            old, new = version1_tokens(backend.encoder, prompt), backend.encode(prompt).tokens
            if old == new:
                continue
            start = next(i for i in range(len(new) + 1) if old[i : i + 1] != new[i : i + 1])
            names = backend.encoder.vocabulary.tokenizer.convert_ids_to_tokens
            was, now = (names(list(each[start : start + _TOKENS_SHOWN])) for each in (old, new))
            raise refusal(
                self.file,
                "version 0.1.0 started it, and scored other tokens than the correct ones for the "
                "text, so its results cannot be mixed with new ones. A stop is now tokenised as "
                "it is when more text follows, the task's data is never read as a control token, "
                "and a chat template is applied to the actual messages. For the query "
                f"{reprlib.repr(prompt.query)} it read {was} where {now} is right",
                START_AGAIN,
            )

    def _refuse_other_scores(self, backend: Backend) -> None:
        """Score some prompts again, spread evenly from the longest down."""
        by_length = sorted(self.scores, key=lambda each: -len(repr(each[0])))
        if not (spots := by_length[:: len(by_length) // _SPOTS or 1][:_SPOTS]):
            return
        prompts, before = zip(*spots, strict=True)
        now = backend.log_probs([[prompt] for prompt in prompts])
        gaps = gaps_in_rounding(backend, prompts, before, now)
        is_shifted = len(gaps) >= _MANY_ROWS and np.sqrt(np.mean(gaps**2)) > _TYPICAL_GAP
        if gaps.max() > 1 or is_shifted:
            worst = int(gaps.argmax())
            raise refusal(
                self.file,
                f"the query {reprlib.repr(prompts[worst].query)} had the log-probability "
                f"{float(before[worst]):.4g}, and now has {now[worst]:.4g}. Either it was started "
                "with another model, or version 0.1.0 scored this architecture wrongly",
                START_AGAIN,
            )
