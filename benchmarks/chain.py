"""The guarantee on a real chain of thought, tried on fresh problems, and the effect of padding."""

import numpy as np

import iclbounds as ib
from benchmarks._timing import header, row
from benchmarks.sampling import TASKS
from iclbounds.studies import compare_chains


def in_pairs(a, b, c, d):
    pairs = [(a, b), (c, d), (a + b, c + d)]
    return (*(f"{x} + {y} = {x + y}" for x, y in pairs), a + b + c + d)


def prompts(solve, demos, problems):
    def solved(terms):
        return "({} + {}) + ({} + {})".format(*terms), solve(*terms)

    return [ib.Prompt(map(solved, demos), *solved(terms)) for terms in problems]


def run():
    from iclbounds.adapters import LanguageModel

    lm, rng = LanguageModel.load("HuggingFaceTB/SmolLM2-360M"), np.random.default_rng(0)
    demos, problems, fresh = (rng.integers(1, 10, (n, 4)).tolist() for n in (6, 500, 2500))
    result = compare_chains(
        lm,
        {"in pairs": prompts(in_pairs, demos, problems)},
        direct=prompts(lambda *terms: sum(terms), demos, problems),
    )
    print(f"\n## Sums of four digits on SmolLM2-360M\n\n{result}\n\n{result.chains['in pairs']}")
    later = lm.token_scores(prompts(in_pairs, demos, fresh), share_prefixes=True)
    wrong = [each.step_errors.any() for each in later]
    for size in (500, len(wrong)):
        print(f"Wrong on the first {size:,} fresh problems: {np.mean(wrong[:size]):.1%}")

    lm = LanguageModel.load("HuggingFaceTB/SmolLM2-135M")
    pairs = [rng.permutation([p.split() for p in TASKS[i % 3].split(", ")]) for i in range(30)]
    four_shot = [ib.Prompt(each[:4], *each[-1]) for each in pairs]
    header("Mean change in probability, 30 prompts on SmolLM2-135M", "Pads", "Zero", "Masked")
    for n_pads in (1, 4, 16):
        effect = lm.padding_effect(four_shot, n_pads=n_pads)
        changes = np.abs(np.exp([effect.zero, effect.masked]) - np.exp(effect.plain)).mean(axis=1)
        row(n_pads, *(f"{change:.2g}" for change in changes))
