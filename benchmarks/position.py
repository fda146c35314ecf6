"""How well a model ranks by true relevance, after learning from a simulated log with position bias.

    python -m benchmarks.position

An item's relevance is its quality plus its match to the query. The old ranker sorted each page by quality, a
taste of its own for some items, and noise; in the harder case it knew the match too. Users then clicked by
relevance and by place. New pages are ranked without their positions, and judged by the NDCG of their items'
true click chances.
"""

import argparse
import warnings
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import autoctr

PAGE, _ITEMS, _QUERIES = 10, 200, 20
EFFECTS = -1.2 * np.log(1 + np.arange(PAGE))  # on the logit
_TREES = {"kind": "gbdt", "rounds": 150, "learning_rate": 0.15, "max_depth": 4}
MODELS: dict[str, dict[str, Any]] = {
    "dnn": {
        "model": {"preset": "dnn", "embedding": {"dim": 8}, "towers": {"implicit": {"width": 64}}},
        "train": {"learning_rate": 0.01, "anneal_epochs": 5},
    },
    "fm, AdaGrad": {
        "model": {"preset": "fm", "embedding": {"dim": 4}},
        "train": {"optimizer": "adagrad", "anneal_epochs": 8},
    },
    "gbdt": {"model": _TREES},
    "gbdt on statistics": {"model": _TREES | {"statistics": {}, "raw_ids": False}},
}
USES: dict[str, dict[str, Any]] = {
    "ignored": {"ignore": ["position"]},
    "a feature": {"columns": {"position": "categorical"}},
    "data.position": {"position": "position"},
}


class World(NamedTuple):
    number: int = 0
    ranker_knows_match: bool = False


def simulated_pages(pages: int, world: World, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """The log, and each row's click chance at the top of a page, [pages,PAGE]."""
    fixed, random = np.random.default_rng([world.number, 0]), np.random.default_rng([world.number, 1, seed])
    quality, taste, topic = fixed.normal(size=(3, _ITEMS))
    query, item = random.integers(_QUERIES, size=(pages, 1)), random.integers(_ITEMS, size=(pages, PAGE))
    relevance = 0.6 * quality[item] + 0.4 * topic[item] * fixed.normal(size=_QUERIES)[query]
    known = relevance if world.ranker_knows_match else 0.6 * quality[item]
    place = (-(known + taste[item] + 0.5 * random.normal(size=item.shape))).argsort(1).argsort(1)
    columns = {
        "query": np.char.add("q", query.repeat(PAGE, 1).astype(str)),
        "item": np.char.add("i", item.astype(str)),
        "position": place + 1,
        "click": (random.random(item.shape) < expit(relevance + EFFECTS[place])).astype(int),
    }
    return pd.DataFrame({name: cells.ravel() for name, cells in columns.items()}), expit(relevance)


def ndcg(scores: np.ndarray, gains: np.ndarray) -> float:
    """A page's least relevant item gains nothing."""
    gains, discounts = gains - gains.min(1, keepdims=True), 1 / np.log2(2 + np.arange(PAGE))
    ranked = np.take_along_axis(gains, (-scores.reshape(gains.shape)).argsort(1), 1)
    return float(np.mean(ranked @ discounts / (np.sort(gains)[:, ::-1] @ discounts)))


def ranking_quality(model: dict[str, Any], use: str, pages: int, world: World) -> float:
    """Where position is a feature, every candidate is given the top one, as is usual."""
    bundle = autoctr.train(
        model | {"data": USES[use] | {"test_share": 0}}, simulated_pages(pages, world, 0)[0]
    )
    rows, gains = simulated_pages(1000, world, 1)
    rows = rows.assign(position=1) if use == "a feature" else rows.drop(columns="position")
    return ndcg(bundle.predict(rows), gains)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pages", type=int, default=5000)
    parser.add_argument("--logs", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", autoctr.AutoCTRWarning)
    print(f"NDCG, as the mean of {arguments.logs} simulated logs. Leads are ± their standard errors.\n")
    print(f"| old ranker knew | model | {' | '.join(USES)} | lead over ignoring | lead over a feature |")
    print("|---|---|" + "---:|" * 5)
    for knows_match, (name, model) in product((False, True), MODELS.items()):
        worlds = [World(number, knows_match) for number in range(arguments.logs)]
        found = np.array(
            [[ranking_quality(model, use, arguments.pages, one) for use in USES] for one in worlds]
        )
        leads = [
            f"{lead.mean():+.4f} ± {lead.std(ddof=1) / len(lead) ** 0.5:.4f}"
            for lead in found[:, 2] - found.T[:2]
        ]
        cells = [
            "quality and match" if knows_match else "quality",
            name,
            *(f"{one:.4f}" for one in found.mean(0)),
        ]
        print("|", " | ".join([*cells, *leads]), "|", flush=True)


if __name__ == "__main__":
    main()
