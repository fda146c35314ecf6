"""Finding the time columns, and the one that orders the rows. This comes before the split."""

import numpy as np

from autoctr.config.data import DataConfig
from autoctr.data.parsing.cells import Floats
from autoctr.data.parsing.numbers import could_be_numbers
from autoctr.data.parsing.times import TimeFormat, could_be_times, detect_time_format
from autoctr.data.preprocessing.roles import history_targets
from autoctr.data.preprocessing.staging import StagedRows
from autoctr.data.readers import names
from autoctr.errors import AutoCTRError


def find_time_columns(config: DataConfig, staged: StagedRows) -> dict[str, TimeFormat]:
    found, rows = {}, config.planned_rows
    for name in staged.columns:
        column = config.columns.get(name) or config.planned(name)
        declared = column.kind if column else None
        required = declared == "time" or name in (config.time, rows and rows.time)
        has_other_job = declared or name in (
            *config.labels,
            config.weight,
            config.impressions,
            config.position,
            *config.ignore,
            *history_targets(config),
        )
        digits_too = required or names.suggests_time(name)
        if not required and (
            has_other_job or not could_be_times(staged.head(name), config.date_format, digits_too=digits_too)
        ):
            continue
        cells = staged.column(name)[: staged.starts[1]].compacted()
        with staged.locating_errors(name):
            known = detect_time_format(cells, config.date_format, digits_too=digits_too)
        if known is None and required:
            if declared == "time" or not could_be_numbers(cells.values):
                raise AutoCTRError(
                    f"{staged.place(0)}: column '{name}' should hold times, but has values such as "
                    f"'{cells.values[0].as_py()[:60]}'. Set data.date_format to their strptime pattern."
                )
            known = TimeFormat(digits="counter")
        if known is not None:
            found[name] = known
    return found


def choose_row_times(
    config: DataConfig, staged: StagedRows, times: dict[str, TimeFormat]
) -> tuple[str, Floats] | None:
    """The column that orders the rows, and its seconds.

    Of several, the one with the fewest gaps and then the most distinct values wins. That is usually the
    event's own time, and not a birthday or the time of a click. A side table's date, such as that of a
    sign-up, is considered only if the log has none.
    """
    if (rows := config.planned_rows) and not config.time:
        return (rows.time, staged.seconds(rows.time, times[rows.time])) if rows.time in times else None
    own = [name for name in times if not staged.sources[0].is_joined(name)]
    best, best_score = None, (-1.0, 0)
    for name in [config.time] if config.time else own or times:
        seconds = staged.seconds(name, times[name])
        main = seconds[: staged.starts[1]]
        score = (round(float(np.isfinite(main).mean()), 1), len(np.unique(main)) if len(times) > 1 else 0)
        if score > best_score:
            best, best_score = (name, seconds), score
    return best
