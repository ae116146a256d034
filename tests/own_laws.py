"""Pretraining laws as a user would write them, each with its exact Bayesian predictor."""

import numpy as np

import iclbounds as ib


class Coin:
    """Each prompt has a coin whose chance of heads is drawn from Beta(a, b)."""

    def __init__(self, a=1.0, b=1.0, believed=None):
        self.prior, self.believed = (a, b), believed or (a, b)

    def sample_batch(self, n_prompts, *, n_demos, rng):
        chances = rng.beta(*self.prior, n_prompts)
        heads = (rng.random((n_prompts, n_demos + 1)) < chances[:, None]).astype(int)
        return ib.PromptBatch(inputs=0 * heads, outputs=heads, tasks=chances)

    def chance(self, batch):
        (a, b), before = self.believed, batch.outputs.cumsum(axis=1) - batch.outputs
        return (before + a) / (np.arange(batch.n_demos + 1) + a + b)

    def predict_batch(self, batch):
        return np.stack([1 - self.chance(batch), self.chance(batch)], axis=2)


class KnownCoin(Coin):
    def true_predictions(self, batch):
        chances = np.broadcast_to(batch.tasks[:, None], batch.outputs.shape)
        return np.stack([1 - chances, chances], axis=2)


class CoinAsRegression(Coin):
    predict_batch = Coin.chance


class Counts:
    """Poisson counts, whose rate is drawn from a gamma distribution."""

    def __init__(self, shape, rate):
        self.shape, self.rate = shape, rate

    def sample_batch(self, n_prompts, *, n_demos, rng):
        rates = rng.gamma(self.shape, 1 / self.rate, (n_prompts, 1))
        counts = rng.poisson(rates, (n_prompts, n_demos + 1))
        return ib.PromptBatch(inputs=0 * counts, outputs=counts)

    def predict_batch(self, batch):
        before = batch.outputs.cumsum(axis=1) - batch.outputs
        return (before + self.shape) / (np.arange(batch.n_demos + 1) + self.rate)


class KnownLine:
    """y = x + noise, on positive inputs. `noise(rng, shape)` has the mean `mean`."""

    def __init__(self, noise, mean):
        self.noise, self.mean = noise, mean

    def sample_batch(self, n_prompts, *, n_demos, rng):
        x = rng.lognormal(size=(n_prompts, n_demos + 1, 1))
        return ib.PromptBatch(inputs=x, outputs=x[..., 0] + self.noise(rng, x.shape[:2]))

    def predict_batch(self, batch):
        return np.exp(np.log(batch.inputs[..., 0])).astype(np.float32) + self.mean


class Wrapped:
    """A built-in law behind the public methods alone, with its predictions changed."""

    def __init__(self, law, change=lambda predictions: predictions):
        self.sample_batch, self.true_predictions = law.sample_batch, law.true_predictions
        self.predict_batch = lambda batch: change(law.predict_batch(batch))


def hidden_chains(n_tasks, n_states, n_symbols, seed=0):
    rng = np.random.default_rng(seed)
    return ib.HiddenMarkovModel(
        rng.dirichlet(np.full(n_states, 0.5), (n_tasks, n_states)),
        rng.dirichlet(np.full(n_symbols, 0.5), (n_tasks, n_states)),
        prior=rng.dirichlet(np.full(n_tasks, 5)),
        start=rng.dirichlet(np.ones(n_states)),
    )


def _with_jumps(rng, shape):
    return rng.standard_normal(shape) + 300 * (rng.random(shape) < 1e-4)


RIGHT_LAWS = {
    "A coin": KnownCoin(),
    "An outcome of probability 1e-4": KnownCoin(1, 9999),
    "The same, as regression": CoinAsRegression(1, 9999),
    "A coin that is nearly always one-sided, as regression": CoinAsRegression(0.01, 1),
    "Rare counts": Counts(0.05, 20),
    "Log-normal noise, σ = 3": KnownLine(lambda rng, size: rng.lognormal(0, 3, size), np.exp(4.5)),
    "Pareto noise, with no variance": KnownLine(lambda rng, size: rng.pareto(1.5, size), 2.0),
    "Normal noise, with rare jumps of 300": KnownLine(_with_jumps, 0.03),
    "No noise, predicted in float32": KnownLine(lambda rng, size: 0.0, 0.0),
    "Least squares with skewed inputs": ib.RidgeModel(3, noise=0, covariance=[1, 1e-2, 1e-4]),
    "Ridge with large noise": ib.RidgeModel(2, noise=10),
    "Arithmetic with no noise": ib.TaskModel.arithmetic(max_operand=1),
    "Hidden Markov models": hidden_chains(3, 3, 4),
}
