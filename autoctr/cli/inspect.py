"""`autoctr inspect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from autoctr.cli.options import Data, JoinOption, Json, Label, Seed, Set, Test, Valid
from autoctr.cli.output import print_json
from autoctr.errors import AutoCTRError, warn


def inspect(
    files: Annotated[list[str] | None, Argument(help="The same as --data, or a bundle.")] = None,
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
    """Show how a log is read: rows, columns, their kinds, and warnings. Or show how a bundle was made."""
    from autoctr.console.text import say, say_data, say_table
    from autoctr.inputs import gather_inputs, require_data
    from autoctr.outputs import BUNDLE
    from autoctr.space.load import load_data_section

    if files and (Path(files[0]).expanduser() / BUNDLE.manifest).is_file():
        if any((files[1:], data, label, valid, test, joins, config, overrides, seed is not None)):
            raise AutoCTRError(f"{files[0]} is a bundle, so inspect takes no other argument but --json.")
        _inspect_bundle(Path(files[0]).expanduser(), as_json=as_json)
        return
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


def _inspect_bundle(folder: Path, *, as_json: bool) -> None:
    from autoctr.bundle.manifest import read_manifest
    from autoctr.bundle.provenance import PROVENANCE, learnt_summary, load_provenance, provenance_facts
    from autoctr.console.text import say, say_fact, say_table
    from autoctr.data.encoding.encoder import Encoder

    manifest = read_manifest(folder)
    if PROVENANCE not in manifest.checksums:
        raise AutoCTRError(f"{folder} has no record of its making. A bundle that `train` saves now has one.")
    made, learnt = load_provenance(folder), learnt_summary(Encoder.load(folder))
    if as_json:
        print_json(
            {"checksum": manifest.checksum} | made.model_dump(mode="json") | {"learnt": learnt._asdict()}
        )
        return
    for name, fact in ({"Bundle": manifest.checksum} | provenance_facts(made) | {"Learnt": learnt}).items():
        say_fact(name, fact)
    say()
    rows = [
        (name, f"{one.empty_share:.1%}", f"{one.magnitudes.median:.4g}" if one.magnitudes else "")
        for name, one in made.columns.items()
    ]
    say_table(("column", "empty", "typical size"), rows, numeric=("empty", "typical size"))
