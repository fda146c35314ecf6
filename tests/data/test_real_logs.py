import pytest

from autoctr.config.data import DataConfig
from autoctr.data.dataset import load_dataset
from tests.data.logs import kinds, read_all

COUNTS = {f"I{n}" for n in range(1, 14)}
BANK = {"age", "duration", "campaign", "previous", "euribor3m", "nr.employed"}
BANK |= {"emp.var.rate", "cons.price.idx", "cons.conf.idx", "pdays"}
AVAZU = {"C1", "banner_pos", "device_type", "device_conn_type", *(f"C{n}" for n in range(14, 22))}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "rows", "numeric", "split"),
    [
        ("criteo/criteo_pooled.csv.gz", 35_333, COUNTS, "at random"),
        ("criteo/criteo_head10k.tsv.gz", 10_000, COUNTS, "at random"),
        ("criteo/criteo_tiny.tsv", 200, COUNTS, "at random"),
        ("avazu/avazu_pooled.csv.gz", 29_974, AVAZU, "by 'hour'"),
        ("avazu/avazu_head10k.csv.gz", 9_999, AVAZU, "at random"),
        ("bank/bank-additional-full.csv.gz", 41_188, BANK, "at random"),
        ("obd/bts_men.csv.gz", 10_000, None, "by 'timestamp'"),
        ("ipinyou/train.fm.txt.gz", 26_773, set(), "at random"),
        ("ipinyou/test.fm.txt.gz", 21_150, set(), "at random"),
    ],
)
def test_real_logs_need_no_settings(real_data, file, rows, numeric, split):
    dataset = load_dataset(DataConfig(path=real_data / file))
    assert sum(dataset.summary.rows.values()) == len(read_all(dataset.encoder, real_data / file)) == rows
    assert dataset.summary.split.startswith(split)
    assert not [warning for warning in dataset.summary.warnings if " away" in warning]
    assert not (dataset.plan.rows.copies or dataset.plan.rows.request)
    if numeric is not None:
        assert {name for name, kind in kinds(dataset).items() if kind == "numeric"} == numeric


@pytest.mark.slow
def test_a_raw_log_loses_what_follows_the_click_and_keeps_the_rest(real_data):
    features = set(
        load_dataset(DataConfig(path=real_data / "kuairand/log.csv.gz")).encoder.plan.feature_columns
    )
    assert features.isdisjoint(
        {"play_time_ms", "long_view", "comment_stay_time", "is_like", "is_profile_enter"}
    )
    assert features >= {"user_id", "video_id", "time_ms", "duration_ms", "tab"}
