"""The demo's rows for a network of known pretraining, as `benchmarks.network` recorded it."""

from typing import Any, NamedTuple

import numpy as np

from iclbounds.bayes.model import TaskModel
from iclbounds.bayes.network.sensitivity import eq31_forms, simulate_predictor, tight_form
from iclbounds.bayes.theorems.means import regret_bound
from iclbounds.cli._demo_samples import DELTA, recorded
from iclbounds.core.bound import Bound
from iclbounds.core.estimate import Estimate

KIND, FORMAT_VERSION = "demo_network", 1


class NetworkRow(NamedTuple):
    """A measured mean at some N, the paper's bound on it if there is one, and the theory's best."""

    n_demos: int
    measured: float
    paper: Bound | None
    best: Bound


def recorded_network() -> dict[str, Any]:
    """Return the task model's tables, and what the network gave on each prompt."""
    return recorded("network.json", KIND, FORMAT_VERSION, "model", "sensitivity", "regret")


def network_rows(samples: dict[str, Any]) -> dict[str, NetworkRow]:
    """Return Corollary 4.5, with its tight form as the best, and the regret."""
    model, swap, regret = TaskModel(**samples["model"]), samples["sensitivity"], samples["regret"]
    q, exact = ([np.c_[each[key]] for each in swap["formats"]] for key in ("q", "q_exact"))
    errors = [np.abs(found - ideal) for found, ideal in zip(q, exact, strict=True)]
    rng = np.random.default_rng(0)
    own = simulate_predictor(
        model, model, (1, 2), len(q[0]), rng, n_demos=swap["n_demos"], true_task=None
    )
    return {
        "sensitivity": NetworkRow(
            swap["n_demos"],
            float(np.abs(q[0] - q[1]).mean()),
            eq31_forms([each[:, -1:] for each in own.wrong_masses], errors, DELTA)["paper"][0],
            tight_form(own.sensitivity[:, -1:], errors, DELTA)[0],
        ),
        "regret": NetworkRow(
            regret["n_demos"],
            float(np.mean(regret["regrets"])),
            None,
            regret_bound(model) + Estimate(np.mean(regret["excess_losses"])),
        ),
    }
