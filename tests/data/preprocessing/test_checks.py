from tests.data.logs import load, sample_columns, warnings


def test_too_few_clicks_are_reported(tmp_path):
    columns = {"x": [f"v{n % 7}" for n in range(2000)], "click": [int(n % 100 == 0) for n in range(2000)]}
    assert "only 2 clicks, too few to rank models" in warnings(load(tmp_path, columns))
    assert "too few" not in warnings(load(tmp_path, sample_columns(3000)))
