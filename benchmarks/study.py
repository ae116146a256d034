"""Profiles a study at its defaults, and tries its guarantees on fresh prompts.

python -m benchmarks.study present-past.json REPORT.html
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import iclbounds as ib
from benchmarks._timing import header, row
from benchmarks.study_profile import profile
from iclbounds.adapters import LanguageModel
from iclbounds.studies import run_study, write_report, write_study

MODEL = "HuggingFaceTB/SmolLM2-135M"
WORDINGS = {
    "correct": ["Give the past tense.", "Put the verb in the past."],
    "incorrect": ["Give the opposite.", "Translate into French."],
}


def run(task_file, report):
    lm, task = LanguageModel.load(MODEL), ib.read_task(task_file)
    study = profile(lm, task, **WORDINGS, task_name=Path(task_file).name)
    write_report(study, report)
    write_study(study, Path(report).with_suffix(".study.json"))
    fresh = run_study(lm, task, **WORDINGS, n_other=0, n_gradients=0, rng=1)
    curves = study.sensitivity[1, 2], fresh.sensitivity[1, 2], study.loss[1], fresh.loss[1]
    header("Formats 1 and 2", "N", "Sensitivity", "Bound", "Fresh", "Loss", "Bound", "Fresh")
    columns = []
    for first, later in (curves[:2], curves[2:]):
        columns += [first.mean, np.ceil(1000 * first.bounds.value) / 1000, later.mean]
    for n, *cells in zip(curves[0].n_demos, *columns, strict=True):
        row(n, *(f"{cell:.3f}" for cell in cells))
    header("The sensitivity at the largest N", "Method", "Bound", "Prompts for 1.5 times the mean")
    for name, sharp in (("The default", False), ("Gaffke", True)):
        curve = replace(curves[0], sharp=sharp)
        row(name, f"{curve.bounds[-1]:.4f}", curve.prompts_within(1.5))
    row("The least possible", f"{curve.best_possible[-1]:.4f}", "")


if __name__ == "__main__":
    run(*sys.argv[1:])
