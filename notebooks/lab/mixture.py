"""A mixture of four noisy tasks, and prompts from it for pretraining."""

import numpy as np

import iclbounds as ib


def shifts(noise: float) -> ib.TaskModel:
    """Return the tasks y = x + k mod 4, each with two letters as its wordings."""
    return ib.TaskModel.from_functions(
        {k: lambda x, k=k: (x + k) % 4 for k in range(4)},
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
