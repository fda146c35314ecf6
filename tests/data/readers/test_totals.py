import numpy as np
import pandas as pd
import pytest

from autoctr.errors import AutoCTRError
from tests.data.logs import assert_same_dataset, load, read_all, save, warnings
from tests.data.readers.reading import cells, opened

RANDOM = np.random.default_rng(0)
ROWS = [(f"c{n // 20}", f"g{n // 5}", f"t{n}", int(RANDOM.integers(10, 90)), n % 4) for n in range(60)]
HEADER = ["campaign", "group", "term", "shown", "clicks"]
COUNTS = {"label": "clicks", "impressions": "shown"}


def total(rows, *names, times=1):
    return (*names, times * sum(row[3] for row in rows), times * sum(row[4] for row in rows))


def grouped(rows, size, names, above=False):
    groups = [rows[start : start + size] for start in range(0, len(rows), size)]
    sums = [[total(group, *names(group[0]))] for group in groups]
    return [row for one, own in zip(groups, sums, strict=True) for row in (own + one if above else one + own)]


def unlike(row):
    return f"Summe {row[1]}", f"x{row[1]}", f"y{row[1]}"


GRAND, ACCOUNT = total(ROWS, "Alle", "c", "t"), total(ROWS, "Konto", "c", "t", times=3)
SUBTOTALS = grouped(ROWS, 5, lambda row: (row[0], row[1], ""))
REPORTS = {
    "last": [*ROWS, GRAND],
    "first": [GRAND, *ROWS],
    "sorted among the rows": [*ROWS[:31], GRAND, *ROWS[31:]],
    "twice": [GRAND, *ROWS, GRAND],
    "beside the account's": [*ROWS, ACCOUNT, GRAND],
    "beside a small one": [*ROWS, ("Sonstige", "--", "--", 12, 1), total(ROWS, "Gesamt", "--", "--")],
    "beside the account's and the rest's": [*ROWS, ("Rest", "c", "t", 500, 9), GRAND, ACCOUNT],
    "of more than the file holds": [*ROWS, total(ROWS, "Total: Account", "", "", times=3)],
    "subtotals": SUBTOTALS,
    "subtotals, shuffled": [SUBTOTALS[at] for at in RANDOM.permutation(len(SUBTOTALS))],
    "subtotals with no name in common": grouped(ROWS, 5, unlike),
    "subtotals above, total below": [*grouped(ROWS, 5, unlike, above=True), GRAND],
    "nested": [*grouped(ROWS, 5, unlike), GRAND],
    "two reports": grouped(ROWS, 30, unlike),
}


def rows_read(origin):
    source = opened(origin)
    source.watch_for_totals("clicks", "shown")
    return sorted(cells(source)["term"])


@pytest.mark.parametrize("form", REPORTS)
def test_totals_are_left_out_whatever_their_name_and_place(tmp_path, form):
    table = pd.DataFrame(REPORTS[form], columns=HEADER)
    expected = sorted(row[2] for row in ROWS)
    assert rows_read(table) == rows_read(save(tmp_path, table.to_dict("list"))) == expected


def test_training_and_evaluation_do_without_totals_and_scoring_keeps_their_place(tmp_path):
    lines = [",".join(map(str, row)) for row in [HEADER, *ROWS]]
    report = [lines[0], f'Gesamt,,,"{GRAND[3]:,}",{GRAND[4]}', *lines[1:]]
    dataset = load(tmp_path, report, "report.csv", **COUNTS)
    assert_same_dataset(dataset, load(tmp_path, lines, **COUNTS))
    assert "totals are left out: 1 (first at line 2)" in warnings(dataset)
    assert read_all(dataset.encoder, tmp_path / "report.csv", labelled=True).weights.sum() == GRAND[3]
    assert len(read_all(dataset.encoder, tmp_path / "report.csv")) == 61
    with pytest.raises(AutoCTRError, match="line 63: 1 clicks are more than the 0"):
        load(tmp_path, [lines[0], f"Total,,,{GRAND[3]},0", *lines[1:], "c,g,t,0,1"], **COUNTS)


def test_a_total_alone_in_the_last_batch_of_a_long_log():
    shown = RANDOM.integers(10, 15, 65_536)
    table = pd.DataFrame({"term": "t", "shown": [*shown, shown.sum()], "clicks": [*shown // 9, 65_536]})
    assert len(rows_read(table)) == 65_536


def test_rows_that_add_up_by_chance_are_no_totals():
    random = np.random.default_rng(1)
    for size, spread in [(12, 0.5), (40, 1), (40, 2), (300, 1), (300, 3)] * 4:
        shown = np.ceil(random.lognormal(1, spread, size)).astype(int)
        columns = {"term": random.choice(["", "a"], size), "shown": shown}
        table = pd.DataFrame(columns | {"clicks": random.binomial(shown, 0.1)})
        assert len(rows_read(table.sort_values("shown"))) == size
        assert len(rows_read(table.loc[table.index.repeat(2)])) == 2 * size
