from autoctr.config.config import build_config
from autoctr.study.sampling.starts import sized


def test_starts_are_sized_to_the_data():
    config = build_config({"model": {"preset": "fm", "statistics": {"pairs": 100}}})
    small, large = sized(config, 10_000), sized(config, 1_000_000)
    assert small.train.batch_size < large.train.batch_size
    assert large.model.statistics.pairs < small.model.statistics.pairs == 100
