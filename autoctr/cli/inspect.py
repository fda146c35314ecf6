"""`autoctr inspect`."""

from typing import Annotated

from typer import Argument, Option

from autoctr.cli.options import Data, JoinOption, Json, Label, Seed, Set, Test, Valid
from autoctr.cli.output import print_json
from autoctr.errors import AutoCTRError, warn


def inspect(
    files: Annotated[list[str] | None, Argument(help="The same as --data.")] = None,
    data: Data = None,
    label: Label = None,
    valid: Valid = None,
    test: Test = None,
    joins: JoinOption = None,
    config: Annotated[
        str | None, Option(metavar="FILE", help="A config or space whose `data` to use.")
    ] = None,
    overrides: Set = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Show how a log is read: rows, columns, their kinds, and warnings."""
    from autoctr.console.text import say, say_data, say_table
    from autoctr.inputs import gather_inputs, require_data
    from autoctr.space.load import load_data_section

    if files and data:
        raise AutoCTRError(f"Both {files[0]} and --data {data[0]} were given. Give all parts in one way.")
    inputs = gather_inputs(files or data, label, valid, test, overrides or (), seed, ("data",), joins=joins)
    settings = load_data_section(config, inputs.overrides)
    require_data(settings, inputs)

    from autoctr.data.dataset import load_dataset

    summary = load_dataset(settings).summary
    if as_json:
        warn(*summary.warnings)
        print_json(summary.model_dump(mode="json"))
        return
    say_data(summary)
    say()
    rows = [(c.name, c.kind, f"{c.distinct:,}", f"{c.missing_share:.1%}", c.reason) for c in summary.columns]
    say_table(("column", "kind", "distinct", "empty", "why"), rows, numeric=("distinct", "empty"))
    warn(*summary.warnings)
