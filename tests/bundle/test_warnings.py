import warnings

import numpy as np
import pandas as pd
import pytest

import autoctr
from tests.logs import simulated_frame

FRAME = simulated_frame()
TREES = {"model": {"kind": "gbdt", "rounds": 3}}


@pytest.fixture(scope="module")
def bundle():
    return autoctr.train(TREES, simulated_frame(seed=1))


def warnings_of(call):
    with warnings.catch_warnings(record=True, action="default") as caught:
        call()
    return [one for one in caught if one.category is autoctr.AutoCTRWarning]


@pytest.mark.parametrize("method", ["predict", "evaluate", "predict_to_file"])
@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("price", FRAME.price.astype(str).mask(FRAME.index == 3, "12 euros"), "'price' is not a number"),
        ("site", "www." + FRAME.site, "100% of the values of 'site' are unseen"),
        ("site", ("www." + FRAME.site).mask(FRAME.index < 2, "s1"), "96% of the values of 'site'"),
    ],
    ids=["unreadable", "all unseen", "nearly all unseen"],
)
def test_scoring_warns_at_the_callers_line_every_time(bundle, tmp_path, method, column, cells, expected):
    rows = FRAME.assign(**{column: cells})[:50]
    arguments = (rows, tmp_path / "scores.csv") if method == "predict_to_file" else (rows,)
    found = warnings_of(lambda: [getattr(bundle, method)(*arguments) for _ in range(2)])
    assert [(expected in str(one.message), one.filename) for one in found] == [(True, __file__)] * 2


def test_one_new_id_is_no_cause_for_a_warning_but_nothing_but_new_ids_is(bundle):
    assert not warnings_of(lambda: bundle.predict(FRAME))
    assert not warnings_of(lambda: bundle.predict(FRAME[:1].assign(site="new")))
    (found,) = warnings_of(lambda: bundle.predict(FRAME[:1].assign(site="new", device="watch")))
    assert "'site', 'device'" in str(found.message)


def test_a_column_that_was_mostly_rare_in_training_is_expected_to_be_unseen():
    def with_visitors(frame, prefix):
        once = [f"{prefix}{row}" for row in frame.index]
        return frame.assign(visitor=np.where(frame.index % 25 == 0, "regular", once))

    config = TREES | {"data": {"columns": {"visitor": "categorical"}}}
    trained = autoctr.train(config, with_visitors(FRAME, "a"))
    assert not warnings_of(lambda: trained.predict(with_visitors(FRAME, "b")))


def test_a_new_weekday_and_a_turnover_of_articles_are_no_cause_for_a_warning():
    def day(number, articles):
        shown = pd.Timestamp("2024-03-04") + pd.to_timedelta(
            number * 86_400 + FRAME.index * 115 % 172_800, "s"
        )
        return FRAME.assign(shown=shown, article=[f"a{one}" for one in articles])

    trained = autoctr.train(TREES | {"data": {"min_count": 1}}, day(0, FRAME.index % 150))
    later = day(2, 140 + FRAME.index % 150)
    scored = trained.evaluate(later)
    assert scored.unseen["shown.weekday"] == 1 and scored.unseen["article"] > 0.9 and not scored.warnings
    (found,) = warnings_of(lambda: trained.predict(later.assign(article="#" + later.article)))
    assert "'article' are unseen" in str(found.message)


def test_a_new_local_weekday_is_no_cause_for_a_warning():
    def day(number):
        return FRAME.assign(
            shown=[f"2024-03-0{number + n % 2}T{n % 24:02}:00+0{n % 3 * 4}:00" for n in FRAME.index]
        )

    scored = autoctr.train(TREES | {"data": {"split": "random"}}, day(4)).evaluate(day(6))
    assert scored.unseen["shown.local_weekday"] == 1 and not scored.warnings


def test_the_library_prints_no_warning_itself(capsys):
    coin_flips = FRAME.assign(click=np.random.default_rng(5).integers(2, size=len(FRAME)))
    with pytest.warns(autoctr.AutoCTRWarning, match="no better than the click rate"):
        autoctr.train(TREES, coin_flips)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
@pytest.mark.parametrize("bad", [[0], [3, 4], [29]], ids=["first", "middle", "last"])
def test_a_line_that_is_skipped_keeps_its_place(bundle, tmp_path, name, bad):
    rows, path, reading = FRAME[:30], tmp_path / name, {"skip_bad_rows": True}
    text = rows.to_csv(index=False) if name == "rows.csv" else rows.to_json(orient="records", lines=True)
    lines, expected = text.splitlines(), bundle.predict(rows)
    for row in bad:
        lines[row - len(rows)] += ",too,many"
    path.write_text("\n".join([*lines, ""]))
    expected[bad] = np.nan
    with pytest.warns(autoctr.AutoCTRWarning, match="line"):
        np.testing.assert_allclose(bundle.predict(path, reading=reading), expected, atol=1e-6)
    assert bundle.evaluate(path, reading=reading).rows == len(rows) - len(bad)
    for output, read in (("scores.csv", pd.read_csv), ("scores.parquet", pd.read_parquet)):
        assert bundle.predict_to_file(path, tmp_path / output, reading=reading).rows == len(rows)
        np.testing.assert_allclose(read(tmp_path / output).probability, expected, atol=1e-6)


def test_the_classifier_scores_every_row_and_warns_as_the_bundle_does():
    X = FRAME.drop(columns="click")
    classifier = autoctr.CTRClassifier(TREES).fit(X, FRAME.click)
    rows = X[:50].assign(site="www." + X.site).reindex(range(-1, 51))  # the first and last are empty
    (found,) = warnings_of(lambda: classifier.predict(rows))
    assert "'site' are unseen" in str(found.message) and found.filename == __file__
    assert np.isfinite(classifier.predict_proba(rows)).sum(axis=0).tolist() == [52, 52]


def test_new_amounts_are_no_cause_for_a_warning():
    trained = autoctr.train(TREES, FRAME.assign(length=FRAME.index % 150 * 2))
    assert not warnings_of(lambda: trained.predict(FRAME.assign(length=FRAME.index % 150 * 2 + 1)))
