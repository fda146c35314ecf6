from tests.data.logs import load_whole, read_all, save, with_label


def test_a_cross_has_one_id_per_combination(tmp_path):
    times = ["2024-01-01 10:00", "2024-01-02 10:00", "2024-01-03 10:00", "2024-01-01 11:00"]
    columns = with_label(a=["x", "xy", "x", "x"], b=["yz", "z", "yz", "yz"], ts=times)
    dataset = load_whole(tmp_path, columns, crosses={"abt": ["A", "b", "ts.hour"]}, ignore="b")
    assert [field.name for field in dataset.schema.categorical if field.is_cross] == ["abt"]
    assert dataset.train.ids[:, -1].tolist() == [1, 3, 1, 2]
    new = save(tmp_path, {"a": ["xy", "xy"], "b": ["z", "yz"], "ts": times[:2]}, "new.csv")
    assert read_all(dataset.encoder, new).ids[:, -1].tolist() == [3, 0]
