"""A small simulated log and a space whose names look like markup, and studies in unhappy states."""

import html
import re
from contextlib import suppress

import numpy as np
import optuna

import autoctr
from autoctr.study.storage.folder import StudyFolder
from tests.logs import QUICK, simulated_frame, tiny_space

SITE, PRICE, DEVICE = "<b>site</b> &amp; $x^2$", "</script><!--<img src=x>", '<a href="//x">%{y}</a>'
RARE, START = "2024-01-02", "<sup>start</sup>"

FRAME = simulated_frame(3000).rename(columns={"site": SITE, "price": PRICE, "device": DEVICE})
FRAME["user"] = [f"u{number % 40}" for number in range(3000)]
FRAME[RARE] = [f"<br>{number}" for number in np.random.default_rng(1).zipf(1.2, 3000)]

_CROSS = {"block": "cross", "weight": {"kind": "half", "mask": "self"}, "depth": 2}
_COUPLED = {"block": "coupled", "explicit": {"weight": "full"}, "depth": 2, "router": {"kind": "broker"}}
_MODEL = {"embedding": {"dim": 4}, "towers": {"cross": _CROSS, "coupled": _COUPLED}, "head": "mean_logit"}
_TOWERS = {
    "cross": _CROSS
    | {
        "weight": {"kind": "half", "mask": {"choice": ["self", "top_k"]}},
        "crossing": {"choice": ["linear", "exponential"]},
        "depth": {"int": [2, 3]},
    },
    "coupled": _COUPLED
    | {"fusion": {"choice": ["concat", "add"]}, "router": {"kind": "broker", "experts": {"choice": [2, 4]}}},
}
SPACE = {
    "model": _MODEL | {"towers": _TOWERS, "loss": {"choice": ["none", "adaptive"]}},
    "train": QUICK | {"epochs": 2, "batch_size": 256, "learning_rate": {"float": [1e-3, 0.05], "log": True}},
    "search": {
        "baselines": ["lr", "gbdt"],
        "start_from": [{START: {"model": _MODEL, "train": {"learning_rate": 0.03}}}],
        "sampler": "random",
        "finalists": 2,
        "seeds": 2,
        "ensemble": False,
    },
}


def text_of(report):
    """The page's words, without its scripts."""
    page = re.sub(r"(?s)<(script|style)\b.*?</\1>", "", report.read_text(encoding="utf-8"))
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def make_running(study):
    folder = StudyFolder.open(study)
    folder.set_ending(None, None)
    folder.study.ask()


def make_empty(study):
    folder = StudyFolder.open(study)
    folder.record.baselines.clear()
    folder.set_winner(None)
    folder.set_ending(None, None)
    name, storage = folder.study.study_name, f"sqlite:///{study / 'study.db'}"
    optuna.delete_study(study_name=name, storage=storage)
    optuna.create_study(study_name=name, storage=storage, direction="maximize")


def make_all_pruned(study):
    pruned = [
        one for one in StudyFolder.open(study).study.trials if one.user_attrs.get("outcome") == "pruned"
    ]
    assert pruned
    make_empty(study)
    StudyFolder.open(study).study.add_trials(pruned)


def search_in_vain(study):
    """Each trial needs a history column, which the log lacks."""
    space = tiny_space()
    space["model"] = space["model"] | {"embedding": {"history": "din"}}
    with suppress(autoctr.AutoCTRError):
        autoctr.search(space, simulated_frame(), study=study, trials=3)
