"""What every model of latent tasks offers: the six formats, their constants and simulation."""

import abc
import functools
import reprlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from iclbounds.bayes.built_in_law import BatchRequest, BuiltInLaw
from iclbounds.bayes.predictor import formats
from iclbounds.bayes.predictor.batch import PromptBatch
from iclbounds.bayes.predictor.formats import PromptFormat
from iclbounds.bayes.predictor.posterior import Posterior, shown_instructions
from iclbounds.bayes.simulation.instruction_draws import InstructionDraws
from iclbounds.bayes.simulation.trajectories import Simulation
from iclbounds.bayes.tasks.family import Family, Mixture
from iclbounds.bayes.tasks.instructions import InstructionDensity, InstructionTable
from iclbounds.bayes.tasks.labelled import headings
from iclbounds.bayes.tasks.lines import Lines
from iclbounds.bayes.tasks.symbols import Symbols, distribution
from iclbounds.bayes.theorems.ball import largest_on_ball
from iclbounds.bayes.theorems.constants import Constants, constants_of
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.estimate import Estimate
from iclbounds.core.prompt import Prompt
from iclbounds.core.threads import worker_count

_MOST_DEMOS = 10**7


class LatentTaskModel(BuiltInLaw):
    """The methods that the models with finitely many tasks share."""

    _family: Family

    @property
    def prior(self) -> Floats:
        """π(t)."""
        return self._family.prior

    @property
    def instructions(self) -> Floats | InstructionDensity | None:
        """p(i | t)."""
        given = self._family.instructions
        return given.table if isinstance(given, InstructionTable) else given

    @property
    def task_labels(self) -> tuple[Any, ...]:
        """The tasks, in the order of every table and result."""
        return self._family.tasks.labels

    @property
    def instruction_labels(self) -> tuple[Any, ...]:
        """The instructions; for a density, its centres."""
        return () if self._family.instructions is None else self._family.instructions._labels

    @abc.abstractmethod
    def posterior(self, prompt: Prompt, *, count_repeats: bool = False) -> Posterior:
        """Return the exact posterior and predictive (Eqs. 26 and 88)."""

    @abc.abstractmethod
    def _simulate(
        self, truth: int, kind: PromptFormat, mixture: Mixture, **options: Any
    ) -> Simulation:
        """Run `simulate` on checked arguments."""

    @property
    def _pair_labels(self) -> dict[str, tuple[Any, ...]]:
        return {}

    def gradient(self, prompt: Prompt, *, count_repeats: bool = False) -> Floats:
        """Return the gradient of p(answer | z) in the prompt's vector instructions (Eqs. 122, 124).

        Its shape is (d,) for one instruction, and (N + 1, d) for varying ones.
        """
        checks.flag("count_repeats", count_repeats)
        density = self._family.instructions
        posterior = self.posterior(prompt, count_repeats=count_repeats)
        instructions, repeats = shown_instructions(prompt, count_repeats)
        if not isinstance(density, InstructionDensity) or not instructions or prompt.answer is None:
            raise InputError(
                "a gradient needs a model with an InstructionDensity, and a prompt with an "
                "instruction and an answer"
            )
        gradient = repeats * density._scores(
            instructions, posterior._covariance_weights(prompt.answer)
        )
        return gradient[0] if prompt.instructions is None else gradient

    def ball_supremum(
        self,
        prompt: Prompt,
        *,
        true_task: Any,
        radius: float,
        vary_query: bool = False,
        of: str = "error",
    ) -> Estimate:
        """Search a ball of instruction sequences for the largest error (the left side of Eq. 142).

        The search is gradient ascent from several starts. Its result is attained, so the true
        supremum can only be larger.

        Parameters
        ----------
        prompt : Prompt
            Its vector `instructions` are the ball's centre.
        true_task
        radius : float
            The largest distance from the centre, over all instructions together.
        vary_query : bool, default False
            Let the query's instruction vary too.
        of : {"error", "wrong_mass"}
            The error of Eq. 27, which needs the prompt's answer, or the mass on wrong tasks.
        """
        checks.flag("vary_query", vary_query)
        family, truth = self._with(true_task)
        posterior = self.posterior(prompt)
        if not isinstance(family.instructions, InstructionDensity) or prompt.instructions is None:
            raise InputError(
                "a ball needs a model with an InstructionDensity, and a prompt with instructions=, "
                "one for each demonstration and the query"
            )
        if checks.one_of("of", of, ("error", "wrong_mass")) == "wrong_mass":
            gaps = np.where(np.arange(len(family.prior)) == truth, 0.0, 1.0)
        elif prompt.answer is None:
            raise InputError("the error needs a prompt with an answer; or pass of='wrong_mass'")
        else:
            chances = posterior._chances(prompt.answer)
            gaps = chances - chances[truth]
        moving = prompt.instructions if vary_query else prompt.instructions[:-1]
        reach = checks.real("radius", radius, checks.NON_NEGATIVE)
        return Estimate(
            largest_on_ball(family.instructions, moving, posterior.log_probs, gaps, reach)
        )

    def format_of(self, prompt: Prompt, *, true_task: Any) -> PromptFormat:
        """Return the prompt's format by Eq. 18, under which a tie is incorrect.

        With no instruction it is 0. Varying instructions are format 5 if all are correct, and
        otherwise format 6.
        """
        return formats.format_of(*self._with(true_task), prompt)

    def kl(self, *, true_task: Any) -> Floats:
        """Return κ_t = KL(P_t* ‖ P_t) over (input, output) pairs, for each task (Eq. 96)."""
        family, truth = self._with(true_task)
        return family.kl(truth)

    def chernoff_information(self, *, true_task: Any) -> Floats:
        """Return C_t = −min ln Σ p*^(1−s)·p_t^s over 0 < s < 1, for each task.

        The chance that task t still leads after N demonstrations falls as exp(−N·C_t). The KL
        divergence, which is larger, is the rate at which its odds fall on a typical prompt.
        """
        from iclbounds.bayes.demos.ville import least

        family, truth = self._with(true_task)
        found = np.zeros(len(family.prior))
        for rival in family.rivals(truth):
            ratio = family.log_ratio(truth, rival)
            found[rival] = np.inf if ratio.is_empty else max(0, -least(ratio.cumulant, 1.0))
        return found

    def drift(self, *, true_task: Any, instruction_probs: Any) -> Floats:
        """Return κ_t − E_Q ln(p(i | t)/p(i | t*)) for each task, with 0 for the true one.

        With instructions drawn independently from Q, the posterior converges to the true task
        exactly when every rival's drift is positive. `instruction_probs` is Q: a dict or a
        Series by instruction, or one probability for each of `instruction_labels`. A drift that
        differs from 0 only by rounding error is returned as 0.
        """
        family, truth = self._with(true_task)
        return family.drift(truth, family.mixture(instruction_probs))

    def constants(
        self,
        prompt: Prompt | None = None,
        *,
        true_task: Any,
        radius: float = 0.0,
        rate: float | None = None,
        count_repeats: bool = False,
        sharp: bool = False,
    ) -> Constants:
        """Return α, β, A_max and G for Theorem 4.3 and Corollary 4.4.

        Parameters
        ----------
        prompt : Prompt, optional
            Gives the query and the instructions. By default, the worst query and the worst
            single instruction. `count_repeats` needs one, for its number of repeats.
        true_task
        radius : float, default 0.0
            Let vector instructions move this far from the prompt's (Eq. 105).
        rate : float, optional
            Another α below the least KL divergence. It is needed when that divergence is infinite.
        count_repeats, sharp : bool, default False
            As in `posterior` and `iclbounds.odds_bound`.
        """
        checks.flag("count_repeats", count_repeats)
        checks.flag("sharp", sharp)
        return constants_of(
            *self._with(true_task),
            prompt,
            radius=radius,
            rate=rate,
            count_repeats=count_repeats,
            sharp=sharp,
        )

    def sample(
        self,
        format: int,
        *,
        true_task: Any,
        n_demos: int,
        instruction_probs: Any = None,
        rng: Any = None,
    ) -> Prompt:
        """Draw a prompt in one of the formats of Eqs. 19 to 24, with its answer.

        Instructions are drawn from `instruction_probs` as it is given (see `drift`). By default
        they are uniform over the correct ones (formats 1, 3, 5) or the incorrect ones (2, 4, 6).
        Format 0 has none, and on a model without instructions format 2 is the same. `n_demos` is
        at most 10⁷.
        """
        family, truth = self._with(true_task)
        kind = formats.as_format(format)
        mixture = formats.mixture_for(family, truth, kind, instruction_probs)
        size = checks.count("n_demos", n_demos, 0, _MOST_DEMOS)
        with checks.memory_for(f"a prompt of {size:,} demonstrations", 12 * size):
            return formats.sample_prompt(family, truth, kind, size, mixture, checks.generator(rng))

    def simulate(
        self,
        format: int,
        *,
        true_task: Any,
        n_demos: int,
        n_prompts: int,
        instruction_probs: Any = None,
        count_repeats: bool = False,
        rng: Any = None,
        workers: int | None = None,
    ) -> Simulation:
        """Draw prompts as `sample` does, and record the error of Eq. 27 at each prompt length.

        A prompt keeps its query, its answer and the query's instruction throughout; only a Markov
        chain's query changes, since it is the chain's latest state. The result does not depend on
        `workers`, the number of threads.
        """
        checks.flag("count_repeats", count_repeats)
        family, truth = self._with(true_task)
        kind = formats.as_format(format)
        mixture = formats.mixture_for(family, truth, kind, instruction_probs)
        return self._simulate(
            truth,
            kind,
            mixture,
            n_demos=checks.count("n_demos", n_demos),
            n_prompts=checks.count("n_prompts", n_prompts, 1),
            count_repeats=count_repeats,
            rng=checks.generator(rng),
            workers=worker_count(workers),
        )

    @functools.cached_property
    def _draw_instructions(self) -> InstructionDraws:
        return InstructionDraws(self._family)

    def _values_per_position(self, request: BatchRequest) -> int:
        model = self._family.instructions
        size = model.centers.shape[1] if isinstance(model, InstructionDensity) else 1
        width = self._family.weights.shape[1] if isinstance(self._family, Lines) else 1
        return width + 1 + size * ((request.prompt_format or 0) > 2)

    def _batch_labels(self, has_instructions: bool) -> dict[str, tuple[Any, ...]]:
        if has_instructions and isinstance(self._family.instructions, InstructionTable):
            return {**self._pair_labels, "instruction": self.instruction_labels}
        return self._pair_labels

    def _draw_batch(self, request: BatchRequest, rng: Any) -> PromptBatch:
        family, (n_prompts, length, kind) = self._family, request[:3]
        if request.true_task is None:
            possible = np.arange(len(family.prior))
            tasks = rng.choice(possible.size, n_prompts, p=family.prior)
        else:
            possible = np.array([self._task_index(request.true_task)])
            tasks = np.repeat(possible, n_prompts)
        if request.instruction_probs is not None:
            family.need_instructions()
        kind = None if kind is None else formats.format_in(family, kind)
        is_instructed = family.instructions is not None if kind is None else kind > 0
        inputs, outputs = family.draw(tasks, length, rng)
        shown = None
        if is_instructed:
            to_fit = None if request.natural_instructions or kind is None else possible
            shown = self._draw_instructions(
                kind or PromptFormat(1), tasks, to_fit, request.instruction_probs, length, rng
            )
        return PromptBatch(
            inputs=inputs,
            outputs=outputs,
            tasks=tasks,
            instructions=shown,
            prompt_format=kind,
            labels=self._batch_labels(is_instructed),
        )

    def _task_index(self, true_task: Any) -> int:
        return self._family.tasks.index_or_number(true_task)

    def _with(self, true_task: Any) -> tuple[Family, int]:
        return self._family, self._task_index(true_task)


def family_of(model: Any, true_task: Any) -> tuple[Family, int]:
    """Return a model's checked tasks, and the place of the true one."""
    if not isinstance(model, LatentTaskModel):
        raise InputError(
            "model must be a TaskModel, a MarkovModel or a RegressionModel, which have finitely "
            f"many tasks; got {reprlib.repr(model)}"
        )
    return model._with(true_task)


def instruction_model(
    instructions: Any, labels: Iterable[Any] | None, n_tasks: int
) -> InstructionTable | InstructionDensity | None:
    """Return p(i | t), checked."""
    if instructions is not None and not isinstance(instructions, InstructionDensity):
        table = distribution(
            "instructions", instructions, ("tasks", "instructions"), {"tasks": n_tasks}
        )
        symbols = Symbols("instruction", table.shape[1], labels)
        return InstructionTable(table, symbols, headings(instructions) if labels is None else None)
    if labels is not None:
        raise InputError("instruction_labels needs a table of instructions")
    if instructions is not None and len(instructions.centers) != n_tasks:
        raise InputError(f"there are {n_tasks} tasks and {len(instructions.centers)} centers")
    return instructions
