"""How many of the training rows a trial gets."""

from autoctr.space.settings import SearchConfig

_FEWEST_ROWS, _ROWS_PER_SECOND, _UNTIMED_ROWS = 300_000, 4000, 2_000_000


def trial_rows(settings: SearchConfig, rows: int, seconds: float | None) -> int | None:
    """None means all. `auto` takes no sample of over half the rows, which would save too little.

    Ids need rows: a third of the epochs ranks configs better than a third of the rows does.
    """
    if settings.trial_rows == "auto":
        wanted = max(_FEWEST_ROWS, int(seconds * _ROWS_PER_SECOND)) if seconds else _UNTIMED_ROWS
        return wanted if 2 * wanted < rows else None
    return None if settings.trial_rows == "all" or settings.trial_rows >= rows else settings.trial_rows
