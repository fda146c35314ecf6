"""The arguments and options that several commands share."""

from copy import copy
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option
from typer.core import TyperCommand, TyperOption

from autoctr.errors import warn

DeviceName = Literal["auto", "cpu", "cuda"]  # the config's `Device`, which is slow to import
Data = Annotated[
    list[str] | None,
    Option(
        metavar="FILE", help="The click log: a file, glob or folder. Repeatable. [default: a simulated log]"
    ),
]
Label = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN",
        help="The column that says whether a row was a click. Repeat it for further outcomes.",
    ),
]
Valid = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="Validation rows, instead of splitting them off. Repeatable."),
]
Test = Annotated[
    list[str] | None, Option(metavar="FILE", help="Test rows, instead of splitting them off. Repeatable.")
]
JoinOption = Annotated[
    list[str] | None,
    Option(
        "--join",
        metavar="FILE:KEY",
        help="A side table and its key, such as users.csv:user_id or ads.csv:ad_id=id. Repeatable.",
    ),
]
NewerTables = Annotated[
    list[str] | None,
    Option("--join", metavar="FILE:KEY", help="A newer side table, instead of the bundle's. Repeatable."),
]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a key of the config. Repeatable.")
]
Seed = Annotated[int | None, Option(metavar="N", help="Seed everything that is random.")]
DeviceOption = Annotated[DeviceName | None, Option(help="Where to train and score. [default: the config's]")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
BundlePath = Annotated[Path, Argument(help="A folder that `train` wrote, or a study's best/.")]
RowsPath = Annotated[str, Argument(help="A file, glob or folder.")]
ReadingOverrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="How the file is written, such as data.encoding=latin-1."),
]
Events = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="Labelled rows since training, for a model with model.recency. Repeatable."),
]
OptionalFile = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="[default: print it]")]
Study = Annotated[Path, Argument(help="The study's folder.")]
Storage = Annotated[
    str | None,
    Option(
        metavar="URL", help="postgresql://USER@HOST/DATABASE [default: the study's own; SQLite for a new one]"
    ),
]


class Command(TyperCommand):
    """Warns of two values for an option that takes one. The parser would silently keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        single = [p for p in self.params if isinstance(p, TyperOption) and not (p.multiple or p.is_flag)]
        parser = self.make_parser(ctx)
        for option in map(copy, single):
            option.multiple = True
            option.add_to_parser(parser, ctx)
        given, _, _ = parser.parse_args(list(args))
        for option in single:
            # The values are not quoted, because that of --storage may hold a password.
            if len(set(given.get(option.name or "", ()))) > 1:
                warn(f"{option.opts[0]} takes one value, but is given several. The last is used.")
        return super().parse_args(ctx, args)


def scoring_arguments(assignments: list[str] | None, joins: list[str] | None) -> dict[str, Any]:
    """A bundle's `reading` and `joins`. The `data.*` keys of `--set` say how the files are written."""
    from autoctr.config.document import merge
    from autoctr.inputs import join_entries, parse_assignments

    reading: dict[str, Any] = {"joins": join_entries(joins or [])}
    for layer in parse_assignments(assignments or ()):
        if not isinstance(layer.get("data"), dict):
            raise layer.error(
                next(iter(layer)), "", "a trained model takes only data.* keys, on how to read."
            )
        if joins and not isinstance(layer["data"].get("joins", {}), dict):
            raise layer.error("data", "", "data.joins is also given by --join. Remove one of them.")
        reading = merge(reading, layer["data"])
    return {"joins": reading.pop("joins"), "reading": reading}
