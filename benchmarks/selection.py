"""Does a path's slope help to choose demonstrations, beyond the loss on the same queries?

A slope depends on its anchor, so each set of demonstrations is measured from two:
- The own anchor has the same demonstrations, and one of them as its query.
- The shared anchor has the same query, and one set of demonstrations that all sets share.
The model must give every anchor's answer a probability of at least `LEAST_ANCHOR`.

python -m benchmarks.selection TASK_FILE...
"""

import itertools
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
from iclbounds.core.errors import WeakAnchorWarning

SETS, DEMOS, CHOOSING, TESTING = 24, 4, 4, 60
LEAST_ANCHOR = 0.55
SLOPES = ("Own anchor", "Own anchor, the model's slope", "Shared anchor")
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def embed(texts):
    batch = AutoTokenizer.from_pretrained(ENCODER)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(ENCODER)(**batch).last_hidden_state
    return torch.nn.functional.normalize((states * batch["attention_mask"][..., None]).sum(1))


def chances(lm, demos, pairs):
    return np.exp(lm.log_prob([ib.Prompt(demos, *pair) for pair in pairs], share_prefixes=True))


def draw(pool, rng):
    return [pool[i] for i in rng.choice(len(pool), DEMOS, replace=False)]


def shared_anchor(lm, pool, rng):
    """Return demonstrations, and queries that the model answers rightly under them."""
    while True:
        demos = draw(pool, rng)
        others = [pair for pair in pool if pair not in demos][:TESTING]
        known = list(itertools.compress(others, chances(lm, demos, others) >= LEAST_ANCHOR))
        if len(known) >= CHOOSING:
            return demos, known[:CHOOSING]


def measure(lm, task, rng):
    """Return each set's (loss, *SLOPES, test loss), the neighbours' test loss, and sets skipped."""
    rows = [task[i] for i in rng.permutation(len(task))]
    testing = rows[:TESTING]
    shared, choosing = shared_anchor(lm, rows[TESTING:], rng)
    pool = [pair for pair in rows[TESTING:] if pair not in shared + choosing]
    sets, n_skipped = [], 0
    while len(sets) < SETS:
        demos = draw(pool, rng)
        if (recalled := chances(lm, demos, demos)).max() < LEAST_ANCHOR:
            n_skipped += 1
            continue
        own, found = ib.Prompt(demos, *demos[recalled.argmax()]), []
        for pair in choosing:
            test = ib.Prompt(demos, *pair)
            first, second = lm.path(own, test), lm.path(ib.Prompt(shared, *pair), test)
            found.append(
                [first.loss[-1], *map(float, (first.slope, first.model_slope, second.slope))]
            )
        losses, *slopes = np.transpose(found)
        tested = 1 - chances(lm, demos, testing).mean()
        sets.append([losses.mean(), *np.median(slopes, axis=1), tested])
    vectors = embed([x for x, _ in testing + pool])
    nearest = (vectors[:TESTING] @ vectors[TESTING:].T).argsort()[:, -DEMOS:].tolist()
    prompts = [ib.Prompt([pool[i] for i in n], *q) for n, q in zip(nearest, testing, strict=True)]
    return np.array(sets), 1 - np.exp(lm.log_prob(prompts)).mean(), n_skipped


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


def report(measured):
    by_slope = [f"Slope: {name}" for name in SLOPES]
    with_loss = [f"Loss and slope: {name}" for name in SLOPES]
    rules = ("Random", "By loss", *by_slope, *with_loss, "Nearest neighbours", "Sets skipped")
    header("Test loss of the chosen demonstrations", "Task", *rules)
    for task, (sets, neighbours, n_skipped) in measured.items():
        loss, *slopes, tested = sets.T
        rank_sums = [stats.rankdata(loss) + stats.rankdata(slope) for slope in slopes]
        chosen = [chosen_loss(score, tested) for score in (loss, *slopes, *rank_sums)]
        row(task, *(f"{each:.3f}" for each in (tested.mean(), *chosen, neighbours)), n_skipped)
    title = "Correlation with the test loss, given the loss (95%)"
    header(title, "Task", *SLOPES, "Median slopes", "Shared anchor's slope with the loss")
    for task, (sets, *_) in measured.items():
        loss, *slopes, tested = sets.T
        correlations = [correlation_with_interval(loss, slope, tested) for slope in slopes]
        medians = ", ".join(f"{each:.2f}" for each in np.median(slopes, axis=1))
        row(task, *correlations, medians, f"{stats.spearmanr(loss, slopes[-1]).statistic:+.2f}")


def run(*files):
    warnings.simplefilter("error", WeakAnchorWarning)
    lm = LanguageModel.load("HuggingFaceTB/SmolLM2-135M")
    tasks = {Path(file).stem: ib.read_task(file) for file in files}
    report({name: measure(lm, task, np.random.default_rng(0)) for name, task in tasks.items()})


if __name__ == "__main__":
    run(*sys.argv[1:])
