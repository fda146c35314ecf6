import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder

from autoctr.data import simulate


def written(folder, rows, seed=0):
    simulate.write_simulated_log(folder / "log.parquet", rows, seed)
    return pq.read_table(folder / "log.parquet").to_pandas()


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    log = written(tmp_path_factory.mktemp("simulated"), 60_000)
    return log.assign(logit=np.log(log.true_probability / (1 - log.true_probability)))


@pytest.fixture(scope="module")
def residual(log):
    """What the best sum of one effect per value leaves of the true logit."""
    values = OneHotEncoder().fit_transform(log[["user", "item", "site", "advertiser", "device", "slot"]])
    return log.logit - Ridge(1e-3).fit(values, log.logit).predict(values)


def explained(residual, *columns):
    """The F statistic of grouping by the columns: about 1 when they have no effect."""
    groups = residual.groupby(list(columns))
    between = groups.transform("mean")
    return (between.var() / (groups.ngroups - 1)) / (
        (residual - between).var() / (len(residual) - groups.ngroups)
    )


def test_the_seed_decides_the_log(tmp_path):
    assert written(tmp_path, 200).equals(written(tmp_path, 200))
    assert not written(tmp_path, 200).equals(written(tmp_path, 200, seed=1))


@pytest.mark.parametrize("rows", [100, 300, 601, 900])
def test_any_size_is_written_in_parts_that_differ(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(simulate, "_ROWS_PER_PART", 300)
    assert len(written(tmp_path, rows).drop_duplicates()) == rows
    assert pq.ParquetFile(tmp_path / "log.parquet").num_row_groups == -(-rows // 300)


@pytest.mark.slow
def test_clicks_follow_the_true_probabilities(log):
    for part in np.array_split(log.sort_values("logit")[["click", "true_probability"]].to_numpy(), 10):
        assert part[:, 0].mean() == pytest.approx(part[:, 1].mean(), abs=0.02)
    assert log.age.isna().mean() == pytest.approx(0.02, abs=0.003)


@pytest.mark.parametrize("pair", [("user", "item"), ("site", "advertiser"), ("device", "slot")], ids=str)
@pytest.mark.slow
def test_the_planted_pairs_are_there(log, residual, pair):
    assert explained(residual, *(log[name] for name in pair)) > 1.5


@pytest.mark.slow
def test_the_campaign_has_no_effect(log, residual):
    assert explained(residual, log.campaign) == pytest.approx(1, abs=0.25)


@pytest.mark.slow
def test_no_additive_model_comes_near_the_best_possible_auc(log, residual):
    assert roc_auc_score(log.click, log.logit) > roc_auc_score(log.click, log.logit - residual) + 0.08
