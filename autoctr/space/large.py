"""On a log of millions of rows, the shipped space `large` stands in for `auto`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from autoctr.config.document import Section
from autoctr.config.train import LARGE_LOG
from autoctr.data.training import TrainingData
from autoctr.errors import AutoCTRError
from autoctr.space.load import DEFAULT_SPACE, Source, load_space
from autoctr.space.shipped import Shipped
from autoctr.space.space import Space

_ROWS_PER_SECOND = 2000  # with more time than this gives, `auto` can afford its slower models
_PAIRS_PER_SECOND = 40_000_000  # of a row's fields. Beyond it, a pass of FwFM takes a sixth of the time


def space_for_large_log(
    space: Space, source: Source, overrides: Sequence[Section], data: TrainingData, seconds: float | None
) -> Space | None:
    """None if `space` is to stay, as when the user's own keys choose among its models or set its rows.

    A study keeps the stand-in as its `auto`, so it resumes with it under any budget.
    """
    rows, columns = len(data.train), len(data.schema.field_names)
    is_large = rows >= max(LARGE_LOG, _ROWS_PER_SECOND * (seconds or 0))
    is_open = space.search.trial_rows == "auto" and not any(
        layer.keys() & {"model", "one_of"} for layer in space.documents[1:]
    )
    if is_large and is_open and DEFAULT_SPACE in space.shipped.spaces:
        stand_in: dict[str, Any] = {"extends": "large"}
        if seconds and rows * columns**2 > _PAIRS_PER_SECOND * seconds:
            stand_in["model"] = {"one_of": {"linear": {}, "fm": {}}}
        with suppress(AutoCTRError):  # a key of the user's has no effect there
            return load_space(source, overrides, Shipped(spaces={DEFAULT_SPACE: stand_in}))
    return None
