"""The time to rank 200 candidates on one thread, beside the first release's example scorer and CatBoost.

    python -m benchmarks.serving SAMPLES ORIGINALS

The contenders take turns on each request, in a random order, so a busy machine slows them alike. Models are
kept in benchmarks/work/serving/. Delete that folder to make them again.
"""

import argparse
import json
import site
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch

import autoctr
from autoctr.bundle.bundle import encoder_of, model_of
from autoctr.data.dataset import load_dataset
from autoctr.data.encoding.vocabulary import TableLookup
from autoctr.data.parsing.cells import TEXT, text
from autoctr.data.schema import Vocabulary
from autoctr.learners.neural.model import NetworkModel
from autoctr.nn.network import Network
from autoctr.study.costs import CostMeter, measure_encoding
from benchmarks.peers.environments import peer_python
from benchmarks.splits import split_table
from benchmarks.tables import WORK
from tests.formats.plain_scorer import plain_scorer
from tests.formats.v1 import score_export

FOLDER = WORK / "serving"
CANDIDATES = 200
CANDIDATE_COLUMNS = {
    "movielens": ["item_id", "release_year", "genres"],
    "avazu": ["banner_pos", *(f"C{number}" for number in range(14, 22))],
}
VOCABULARY = "vocabulary"
SMALL_VOCABULARY = 10_000
_WARM_UP = 50

Row = dict[str, Any]


class Request(NamedTuple):
    context: Row
    candidates: list[Row]

    def rows(self) -> list[Row]:
        return [self.context | candidate for candidate in self.candidates]


Contender = Callable[[Request], Callable[[], object]]  # prepares the input, and returns the call to time


def received(value: Any) -> Any:
    """New objects, as a server would parse them. Python keeps the hash of a string that it has seen."""
    return json.loads(json.dumps(value))


def ranking(scorer: autoctr.Scorer) -> Contender:
    return lambda request: partial(scorer.rank, *received(request))


def ranking_uncached(scorer: autoctr.Scorer) -> Contender:
    def prepare(request: Request) -> Callable[[], object]:
        scorer._encoder.cache.clear()
        return ranking(scorer)(request)

    return prepare


def on_whole_rows(score: Callable[[list[Row]], object]) -> Contender:
    return lambda request: partial(score, received(request.rows()))


def release_scorer(folder: Path) -> score_export.Scorer:
    scorer, options = plain_scorer(folder), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    scorer.members = [(1.0, onnxruntime.InferenceSession(folder / "model.onnx", options), None)]
    return scorer


def raw_rows(section: Mapping[str, Any], part: str) -> pd.DataFrame:
    frame = pd.read_csv(section[part], dtype=str, keep_default_na=False).astype(object)
    numbers = ["label", *(name for name, kind in section["columns"].items() if kind == "numeric")]
    return frame.astype(dict.fromkeys(numbers, int))


def exported(table: str, section: Mapping[str, Any], preset: str) -> Path:
    folder = FOLDER / f"{table}-{preset}"
    if not folder.exists():
        config = {"data": section, "model": preset, "train": {"epochs": 1}}
        autoctr.export_onnx(autoctr.train(config, output=f"{folder}-bundle"), folder)
    return folder


def catboost(table: str, section: Mapping[str, Any]) -> Contender:
    """Default settings with early stopping. It gets lists, its fastest raw input, made before the clock."""
    site.addsitedir(str(next(peer_python("catboost").parents[1].glob("lib/python*/site-packages"))))
    from catboost import CatBoostClassifier

    path, columns = FOLDER / f"{table}.cbm", list(section["columns"])
    model = CatBoostClassifier(early_stopping_rounds=100, verbose=False, allow_writing_files=False)
    if not path.exists():
        train, valid = (raw_rows(section, part) for part in ("path", "valid"))
        ids = [name for name in columns if section["columns"][name] != "numeric"]
        model.fit(train[columns], train["label"], cat_features=ids, eval_set=(valid[columns], valid["label"]))
        FOLDER.mkdir(parents=True, exist_ok=True)
        model.save_model(str(path))
    model.load_model(str(path))
    print(f"CatBoost has {model.tree_count_} trees on {table}.")

    def prepare(request: Request) -> Callable[[], object]:
        rows = received([[row[name] for name in columns] for row in request.rows()])
        return partial(model.predict, rows, prediction_type="Probability", thread_count=1)

    return prepare


def held_out_requests(table: str, section: Mapping[str, Any], count: int) -> Iterator[Request]:
    """Each has the context of another test row, and a sample of the test rows' distinct candidates."""
    rows, random = raw_rows(section, "test").drop(columns="label"), np.random.default_rng(0)
    catalogue = rows[CANDIDATE_COLUMNS[table]].drop_duplicates().to_dict("records")
    for context in rows.drop(columns=CANDIDATE_COLUMNS[table])[:count].to_dict("records"):
        yield Request(context, [catalogue[at] for at in random.choice(len(catalogue), CANDIDATES, False)])


def race(contenders: Mapping[str, Contender], requests: Iterator[Request]) -> pd.DataFrame:
    """Milliseconds by the wall clock, and of CPU time, which leaves out waiting for a core."""
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in contenders}
    random = np.random.default_rng(0)
    for request in requests:
        for name in random.permutation(list(contenders)):
            call = contenders[name](request)
            wall, cpu = time.perf_counter(), time.thread_time()
            call()
            times[name].append((time.perf_counter() - wall, time.thread_time() - cpu))
    found = {name: np.percentile(own[_WARM_UP:], [50, 99], axis=0).T.ravel() for name, own in times.items()}
    return 1000 * pd.DataFrame(found, ["median", "p99", "CPU median", "CPU p99"]).T


def report(title: str, times: pd.DataFrame, ratios: list[tuple[str, str]]) -> None:
    for above, below in ratios:
        times.loc[f"{above} / {below}"] = times.loc[above] / times.loc[below]
    print(f"\n{title}: milliseconds, then ratios\n{times.round(2).to_string()}\n", flush=True)


def compare_on(table: str, section: Mapping[str, Any], count: int) -> None:
    deep, shallow = (exported(table, section, preset) for preset in ("dcn_v2", "fm"))
    release, first = release_scorer(deep), next(held_out_requests(table, section, 1))
    np.testing.assert_allclose(autoctr.Scorer(deep).rank(*first), release.predict(first.rows()), atol=1e-6)
    bundle = autoctr.load(f"{deep}-bundle")
    contenders = {  # each has its own scorer, so that none finds cells that another has just cached
        "release dcn_v2": on_whole_rows(release.predict),
        "rank dcn_v2": ranking(autoctr.Scorer(deep)),
        "rank dcn_v2, empty cache": ranking_uncached(autoctr.Scorer(deep)),
        "score dcn_v2": on_whole_rows(autoctr.Scorer(deep).score),
        "rank fm": ranking(autoctr.Scorer(shallow)),
        "predict dcn_v2, one row": lambda request: partial(bundle.predict, received(request.rows()[:1])),
        "CatBoost": catboost(table, section),
    }
    ratios = [("release dcn_v2", "rank dcn_v2"), ("CatBoost", "rank dcn_v2"), ("CatBoost", "rank fm")]
    report(table, race(contenders, held_out_requests(table, section, count + _WARM_UP)), ratios)
    dataset, clock = load_dataset(bundle.config.data), time.perf_counter
    meter = CostMeter(CANDIDATES, measure_encoding(dataset, bundle.config.data, {}, CANDIDATES, clock))
    estimate = meter.measure(model_of(bundle), bundle.config, dataset, clock).request_ms
    print(f"Under max_request_ms, a search counts {estimate:.2f} ms for dcn_v2.")


def with_vocabulary(section: Mapping[str, Any], preset: str, size: int) -> Path:
    """MovieLens's model with `size` simulated items. Its weights are untrained, which costs the same."""
    folder = FOLDER / f"{size}-items-{preset}"
    if not folder.exists():
        trained = autoctr.load(f"{exported('movielens', section, preset)}-bundle")
        encoder, config = encoder_of(trained), trained.config
        items = pc.binary_join_element_wise(text("item"), pa.array(np.arange(size)).cast(TEXT), text("-"))
        sizes = encoder.schema.vocabularies | {"item_id": Vocabulary(size=size + 1)}
        schema = encoder.schema.model_copy(update={"vocabularies": sizes})
        encoder = replace(
            encoder,
            plan=encoder.plan.model_copy(update={"fields": schema}),
            vocabularies={**encoder.vocabularies, "item_id": TableLookup(items)},
        )
        model = NetworkModel(Network(config.model, schema), config.train.rows_per_batch, 1.0)
        autoctr.export_onnx(autoctr.Bundle(config, encoder, model, {}), folder)
    return folder


def among_items(scorer: autoctr.Scorer, size: int) -> Contender:
    """Draws items uniformly, so that a large vocabulary gains nothing from the cache. One in 21 is unseen."""
    random = np.random.default_rng(size)

    def prepare(request: Request) -> Callable[[], object]:
        items = random.integers(size + size // 20, size=CANDIDATES)
        own = [one | {"item_id": f"item-{n}"} for one, n in zip(request.candidates, items, strict=True)]
        return ranking(scorer)(Request(request.context, own))

    return prepare


def compare_vocabularies(section: Mapping[str, Any], large: int, count: int) -> None:
    for preset in ("dcn_v2", "fm"):
        contenders = {
            f"{size:,} ids": among_items(autoctr.Scorer(with_vocabulary(section, preset, size)), size)
            for size in (large, SMALL_VOCABULARY)
        }
        times = race(contenders, held_out_requests("movielens", section, count + _WARM_UP))
        report(f"{preset} by vocabulary", times, [(times.index[0], times.index[1])])


def main() -> None:
    parts = [*CANDIDATE_COLUMNS, VOCABULARY]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("samples", type=Path)
    parser.add_argument("originals", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--ids", type=int, default=10_000_000, help="the size of the large vocabulary")
    given = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", autoctr.AutoCTRWarning)
    for part in given.parts:
        section = split_table("movielens" if part == VOCABULARY else part, given.samples, given.originals, 0)
        if part == VOCABULARY:
            compare_vocabularies(section, given.ids, given.requests)
        else:
            compare_on(part, section, given.requests)


if __name__ == "__main__":
    main()
