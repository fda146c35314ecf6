import pytest

from autoctr.errors import AutoCTRError
from tests.data.logs import decoded, load, load_whole, read_all, save, warnings, with_label


def log(labels):
    return {"x": [f"v{n % 3}" for n in range(len(labels))], "y": labels}


@pytest.mark.parametrize(
    ("no", "yes"),
    [(0, 1), (-1, "+1"), (0.0, 1.0), ("0,0", "1,0"), ("FALSE", "True"), (" no", "YES "), ("f", "t")],
)
def test_usual_spellings(tmp_path, no, yes):
    assert load_whole(tmp_path, log([no, yes, yes, no])).train.labels.tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("third", "shown"), [("", "an empty cell"), (2, "'2'"), (-1, "'-1'"), ("NaN", "'NaN'")]
)
def test_an_empty_or_third_value_is_never_a_non_click(tmp_path, third, shown):
    columns = log([0, 1, 0, third, 1, third, 0])
    message = f"line 5: the label 'y' .* 2 rows, first {shown}"
    with pytest.raises(AutoCTRError, match=message):
        load(tmp_path, columns)
    skipped = load_whole(tmp_path, columns, skip_bad_rows=True)
    assert skipped.train.labels.tolist() == [0, 1, 0, 1, 0]
    assert f"first {shown} at line 5" in warnings(skipped)
    with pytest.raises(AutoCTRError, match=message):
        read_all(skipped.encoder, save(tmp_path, columns), labelled=True)


def test_a_named_positive_value(tmp_path):
    assert load_whole(tmp_path, log(["view", "Buy", "view"]), positive="buy").train.labels.tolist() == [
        0,
        1,
        0,
    ]
    assert load_whole(tmp_path, log([1, 2, 1]), positive=2).train.labels.tolist() == [0, 1, 0]
    three = log(["view", "buy", "view", "cart"])
    with pytest.raises(AutoCTRError, match=r"line 5.*'cart'.*data\.negative"):
        load_whole(tmp_path, three, positive="buy")
    assert load_whole(tmp_path, three, positive="buy", negative=["view", "cart"]).train.labels.tolist() == [
        0,
        1,
        0,
        0,
    ]
    with pytest.raises(AutoCTRError, match="Did you mean 'buy'"):
        load_whole(tmp_path, three, positive="buys")


def test_ratings_lose_their_middle_except_in_prediction(tmp_path):
    columns = log([1, 2, 3, 3.5, 4, 5])
    assert load_whole(tmp_path, columns, positive_from=4).train.labels.tolist() == [0, 0, 0, 0, 1, 1]
    dataset = load_whole(tmp_path, columns, positive_from=4, negative_up_to=2)
    assert dataset.train.labels.tolist() == [0, 0, 1, 1]
    assert decoded(dataset, "x") == ["v0", "v1", "v1", "v2"]
    assert read_all(dataset.encoder, save(tmp_path, columns), labelled=True).labels.tolist() == [0, 0, 1, 1]
    assert len(read_all(dataset.encoder, save(tmp_path, columns))) == 6
    with pytest.raises(AutoCTRError, match=r"data\.positive_from"):
        load_whole(tmp_path, columns)


def test_the_label_is_assumed_only_when_one_name_is_obvious(tmp_path):
    assert "'y' is taken as the label" in load_whole(tmp_path, log([0, 1])).summary.notes[0]
    with pytest.raises(AutoCTRError, match=r"several columns.*y, click"):
        load_whole(tmp_path, with_label(**log([0, 1])))
    with pytest.raises(AutoCTRError, match=r"no column with an obvious name.*--label"):
        load_whole(tmp_path, {"a": ["p", "q"], "bought": [0, 1]})


def test_weights_are_not_features_and_groups_are(tmp_path):
    dataset = load_whole(
        tmp_path, with_label(user=["7", "b", "7.0", "c"], w=[1, 0.5, 0, 2]), weight="W", group="user"
    )
    assert dataset.train.weights.tolist() == [1, 0.5, 0, 2]
    assert (dataset.train.groups == dataset.train.groups[0]).tolist() == [True, False, True, False]
    assert [field.name for field in (*dataset.schema.categorical, *dataset.schema.numeric)] == ["user"]


@pytest.mark.parametrize("weight", [-1, "", "heavy", "inf"])
def test_a_bad_weight_is_refused(tmp_path, weight):
    with pytest.raises(AutoCTRError, match="line 4, column 'w': a weight must be"):
        load_whole(tmp_path, with_label(x=list("abab"), w=[1, 1, weight, 1]), weight="w")
