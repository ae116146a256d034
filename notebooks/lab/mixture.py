"""A mixture of four noisy tasks, and prompts from it for pretraining."""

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


def pretraining_prompt(model: ib.TaskModel, n_demos: int, rng: np.random.Generator) -> ib.Prompt:
    """Draw a task, then instructions from p(i | t): one, one repeated, or one a demonstration."""
    task = int(rng.choice(len(model.prior), p=model.prior))
    return model.sample(
        int(rng.choice([1, 3, 5])),
        true_task=task,
        n_demos=n_demos,
        instruction_probs=np.asarray(model.instructions)[task],
        rng=rng,
    )
