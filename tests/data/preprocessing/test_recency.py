from tests.data.logs import load, sample_columns, save, warnings


def test_held_out_rows_that_lack_their_events_are_counted_in_a_warning(tmp_path):
    def with_test_rows_from(start):
        test = save(tmp_path, {**sample_columns(50), "step": range(start, start + 50)}, "test.csv")
        log = {**sample_columns(1000), "step": range(1000)}
        return load(tmp_path, log, test=test, time="step", recency={"delay": 0, "windows": [100, 5]})

    assert "Events are missing" not in warnings(with_test_rows_from(1000))
    assert "Events are missing before 50 of the test rows" in warnings(with_test_rows_from(300))
