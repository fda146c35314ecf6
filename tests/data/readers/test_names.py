from tests.data.logs import (
    as_text,
    assert_same_rows,
    decoded,
    kinds,
    load_whole,
    read_all,
    save,
)

ROWS = range(60)


def test_a_recbole_header_declares_the_kinds(tmp_path):
    columns = {
        "channel:token": [n * 37 % 50 for n in ROWS],
        "discount:float": [n % 3 for n in ROWS],
        "title:token_seq": [f"a,b w{n % 3}" for n in ROWS],
        "taste:float_seq": [f"{n % 5} 0.{n}" for n in ROWS],
        "label:float": [n % 2 for n in ROWS],
    }
    dataset = load_whole(tmp_path, as_text(columns, "\t"), label="label")
    assert list(kinds(dataset).values()) == ["categorical", "numeric", "multi", "vector", "label"]
    assert decoded(dataset, "title:token_seq")[1] == ["a,b", "w1"]
    plain = save(tmp_path, {name.split(":")[0]: column for name, column in columns.items()}, "plain")
    assert_same_rows(read_all(dataset.encoder, plain, labelled=True), dataset.train)
    overruled = load_whole(tmp_path, as_text(columns, "\t"), columns={"discount": "categorical"})
    assert kinds(overruled)["discount:float"] == "categorical"
