"""The keys of the `data:` section that say how a file is written."""

import codecs
import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from autoctr.config.base import Settings, Text, mistake

# Each names a module of autoctr.data.readers.formats. Detection tries them in this order: binary formats
# first, and last csv, which accepts any text.
FileFormat = Literal["parquet", "feather", "jsonl", "libfm", "libffm", "vw", "csv"]


class Reading(Settings):
    """How one file is written. Whatever is left unset is detected."""

    format: FileFormat | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    header: bool | None = None
    skip_lines: Annotated[int, Field(ge=0, le=1000)] | None = None  # lines above the header
    decimal: Literal[".", ","] | None = None
    date_format: Text | None = None  # day_first, month_first, or a strptime pattern
    skip_bad_rows: bool = False
    quoting: bool | None = None  # whether " encloses cells, or is text like any other character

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
        if not re.fullmatch(r'(?a)[^"\r\n\0]|[^\w"\r\n\0\\]{2,4}', text) or not text.isascii():
            raise mistake("", f"expected one ASCII character, '::', 'tab' or 'space', got {text!r}.")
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
        self.refuse_unused("separator header skip_lines quoting", unless=delimited, needs="format: csv")
        is_text = self.format not in ("parquet", "feather")
        self.refuse_unused("encoding skip_bad_rows", unless=is_text, needs="a text format")
        if self.quoting and len(self.separator or "") > 1:
            raise mistake("quoting", "needs a separator of one character.")
        return self
