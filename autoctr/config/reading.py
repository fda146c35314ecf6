"""The keys of the `data:` section that say how a file is written."""

import codecs
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from autoctr.config.base import Settings, Text, mistake


class Reading(Settings):
    """How one file is written. Whatever is left unset is detected."""

    format: Literal["csv", "parquet", "jsonl", "libfm"] | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    header: bool | None = None
    skip_lines: Annotated[int, Field(ge=0, le=1000)] | None = None  # lines above the header
    decimal: Literal[".", ","] | None = None
    date_format: Text | None = None  # day_first, month_first, or a strptime pattern
    skip_bad_rows: bool = False

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str) -> str:
        try:
            "".encode(codecs.lookup(name).name)
        except (LookupError, ValueError):
            raise mistake("", f"unknown encoding '{name}'. Try utf-8, utf-16, latin-1 or cp1252.") from None
        return name

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, text: str | None) -> str | None:
        if text is None:
            return None
        text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
        if len(text.encode()) != 1 or text in '"\r\n\0':
            raise mistake("", f"expected one ASCII character, 'tab' or 'space', got {text!r}.")
        return text

    @field_validator("date_format")
    @classmethod
    def _check_date_format(cls, text: str | None) -> str | None:
        if text not in (None, "day_first", "month_first") and "%" not in str(text):
            raise mistake("", f"expected day_first, month_first or a pattern such as %d/%m/%Y, got '{text}'.")
        return text

    @model_validator(mode="after")
    def _check_dialect(self) -> Self:
        delimited = self.format in (None, "csv")
        self.refuse_unused("separator header skip_lines", unless=delimited, needs="format: csv")
        self.refuse_unused("encoding skip_bad_rows", unless=self.format != "parquet", needs="a text format")
        return self
