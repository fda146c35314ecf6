"""A scorer that follows the docs passes an export's golden requests, and one with a mistake fails them."""

import inspect
import json
from contextlib import suppress
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest

import autoctr
from tests.serving import documented_scorer
from tests.serving.documented_scorer import DocumentedScorer
from tests.serving.logs import DATA, raw_log

pytestmark = pytest.mark.filterwarnings("ignore::autoctr.AutoCTRWarning")

TREES = {"kind": "gbdt", "rounds": 8, "learning_rate": 0.3, "min_child_weight": 0.1}
SAMPLES = Path(__file__).parents[1] / "formats"


def golden_of(folder):
    return [json.loads(line) for line in (folder / "golden.jsonl").read_bytes().splitlines()]


def failures(scorer, golden):
    """What a team's own test would report: wrong inputs first, and then wrong scores."""
    encoded = []
    for line in golden:
        encoded.append(inputs := scorer.inputs(line["row"]))
        for name, expected in line["inputs"].items():
            is_equal = np.array_equal(inputs[name], expected := np.array(expected, float), equal_nan=True)
            if not is_equal and (name == "values" or not np.allclose(inputs[name], expected, 0, 1e-5, True)):
                yield line, name, inputs[name]
    for line, inputs in zip(golden, encoded, strict=True):
        if abs((found := scorer.probability(line["row"], inputs)) - line["probability"]).max() <= 1e-5:
            continue
        yield line, "probability", found


@pytest.fixture(scope="module")
def log():
    log, random = raw_log(500), np.random.default_rng(1)
    zones = random.choice(["+05:30", "-08:00"], 500)
    return log.assign(
        seen=[f"2024-04-{1 + n % 28:02}T{n % 24:02}:00:00{zone}" for n, zone in enumerate(zones)],
        member=random.choice(["yes", "no", "1", "0"], 500),
        weight=[f"{n} kg" for n in random.integers(1, 30, 500)],
        cost=[f"{n:.2f}".replace(".", ",") for n in random.random(500) * 50],
        topics=[f"a{n % 5}:0.5;b{n % 3}:2" for n in range(500)],
        taste=list(random.normal(size=(500, 3)).round(3)),
        scores=[list(random.random(1 + n % 4).round(3)) for n in range(500)],
        slot=np.arange(500) % 4 + 1,
        bought=log.click * (np.arange(500) % 2),
    )


@pytest.fixture(scope="module")
def export(log, tmp_path_factory):
    items = [
        {"item": f"i{n}", "brand": f"b{n % 3}", "size": n / 4, "uses": [f"x{n % 4}", "y"]} for n in range(11)
    ]
    brands = [{"brand": f"b{n}", "country": ["fr", "us", "fr"][n]} for n in range(3)]
    columns = DATA["columns"] | {"scores": "vector", "topics": {"kind": "multi", "separator": ";"}}
    data = DATA | {"label": ["click", "bought"], "columns": columns, "position": "slot", "negative_rate": 1}
    data |= {"split": "time", "time": "time", "recency": {"delay": "10m"}}
    config = {"data": data, "model": TREES | {"recency": {}}}
    bundle = autoctr.train(config, log, joins={"item": items, "brand": brands})
    autoctr.export_onnx(bundle, folder := tmp_path_factory.mktemp("golden") / "export")
    return bundle, folder


def test_the_documented_scorer_passes_on_every_kind_of_column(export, log):
    bundle, folder = export
    golden, scorer = golden_of(folder), DocumentedScorer(folder)
    assert next(failures(scorer, golden), None) is None
    abouts = "known unseen empty boundary spelling mixed cross events join position"
    assert {line["about"] for line in golden} == {*abouts.split(), "new item"}
    assert set(golden[0]["inputs"]) == {"ids", "values", "sequences", "entry_weights", "vectors", "recency"}
    assert set(golden[0]["row"]) == set(log) - {"click", "bought", "slot"}
    expected = [line["probability"] for line in golden]
    assert len(np.unique(expected)) > 20
    rows = [{"slot": "1"} | line["row"] for line in golden]
    np.testing.assert_allclose(bundle.predict(rows, all_labels=True), expected, atol=1e-5)
    real = set(zip(log.user, log["item"], log.time, strict=True))
    assert not real & {(row["user"], row["item"], str(row["time"]).replace(" ", "T")) for row in rows}


MISTAKES = [
    ("str(cell).strip()", "str(cell)"),
    ("WORDS.get(text, text)", "text"),
    ("WORDS.get(text, text)", "WORDS.get(text, text).lower()"),
    ("(?:0|[1-9][0-9]*))", "[0-9]+)"),
    ('trim="-"', 'trim="0"'),
    ("FLAGS.get(text.lower(), text)", "FLAGS.get(text, text)"),
    ('text.removesuffix(rule.partition(" ")[2])', "text"),
    ('(decimal or ".") if', '"." if'),
    ('return float("".join', 'return np.float32("".join'),
    ("    return math.nan\n\n\ndef moment", "    return 0.0\n\n\ndef moment"),
    ("keys.index(key) + 1 if", "keys.index(key) if"),
    ("if key in keys else 0", "if key and key in keys else 1"),
    ('"little")', '"big")'),
    ('"little")', '"little", signed=True)'),
    ("key.encode()", 'key.encode("latin-1", "replace")'),
    ('"\\x1f".join(self', '"_".join(self'),
    ('"weekday": time.weekday()', '"weekday": time.isoweekday() % 7'),
    ("time.weekday() >= 5", "time.weekday() > 5"),
    ("UTC if is_local or not time.tzinfo else time.tzinfo", "UTC"),
    ("is_local or not time.tzinfo", "not time.tzinfo"),
    ('if entry["keep"] == "first" else pairs[-length:]', ""),
    ("pairs + [(-1, 0)] * (length - len(pairs))", "[(-1, 0)] * (length - len(pairs)) + pairs"),
    ("if key and weight != 0", "if weight != 0"),
    ("if key and weight != 0", "if key"),
    ("if time < now]", "if time <= now]"),
    ("pairs = pairs[-length:]", "pairs = pairs[:length]"),
    ('[math.nan] * entry["size"]', '[0.0] * entry["size"]'),
    ("numbers + [0.0]", "numbers + [math.nan]"),
    ("else row.get(name)", "else None"),
    ("if wanted in keys else", "if wanted in keys and not row.get(name) else"),
    (' - plan["delay"]', ""),
    ('one["time"] < now', 'one["time"] <= now'),
    (">= now - window", "> now - window"),
    ("2 * longest", "longest"),
    ('logits += self.spec["position_changes"][place]', "pass"),
    ('predict_type="margin"', 'predict_type="value"'),
]


@pytest.mark.slow
def test_the_golden_requests_catch_typical_mistakes(export):
    source, golden = inspect.getsource(documented_scorer), golden_of(export[1])
    Random(0).shuffle(golden)  # so that a mistake shows sooner
    right, missed = DocumentedScorer(export[1]), []
    for old, new in MISTAKES:
        assert old in source
        exec(source.replace(old, new), module := {})
        wrong = object.__new__(module["DocumentedScorer"])
        vars(wrong).update(vars(right))
        with suppress(ValueError):  # a cell that it cannot read
            missed += [] if next(failures(wrong, golden), None) else [new or old]
    assert not missed


TIMES = {
    "unix": lambda times: (times - pd.Timestamp(0)) // pd.Timedelta("1ms"),
    "digits": lambda times: times.dt.strftime("%y%m%d%H"),
    "sheet": lambda times: (times - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"),
    "written": lambda times: times.dt.strftime("%d/%m/%Y %H:%M:%S"),
}


def test_other_times_and_a_base_score(tmp_path):
    log = raw_log(300)[["time", "user", "item", "click"]]
    times = pd.to_datetime(log.pop("time"))
    log = log.assign(
        **{name: spelt(times) for name, spelt in TIMES.items()}, step=log.index, live=0.2 + log.index % 5 / 10
    )
    data = {
        "columns": dict.fromkeys(TIMES, "time"),
        "time": "step",
        "offset": "live",
        "histories": DATA["histories"],
    }
    autoctr.export_onnx(autoctr.train({"data": data, "model": TREES}, log), tmp_path)
    assert set(golden_of(tmp_path)[0]["row"]) == set(log) - {"click"}
    assert next(failures(DocumentedScorer(tmp_path), golden_of(tmp_path)), None) is None


@pytest.mark.parametrize("release", ["v1", "v2"])
def test_a_bundle_of_an_earlier_release_gets_golden_requests(release, tmp_path):
    autoctr.export_onnx(SAMPLES / release / "bundles" / "gbdt", tmp_path)
    assert len(golden := golden_of(tmp_path)) > 40
    assert next(failures(DocumentedScorer(tmp_path), golden), None) is None
