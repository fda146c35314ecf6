"""Checking that a request gives each of the model's fields exactly once."""

from collections.abc import Iterator, Mapping
from typing import Any

from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.request import NO_CONTEXT, EncodedRequest, encode_request
from autoctr.data.readers.cell_lists import CellLists
from autoctr.errors import AutoCTRError, quoted

_GIVE_NULL = "Give a null if there is no value."


def encode_rows(encoder: Encoder, rows: object) -> Iterator[EncodedRequest]:
    for batch in encoder.cache.picker.batches(rows, "the rows"):
        yield _encoded(encoder, NO_CONTEXT, batch, "row", "The rows lack")


def encode_candidates(encoder: Encoder, context: object, candidates: Any) -> Iterator[EncodedRequest]:
    if not isinstance(context, Mapping):
        raise AutoCTRError(f"The context must be a dict of fields, got {type(context).__name__}.")
    shared = encoder.cache.picker.from_dicts([dict(context)])
    if len(getattr(candidates, "shape", ())) == 1:  # an array or a series
        candidates = list(candidates)
    if isinstance(candidates, list | tuple):
        if candidates and not isinstance(candidates[0], Mapping):
            candidates = _as_dicts(
                candidates, [name for name in encoder.cache.picker.wanted if name not in shared.columns]
            )
    elif not hasattr(candidates, "columns"):
        raise AutoCTRError(f"The candidates must be a list or a table, got {type(candidates).__name__}.")
    for batch in encoder.cache.picker.batches(candidates, "the candidates"):
        if both := [
            name
            for name in (*batch.columns, *batch.optional)
            if name in shared.columns or name in shared.optional
        ]:
            raise AutoCTRError(
                f"Both the context and a candidate have {_fields(both)}. Give each field once."
            )
        yield _encoded(encoder, shared, batch, "candidate", "The context and the candidates lack")


def _as_dicts(keys: Any, left: list[str]) -> list[dict[str, Any]]:
    if len(left) != 1:
        found = f"it lacks {_fields(left)}" if left else "it has them all"
        raise AutoCTRError(
            f"Candidates that are not dicts need a context with every field but one, and {found}."
        )
    return [{left[0]: key} for key in keys]


def _encoded(
    encoder: Encoder, shared: CellLists, batch: CellLists, noun: str, all_lack: str
) -> EncodedRequest:
    if missing := [
        name
        for name in encoder.cache.picker.wanted
        if name not in batch.columns and name not in shared.columns
    ]:
        raise AutoCTRError(f"{all_lack} {_fields(missing)}. {_GIVE_NULL}")
    if batch.gap:
        name, row = batch.gap
        raise AutoCTRError(f"{noun.capitalize()} {row + 1} lacks {_fields([name])}. {_GIVE_NULL}")
    return encode_request(encoder, shared, batch, noun)


def _fields(names: list[str]) -> str:
    return f"the field{'s' * (len(names) > 1)} {quoted(names)}"
