"""Rows whose labels may still change are neither learnt nor judged, until a later log has them complete."""

import numpy as np
import pandas as pd
import pytest

import autoctr
from autoctr.bundle.bundle import encoder_of
from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from tests.logs import simulated_frame

pytestmark = pytest.mark.filterwarnings("ignore::autoctr.AutoCTRWarning")
TREES = {"model": {"kind": "gbdt", "rounds": 8, "learning_rate": 0.4, "max_depth": 3}}
WHOLE = simulated_frame(3000).assign(time=pd.date_range("2024-05-01", periods=3000, freq="min"))


def written_after(rows):
    """Clicks come up to ten hours late, and the last 600 rows have none yet."""
    return WHOLE[:rows].assign(click=WHOLE.click * (WHOLE.index < rows - 600))


@pytest.fixture(scope="module")
def model():
    return autoctr.train(TREES | {"data": {"label_delay": "10h"}}, written_after(2000), refit=True)


@pytest.mark.parametrize("stray", [[], ["2099-01-01"]])
def test_young_rows_are_in_no_part_and_their_clicks_go_with_them(stray):
    log = pd.concat([WHOLE[:2000], WHOLE[: len(stray)].assign(time=pd.to_datetime(stray))])
    summary = load_dataset(DataConfig(label_delay="10h"), table=log).summary
    assert sum(summary.rows.values()) == 1400
    assert sum(summary.positives.values()) == WHOLE.click[:1400].sum()
    assert any(note.startswith(f"{600 + len(stray)} rows are left out") for note in summary.notes)


def test_the_guard_names_the_key_with_which_the_rate_is_right_and_an_update_learns_the_rest(model):
    log = written_after(2000)
    for late in (log, log.assign(click=log.click | WHOLE.click[:2000] & (log.index % 5 == 0))):
        with pytest.raises(autoctr.AutoCTRError, match=r"data\.label_delay"):
            autoctr.train(TREES, late)
    assert model.predict(WHOLE[2000:]).mean() == pytest.approx(WHOLE.click[2000:].mean(), rel=0.1)
    updated = autoctr.train(data=written_after(3000), start_from=model, refit=True)
    assert [encoder_of(one).learnt.count for one in (model, updated)] == [1400, 2400]
    assert autoctr.train(data=WHOLE[2500:], start_from=updated) is updated


def test_evaluate_leaves_young_rows_out_unless_told_that_they_are_complete(model):
    scored = model.evaluate(written_after(3000))
    assert (scored.rows, scored.learnt_rows) == (1000, 1400) and "600 of the 3,000" in scored.warnings[-1]
    assert scored.metrics == model.evaluate(WHOLE[1400:2400], reading={"label_delay": 0}).metrics
    assert model.evaluate(written_after(3000), include_learnt=True, by="device").rows == 2400
    assert autoctr.compare(model, written_after(3000), against=model).rows == 1000
    for rows, cause in ((WHOLE[2500:], "too young"), (WHOLE.drop(columns="time"), "time")):
        with pytest.raises(autoctr.AutoCTRError, match=cause):
            model.evaluate(rows)


@pytest.mark.parametrize(
    ("keys", "log", "message"),
    [
        ({}, WHOLE.drop(columns="time"), "needs each row's time"),
        ({}, WHOLE[:500], "All training rows are within 10h"),
        ({"time": "time"}, WHOLE.assign(time=np.arange(3000) // 100), "unit is not known"),
        ({"recency": {"delay": "1m"}}, WHOLE, "at least label_delay"),
    ],
)
def test_a_delay_that_cannot_be_kept_is_refused(keys, log, message):
    with pytest.raises(autoctr.AutoCTRError, match=message):
        autoctr.train(TREES | {"data": {"label_delay": "10h"} | keys}, log)
