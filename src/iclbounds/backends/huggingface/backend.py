"""A Hugging Face model in this process, whose tokens and weights can all be read."""

import copy
import functools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from iclbounds.backends.base import Backend, Groups, Score, Verdict
from iclbounds.backends.huggingface import (
    _fingerprint,
    _generation,
    _gradient,
    _path_sampling,
)
from iclbounds.backends.huggingface._alignment import AlignedPath
from iclbounds.backends.huggingface._checked import CheckedPasses
from iclbounds.backends.huggingface._network import Network, Scores
from iclbounds.backends.huggingface.instruction_cube import Cube
from iclbounds.backends.results import InstructionGradient, TokenScores
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.core.version import __version__
from iclbounds.paths.samples import CEILINGS, PathSamples
from iclbounds.text import answer_reading
from iclbounds.text.answer_reading import Continuation
from iclbounds.text.layout import Layout
from iclbounds.text.tokens import Encoded, Encoder, tree_size

_LEAST_TOKENS_SAVED, _LEAST_SHARE_SAVED = 64, 0.2


def _is_worth_sharing(prompts: Sequence[Encoded]) -> bool:
    """Return whether a tree saves enough tokens to pay for its mask and its self-check."""
    plain = sum(len(prompt.tokens) - 1 for prompt in prompts)
    return plain - tree_size(prompts) >= max(_LEAST_TOKENS_SAVED, _LEAST_SHARE_SAVED * plain)


def _known_start(encoded: Encoded, scores: Scores) -> list[int]:
    """Return the tokens that greedy decoding writes, as far as the pass over the answer tells."""
    n_known = len(encoded.answer) if scores.greedy.all() else int(scores.greedy.argmin()) + 1
    return scores.likeliest[:n_known].tolist()


def _is_told(reader: answer_reading.AnswerReader, start: list[int], more: list[int]) -> bool:
    return reader.is_the_answer([*start, *more]) is not None


class LocalBackend(Backend):
    is_noisy = True
    operations = frozenset(
        {
            "log_prob",
            "write_on",
            "token_scores",
            "step_errors",
            "generate",
            "n_given",
            "gradient",
            "path",
            "template",
        }
    )

    def __init__(
        self, model: Any, tokenizer: Any, layout: Layout, batch_tokens: int | None, **options: Any
    ) -> None:
        self.network = Network(model, batch_tokens)
        length = self.network.architecture.context_length
        self.encoder = Encoder(tokenizer, layout, **options, context_length=length)
        self.passes, self.layout = CheckedPasses(self.network), layout
        self.revision: str | None = None

    def _with(self, encoder: Encoder) -> "LocalBackend":
        twin = copy.copy(self)
        twin.encoder, twin.layout = encoder, encoder.layout
        return twin

    def with_layout(self, layout: Layout) -> "LocalBackend":
        return self._with(self.encoder.with_layout(layout))

    def caching_tokens(self) -> "LocalBackend":
        return self._with(self.encoder.caching())

    @property
    def tokens_per_pass(self) -> int:
        return self.network.batch_size.tokens

    @property
    def metadata(self) -> dict[str, Any]:
        model = self.network.model
        return {
            "model": model.config.name_or_path or type(model).__name__,
            "revision": self.revision,
            "dtype": str(self.network.dtype).removeprefix("torch."),
            "device": str(self.network.device),
            **self.encoder.settings,
            "versions": {
                "iclbounds": __version__,
                "torch": str(torch.__version__),
                "transformers": transformers.__version__,
            },
        }

    def render(self, prompt: Prompt) -> str:
        return self.encoder.render(prompt)

    def encode(self, prompt: Prompt) -> Encoded:
        encoded = self.encoder.encode(prompt)
        self.network.refuse_unfit(encoded.tokens, len(encoded.tokens) - 1)
        return encoded

    def _score(self, groups: Groups, share_prefixes: bool | None) -> list[tuple[Encoded, Scores]]:
        encoded = [[self.encode(prompt) for prompt in group] for group in groups]
        prompts = [prompt for group in encoded for prompt in group]
        if _is_worth_sharing(prompts) if share_prefixes is None else share_prefixes:
            return list(zip(prompts, self.passes.sharing_prefixes(encoded), strict=True))
        return list(zip(prompts, self.passes.plain(prompts), strict=True))

    def log_probs(self, groups: Groups, share_prefixes: bool | None = True) -> Floats:
        return np.array([each.log_probs.sum() for _, each in self._score(groups, share_prefixes)])

    def scores(self, groups: Groups) -> list[Score]:
        prompts = [prompt for group in groups for prompt in group]
        found = []
        for prompt, (encoded, scores) in zip(prompts, self._score(groups, True), strict=True):
            reader = answer_reading.AnswerReader(self.encoder, prompt)
            tokens, log_prob = _known_start(encoded, scores), scores.log_probs.sum()
            if (is_right := reader.is_the_answer(tokens)) is None:  # other tokens may spell it
                found.append(Score(log_prob, open_tokens=tokens))
            else:
                found.append(Score(log_prob, is_right, *reader.read(tokens)))
        return found

    def write_on(self, starts: Sequence[tuple[Prompt, Sequence[int]]]) -> list[Verdict]:
        begun = [(answer_reading.AnswerReader(self.encoder, p), list(own)) for p, own in starts]
        written = _generation.greedy_tokens(
            self.passes,
            [(*reader.context, *start) for reader, start in begun],
            max(reader.end.most_tokens for reader, _ in begun),
            [functools.partial(_is_told, reader, start) for reader, start in begun],
        )
        return [
            Verdict(bool(reader.is_the_answer(start + more)), *reader.read(start + more))
            for (reader, start), more in zip(begun, written, strict=True)
        ]

    def token_scores(self, groups: Groups, share_prefixes: bool | None = True) -> list[TokenScores]:
        return [
            TokenScores(
                tuple(map(self.encoder.vocabulary.label, encoded.answer)),
                scores.log_probs,
                scores.greedy,
                tuple(start - len(encoded.context) for start in encoded.step_starts),
            )
            for encoded, scores in self._score(groups, share_prefixes)
        ]

    def greedy_matches(self, prompts: Sequence[Prompt]) -> NDArray[np.bool_]:
        """Return whether greedy decoding gives exactly each answer's tokens and the stop."""
        scored = self._score([prompts], None)
        matches = np.array([scores.greedy.all() for _, scores in scored], dtype=bool)
        if answer_reading.needs_space(self.encoder):
            matches[matches] = self._space_follows([scored[i][0] for i in np.flatnonzero(matches)])
        return matches

    def _space_follows(self, prompts: Sequence[Encoded]) -> list[bool]:
        texts, vocabulary = [prompt.tokens for prompt in prompts], self.encoder.vocabulary
        after = _generation.greedy_tokens(self.passes, texts, 1, [bool] * len(texts))
        return [
            not written or answer_reading.starts_with_space(vocabulary, text[-1], written[0])
            for text, written in zip(texts, after, strict=True)
        ]

    def continuations(
        self, starts: Sequence[tuple[Prompt, int]], max_tokens: int
    ) -> list[Continuation]:
        readers = [answer_reading.AnswerReader(self.encoder, *start) for start in starts]
        for reader in readers:
            self.network.refuse_unfit(reader.context, len(reader.context))
        written = _generation.greedy_tokens(
            self.passes,
            [reader.context for reader in readers],
            max_tokens,
            [reader.has_ended for reader in readers],
        )
        return [reader.read(tokens) for reader, tokens in zip(readers, written, strict=True)]

    def gradients(self, prompts: Sequence[Prompt]) -> list[InstructionGradient]:
        return _gradient.instruction_gradients(self.passes, list(map(self.encode, prompts)))

    def padded(self, prompts: Sequence[Prompt], n_pads: int, at: int | None) -> Floats:
        """Return each answer's log-probability with zero pads, and with masked ones."""
        encoded, places = list(map(self.encode, prompts)), []
        for prompt in encoded:
            place = len(prompt.context) // 2 if at is None else checks.count("at", at)
            checks.real("at", place, checks.Interval(0, len(prompt.context) - 1))
            self.network.refuse_unfit(prompt.tokens, len(prompt.tokens) - 1 + n_pads)
            places.append(place)
        totals = [self.passes.padded(p, n_pads, at) for p, at in zip(encoded, places, strict=True)]
        return np.reshape(totals, (-1, 2))

    def path(
        self,
        anchor: Prompt,
        test: Prompt,
        *,
        loss: Any = "total_variation",
        reference: "LocalBackend | None" = None,
        ceiling: float | None = None,
        scheme: str = "aligned",
        step: int | None = None,
        points: int | None = None,
        max_points: int = 33,
        progress: bool = False,
        certify: Mapping[str, float] | None = None,
    ) -> PathSamples:
        """Sample a path. `certify` holds the `rtol` and `timeout` of a certificate, if any."""
        models, deadline = [self] if reference is None else [self, reference], math.inf
        if certify is not None:
            from iclbounds.backends.huggingface._path_certificate import certified, refuse_too_large
            from iclbounds.tracing.certified import Search

            search = Search(**certify, progress=progress)
            checks.one_of("to certify a path, loss", loss, CEILINGS)
            refuse_too_large([each.passes.network for each in models])
            deadline = search.deadline
        record = self.metadata | _path_sampling.loss_record(loss, reference is not None, ceiling)
        if reference is not None:
            record["reference"] = reference.metadata
        paths = [(each.passes, each._aligned(anchor, test, scheme, step)) for each in models]
        record |= {"scheme": scheme, "anchor": anchor, "test": test, "step": step}
        samples = _path_sampling.measure_path(
            paths, loss, record, deadline, points=points, max_points=max_points, progress=progress
        )
        return samples if certify is None else certified(paths, loss, samples, search)

    def check_path(self, anchor: Prompt, test: Prompt) -> None:
        self._aligned(anchor, test)

    def _aligned(
        self, anchor: Prompt, test: Prompt, scheme: str = "aligned", step: int | None = None
    ) -> AlignedPath:
        ends = [self.encode(anchor), self.encode(test)]
        if step is not None:
            steps = min(len(end.step_starts) for end in ends)
            if checks.count("step", step) >= steps:
                raise InputError(f"step must be below {steps}, the number of steps; got {step}")
            ends = [end.step(int(step)) for end in ends]
        path = AlignedPath(ends[0], ends[1], zero_padding=scheme == "zero_padding")
        self.network.refuse_unfit(ends[0].tokens, path.span)
        return path

    def cube(self, prompt: Prompt, other: Any) -> Cube:
        """Return the loss as each instruction blends into another wording."""
        return Cube(self.passes, self.encode, prompt, other)

    def rounding(self, prompts: Sequence[Prompt]) -> list[float]:
        return self.passes.rounding([self.encode(prompt) for prompt in prompts])

    def fingerprint(self) -> str:
        with self.network.measuring():
            return _fingerprint.fingerprint(self.network.model)

    def stamp(self) -> Hashable:
        with self.network.measuring():
            return _fingerprint.stamp(self.network.model)
