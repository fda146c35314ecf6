from autoctr.space.settings import SearchConfig
from autoctr.study.subsampling import trial_rows


def test_a_sample_grows_with_the_time_and_is_under_half_of_the_rows():
    assert trial_rows(SearchConfig(), 200_000, 120) is None
    assert trial_rows(SearchConfig(), 10**7, 120) < trial_rows(SearchConfig(), 10**7, 600) < 10**7 / 2
    assert trial_rows(SearchConfig(trial_rows="all"), 10**7, 120) is None
