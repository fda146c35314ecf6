from dataclasses import replace

import numpy as np
import pytest
import torch

from autoctr.config.embedding import FeaturesConfig
from autoctr.config.train import TrainConfig
from autoctr.data.schema import PADDING
from autoctr.features.layout import Layout
from autoctr.learners.neural import batches, resident_batches
from tests.nn.helpers import make_schema, random_rows


@pytest.fixture(params=[batches.Batches, resident_batches.ResidentBatches])
def epochs(request):
    def epochs(schema, rows, count=1, **settings):
        """Each epoch as a list of intervals, each a list of batches."""
        layout = Layout(schema, FeaturesConfig())
        source = request.param(rows, layout, TrainConfig(**settings), torch.device("cpu"))
        intervals = source.intervals()
        return [[list(next(intervals)) for _ in range(source.intervals_per_epoch)] for _ in range(count)]

    return epochs


def numbered(count):
    """Rows whose only id is their position, and whose label and weight follow from it."""
    schema, position = make_schema([count]), np.arange(count)
    return schema, replace(
        random_rows(schema, count),
        ids=position[:, None].astype(np.int32),
        labels=(position % 2).astype(np.uint8),
        weights=(position + 1).astype(np.float32),
    )


def joined(epoch, name):
    return torch.cat([getattr(batch, name) for interval in epoch for batch in interval]).numpy()


@pytest.mark.parametrize("count", [2, 3, 65, 257, 1001])
@pytest.mark.parametrize("batch_size", [2, 3, 64])
@pytest.mark.parametrize("large_log", [False, True])
@pytest.mark.slow
def test_each_row_comes_once_an_epoch_and_never_alone(count, batch_size, large_log, epochs, monkeypatch):
    if large_log:  # runs of neighbouring rows, and several chunks to an interval
        monkeypatch.setattr(batches, "_RUNS", 50)
        monkeypatch.setattr(batches, "CELLS_PER_CHUNK", 30)
    for epoch in epochs(*numbered(count), 8, batch_size=batch_size, validate_every=100, unknown_rate=0):
        positions = joined(epoch, "ids")[:, 0]
        assert sorted(positions) == list(range(count))
        np.testing.assert_array_equal(joined(epoch, "labels"), positions % 2)
        np.testing.assert_allclose(joined(epoch, "weights"), (positions + 1) / ((count + 1) / 2), rtol=1e-6)
        sizes = [len(batch.ids) for interval in epoch for batch in interval]
        assert 2 <= min(sizes) <= max(sizes) <= max(batch_size, 3)


def test_stretches_are_equal_and_the_same_for_every_batch_size(epochs):
    for batch_size in (7, 64):
        [epoch] = epochs(*numbered(1000), batch_size=batch_size, validate_every=300)
        assert [len(joined([interval], "ids")) for interval in epoch] == [250] * 4


@pytest.mark.parametrize("runs", [50, 10_000])
def test_the_order_is_shuffled_by_the_seed_and_anew_each_epoch(runs, epochs, monkeypatch):
    monkeypatch.setattr(batches, "_RUNS", runs)

    def orders(seed):
        return [joined(epoch, "ids")[:, 0] for epoch in epochs(*numbered(1000), 2, seed=seed)]

    first, second = orders(0)
    np.testing.assert_array_equal(orders(0), [first, second])
    for other in (second, orders(1)[0], np.arange(1000)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.15
    assert (np.diff(first) == 1).mean() < 0.02


def test_cells_are_hidden_at_the_unknown_rate_in_a_copy(epochs):
    schema = make_schema((5, 7), numeric=1, history=3)
    rows = random_rows(schema, 8000)
    rows.ids[:] = 1
    rows.sequences[rows.sequences != PADDING] = 1
    [epoch] = epochs(schema, rows, unknown_rate=0.05)
    ids, scales = joined(epoch, "ids"), joined(epoch, "scales")
    steps = ids[:, 4:][scales[:, 4:] == 1]
    assert len(steps) == (rows.sequences != PADDING).sum()
    for cells in (ids[:, 0], ids[:, 1], ids[:, 2], steps):
        assert (cells == 0).mean() == pytest.approx(0.05, abs=0.01)
    assert rows.ids.all() and rows.sequences.all() and np.isfinite(rows.values).all()


@pytest.mark.parametrize("settings", [{}, {"anneal_epochs": 1}, {"listwise": 0.5}])
def test_without_shuffling_each_epoch_is_in_the_logs_order(settings, epochs, monkeypatch):
    monkeypatch.setattr(batches, "_RUNS", 50)
    monkeypatch.setattr(batches, "CELLS_PER_CHUNK", 30)
    schema, rows = numbered(301)
    rows = replace(rows, requests=np.arange(301) // 3 * 7919 % 1009)
    for epoch in epochs(
        schema, rows, 2, batch_size=16, validate_every=100, unknown_rate=0, shuffle=False, **settings
    ):
        np.testing.assert_array_equal(joined(epoch, "ids")[:, 0], np.arange(301))


def test_preparing_chunks_on_another_thread_changes_no_batch(epochs, monkeypatch):
    monkeypatch.setattr(batches, "LARGE_LOG", 100)
    monkeypatch.setattr(batches, "CELLS_PER_CHUNK", 30)
    settings = {"optimizer": "adagrad", "batch_size": 8, "unknown_rate": 0.1}
    alone, ahead = (epochs(*numbered(301), 2, threads=threads, **settings)[1] for threads in (1, 2))
    np.testing.assert_array_equal(joined(alone, "ids"), joined(ahead, "ids"))
