"""The latent task model of Section 4.1."""

import itertools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from iclbounds.bayes import formats
from iclbounds.bayes._from_functions import table_arguments
from iclbounds.bayes._labelled import Ordered, headings, in_order
from iclbounds.bayes._symbols import Symbols, distribution, prior_over
from iclbounds.bayes._tables import Tables
from iclbounds.bayes.constants import Constants, constants_of
from iclbounds.bayes.formats import PromptFormat
from iclbounds.bayes.instructions import InstructionDensity, InstructionTable
from iclbounds.bayes.posterior import Posterior, posterior_of, shown_instructions
from iclbounds.bayes.simulation import Simulation, simulate
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.core.threads import worker_count

_MOST_DEMOS = 10**7


class TaskModel:
    """Finitely many tasks, and the Bayesian predictor over them (Eqs. 16 to 18 and 26).

    Symbols are indices unless labels are given. A task may be named by its label or its index.
    Two tasks that cannot be told apart (Assumption 4.1) are refused. A pandas object is read by
    its labels, here and in every method.

    Parameters
    ----------
    prior : array_like
        π(t) > 0, of shape (tasks,), for two tasks or more.
    inputs : array_like
        p(x | t), of shape (tasks, inputs).
    outputs : array_like
        p(y | x, t), of shape (tasks, inputs, outputs).
    instructions : array_like or InstructionDensity, optional
        p(i | t), of shape (tasks, instructions).
    task_labels, input_labels, output_labels, instruction_labels : sequence, optional

    Examples
    --------
    >>> import iclbounds as ib
    >>> coins = ib.TaskModel(prior=[0.5, 0.5], inputs=[[1], [1]],
    ...                      outputs=[[[0.2, 0.8]], [[0.8, 0.2]]])
    >>> coins.posterior(ib.Prompt([(0, 1)], 0)).predictive
    array([0.32, 0.68])
    """

    def __init__(
        self,
        *,
        prior: ArrayLike,
        inputs: ArrayLike,
        outputs: ArrayLike,
        instructions: ArrayLike | InstructionDensity | None = None,
        task_labels: Iterable[Any] | None = None,
        input_labels: Iterable[Any] | None = None,
        output_labels: Iterable[Any] | None = None,
        instruction_labels: Iterable[Any] | None = None,
    ) -> None:
        given = {
            "task": task_labels,
            "input": input_labels,
            "output": output_labels,
            "instruction": instruction_labels,
        }
        labels = {
            kind: None if each is None else Symbols.listed(kind, each).labels
            for kind, each in given.items()
        }
        prior, inputs, outputs, instructions = in_order(
            Ordered(prior, inputs, outputs, instructions), labels
        )
        start = prior_over(prior, {})
        if start.size < 2:
            raise InputError("prior must cover two tasks or more, got one")
        known = {"tasks": start.size}
        xs = distribution("inputs", inputs, ("tasks", "inputs"), known)
        known["inputs"] = xs.shape[1]
        ys = distribution("outputs", outputs, ("tasks", "inputs", "outputs"), known)
        self._tables = Tables(
            start,
            xs,
            ys,
            _instruction_model(instructions, labels["instruction"], start.size),
            Symbols("task", start.size, labels["task"]),
            Symbols("input", xs.shape[1], labels["input"]),
            Symbols("output", ys.shape[2], labels["output"]),
        )
        self._tables.refuse_twins()

    @classmethod
    def from_functions(
        cls,
        functions: Mapping[Any, Callable[..., Any]],
        *,
        inputs: Iterable[Any],
        noise: float = 0.0,
        prior: Any = None,
        input_probs: Any = None,
        outputs: Iterable[Any] | None = None,
        instructions: Mapping[Any, Iterable[Any]] | InstructionDensity | None = None,
        instruction_noise: float = 0.1,
    ) -> "TaskModel":
        """Build a model with y = f_t(x) (Eq. 16), whose symbols are labels.

        Parameters
        ----------
        functions : dict
            Each task's function. One of several arguments gets a tuple input unpacked.
        inputs : sequence
        noise : float, default 0.0
            The probability of a wrong output, which is then uniform over the others.
        prior, input_probs : array_like or dict by task, optional
            Uniform by default. `input_probs` may also be one row for all tasks.
        outputs : sequence, optional
            By default, all that the functions return.
        instructions : dict or InstructionDensity, optional
            Each task's own wordings.
        instruction_noise : float, default 0.1
            The probability that a task comes with a wording that is not its own.

        Examples
        --------
        >>> import iclbounds as ib
        >>> tasks = {"up": str.upper, "low": str.lower}
        >>> model = ib.TaskModel.from_functions(tasks, inputs=["a", "B"])
        >>> model.posterior(ib.Prompt([("a", "A")], "B")).probability("B")
        1.0
        """
        return cls(
            **table_arguments(
                functions,
                inputs=inputs,
                noise=noise,
                prior=prior,
                input_probs=input_probs,
                outputs=outputs,
                instructions=instructions,
                instruction_noise=instruction_noise,
            )
        )

    @classmethod
    def arithmetic(
        cls, *, max_operand: int = 9, noise: float = 0.0, instruction_noise: float = 0.1
    ) -> "TaskModel":
        """Build the tasks "add", "subtract" and "multiply" of the examples in Section 4.1.

        Inputs are pairs of operands from 0 to `max_operand`, which is at most 99. Each task has
        three wordings, and the noises are those of `from_functions`.

        Examples
        --------
        >>> import iclbounds as ib
        >>> ib.TaskModel.arithmetic().instruction_labels
        ('+', 'plus', 'sum', '-', 'minus', 'difference', '*', 'times', 'product')
        """
        operands = range(checks.count("max_operand", max_operand, 1, 99) + 1)
        return cls.from_functions(
            {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul},
            inputs=itertools.product(operands, repeat=2),
            noise=noise,
            instructions={
                "add": ["+", "plus", "sum"],
                "subtract": ["-", "minus", "difference"],
                "multiply": ["*", "times", "product"],
            },
            instruction_noise=instruction_noise,
        )

    @property
    def prior(self) -> Floats:
        """π(t)."""
        return self._tables.prior

    @property
    def inputs(self) -> Floats:
        """p(x | t)."""
        return self._tables.inputs

    @property
    def outputs(self) -> Floats:
        """p(y | x, t)."""
        return self._tables.outputs

    @property
    def instructions(self) -> Floats | InstructionDensity | None:
        """p(i | t)."""
        given = self._tables.instructions
        return given.table if isinstance(given, InstructionTable) else given

    @property
    def task_labels(self) -> tuple[Any, ...]:
        """The tasks, in the order of every table and result."""
        return self._tables.tasks.labels

    @property
    def input_labels(self) -> tuple[Any, ...]:
        """The inputs, in the order of the tables."""
        return self._tables.input_symbols.labels

    @property
    def output_labels(self) -> tuple[Any, ...]:
        """The outputs, in the order of the tables and of the predictive."""
        return self._tables.output_symbols.labels

    @property
    def instruction_labels(self) -> tuple[Any, ...]:
        """The instructions; for a density, its centres."""
        return () if self._tables.instructions is None else self._tables.instructions._labels

    def posterior(self, prompt: Prompt, *, count_repeats: bool = False) -> Posterior:
        """Return the exact posterior and predictive (Eqs. 26 and 88), for any of the six formats.

        A repeated instruction counts once, as in Eq. 87. With `count_repeats` it counts at each
        of its N + 1 appearances, and format 4 can then converge to a wrong task.
        """
        return posterior_of(self._tables, prompt, count_repeats)

    def gradient(self, prompt: Prompt, *, count_repeats: bool = False) -> Floats:
        """Return the gradient of p(answer | z) in the prompt's vector instructions (Eqs. 122, 124).

        Its shape is (d,) for one instruction, and (N + 1, d) for varying ones.
        """
        density = self._tables.instructions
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

    def format_of(self, prompt: Prompt, *, true_task: Any) -> PromptFormat:
        """Return the prompt's format by Eq. 18, under which a tie is incorrect.

        Varying instructions are format 5 if all are correct, and otherwise format 6.
        """
        return formats.format_of(*self._with(true_task), prompt)

    def kl(self, *, true_task: Any) -> Floats:
        """Return κ_t = KL(P_t* ‖ P_t) over (input, output) pairs, for each task (Eq. 96)."""
        tables, truth = self._with(true_task)
        return tables.kl(truth)

    def drift(self, *, true_task: Any, instruction_probs: Any) -> Floats:
        """Return κ_t − E_Q ln(p(i | t)/p(i | t*)) for each task, with 0 for the true one.

        With instructions drawn independently from Q, the posterior converges to the true task
        exactly when every rival's drift is positive. `instruction_probs` is Q: a dict or a
        Series by instruction, or one probability for each of `instruction_labels`. A drift that
        only rounding keeps from 0 is returned as 0.
        """
        tables, truth = self._with(true_task)
        return tables.drift(truth, tables.mixture(instruction_probs))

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
            Another α below the least KL divergence. It is needed when that is infinite.
        count_repeats, sharp : bool, default False
            As in `posterior` and `iclbounds.odds_bound`.
        """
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
        `n_demos` is at most 10⁷.
        """
        tables, truth = self._with(true_task)
        kind = formats.as_format(format)
        mixture = formats.mixture_for(tables, truth, kind, instruction_probs)
        size = checks.count("n_demos", n_demos, 0, _MOST_DEMOS)
        with checks.memory_for(f"a prompt of {size:,} demonstrations", 12 * size):
            return formats.sample_prompt(tables, truth, kind, size, mixture, checks.generator(rng))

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
        """Draw prompts as `sample` does, and follow the error of Eq. 27 as each one grows.

        A prompt keeps its query, its answer and the query's instruction throughout. The result
        does not depend on `workers`, the number of threads.
        """
        tables, truth = self._with(true_task)
        kind = formats.as_format(format)
        return simulate(
            tables,
            truth,
            kind,
            formats.mixture_for(tables, truth, kind, instruction_probs),
            n_demos=checks.count("n_demos", n_demos),
            n_prompts=checks.count("n_prompts", n_prompts, 1),
            count_repeats=count_repeats,
            rng=checks.generator(rng),
            workers=worker_count(workers),
        )

    def _with(self, true_task: Any) -> tuple[Tables, int]:
        return self._tables, self._tables.tasks.index_or_number(true_task)

    def __repr__(self) -> str:
        return "<TaskModel: {} tasks, {} inputs, {} outputs>".format(*self.outputs.shape)


def tables_of(model: TaskModel, true_task: Any) -> tuple[Tables, int]:
    """Return a model's checked tables, and the place of the true task."""
    return model._with(true_task)


def _instruction_model(
    instructions: Any, labels: Iterable[Any] | None, n_tasks: int
) -> InstructionTable | InstructionDensity | None:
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
