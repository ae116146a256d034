"""Demonstration pools and test lists after Appendix H.2. All are model-labelled.

The rules are a country's national or traditional sport, and a company's founder. An ambiguous
pair fits other rules too: the most popular sport, or anyone linked to the company. Few countries
name their sport by law, so some of those labels are open to dispute.
"""

import numpy as np

import iclbounds as ib

_LISTS = {
    "sports": {
        "identifying": "Japan: sumo, Afghanistan: buzkashi, Bhutan: archery, Bangladesh: kabaddi, "
        "Ireland: hurling, Canada: lacrosse, Argentina: pato, Mongolia: wrestling, "
        "Philippines: arnis, Colombia: tejo",
        "ambiguous": "New Zealand: rugby, Cuba: baseball, Lithuania: basketball, Jamaica: cricket, "
        "Italy: football, Venezuela: baseball, Wales: rugby, Poland: football, "
        "Barbados: cricket, Fiji: rugby",
        "test": "South Korea: taekwondo, Sri Lanka: volleyball, Nepal: volleyball, "
        "Pakistan: hockey, Turkey: wrestling, Iran: wrestling, Senegal: wrestling, "
        "China: table tennis, Norway: skiing, Scotland: golf, Brazil: capoeira, "
        "Thailand: muay thai, Indonesia: badminton, Kenya: athletics, Austria: skiing, "
        "England: cricket",
    },
    "people": {
        "identifying": "Microsoft: Bill Gates, Honda: Soichiro Honda, IKEA: Ingvar Kamprad, "
        "Walmart: Sam Walton, Nike: Phil Knight, Intel: Gordon Moore, eBay: Pierre Omidyar, "
        "Alibaba: Jack Ma, Sony: Akio Morita, Virgin: Richard Branson",
        "ambiguous": "Pixar: Steve Jobs, PayPal: Elon Musk, Square: Jack Dorsey, Disney: Bob Iger, "
        "Nespresso: George Clooney, Coca-Cola: Warren Buffett, Chanel: Karl Lagerfeld, "
        "Chrysler: Lee Iacocca, Adidas: David Beckham, Yahoo: Marissa Mayer",
        "test": "Amazon: Jeff Bezos, Facebook: Mark Zuckerberg, Oracle: Larry Ellison, "
        "Dell: Michael Dell, Ford: Henry Ford, Nvidia: Jensen Huang, Netflix: Reed Hastings, "
        "Salesforce: Marc Benioff, Spotify: Daniel Ek, Airbnb: Brian Chesky, "
        "Dropbox: Drew Houston, FedEx: Fred Smith, CNN: Ted Turner, Zara: Amancio Ortega, "
        "LinkedIn: Reid Hoffman, Ferrari: Enzo Ferrari",
    },
}

PAIRS = {
    task: {name: [tuple(p.split(": ")) for p in text.split(", ")] for name, text in lists.items()}
    for task, lists in _LISTS.items()
}


def prompts(task: str, pool: str, k: int, count: int, seed: int) -> list[ib.Prompt]:
    """Draw prompts with k demonstrations from a pool. A seed gives both pools the same queries."""
    rng, demos, test = np.random.default_rng([seed, k]), PAIRS[task][pool], PAIRS[task]["test"]
    return [
        ib.Prompt([demos[i] for i in rng.choice(len(demos), k, replace=False)], *test[query])
        for query in rng.integers(len(test), size=count)
    ]
