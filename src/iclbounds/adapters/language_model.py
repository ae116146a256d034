"""A Hugging Face causal model as a source of measured losses."""

import os
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np
import torch
import transformers
from numpy.typing import ArrayLike, NDArray

from iclbounds.adapters import answer_reading
from iclbounds.adapters.base import Adapter, Prompts, listed, one_or_all
from iclbounds.backends.huggingface import _generation, _gradient, _loading, _path_sampling
from iclbounds.backends.huggingface._alignment import AlignedPath
from iclbounds.backends.huggingface._checked import CheckedPasses
from iclbounds.backends.huggingface._inspector import LocalInspector
from iclbounds.backends.huggingface._network import Network, Scores
from iclbounds.backends.huggingface.instruction_cube import Cube
from iclbounds.text.layout import Layout
from iclbounds.backends.results import Continuation, InstructionGradient, PaddingEffect, TokenScores
from iclbounds.text.tokens import Encoded, Encoder, tree_size
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.core.version import __version__
from iclbounds.paths.samples import PathSamples
from iclbounds.paths.sampling import planned_points

_SCHEMES = ("aligned", "zero_padding")
_LAYOUT_OPTIONS = ("template", "separator", "step_separator", "stop", "bos", "chat", "system")
_LEAST_TOKENS_SAVED, _LEAST_SHARE_SAVED = 64, 0.2


def _is_worth_sharing(prompts: Sequence[Encoded]) -> bool:
    """Return whether a tree saves enough tokens to pay for its mask and its self-check."""
    plain = sum(len(prompt.tokens) - 1 for prompt in prompts)
    return plain - tree_size(prompts) >= max(_LEAST_TOKENS_SAVED, _LEAST_SHARE_SAVED * plain)


class LanguageModel(Adapter):
    r"""Measures the losses of a causal language model on prompts, and along paths between them.

    The model is left as it was found: its mode, device, type and gradients do not change.

    Parameters
    ----------
    model : transformers.PreTrainedModel
    tokenizer : transformers.PreTrainedTokenizerFast
    template : str, default "{x} -> {y}"
        How one demonstration is written. It may name the fields of an input that is a dict
        (``{question}``), where ``{x}`` shows each as "key: value" on a line. It may index an input
        (``{x[0]}``), and place an ``{instruction}``, which otherwise gets a line of its own.
    separator : str, default "\n"
        Follows each demonstration.
    step_separator : str, default "; "
        Joins the steps of an output that is a tuple.
    stop : str, optional
        What closes a scored answer, and is scored with it. By default the separator, or in a chat
        the end of the turn. With "" nothing does, so "New" also counts "New York".
    bos : bool, optional
        Whether to start with the BOS token; by default, if the tokenizer does. Recorded.
    chat : bool or "turns", default False
        Use the chat template. True puts the whole prompt in one user's turn, and "turns" gives
        each demonstration a turn and a reply of its own. The answer is the last reply.
    system : str, optional
        The chat's system message.
    batch_tokens : int, optional
        About the most tokens in one forward pass, beyond those of one prompt. By default 16384
        on CUDA, 4096 on MPS and 2048 on the CPU.

    Examples
    --------
    >>> import numpy as np
    >>> import iclbounds as ib
    >>> from iclbounds.adapters import LanguageModel
    >>> lm = LanguageModel.load("HuggingFaceTB/SmolLM2-135M")
    >>> demos = [("Japan", "Tokyo"), ("France", "Paris")]
    >>> anchor, test = ib.Prompt(demos, "Italy", "Rome"), ib.Prompt(demos, "Peru", "Lima")
    >>> samples = lm.path(anchor, test)
    >>> bool(abs(samples.loss[-1] - (1 - np.exp(lm.log_prob(test)))) < 1e-4)
    True
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        *,
        template: str = "{x} -> {y}",
        separator: str = "\n",
        step_separator: str = "; ",
        stop: str | None = None,
        bos: bool | None = None,
        chat: bool | str = False,
        system: str | None = None,
        batch_tokens: int | None = None,
    ) -> None:
        size = None if batch_tokens is None else checks.count("batch_tokens", batch_tokens, 1)
        self._network = Network(model, size)
        layout = Layout(
            template=template, separator=separator, step_separator=step_separator, stop=stop
        )
        self._encoder = Encoder(
            tokenizer,
            layout,
            bos=bos,
            chat=chat,
            system=system,
            context_length=self._network.architecture.context_length,
        )
        self._passes = CheckedPasses(self._network)
        self._revision: str | None = None
        self.inspector: LocalInspector = LocalInspector(self._encoder, self._passes, self._aligned)

    def _change_template(self, template: str) -> None:
        self._encoder = self._encoder.with_template(template)
        self.inspector = LocalInspector(self._encoder, self._passes, self._aligned)

    @classmethod
    def load(
        cls,
        name_or_folder: str | os.PathLike[str],
        *,
        device: Any = None,
        dtype: Any = "float32",
        revision: str | None = None,
        **options: Any,
    ) -> "LanguageModel":
        """Load a model from huggingface.co or from a folder.

        Parameters
        ----------
        name_or_folder : str or path
        device : str, optional
            By default CUDA or MPS if present, else the CPU.
        dtype : {"float32", "float64", "bfloat16", "float16"}, default "float32"
            Half precision is too noisy for slopes, though many checkpoints ask for it.
        revision : str, optional
            A branch, tag or commit.
        **options
            The constructor's keywords. Any others, such as ``device_map="auto"``, go to
            transformers' ``from_pretrained``.

        Returns
        -------
        LanguageModel
        """
        own = {
            key: options.pop(key) for key in (*_LAYOUT_OPTIONS, "batch_tokens") if key in options
        }
        model, tokenizer, commit = _loading.load(
            name_or_folder, device=device, dtype=dtype, revision=revision, **options
        )
        loaded = cls(model, tokenizer, **own)
        loaded._revision = commit
        loaded._passes.plain([])  # refuses a model that is not causal
        return loaded

    @property
    def model(self) -> transformers.PreTrainedModel:
        """The transformers model."""
        return self._network.model

    @property
    def tokenizer(self) -> transformers.PreTrainedTokenizerBase:
        """Its tokenizer."""
        return self._encoder.vocabulary.tokenizer

    @property
    def metadata(self) -> dict[str, Any]:
        """What a measurement depends on. The revision is known only after `load` from the Hub."""
        return {
            "model": self.model.config.name_or_path or type(self.model).__name__,
            "revision": self._revision,
            "dtype": str(self._network.dtype).removeprefix("torch."),
            "device": str(self._network.device),
            **self._encoder.settings,
            "versions": {
                "iclbounds": __version__,
                "torch": str(torch.__version__),
                "transformers": transformers.__version__,
            },
        }

    def render(self, prompt: Prompt) -> str:
        """Return the text that the model reads, with the answer if the prompt has one."""
        return self._encoder.render(prompt)

    def _score(
        self, groups: Sequence[Sequence[Prompt]], share_prefixes: bool | None
    ) -> list[tuple[Encoded, Scores]]:
        encoded = [[self.inspector.encode(prompt) for prompt in group] for group in groups]
        prompts = [prompt for group in encoded for prompt in group]
        if share_prefixes is None:
            share_prefixes = _is_worth_sharing(prompts)
        if checks.flag("share_prefixes", share_prefixes):
            return list(zip(prompts, self._passes.sharing_prefixes(encoded), strict=True))
        return list(zip(prompts, self._passes.plain(prompts), strict=True))

    def _log_probs(self, groups: Sequence[Sequence[Prompt]], share_prefixes: bool | None) -> Floats:
        return np.array([each.log_probs.sum() for _, each in self._score(groups, share_prefixes)])

    @overload
    def greedy_match(self, prompts: Prompt) -> bool: ...
    @overload
    def greedy_match(self, prompts: Sequence[Prompt]) -> NDArray[np.bool_]: ...
    def greedy_match(self, prompts: Prompts) -> bool | NDArray[np.bool_]:
        """Return whether greedy decoding gives exactly each answer's tokens and the stop.

        It compares tokens, and a model may spell the right text in other ones. For an error
        rate, compare the text of `generate`.

        Parameters
        ----------
        prompts : Prompt or sequence of Prompt

        Returns
        -------
        bool or ndarray of bool
        """
        scored = self._score([listed(prompts)], None)
        matches = np.array([scores.greedy.all() for _, scores in scored], dtype=bool)
        if answer_reading.needs_space(self._encoder):
            matches[matches] = self._space_follows([scored[i][0] for i in np.flatnonzero(matches)])
        return one_or_all(prompts, matches)

    def _space_follows(self, prompts: Sequence[Encoded]) -> list[bool]:
        texts, vocabulary = [prompt.tokens for prompt in prompts], self._encoder.vocabulary
        after = _generation.greedy_tokens(self._passes, texts, 1, [bool] * len(texts))
        return [
            not written or answer_reading.starts_with_space(vocabulary, text[-1], written[0])
            for text, written in zip(texts, after, strict=True)
        ]

    @overload
    def token_scores(
        self, prompts: Prompt, *, share_prefixes: bool | None = ...
    ) -> TokenScores: ...
    @overload
    def token_scores(
        self, prompts: Sequence[Prompt], *, share_prefixes: bool | None = ...
    ) -> list[TokenScores]: ...
    def token_scores(
        self, prompts: Prompts, *, share_prefixes: bool | None = None
    ) -> TokenScores | list[TokenScores]:
        """Score each token and each step of an answer, after the correct earlier ones.

        The arguments are those of `log_prob`.

        Returns
        -------
        TokenScores, or a list of them
        """
        results = [
            TokenScores(
                tuple(map(self._encoder.vocabulary.label, encoded.answer)),
                *scores,
                tuple(start - len(encoded.context) for start in encoded.step_starts),
            )
            for encoded, scores in self._score([listed(prompts)], share_prefixes)
        ]
        return one_or_all(prompts, results)

    @overload
    def generate(self, prompts: Prompt, *, max_tokens: int = ...) -> str: ...
    @overload
    def generate(self, prompts: Sequence[Prompt], *, max_tokens: int = ...) -> list[str]: ...
    def generate(self, prompts: Prompts, *, max_tokens: int = 128) -> str | list[str]:
        """Return the free-running greedy answer (Eq. 69), with its steps and without its stop.

        It ends at the first stop or, if the prompt's own answers hold the stop, at the one before
        a new question. Whenever `greedy_match` is true, it is the prompt's answer.
        An answer that is still open after `max_tokens`, or at the context length, is cut there.

        Returns
        -------
        str, or a list of them
        """
        most = checks.count("max_tokens", max_tokens, 1)
        answers = self._continue([(prompt, 0) for prompt in listed(prompts)], most)
        return one_or_all(prompts, [answer.text for answer in answers])

    def _continue(
        self, starts: Sequence[tuple[Prompt, int]], max_tokens: int
    ) -> list[Continuation]:
        readers = [answer_reading.AnswerReader(self._encoder, *start) for start in starts]
        for reader in readers:
            self._network.refuse_unfit(reader.context, len(reader.context))
        written = _generation.greedy_tokens(
            self._passes,
            [reader.context for reader in readers],
            max_tokens,
            [reader.has_ended for reader in readers],
        )
        return [reader.read(tokens) for reader, tokens in zip(readers, written, strict=True)]

    @overload
    def instruction_gradient(self, prompt: Prompt) -> InstructionGradient: ...
    @overload
    def instruction_gradient(self, prompt: Sequence[Prompt]) -> list[InstructionGradient]: ...
    def instruction_gradient(
        self, prompt: Prompts
    ) -> InstructionGradient | list[InstructionGradient]:
        """Return norms of the answer's gradient in the instruction's embeddings (Eq. 29).

        Several prompts share their passes, and give a list.
        """
        encoded = [self.inspector.encode(each) for each in listed(prompt, "prompt")]
        return one_or_all(prompt, _gradient.instruction_gradients(self._passes, encoded))

    def padding_effect(
        self, prompts: Prompts, *, n_pads: int, at: int | None = None
    ) -> PaddingEffect:
        """Return `log_prob` with `n_pads` pads of Appendix D, beside masked pads and none.

        The pads go before token `at`, by default the middle one of the prompt.
        """
        pads = checks.count("n_pads", n_pads)
        encoded = [self.inspector.encode(prompt) for prompt in listed(prompts)]
        places = []
        for prompt in encoded:
            place = len(prompt.context) // 2 if at is None else checks.count("at", at)
            checks.real("at", place, checks.Interval(0, len(prompt.context) - 1))
            self._network.refuse_unfit(prompt.tokens, len(prompt.tokens) - 1 + pads)
            places.append(place)
        totals = [
            self._passes.padded(p, pads, place) for p, place in zip(encoded, places, strict=True)
        ]
        zero, masked = (one_or_all(prompts, each) for each in np.reshape(totals, (-1, 2)).T)
        return PaddingEffect(self.log_prob(prompts), zero, masked)

    def path(
        self,
        anchor: Prompt,
        test: Prompt,
        *,
        points: int | None = None,
        max_points: int = 33,
        loss: str | Callable[[Floats, Floats, Floats], ArrayLike] = "total_variation",
        reference: "LanguageModel | None" = None,
        ceiling: float | None = None,
        scheme: str = "aligned",
        step: int | None = None,
        progress: bool = False,
    ) -> PathSamples:
        """Measure the loss along the straight path from `anchor` to `test` (Eqs. 5 and 6).

        The prompts are aligned field by field. Paired tokens blend their embeddings and
        positions, and the others fade in or out of attention.

        Parameters
        ----------
        anchor, test : Prompt
            The prompts at t = 0 and t = 1, with answers. The anchor stands in for a pretraining
            prompt, so a warning is given if the model mostly gets it wrong.
        points, max_points, progress
            As in `iclbounds.sample_path`.
        loss : {"total_variation", "nll", "reference"} or callable
            With q₀ and q₁ the probabilities of the two answers: 1 − min(q₀, 1 − t) − min(q₁, t),
            which is 1 − q for equal answers; −(1 − t)·ln q₀ − t·ln q₁; the total variation to
            the `reference` model; or your own ``loss(t, q0, q1)`` on arrays.
        reference : LanguageModel, optional
            The model M* of Eq. 35, for ``loss="reference"``.
        ceiling : float, optional
            The largest value of your own loss. By default it has none.
        scheme : {"aligned", "zero_padding"}, default "aligned"
            "zero_padding" reproduces the paper's Appendix D. Its ends are not the plain prompts.
        step : int, optional
            For answers that are tuples of steps: only this step, after the correct earlier ones.

        Returns
        -------
        PathSamples
        """
        planned_points(points, max_points)
        checks.one_of("scheme", scheme, _SCHEMES)
        record = {
            **self.metadata,
            **_path_sampling.loss_record(loss, reference is not None, ceiling),
        }
        models = [self]
        if reference is not None:
            checks.instance("reference", reference, LanguageModel)
            models.append(reference)
            record["reference"] = reference.metadata
        paths = [(lm._passes, lm._aligned(anchor, test, scheme, step)) for lm in models]
        record |= {"scheme": scheme, "anchor": anchor, "test": test, "step": step}
        return _path_sampling.measure_path(
            paths,
            loss,
            record,
            points=points,
            max_points=max_points,
            progress=progress,
        )

    def instruction_cube(
        self, prompt: Prompt, other: str | Sequence[str] | Prompt
    ) -> Callable[[ArrayLike], float | Floats]:
        """Return the loss 1 − q as a function of blended instructions, for `iclbounds.audit_cube`.

        The function takes u of shape (..., N + 1). u_j blends instruction j from the prompt's own
        (0) to the other wording (1), so the corners are the real prompts of format 6 (Eq. 24).
        Wordings may differ in length. Points that start alike share that part of a pass.

        Parameters
        ----------
        prompt : Prompt
            With an answer, and an instruction at each demonstration and at the query.
        other : str, sequence of N + 1 str, or Prompt

        Returns
        -------
        callable
        """
        return Cube(self._passes, self.inspector, prompt, other)

    def _aligned(
        self, anchor: Prompt, test: Prompt, scheme: str = "aligned", step: int | None = None
    ) -> AlignedPath:
        ends = [self.inspector.encode(anchor), self.inspector.encode(test)]
        if step is not None:
            steps = min(len(end.step_starts) for end in ends)
            if checks.count("step", step) >= steps:
                raise InputError(f"step must be below {steps}, the number of steps; got {step}")
            ends = [end.step(int(step)) for end in ends]
        path = AlignedPath(ends[0], ends[1], zero_padding=scheme == "zero_padding")
        self._network.refuse_unfit(ends[0].tokens, path.span)
        return path
