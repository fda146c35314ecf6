"""The options that several commands share."""

from copy import copy
from enum import StrEnum
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand, TyperOption


class DeviceName(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


Data = Annotated[
    list[str] | None,
    Option(
        metavar="FILE", help="The click log: a file, glob or folder. Repeatable. [default: a simulated log]"
    ),
]
Label = Annotated[
    str | None, Option(metavar="COLUMN", help="The column that says whether a row was a click.")
]
Valid = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="Validation rows, instead of splitting them off. Repeatable."),
]
Test = Annotated[
    list[str] | None, Option(metavar="FILE", help="Test rows, instead of splitting them off. Repeatable.")
]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a key of the config. Repeatable.")
]
Seed = Annotated[int | None, Option(metavar="N", help="Seed everything that is random.")]
Device = Annotated[DeviceName | None, Option(help="Where to train and score. [default: the config's]")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]


class Command(TyperCommand):
    """Refuses two values for an option that takes one. The parser would keep the last without a word."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        single = [p for p in self.params if isinstance(p, TyperOption) and not (p.multiple or p.is_flag)]
        parser = self.make_parser(ctx)
        for option in map(copy, single):
            option.multiple = True
            option.add_to_parser(parser, ctx)
        given, _, _ = parser.parse_args(list(args))
        for option in single:
            if len(values := dict.fromkeys(given.get(option.name or "", ()))) > 1:
                ctx.fail(f"{option.opts[0]} takes one value, but is given {' and '.join(values)}. Keep one.")
        return super().parse_args(ctx, args)


def device_of(name: DeviceName | None) -> Any:
    """As plain text, which is what configs store."""
    return name and name.value
