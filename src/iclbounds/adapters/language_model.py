"""A Hugging Face causal model as a source of measured losses."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np
import transformers
from numpy.typing import ArrayLike, NDArray

from iclbounds.adapters.base import Prompts, WritingAdapter, listed, one_or_all
from iclbounds.backends.huggingface import loading
from iclbounds.backends.huggingface.backend import LocalBackend
from iclbounds.backends.results import InstructionGradient, PaddingEffect
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.prompt import Prompt
from iclbounds.paths.samples import PathSamples
from iclbounds.paths.sampling import planned_points
from iclbounds.text.layout import Layout

_SCHEMES = ("aligned", "zero_padding")
_LAYOUT_OPTIONS = ("template", "separator", "step_separator", "stop", "bos", "chat", "system")


class LanguageModel(WritingAdapter[LocalBackend]):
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
        The text that ends an answer, and is scored with it. By default it is the separator, or in a
        chat the end of the turn. With "" no ending is scored, so the probability of "New" includes
        that of "New York".
    bos : bool, optional
        Whether to start with the BOS token; by default, it is added if the tokenizer adds it. The
        choice is recorded in `metadata`.
    chat : bool or "turns", default False
        Use the chat template. True puts the whole prompt in one user's turn, and "turns" gives
        each demonstration a turn and a reply of its own. The answer is the last reply.
    system : str, optional
        The chat's system message.
    batch_tokens : int, optional
        The approximate maximum number of tokens in one forward pass, in addition to the tokens of
        one prompt. By default 16384 on CUDA, 4096 on MPS and 2048 on the CPU.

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
        layout = Layout(
            template=template, separator=separator, step_separator=step_separator, stop=stop
        )
        self._backend = LocalBackend(
            model, tokenizer, layout, size, bos=bos, chat=chat, system=system
        )

    @classmethod
    def load(
        cls,
        name_or_folder: str | os.PathLike[str],
        *,
        device: Any = None,
        dtype: Any = "float32",
        revision: str | None = None,
        **options: Any,
    ) -> LanguageModel:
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
        model, tokenizer, commit = loading.load(
            name_or_folder, device=device, dtype=dtype, revision=revision, **options
        )
        loaded = cls(model, tokenizer, **own)
        loaded._backend.revision = commit
        loaded._backend.passes.plain([])  # refuses a model that is not causal
        return loaded

    @property
    def model(self) -> transformers.PreTrainedModel:
        """The transformers model."""
        return self._backend.network.model

    @property
    def tokenizer(self) -> transformers.PreTrainedTokenizerBase:
        """Its tokenizer."""
        return self._backend.encoder.vocabulary.tokenizer

    @overload
    def greedy_match(self, prompts: Prompt) -> bool: ...
    @overload
    def greedy_match(self, prompts: Sequence[Prompt]) -> NDArray[np.bool_]: ...
    def greedy_match(self, prompts: Prompts) -> bool | NDArray[np.bool_]:
        """Return whether greedy decoding gives exactly each answer's tokens and the stop.

        This compares tokens, and a model may produce the right text with different tokens. For an
        error rate, compare the text of `generate`.

        Parameters
        ----------
        prompts : Prompt or sequence of Prompt

        Returns
        -------
        bool or ndarray of bool
        """
        return one_or_all(prompts, self._backend.greedy_matches(listed(prompts)))

    @overload
    def instruction_gradient(self, prompt: Prompt) -> InstructionGradient: ...
    @overload
    def instruction_gradient(self, prompt: Sequence[Prompt]) -> list[InstructionGradient]: ...
    def instruction_gradient(
        self, prompt: Prompts
    ) -> InstructionGradient | list[InstructionGradient]:
        """Return norms of the answer's gradient in the instruction's embeddings (Eq. 29).

        A sequence of prompts is run in batches, and gives a list of results.
        """
        return one_or_all(prompt, self._backend.gradients(listed(prompt, "prompt")))

    def padding_effect(
        self, prompts: Prompts, *, n_pads: int, at: int | None = None
    ) -> PaddingEffect:
        """Return `log_prob` with `n_pads` zero pads (Appendix D), with masked pads, and unpadded.

        The pads go before token `at`, by default the middle token of the prompt.
        """
        totals = self._backend.padded(listed(prompts), checks.count("n_pads", n_pads), at)
        zero, masked = (one_or_all(prompts, each) for each in totals.T)
        return PaddingEffect(self.log_prob(prompts), zero, masked)

    def path(
        self,
        anchor: Prompt,
        test: Prompt,
        *,
        points: int | None = None,
        max_points: int = 33,
        loss: str | Callable[[Floats, Floats, Floats], ArrayLike] = "total_variation",
        reference: LanguageModel | None = None,
        ceiling: float | None = None,
        scheme: str = "aligned",
        step: int | None = None,
        certify: bool = False,
        rtol: float = 0.01,
        timeout: float = 600,
        progress: bool = False,
    ) -> PathSamples:
        """Measure the loss along the straight path from `anchor` to `test` (Eqs. 5 and 6).

        The prompts are aligned field by field. The embeddings and positions of paired tokens are
        interpolated linearly. A token that only one prompt has is gradually masked or unmasked in
        attention.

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
            "zero_padding" reproduces the paper's Appendix D. The endpoints of that path are padded,
            so they differ from the original prompts.
        step : int, optional
            For answers that are tuples of steps, score only this step, given the correct earlier
            steps.
        certify : bool, default False
            Also prove bounds on the slope and on the loss, as `certify_path` does, for one of the
            three named losses. The samples are then in float64. On a model of 100 million weights
            this takes up to minutes, and 16 bytes of additional memory per weight.
        rtol, timeout : float
            As in `certify_path`.

        Returns
        -------
        PathSamples
        """
        planned_points(points, max_points)
        checks.one_of("scheme", scheme, _SCHEMES)
        if reference is not None:
            checks.instance("reference", reference, LanguageModel)
        return self._backend.path(
            anchor,
            test,
            loss=loss,
            reference=None if reference is None else reference._backend,
            ceiling=ceiling,
            scheme=scheme,
            step=step,
            points=points,
            max_points=max_points,
            progress=progress,
            certify={"rtol": rtol, "timeout": timeout} if checks.flag("certify", certify) else None,
        )

    def instruction_cube(
        self, prompt: Prompt, other: str | Sequence[str] | Prompt
    ) -> Callable[[ArrayLike], float | Floats]:
        """Return the loss 1 − q as a function of blended instructions, for `iclbounds.audit_cube`.

        The function takes u of shape (..., N + 1). u_j blends instruction j from the prompt's own
        (0) to the other wording (1), so the corners are the real prompts of format 6 (Eq. 24).
        Wordings may differ in length. Points whose first coordinates are equal share the
        computation for that prefix of the prompt.

        Parameters
        ----------
        prompt : Prompt
            With an answer, and an instruction at each demonstration and at the query.
        other : str, sequence of N + 1 str, or Prompt

        Returns
        -------
        callable
        """
        return self._backend.cube(prompt, other)
