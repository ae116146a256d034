"""One model against another, and which of a model's answers can be trusted.

python -m benchmarks.decisions compare TASK_FILE [FIGURE]
python -m benchmarks.decisions trust TASK_FILE...
python -m benchmarks.decisions many
"""

import sys
from pathlib import Path

import numpy as np

import iclbounds as ib
from benchmarks._timing import best_times, duration, header, row
from benchmarks.models import MODEL
from benchmarks.theorems import shuffled
from iclbounds import plot, studies
from iclbounds.adapters import FunctionModel, LanguageModel

MODELS = (MODEL, "HuggingFaceTB/SmolLM2-360M")
N_DEMOS, RISK, N_SPLITS = 8, 0.2, 500


def compare(file, figure=None):
    task = ib.read_task(file)
    result = studies.compare_studies(
        {
            Path(model).name: studies.run_study(
                model, task, n_demos=[1, 2, 4], task_name=Path(file).name
            )
            for model in MODELS
        }
    )
    print(result)
    if figure:
        plot.plot_comparison(result).savefig(figure)


def many():
    """Time the sentences of a comparison beside its intervals alone, which are quadratic."""
    model = FunctionModel(lambda pairs: [-len(text) % 7 / -7 for text, _ in pairs], name="free")
    study = studies.run_study(model, [(f"x{i}", f"y{i}") for i in range(100)], n_demos=[0, 4])
    header("Many studies", "Studies", "Intervals", "Intervals and sentences", "Ratio")
    for count in (10, 20, 40):
        named = {str(i): study for i in range(count)}
        _, (intervals, sentences) = best_times(
            lambda named=named: studies.compare_studies(named).intervals,
            lambda named=named: studies.compare_studies(named).answers,
            rounds=2,
        )
        row(count, duration(intervals), duration(sentences), f"{sentences / intervals:.2f}×")


def held_out(scores, wrong, rng):
    """Return the accepted and the wrong among them in one third, by a cut from the other two."""
    fresh, labelled = np.split(rng.permutation(len(scores)), [len(scores) // 3])
    cut = ib.selective_threshold(scores[labelled], wrong[labelled], risk=RISK, delta=0.05)
    accepted = scores[fresh] >= cut
    return accepted.sum(), wrong[fresh][accepted].sum()


def trust(*files):
    lm, rng = LanguageModel.load(MODEL), np.random.default_rng(0)
    header("Trust", "Task", "Labelled", "Wrong in all", "Accepted", "Wrong among the accepted")
    for file in files:
        rows = list(dict(shuffled(file)).items())
        prompts = [ib.Prompt(rows[:N_DEMOS], *each) for each in rows[N_DEMOS:]]
        measured = studies.when_to_trust(lm, prompts, risk=RISK).tables["labelled"]
        scores, wrong = (np.array([each[key] for each in measured]) for key in ("score", "wrong"))
        accepted, errors = np.mean([held_out(scores, wrong, rng) for _ in range(N_SPLITS)], axis=0)
        n_fresh = len(prompts) // 3
        row(
            Path(file).stem,
            len(prompts) - n_fresh,
            f"{wrong.mean():.1%}",
            f"{accepted / n_fresh:.1%}",
            f"{errors / accepted:.1%}" if accepted else "-",
        )


if __name__ == "__main__":
    {"compare": compare, "trust": trust, "many": many}[sys.argv[1]](*sys.argv[2:])
