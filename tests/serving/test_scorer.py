"""`autoctr.Scorer`: requests good and bad, threads, and damaged exports."""

import json
import re
import shutil
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import autoctr
from autoctr import AutoCTRError, AutoCTRWarning, Scorer
from autoctr.bundle.bundle import encoder_of
from autoctr.data.encoding import cell_cache, index, request
from autoctr.data.parsing import sql
from autoctr.serving.encoders import read_encoder
from tests.serving.logs import raw_log

V1_EXPORT = Path(__file__).parents[1] / "formats" / "v1" / "export"
TREES = {"kind": "gbdt", "rounds": 15, "learning_rate": 0.3, "min_child_weight": 0.1}
ROWS = raw_log(60, seed=1, items=20).drop(columns="click")
CONTEXT = ROWS[["time", "user", "query", "viewed", "visits"]].to_dict("records")[0]
CANDIDATES = ROWS.drop(columns=list(CONTEXT)).to_dict("records")
DEEP = reduce(lambda inner, _: [inner], range(5000), [])


@pytest.fixture(scope="module")
def scorer(folder):
    return Scorer(folder)


def test_candidates_in_any_form_get_the_bundle_s_probabilities_in_order(bundle, scorer, tmp_path):
    ROWS.assign(**CONTEXT).to_csv(tmp_path / "rows.csv", index=False)
    expected, frame = bundle.predict(tmp_path / "rows.csv"), pd.DataFrame(CANDIDATES)
    assert expected.std() > 0.02 and scorer.fields == list(ROWS)
    for candidates in (CANDIDATES, frame, pa.table(frame), frame.rename(columns=str.upper).assign(other=1)):
        np.testing.assert_allclose(scorer.rank(CONTEXT, candidates), expected, atol=1e-5)
    context, sites = without(CONTEXT | CANDIDATES[0], "site"), ["007", 7, "café", None]
    scores = scorer.score([context | {"site": site} for site in sites])
    assert scores.std() > 0.02 and scorer.rank(context, sites).tolist() == scores.tolist()
    assert scorer.rank(context, pd.Series(sites)).tolist() == scores.tolist()
    assert scorer.rank(CONTEXT, []).shape == scorer.rank(CONTEXT, frame[:0]).shape == (0,)
    assert scorer.score([]).shape == (0,)


def without(row, name):
    return {key: cell for key, cell in row.items() if key != name}


def second_with(**cells):
    return [CANDIDATES[0], CANDIDATES[1] | cells]


@pytest.mark.parametrize(
    ("context", "candidates", "message"),
    [
        (without(CONTEXT, "user"), CANDIDATES, "The context and the candidates lack the field 'user'"),
        (CONTEXT, pd.DataFrame(CANDIDATES).drop(columns="tags"), "lack the field 'tags'"),
        (CONTEXT, [CANDIDATES[0], without(CANDIDATES[1], "price")], "Candidate 2 lacks the field 'price'"),
        (CONTEXT, second_with(user="u1"), "Both the context and a candidate have the field 'user'"),
        (CONTEXT | {"Site": "7"}, CANDIDATES, "Both the context and a candidate have the field 'site'"),
        (CONTEXT, second_with(price="cheap"), "candidate 2, column 'price': 'cheap' is not a number"),
        (CONTEXT, second_with(price=True), "candidate 2, column 'price': '"),
        (CONTEXT, second_with(price=[1.5]), "candidate 2, column 'price': expected one value"),
        (CONTEXT, second_with(item={"id": "i1"}), "candidate 2, column 'item': expected one value"),
        (CONTEXT, second_with(tags=[{"a": [{}]}]), "candidate 2, column 'tags': the value is not text"),
        (CONTEXT, second_with(tags=DEEP), "candidate 2, column 'tags': the value is not text"),
        (CONTEXT | {"user": DEEP}, CANDIDATES, "the context, column 'user': the value is not text"),
        (CONTEXT, second_with(item="\ud800"), "candidate 2, column 'item': the value is not text"),
        (CONTEXT, second_with(item="i" * 100_001), "candidate 2, column 'item': it is over 100,000"),
        (CONTEXT | {"user": ["u1"]}, CANDIDATES, "the context, column 'user': expected one value"),
        (CONTEXT | {"time": "noon"}, CANDIDATES, "the context, column 'time': 'noon' is not a time"),
        (CONTEXT | {"time": "2024-05-01 10:00 BST"}, CANDIDATES, "the context, column 'time': the zone"),
        (CONTEXT, ["i1"], "need a context with every field but one, and it lacks the fields 'item', 'site'"),
        (CONTEXT, [CANDIDATES[0], "i1"], "Expected only dicts in the candidates, got str"),
        (CONTEXT, CANDIDATES[0], "The candidates must be a list or a table, got dict"),
        ([CONTEXT], CANDIDATES, "The context must be a dict of fields, got list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_its_field_every_time(scorer, context, candidates, message):
    for _ in range(2):
        with pytest.raises(AutoCTRError, match=re.escape(message)):
            scorer.rank(context, candidates)


def test_score_refuses_what_predict_reads_as_missing(bundle, scorer):
    rows = [CONTEXT | candidate for candidate in second_with(price="cheap")]
    with pytest.raises(AutoCTRError, match="row 2, column 'price'"):
        scorer.score(rows)
    with pytest.warns(AutoCTRWarning, match="'price' is not a number in 1 row, first 'cheap' at row 2"):
        assert bundle.predict(rows)[1] == bundle.predict([rows[1] | {"price": None}])[0]


def test_a_warning_is_not_lost_in_the_cache(scorer):
    for _ in range(2):
        with pytest.warns(AutoCTRWarning, match="'item' has 'I1' where training had 'i1'"):
            scorer.rank(CONTEXT, second_with(item="I1"))


def warnings_of(call, *arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        call(*arguments)
    return [str(one.message) for one in caught]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"item": "#" + ROWS.item}, "100% of the values of 'item' are unseen"),
        ({"price": pd.to_numeric(ROWS.price) * 1000}, "'price' has changed its scale"),
    ],
)
def test_unseen_and_drifted_columns_are_reported_as_by_predict(bundle, folder, tmp_path, change, expected):
    scorer, rows = Scorer(folder), ROWS.assign(**change)
    rows.to_csv(file := tmp_path / "rows.csv", index=False)
    (found,) = set(warnings_of(bundle.predict, rows)) - set(warnings_of(bundle.predict, ROWS))
    assert expected in found
    for given in (rows, file):
        assert warnings_of(scorer.score, given) == warnings_of(bundle.predict, given)
    assert expected in " ".join(warnings_of(scorer.rank, CONTEXT, rows.drop(columns=list(CONTEXT))))


def test_a_fault_in_the_context_shows_over_many_requests(folder):
    scorer, contexts = Scorer(folder), raw_log(240, seed=2)[list(CONTEXT)].to_dict("records")

    def serve(change):
        for number, context in enumerate(contexts):
            scorer.rank(context | change, CANDIDATES[number % 50 :][:2])

    assert not [one for one in warnings_of(serve, {}) if "recent" in one]
    found = warnings_of(serve, {"user": "someone"}) + warnings_of(serve, {"user": "someone"})
    assert 1 <= len(found) <= 3 and all("recent requests" in one and "'user'" in one for one in found)


def test_a_request_encodes_its_context_once_and_neither_scans_nor_queries(folder, monkeypatch):
    monkeypatch.setattr(index, "_FEW_KEYS", 30)  # these small vocabularies are then worth an index
    scorer, sizes, convert = Scorer(folder), [], request.cells_from_list
    monkeypatch.setattr(index, "positions_in", None)
    monkeypatch.setattr(sql, "_database", None)
    monkeypatch.setattr(
        request, "cells_from_list", lambda cells, old: sizes.append(cells) or convert(cells, old)
    )
    scorer.rank(CONTEXT, CANDIDATES[:9])
    assert [cells for cells in sizes if CONTEXT["viewed"] == cells[0]] == [[CONTEXT["viewed"]]]
    sizes.clear()
    scorer.rank(CONTEXT, CANDIDATES[8::-1])
    assert not sizes


def test_nested_dicts_and_side_tables(tmp_path):
    log = raw_log(600)
    items = [{"item": f"i{n}", "size": n % 3} for n in range(12)]
    rows = [{"page": {"site": one.site, "bid": one.price}, "item": one.item} for one in log.itertuples()]
    labelled = [row | {"click": click} for row, click in zip(rows, log.click, strict=True)]
    bundle = autoctr.train({"model": TREES}, labelled, joins={"item": items})
    autoctr.export_onnx(bundle, tmp_path / "export")
    scorer, rows = Scorer(tmp_path / "export"), [*rows[:30], {"page": None, "item": "i1"}]
    assert scorer.fields == ["page.site", "page.bid", "item"]
    expected = bundle.predict(rows, reading={"skip_bad_rows": False})
    np.testing.assert_allclose(scorer.score(rows), expected, atol=1e-5)
    context = {"page": rows[0]["page"]}
    for _ in range(2):
        with pytest.warns(AutoCTRWarning, match="2 of 3 rows .* no match .* such as 'new' at candidate 2"):
            assert scorer.rank(context, [rows[0]["item"], "new", "new"])[0] == pytest.approx(
                expected[0], 1e-4
            )
    with pytest.warns(AutoCTRWarning, match="the rows' own differ in 'size'"):
        scorer.rank(context, [{"item": "i1", "size": 9}])


@pytest.mark.slow
def test_threads_share_a_scorer_whose_cache_keeps_filling_up(folder, monkeypatch):
    contexts = ROWS[list(CONTEXT)].to_dict("records")
    requests = [(context, CANDIDATES[at // 2 :][:7]) for at, context in enumerate(contexts)]
    alone, shared, usual = Scorer(folder), Scorer(folder), sys.getswitchinterval()
    expected = [alone.rank(*one).tolist() for one in requests]
    monkeypatch.setattr(cell_cache, "_MOST_ENTRIES", 12)
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            found = list(pool.map(lambda one: shared.rank(*one).tolist(), requests * 2))
    finally:
        sys.setswitchinterval(usual)
    assert found == expected * 2
    assert max(len(group.known) for group in shared._encoder.cache.groups) <= 12 + 6 * 7


def test_each_damaged_file_of_an_export_is_refused_by_name(tmp_path):
    folder = shutil.copytree(V1_EXPORT, tmp_path / "export")
    for name in ("serving.json", "vocabulary-0.json", "events-1.json", "model-0.onnx", "model-1.ubj"):
        whole = (path := folder / name).read_bytes()
        for damaged in (whole[: len(whole) // 2], b"", b"7", None):
            path.unlink() if damaged is None else path.write_bytes(damaged)
            with pytest.raises(AutoCTRError, match=rf"{name} is missing or damaged|has no {name}"):
                Scorer(folder)
        path.write_bytes(whole)
    spec = json.loads((folder / "serving.json").read_bytes())
    for damaged in (without(spec, "ids"), spec | {"members": []}, spec | {"ids": spec["ids"][1:]}):
        (folder / "serving.json").write_text(json.dumps(damaged))
        with pytest.raises(AutoCTRError, match=r"serving\.json is missing or damaged"):
            Scorer(folder)


@pytest.mark.slow
def test_a_file_keeps_its_quotes_if_the_training_log_did(tmp_path):
    lines = ['"shoes"\t1', "shoes\t0"] * 100 + ['"shoes"\t0', "shoes\t1"] * 10
    (log := tmp_path / "log.tsv").write_text("\n".join(["query\tclick", *lines]))
    trained = autoctr.train({"data": {"quoting": False}, "model": TREES}, log)
    autoctr.export_onnx(trained, tmp_path / "export")
    scores = Scorer(tmp_path / "export").score(log)
    assert scores[0] > scores[1] + 0.5
    np.testing.assert_allclose(scores, trained.predict(log), atol=1e-5)


def test_the_scorer_has_the_bundle_s_plan(bundle, folder):
    plan = read_encoder(folder, json.loads((folder / "serving.json").read_bytes())).plan
    assert plan == encoder_of(bundle).plan
