from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from autoctr.data.parsing.cells import Cells, texts
from autoctr.data.parsing.times import TimeFormat, read_times
from autoctr.errors import AutoCTRError
from tests.data.logs import decoded, kinds, load, load_whole, read_all, save, warnings, with_label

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


def test_bare_numbers_are_times_only_under_a_name_that_says_so_or_in_order(tmp_path):
    unix = [int(moment.timestamp()) + n**2 for n, moment in enumerate(MOMENTS)]
    columns = with_label(
        createdAt=unix, price=unix[::2] + unix[1::2], x=unix, hour=[moment.hour for moment in MOMENTS]
    )
    found = kinds(load_whole(tmp_path, columns))
    assert [found[name] for name in ("createdAt", "price", "x", "hour")] == ["time", "numeric"] * 2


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


OTHER_PROGRAMS = [
    "%Y-%m-%dT%H:%M:%S+01:00[Europe/Paris]",
    "%Y-%m-%dT%H:%M+01:00[Europe/Paris]",
    "%d/%b/%Y:%H:%M:%S +0100",
    "[%d/%b/%Y:%H:%M:%S +0100]",
    "%a %b %d %H:%M:%S CET %Y",
    "%a %b %d %H:%M:%S +0100 %Y",
    "%a %b %d %Y %H:%M:%S GMT+0100 (Central European Standard Time)",
    "%Y-%m-%d %H:%M:%S.123456789 +0100 CET m=+0.0001",
    "%Y-%m-%d %H:%M:%S,123 UTC+1",
    "%Y%m%dT%H%M%S+0100",
    "%d-%b-%y %I.%M.%S.000000000 %p +01:00",
    "%A, %B %d, %Y at %I:%M\u202f%p GMT+1",
    "%Y年%m月%d日 %H:%M:%S+01",
]


def test_other_programs_times_are_read_in_utc_and_as_written():
    words = [moment.strftime(pattern) for pattern in OTHER_PROGRAMS for moment in MOMENTS]
    written = np.tile([moment.timestamp() for moment in MOMENTS], len(OTHER_PROGRAMS))
    for rows in (slice(None), slice(None, None, 7)):  # a few values take another path
        cells = Cells(texts(words[rows]), np.arange(len(words[rows])))
        for part, ahead in (("hour", 3600), ("local_hour", 0)):
            seconds = read_times(cells, TimeFormat().for_part(part)).values
            np.testing.assert_array_equal(np.floor(seconds), written[rows] - ahead)


@pytest.mark.parametrize("pattern", OTHER_PROGRAMS[:3:2])
def test_other_programs_times_order_the_log(tmp_path, pattern):
    dataset = load(tmp_path, with_label(shown=[moment.strftime(pattern) for moment in MOMENTS]))
    assert dataset.training.split_by == "time" and "shown.hour" in dataset.schema.vocabularies


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("time", "%b %d %H:%M:%S"),
        ("date", "%d mars %Y"),
        ("time", "%Hh%M on day %j"),
        ("shown", "%d mars %Y %H:%M"),
        ("shown", "%Y-%m-%d %H:%M:%S sharp"),
    ],
)
def test_times_that_cannot_be_read_are_an_error(tmp_path, name, pattern):
    cells = [moment.strftime(pattern) for moment in MOMENTS]
    columns, error = (
        with_label(**{name: cells}, x="ab" * 20),
        f"line 2, column '{name}': '{cells[0]}'.*date_format",
    )
    with pytest.raises(AutoCTRError, match=error):
        load(tmp_path, columns)
    encoder = load(tmp_path, columns | {name: MOMENTS}).encoder
    with pytest.raises(AutoCTRError, match=error):
        read_all(encoder, save(tmp_path, columns, "new.csv"))


def test_a_clock_beside_a_date_gives_the_hour_and_does_not_order_the_log(tmp_path):
    moments = [MOMENTS[0] + timedelta(seconds=5003 * (n * 73 % 200)) for n in range(200)]
    columns = with_label(
        date=[f"{one:%Y-%m-%d}" for one in moments], time=[f"{one:%H:%M:%S}" for one in moments]
    )
    dataset = load(tmp_path, columns, min_count=1)
    assert dataset.plan.rows.time == "date"
    assert decoded(dataset, "time.hour", read_all(dataset.encoder, save(tmp_path, columns))) == [
        str(one.hour) for one in moments
    ]


def test_what_only_resembles_times_is_no_error(tmp_path):
    columns = {
        "time_slot": ["10:00-11:00", "11:00-12:00"],
        "day": ["Mon", "Tue"],
        "date": ["2024-Q1", "2024-Q2"],
        "mac": ["00:12:22:33:44:55", "20:19:20:19:44:56"],
        "session_id": ["u1 2024-03-01 10:00", "u2 2024-03-01 11:00"],
        "viewed_at": ["2024-03-01 10:00|2024-03-02 10:00", "2024-03-02 10:00|2024-03-03 10:00"],
        "agent": ["Mozilla/5.0 (rv:109.0) Gecko/20100101", "Opera 12.14 2013"],
    }
    found = kinds(load(tmp_path, with_label(**{name: cells * 20 for name, cells in columns.items()})))
    assert {found[name] for name in columns} <= {"categorical", "multi"}


def test_several_zones_give_the_hour_as_written_too(tmp_path):
    zones = [timezone(timedelta(hours=hours)) for hours in (9, 1, -5, 0)]
    local = [moment.astimezone(zones[n % 4]) for n, moment in enumerate(MOMENTS)]
    dataset = load_whole(tmp_path, with_label(ts=[one.isoformat() for one in local]))
    assert_parts(dataset)
    assert decoded(dataset, "ts.local_hour") == [str(one.hour) for one in local]
    assert decoded(dataset, "ts.local_weekday") == [str(one.weekday()) for one in local]
    for cells in (local, [f"{one:%d/%b/%Y:%H:%M:%S %z}" for one in local]):
        assert (
            read_all(dataset.encoder, [{"ts": one} for one in cells]).ids.tolist()
            == dataset.train.ids.tolist()
        )
    for table in (pd.DataFrame({"ts": local}), [{"ts": one} for one in local]):
        streamed = read_all(dataset.encoder, table, overrides={"decimal": "."})
        assert streamed.ids.tolist() == dataset.train.ids.tolist()
    tokyo = pa.table({"ts": pa.array(local[::4], pa.timestamp("ms", "Asia/Tokyo"))})
    assert read_all(dataset.encoder, tokyo).ids.tolist() == dataset.train.ids[::4].tolist()
    summer_time = [one.astimezone(zones[1 + n % 2 * 2]).isoformat() for n, one in enumerate(MOMENTS)]
    assert "ts.local_hour" not in load_whole(tmp_path, with_label(ts=summer_time)).schema.vocabularies


@pytest.mark.parametrize("known", [TimeFormat(), TimeFormat(order="day_first"), TimeFormat(digits="unix")])
def test_a_time_is_read_alone_as_beside_others(known):
    values = ["2024-05-01 10:00:00 Asia/Tokyo", "2024-05-01 10:00:00", "2024-05-01 10:00 CEST", "13/05/2024"]
    values += ["1714557600", "20240501", "20101112", "24050110", "45413.5", "soon", ""]
    together = read_times(Cells.of(texts(values)), known).values
    alone = [read_times(Cells.of(texts([value])), known).values[0] for value in values]
    np.testing.assert_array_equal(together, alone)
    ten = datetime(2024, 5, 1, 10, tzinfo=UTC).timestamp()
    assert (together[[0, 1, 2, 4]] - ten).tolist() == [-9 * 3600, 0, -2 * 3600, 0]
