"""Items that a side table lacks. The reference is always a scorer that was opened with a complete table."""

import json
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import autoctr
from autoctr import AutoCTRError, AutoCTRWarning, Scorer

pytestmark = pytest.mark.filterwarnings("ignore::autoctr.AutoCTRWarning")

GENRES = ["drama", "comedy", "horror"]
FILMS = [
    {"film": f"f{n}", "genre": GENRES[n % 3], "hours": 0.5 + n / 8, "tags": f"t{n % 2}|t{2 + n % 5}"}
    | {"studio": f"s{n % 4}"}
    for n in range(24)
]
STUDIOS = [{"studio": f"s{n}", "country": ["fr", "us"][n % 2]} for n in range(4)]
NEW = [
    {"film": "new1", "genre": "drama", "hours": 1.125, "tags": ["t1", "t3"], "studio": "s1"},
    {"film": "new2", "genre": "horror", "hours": 3.0, "tags": None, "studio": "s2"},
    {"film": "new3", "genre": "comedy", "hours": None, "tags": ["t0"], "studio": "s3"},
]
CONTEXT = {"device": "phone"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The films' file has decimal commas, under which a request's 1.125 must not become 1125."""
    folder, random = tmp_path_factory.mktemp("films"), np.random.default_rng(0)
    pd.DataFrame(FILMS).to_csv(folder / "films.csv", sep=";", decimal=",", index=False)
    films, devices = random.integers(24, size=800), random.integers(2, size=800)
    logits = films % 3 + films / 8 + films % 2 * 2 + devices - 4
    log = {"film": [f"f{n}" for n in films], "device": np.array(["phone", "tv"])[devices]}
    log["click"] = random.logistic(size=800) < logits
    data = {
        "crosses": {"taste": ["device", "genre"]},
        "columns": {"tags": {"kind": "multi", "separator": "|"}},
    }
    model = {
        "kind": "gbdt",
        "rounds": 15,
        "learning_rate": 0.3,
        "min_child_weight": 0.1,
        "column_share": 0.3,
    }
    joins = {"film": folder / "films.csv", "studio": STUDIOS}
    bundle = autoctr.train({"data": data, "model": model}, pa.table(log), joins=joins)
    autoctr.export_onnx(bundle, folder / "export")
    return bundle, folder / "export"


def with_table(folder, films, keys):
    return Scorer(folder, joins={"film": films}).rank(CONTEXT, keys)


def test_every_way_of_scoring_uses_a_new_item_s_own_attributes(trained, tmp_path):
    bundle, folder = trained
    scorer, candidates = Scorer(folder), [{"film": "f1"}, *NEW]
    expected = with_table(folder, FILMS + NEW, ["f1", "new1", "new2", "new3"])
    assert len(set(expected)) == 4
    rows = [CONTEXT | dict.fromkeys(NEW[0]) | one for one in candidates]
    frame = pd.DataFrame(rows).rename(columns={"genre": "Genre"})
    frame.to_parquet(tmp_path / "rows.parquet")
    frame["tags"] = [tags and "|".join(tags) for tags in frame["tags"]]
    (tmp_path / "parts").mkdir()
    frame[:1][["device", "film"]].to_csv(tmp_path / "parts/1.csv", index=False)
    frame[1:].to_csv(tmp_path / "parts/2.csv", index=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*(no match|own differ)")
        for _ in range(2):  # the second time from the cache
            found = [scorer.rank(CONTEXT, candidates), scorer.rank(CONTEXT, frame.drop(columns="device"))]
            for given in (rows, frame, tmp_path / "rows.parquet", tmp_path / "parts"):
                found += [scorer.score(given), bundle.predict(given)]
            np.testing.assert_allclose(found, [expected] * len(found), atol=1e-6)
        assert scorer.rank(NEW[0], ["phone"]) == pytest.approx(expected[1])


def test_one_key_with_other_attributes_is_not_served_from_the_cache(trained):
    scorer = Scorer(folder := trained[1])
    for own in ({"genre": "horror"}, {"genre": "drama"}, {"tags": "drama"}, {"studio": "s1"}):
        expected = with_table(folder, [*FILMS, dict.fromkeys(NEW[0]) | own | {"film": "new"}], ["new"])
        np.testing.assert_array_equal(scorer.rank(CONTEXT, [{"film": "new"} | own]), expected)
        np.testing.assert_array_equal(scorer.rank(CONTEXT | {"film": "new"}, [own, own]), [*expected] * 2)


def test_a_dict_is_one_attribute_in_a_stream_too(trained, tmp_path):
    bundle, rows = trained[0], [CONTEXT | {"film": "new", "tags": {"t1": 1}}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "rows.parquet")
    (tmp_path / "rows.jsonl").write_text(json.dumps(rows[0]))
    for given in (rows, pd.DataFrame(rows), *tmp_path.iterdir()):
        assert not bundle.predict_to_file(given, tmp_path / "out/scores.csv").unmatched.get("film")


def test_the_table_wins_and_mistakes_are_named(trained):
    scorer = Scorer(trained[1])
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*own differ")
        expected = scorer.rank(CONTEXT, [FILMS[5] | {"tags": ["t1", "t2"]}])
    for _ in range(2):
        with pytest.warns(AutoCTRWarning, match="own differ in 'hours'"):
            assert scorer.rank(CONTEXT, [FILMS[5] | {"hours": 9}]) == expected
        with pytest.warns(AutoCTRWarning, match="1 of 2 rows .* table for 'film', such as 'bare'"):
            scorer.rank(CONTEXT, [NEW[0], {"film": "bare"}])
    with pytest.raises(AutoCTRError, match="candidate 2, column 'hours': 'long' is not a number"):
        scorer.rank(CONTEXT, [NEW[0], NEW[1] | {"hours": "long"}])
    with pytest.raises(AutoCTRError, match="Both the context and a candidate have the field 'genre'"):
        scorer.rank(CONTEXT | {"genre": "drama"}, NEW)


def test_a_running_scorer_takes_new_and_changed_rows(trained):
    scorer, keys = Scorer(folder := trained[1]), ["f0", "f1", "f23", "new1", "new2", "absent"]
    before = scorer.rank(CONTEXT, keys)
    changed = [FILMS[23] | {"film": "f1"}, *NEW]
    scorer.update_tables({"film": changed[:2], "studio": []})
    scorer.update_tables({"film": pd.DataFrame(changed[1:])})
    expected = with_table(folder, [FILMS[0], FILMS[23], *changed], keys)
    assert (expected != before).tolist() == [False, True, False, True, True, False]
    np.testing.assert_array_equal(scorer.rank(CONTEXT, keys), expected)
    studios = [{"studio": f"s{n}", "country": ["us", "fr"][n % 2]} for n in range(4)]
    scorer.update_tables({"studio": studios})
    expected = Scorer(folder, joins={"film": [FILMS[0], FILMS[23], *changed], "studio": studios})
    for joins, message in [
        ({"film": [{"film": "f0", "hours": 2}]}, "lack 'genre'.*whole rows"),
        ({"studio": STUDIOS, "film": [NEW[0], NEW[0]]}, "already at"),
        ({"actor": NEW}, "joins no table by 'actor'"),
    ]:
        with pytest.raises(AutoCTRError, match=message):
            scorer.update_tables(joins)
    np.testing.assert_array_equal(scorer.rank(CONTEXT, keys), expected.rank(CONTEXT, keys))


def test_requests_in_other_threads_see_all_of_an_update_or_none(trained):
    scorer, keys = Scorer(folder := trained[1]), [one["film"] for one in FILMS]
    versions = [FILMS, [one | {"film": key} for one, key in zip(FILMS[::-1], keys, strict=True)]]
    expected = [with_table(folder, films, keys).tolist() for films in versions]
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(3) as pool:
            for turn in (1, 0) * 3:
                requests = [pool.submit(scorer.rank, CONTEXT, keys) for _ in range(9)]
                scorer.update_tables({"film": versions[turn]})
                assert all(one.result().tolist() in expected for one in requests)
                assert scorer.rank(CONTEXT, keys).tolist() == expected[turn]
    finally:
        sys.setswitchinterval(usual)
