"""The mixtures of tasks that the small transformers are trained on."""

import numpy as np

import iclbounds as ib


def four_tasks(noise: float) -> ib.TaskModel:
    """Return four functions of x = 0..3, each with two letters as its wordings.

    They differ in how often each output occurs. With cyclic shifts, which do not, the small
    transformer learnt only the instructions and never the demonstrations.
    """
    return ib.TaskModel.from_functions(
        dict(enumerate([lambda x: x, lambda x: x // 2, lambda x: 2 * x % 4, lambda x: 3 - x % 2])),
        inputs=range(4),
        noise=noise,
        instructions=dict(enumerate([list("aA"), list("bB"), list("cC"), list("dD")])),
        instruction_noise=0.3,
    )


def eight_tasks() -> ib.TaskModel:
    """Return 8 random tables of 8 inputs and 4 outputs. A task's own instruction has odds 7 : 3."""
    outputs = np.random.default_rng(0).dirichlet(np.full(4, 0.5), (8, 8))
    instructions = np.where(np.eye(8), 0.7, 0.3 / 7)
    uniform = np.full((8, 8), 1 / 8)
    return ib.TaskModel(
        prior=uniform[0], inputs=uniform, outputs=outputs, instructions=instructions
    )
