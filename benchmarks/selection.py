"""Does either slope of a path help to choose demonstrations, beyond the loss on the same queries?

python -m benchmarks.selection TASK_FILE...
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from scipy import stats
from transformers import AutoModel, AutoTokenizer

import iclbounds as ib
from benchmarks._timing import header, row
from iclbounds.adapters import LanguageModel

SETS, DEMOS, CHOOSING, TESTING = 24, 4, 4, 60
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def embed(texts):
    batch = AutoTokenizer.from_pretrained(ENCODER)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(ENCODER)(**batch).last_hidden_state
    return torch.nn.functional.normalize((states * batch["attention_mask"][..., None]).sum(1))


def measure(lm, task, rng):
    """Return each set's (loss, slope, model's slope, test loss), and the neighbours' test loss."""
    rows = [task[i] for i in rng.permutation(len(task))]
    choosing, testing, pool = rows[:CHOOSING], rows[CHOOSING:][:TESTING], rows[CHOOSING + TESTING :]
    sets = []
    for _ in range(SETS):
        demos = [pool[i] for i in rng.choice(len(pool), DEMOS, replace=False)]
        paths = [lm.path(ib.Prompt(demos, *demos[0]), ib.Prompt(demos, *q)) for q in choosing]
        tested = lm.log_prob([ib.Prompt(demos, *q) for q in testing], share_prefixes=True)
        slopes = np.median([[path.slope.value, path.model_slope.value] for path in paths], axis=0)
        sets.append([np.mean([p.loss[-1] for p in paths]), *slopes, 1 - np.exp(tested).mean()])
    vectors = embed([x for x, _ in testing + pool])
    nearest = (vectors[:TESTING] @ vectors[TESTING:].T).argsort()[:, -DEMOS:].tolist()
    prompts = [ib.Prompt([pool[i] for i in n], *q) for n, q in zip(nearest, testing, strict=True)]
    return np.array(sets), 1 - np.exp(lm.log_prob(prompts)).mean()


def chosen_loss(score, test_loss):
    """Return the mean test loss of the lowest score among four sets, over all such fours."""
    beaten = SETS - stats.rankdata(score)
    weights = beaten * (beaten - 1) * (beaten - 2)
    return np.average(test_loss, weights=np.maximum(weights, 0))


def partial_correlation(loss, slope, test_loss):
    """Return the rank correlation of slope and test loss, with the loss held fixed."""
    precision = np.linalg.pinv(stats.spearmanr(np.c_[loss, slope, test_loss]).statistic)
    return -precision[1, 2] / np.sqrt(precision[1, 1] * precision[2, 2])


def correlation_with_interval(*columns):
    """Return the partial correlation and its 95% bootstrap interval, as text."""
    interval = stats.bootstrap(
        columns, partial_correlation, paired=True, n_resamples=999, method="percentile", rng=0
    ).confidence_interval
    return "{:+.2f} ({:+.2f} to {:+.2f})".format(partial_correlation(*columns), *interval)


def run(*files):
    warnings.filterwarnings("ignore", "the anchor's own loss is high")
    lm = LanguageModel.load("HuggingFaceTB/SmolLM2-135M")
    measured = {
        Path(file).stem: measure(lm, ib.read_task(file), np.random.default_rng(0)) for file in files
    }
    by_slope = ("By the loss's slope", "By the model's slope")
    with_loss = ("By loss and its slope", "By loss and the model's slope")
    rules = ("Random", "By loss", *by_slope, *with_loss, "Nearest neighbours")
    header("Test loss of the chosen demonstrations", "Task", *rules)
    for task, (sets, neighbours) in measured.items():
        loss, *slopes, tested = sets.T
        rank_sums = [stats.rankdata(loss) + stats.rankdata(slope) for slope in slopes]
        chosen = [chosen_loss(score, tested) for score in (loss, *slopes, *rank_sums)]
        row(task, *(f"{each:.3f}" for each in (tested.mean(), *chosen, neighbours)))
    columns = ("The loss's slope", "The model's slope", "Median of each")
    header("Correlation with the test loss, given the loss (95%)", "Task", *columns)
    for task, (sets, _) in measured.items():
        loss, *slopes, tested = sets.T
        correlations = [correlation_with_interval(loss, slope, tested) for slope in slopes]
        row(task, *correlations, "{:.2f}, {:.2f}".format(*np.median(slopes, axis=1)))


if __name__ == "__main__":
    run(*sys.argv[1:])
