"""The options that several commands share."""

from typing import Annotated

from typer import Option

Data = Annotated[
    str | None,
    Option(metavar="FILE", help="The click log: a file, glob or folder. [default: a simulated log]"),
]
Label = Annotated[
    str | None, Option(metavar="COLUMN", help="The column that says whether a row was a click.")
]
Valid = Annotated[str | None, Option(metavar="FILE", help="Validation rows, instead of splitting them off.")]
Test = Annotated[str | None, Option(metavar="FILE", help="Test rows, instead of splitting them off.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a key of the config. Repeatable.")
]
Seed = Annotated[int | None, Option(metavar="N", help="Seed everything that is random.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
