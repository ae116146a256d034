"""The latent task model of Section 4.1."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from iclbounds.bayes.latent import instruction_model
from iclbounds.bayes.predictor.formats import PromptFormat
from iclbounds.bayes.simulation.draws import TablePairs
from iclbounds.bayes.simulation.trajectories import Simulation, simulate
from iclbounds.bayes.tabular import TabularModel
from iclbounds.bayes.tasks.family import Mixture
from iclbounds.bayes.tasks.from_functions import table_arguments
from iclbounds.bayes.tasks.instructions import InstructionDensity
from iclbounds.bayes.tasks.labelled import Ordered, in_order
from iclbounds.bayes.tasks.symbols import Symbols, distribution, prior_over
from iclbounds.bayes.tasks.tables import Tables
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError


class TaskModel(TabularModel):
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
        self._family = Tables(
            start,
            instruction_model(instructions, labels["instruction"], start.size),
            Symbols("task", start.size, labels["task"]),
            xs,
            ys,
            Symbols("input", xs.shape[1], labels["input"]),
            Symbols("output", ys.shape[2], labels["output"]),
        )
        self._family.refuse_twins()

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
    ) -> TaskModel:
        """Build a model with y = f_t(x) (Eq. 16), whose symbols are labels.

        Parameters
        ----------
        functions : dict
            Each task's function. A function of several arguments receives a tuple input unpacked.
        inputs : sequence
        noise : float, default 0.0
            The probability of a wrong output, which is then uniform over the others.
        prior, input_probs : array_like or dict by task, optional
            Uniform by default. `input_probs` may also be one row for all tasks.
        outputs : sequence, optional
            By default, all that the functions return.
        instructions : dict or InstructionDensity, optional
            The wordings of each task's correct instruction.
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
    ) -> TaskModel:
        """Build the tasks "add", "subtract" and "multiply" of the examples in Section 4.1.

        Inputs are pairs of operands from 0 to `max_operand`, which is at most 99. Each task has
        three wordings, and `noise` and `instruction_noise` are as in `from_functions`.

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
    def inputs(self) -> Floats:
        """p(x | t)."""
        return self._family.inputs

    @property
    def outputs(self) -> Floats:
        """p(y | x, t)."""
        return self._family.outputs

    @property
    def input_labels(self) -> tuple[Any, ...]:
        """The inputs, in the order of the tables."""
        return self._family.input_symbols.labels

    @property
    def output_labels(self) -> tuple[Any, ...]:
        """The outputs, in the order of the tables and of the predictive."""
        return self._family.output_symbols.labels

    def _simulate(
        self, truth: int, kind: PromptFormat, mixture: Mixture, **options: Any
    ) -> Simulation:
        source = TablePairs(self._family, truth, mixture)
        return simulate(source, len(self.prior), kind, mixture, **options)

    def __repr__(self) -> str:
        return "<TaskModel: {} tasks, {} inputs, {} outputs>".format(*self.outputs.shape)
