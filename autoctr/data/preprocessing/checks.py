"""Signs that a search on these rows would mislead."""

_FEWEST_TO_RANK = 100


def size_warnings(rows: int, clicks: int) -> list[str]:
    """Warn if the validation rows have too few of a class."""
    fewest, noun = min((clicks, "clicks"), (rows - clicks, "non-clicks"))
    if fewest >= _FEWEST_TO_RANK:
        return []
    return [
        f"The validation rows have only {fewest} {noun}, too few to rank models: their AUC is uncertain by "
        f"about {min(0.5, 0.5 / fewest**0.5):.2f}. Use more rows, or a larger data.valid_share."
    ]
