"""Task models that several test files use."""

import numpy as np

import iclbounds as ib


def two_tasks(p=(0.2, 0.8), q=(0.8, 0.2), instructions=None):
    """Return two equally likely tasks with one input; by default, opposite coins."""
    return ib.TaskModel(
        prior=[0.5, 0.5], inputs=[[1], [1]], outputs=[[p], [q]], instructions=instructions
    )


def random_model(seed, *, tasks=4, noise_free=False, instructions=None):
    """Return a model whose instruction t is the one that is correct for task t."""
    rng = np.random.default_rng(seed)
    outputs = rng.dirichlet(np.ones(3), (tasks, 3))
    if noise_free:
        outputs = np.eye(3)[rng.integers(3, size=(tasks, 3))]
    if instructions is None:
        instructions = 0.3 * np.eye(tasks) + 0.7 * rng.dirichlet(np.full(tasks, 30), tasks)
    return ib.TaskModel(
        prior=rng.dirichlet(np.full(tasks, 3)),
        inputs=rng.dirichlet(np.full(3, 5), tasks),
        outputs=outputs,
        instructions=instructions,
    )
