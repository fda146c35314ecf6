import numpy as np
import pytest

from autoctr.data.encoding.encoder import Encoder
from tests.data.logs import assert_same_rows, decoded, load, read_all, save

ROWS = 400


def events_log():
    rng = np.random.default_rng(0)
    return {
        "user": [f"u{n}" if n else "" for n in rng.integers(0, 12, ROWS)],
        "item": rng.integers(0, 9, ROWS).astype(str).tolist(),
        "timestamp": (1_700_000_000 + 3600 * rng.integers(0, 40, ROWS)).tolist(),  # many ties
        "row": [n + 0.5 for n in range(ROWS)],
        "click": rng.integers(0, 2, ROWS).tolist(),
    }


@pytest.mark.parametrize("split", ["time", "random"])
@pytest.mark.parametrize("events", ["clicks", "all"])
def test_a_history_holds_the_users_strictly_earlier_training_rows(tmp_path, split, events):
    log = events_log()
    history = {"user": "user", "item": "item", "length": 5, "events": events}
    dataset = load(tmp_path, log, split=split, histories={"past": history})
    training = [int(n) for n in decoded(dataset, "row")]
    order = dataset.encoder.vocabularies["item"].values.to_pylist()

    def expected(row, cutoff=None):
        earlier = [
            (log["timestamp"][n], order.index(log["item"][n]), log["item"][n])
            for n in training
            if log["user"][n] == log["user"][row] != ""
            and log["timestamp"][n] < (cutoff or log["timestamp"][row])
            and (events == "all" or log["click"][n])
        ]
        return [item for *_, item in sorted(earlier)[-5:]]

    for part in (dataset.train, dataset.valid, dataset.test):
        rows = zip(
            decoded(dataset, "row", part), part.cutoffs if split == "time" else part.times, strict=True
        )
        assert decoded(dataset, "past", part) == [expected(int(n), cutoff) for n, cutoff in rows]

    dataset.encoder.save(tmp_path / "encoder")
    encoder = Encoder.load(tmp_path / "encoder")
    del log["click"]
    predicted = read_all(encoder, save(tmp_path, log, "new.csv"))
    log = events_log()
    assert decoded(dataset, "past", predicted) == [expected(n) for n in range(ROWS)]
    alone = read_all(encoder, save(tmp_path, {name: values[7:8] for name, values in log.items()}, "one.csv"))
    assert_same_rows(alone, predicted[7:8])


def test_a_new_user_or_a_missing_time_has_an_empty_history(tmp_path):
    dataset = load(tmp_path, events_log(), histories={"past": {"user": "user", "item": "item"}}, ignore="row")
    new = {"user": ["new", "u1", "u1"], "item": [1, 1, 1], "timestamp": [1_800_000_000, "", 1_800_000_000]}
    histories = decoded(dataset, "past", read_all(dataset.encoder, save(tmp_path, new, "new.csv")))
    assert [bool(history) for history in histories] == [False, False, True]
