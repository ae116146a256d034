"""Redraws the figures in docs/figures. That of the network is copied from its notebook."""

import base64
from pathlib import Path

import nbformat
import numpy as np

import iclbounds as ib
from iclbounds import plot
from iclbounds.cli import main

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "docs" / "figures"

cells = nbformat.read(ROOT / "notebooks" / "7_known_pretraining.ipynb", 4).cells
shown = (output.get("data", {}) for cell in cells for output in cell.get("outputs", []))
first = next(data["image/png"] for data in shown if "image/png" in data)
(FOLDER / "network.png").write_bytes(base64.b64decode(first))

main(["demo", "--plot", str(FOLDER / "demo.png"), "--overwrite"])
plot.plot_formats(
    ib.TaskModel.arithmetic(noise=0.5),
    true_task="add",
    instruction_probs={6: {"minus": 0.5, "difference": 0.5}},
    sharp=True,
    rng=0,
).savefig(FOLDER / "formats.png")
coins = ib.TaskModel(
    prior=[0.5, 0.5],
    inputs=[[1], [1]],
    outputs=[[[0.2, 0.8]], [[0.8, 0.2]]],
    instructions=ib.InstructionDensity([3, -3]),
)
tosses = ib.Prompt([(0, int(i % 5 != 2)) for i in range(100)], 0, 1, instructions=[0.1] * 101)
plot.plot_ball(
    coins, tosses, true_task=0, inner_radius=0.5, outer_radius=2, vary_query=True
).savefig(FOLDER / "ball.png")
plot.plot_drift(
    lambda noise: ib.TaskModel.arithmetic(noise=noise),
    np.linspace(0.1, 0.9, 33),
    true_task="add",
    instruction="minus",
    label="label noise",
    rng=0,
).savefig(FOLDER / "drift.png")
