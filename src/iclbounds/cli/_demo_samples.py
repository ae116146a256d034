"""The samples that the demo rests on, as `benchmarks.theorems --record` measured them."""

import json
from importlib import resources
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from iclbounds.bayes.model import TaskModel
from iclbounds.bayes.theorems.cube import CubeAudit, audit_grids
from iclbounds.core.prompt import Prompt
from iclbounds.cot.sampled_chain import ChainAudit, audit_chain
from iclbounds.files.path_files import read_path
from iclbounds.files.versioned import check_envelope
from iclbounds.paths.audit import Audit, audit
from iclbounds.paths.samples import PathSamples

if TYPE_CHECKING:
    from iclbounds.studies.predictor.results import PredictorComparison

KIND, FORMAT_VERSION = "demo", 2
COVERAGE, DELTA = 0.25, 0.05

_FOLDER = resources.files("iclbounds.cli") / "recorded"


class Audits(NamedTuple):
    """What the library makes of the samples."""

    path: Audit
    chain: ChainAudit
    predictor: "PredictorComparison"
    cube: CubeAudit


def recorded_path(name: str) -> PathSamples:
    """Return one of the recorded paths."""
    with resources.as_file(_FOLDER / f"{name}.json") as file:
        return read_path(file)


def recorded(name: str, kind: str, version: int, *keys: str) -> dict[str, Any]:
    """Return one file of samples."""
    document = json.loads((_FOLDER / name).read_text(encoding="utf-8"))
    check_envelope(document, kind, version, *keys)
    return document


def recorded_samples() -> dict[str, Any]:
    """Return the samples behind the table."""
    return recorded("theorems.json", KIND, FORMAT_VERSION, "metadata", *Audits._fields[1:])


def _comparison(samples: dict[str, Any], metadata: dict[str, Any]) -> "PredictorComparison":
    from iclbounds.studies.predictor.bounds import Scored, comparison_of

    outputs, true_task, sizes = samples["outputs"], samples["true_task"], samples["n_demos"]
    tasks = TaskModel.from_functions(
        {task: table.__getitem__ for task, table in outputs.items()},
        inputs=range(len(outputs[true_task])),
        noise=samples["noise"],
        instructions=samples["instructions"],
    )
    scored = {}
    for format, own in samples["formats"].items():
        prompts = [
            [Prompt(demos[:n], *last, instruction=instruction) for n in sizes]
            for (*demos, last), instruction in zip(
                samples["pairs"], own["instructions"], strict=True
            )
        ]
        scored[int(format)] = Scored(prompts, np.array(own["q"]), np.array(own["q_shuffled"]))
    return comparison_of(
        scored,
        tasks,
        true_task,
        n_demos=sizes,
        delta=DELTA,
        sharp=True,
        rng=np.random.default_rng(0),
        metadata=metadata,
    )


def audits_of(samples: dict[str, Any]) -> Audits:
    """Compute every bound from the samples."""
    chain, cube = samples["chain"], samples["cube"]
    return Audits(
        audit(recorded_path("certified"), coverage=COVERAGE),
        audit_chain(
            [PathSamples(**path) for path in chain["steps"]],
            coverage=COVERAGE,
            direct=PathSamples(**chain["direct"]),
        ),
        _comparison(samples["predictor"], samples["metadata"]),
        audit_grids(np.array(cube["losses"]), np.array(cube["inner_losses"]), cube["inner"], 1.0),
    )
