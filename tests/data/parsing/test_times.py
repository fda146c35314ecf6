from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from autoctr.data.parsing.cells import Cells, texts
from autoctr.data.parsing.times import TimeFormat, read_times
from autoctr.errors import AutoCTRError
from tests.data.logs import decoded, kinds, load_whole, read_all, save, warnings, with_label

MOMENTS = [datetime(2024, 2, 25, tzinfo=UTC) + timedelta(hours=19 * n) for n in range(40)]
PATTERNS = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%S.%fZ",
    "%Y-%m-%d %H:%M:%S UTC",
    "%Y-%m-%d %H:%M:%S +00:00",
    "%Y/%m/%d %H:%M",
    "%Y.%m.%d %H:%M",
    "%Y-%m-%d %I:%M %p",
    "%d/%m/%Y %H:%M",
    "%d.%m.%Y %H:%M:%S",
    "%d/%m/%y %H:%M",
    "%m/%d/%Y %I:%M:%S %p",
    "%d %b %Y %H:%M",
    "%d-%b-%y %H:%M",
    "%B %d, %Y %I:%M %p",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%y%m%d%H",
    "%Y%m%d%H",
    "%Y%m%d%H%M%S",
    "%Y%m%d%H%M%S123",
]
SPELLINGS = {
    **{pattern: lambda moment, pattern=pattern: moment.strftime(pattern) for pattern in PATTERNS},
    "unix": lambda moment: int(moment.timestamp()),
    "unix with fractions": lambda moment: moment.timestamp() + 0.25,
    "unix milliseconds": lambda moment: int(moment.timestamp()) * 10**3,
    "unix nanoseconds": lambda moment: int(moment.timestamp() + 1) * 10**9,
    "spreadsheet": lambda moment: moment.timestamp() / 86400 + 25569,
    "behind, day first": lambda moment: (moment - timedelta(hours=3.5)).strftime("%d/%m/%Y %H:%M -0330"),
    "another zone": lambda moment: (moment + timedelta(hours=5.5)).strftime("%Y-%m-%dT%H:%M:%S+05:30"),
}


def assert_parts(dataset, rows=None):
    assert decoded(dataset, "ts.hour", rows) == [str(moment.hour) for moment in MOMENTS]
    assert decoded(dataset, "ts.weekday", rows) == [str(moment.weekday()) for moment in MOMENTS]
    assert decoded(dataset, "ts.weekend", rows) == [str(int(moment.weekday() > 4)) for moment in MOMENTS]


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.slow
def test_every_spelling_gives_the_same_parts_in_training_and_in_prediction(tmp_path, spelling):
    columns = with_label(ts=[SPELLINGS[spelling](moment) for moment in MOMENTS])
    assert_parts(load_whole(tmp_path, columns))
    trained = load_whole(tmp_path, with_label(ts=MOMENTS))
    new, overrides = save(tmp_path, columns, "new.csv"), {}
    if order := load_whole(tmp_path, columns).encoder.plan.times["ts"].order:
        with pytest.raises(
            AutoCTRError, match=r"training did not record the order of day and month.*data\.date_format"
        ):
            read_all(trained.encoder, new)  # other rows show the order, but must not decide for this one
        overrides = {"date_format": order}
    assert_parts(trained, read_all(trained.encoder, new, overrides=overrides))


def test_day_and_month_are_never_guessed(tmp_path):
    columns = with_label(day=["03/04/2024", "05/04/2024", "03/04/2024", "07/05/2024"])
    with pytest.raises(AutoCTRError, match=r"line 2, column 'day'.*'03/04/2024'.*data\.date_format"):
        load_whole(tmp_path, columns)
    day_first = load_whole(tmp_path, columns, date_format="day_first")
    assert decoded(day_first, "day.weekday")[0] == str(datetime(2024, 4, 3).weekday())
    month_first = load_whole(tmp_path, columns, date_format="month_first")
    assert decoded(month_first, "day.weekday")[0] == str(datetime(2024, 3, 4).weekday())

    alone = read_all(day_first.encoder, save(tmp_path, {"day": ["03/04/2024"]}, "new.csv"))
    assert alone.ids.tolist() == day_first.train.ids[:1].tolist()
    american = save(tmp_path, {"day": ["04/03/2024", "04/17/2024"]}, "new.csv")
    with pytest.raises(AutoCTRError, match=r"data\.date_format=month_first"):
        read_all(day_first.encoder, american)
    rows = read_all(day_first.encoder, american, overrides={"date_format": "month_first"})
    assert decoded(day_first, "day.weekday", rows) == ["2", "2"]


def test_a_pattern_of_ones_own(tmp_path):
    columns = with_label(ts=[moment.strftime("%Hh on %j of %Y") for moment in MOMENTS])
    assert_parts(load_whole(tmp_path, columns, date_format="%Hh on %j of %Y"))
    with pytest.raises(AutoCTRError, match=r"should hold times.*data\.date_format"):
        load_whole(tmp_path, columns, columns={"ts": "time"})
    with pytest.raises(AutoCTRError, match="not a strptime pattern"):
        load_whole(tmp_path, columns, date_format="%Q")


def test_missing_and_unreadable_times_are_a_category_and_the_latter_are_reported(tmp_path):
    dataset = load_whole(tmp_path, with_label(ts=[*MOMENTS, "", "2024-02-31 10:00"]))
    assert decoded(dataset, "ts.hour")[-2:] == ["", ""]
    assert "first '2024-02-31 10:00' at line 43" in warnings(dataset)


def test_bare_numbers_are_times_only_under_a_name_that_says_so(tmp_path):
    unix = [int(moment.timestamp()) + n**2 for n, moment in enumerate(MOMENTS)]
    columns = with_label(createdAt=unix, price=unix, x=unix, hour=[moment.hour for moment in MOMENTS])
    found = kinds(load_whole(tmp_path, columns))
    assert [found[name] for name in ("createdAt", "price", "x", "hour")] == [
        "time",
        "numeric",
        "numeric",
        "categorical",
    ]


@pytest.mark.parametrize(
    ("zone", "hours"),
    [("EDT", -4), ("CEST", 2), ("PST", -8), ("AEST", 10), ("+0100 (BST)", 1), ("Asia/Tokyo", 9)],
)
@pytest.mark.slow
def test_a_named_zone_has_its_own_offset_in_any_season(tmp_path, zone, hours):
    summer = [moment + timedelta(weeks=20, hours=hours) for moment in MOMENTS]
    written = {"%Y-%m-%d %H:%M:%S {}": None}
    if zone.isalpha():
        written |= {"%d %b %Y %I:%M %p {}": None, "%a %b %d %H:%M:%S {} %Y": "%a %b %d %H:%M:%S %Z %Y"}
    for pattern, own in written.items():
        columns = with_label(ts=[moment.strftime(pattern.format(zone)) for moment in summer])
        assert_parts(load_whole(tmp_path, columns, date_format=own))


@pytest.mark.parametrize(("zone", "places"), [("BST", "British.*Bangladesh"), ("IST", "India.*Ireland")])
def test_an_ambiguous_zone_is_named(tmp_path, zone, places):
    columns = with_label(ts=[f"{moment:%Y-%m-%d %H:%M:%S} {zone}" for moment in MOMENTS])
    with pytest.raises(AutoCTRError, match=f"line 2, column 'ts'.*{zone} may be {places}"):
        load_whole(tmp_path, columns)
    assert_parts(load_whole(tmp_path, columns, date_format=f"%Y-%m-%d %H:%M:%S {zone}"))


@pytest.mark.parametrize("known", [TimeFormat(), TimeFormat(order="day_first"), TimeFormat(digits="unix")])
def test_a_time_is_read_alone_as_beside_others(known):
    values = ["2024-05-01 10:00:00 Asia/Tokyo", "2024-05-01 10:00:00", "2024-05-01 10:00 CEST", "13/05/2024"]
    values += ["1714557600", "20240501", "20101112", "24050110", "45413.5", "soon", ""]
    together = read_times(Cells.of(texts(values)), known).values
    alone = [read_times(Cells.of(texts([value])), known).values[0] for value in values]
    np.testing.assert_array_equal(together, alone)
    ten = datetime(2024, 5, 1, 10, tzinfo=UTC).timestamp()
    assert (together[[0, 1, 2, 4]] - ten).tolist() == [-9 * 3600, 0, -2 * 3600, 0]
