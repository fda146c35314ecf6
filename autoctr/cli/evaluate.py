"""`autoctr evaluate`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import BadParameter, Exit, Option

import autoctr
from autoctr.cli.options import (
    BundlePath,
    DeviceOption,
    Events,
    Json,
    NewerTables,
    ReadingOverrides,
    RowsPath,
    scoring_arguments,
)
from autoctr.cli.output import print_json
from autoctr.signals import unwinding_on_signals

_GATE_FAILED_STATUS = 3


@unwinding_on_signals()
def evaluate(
    bundle: BundlePath,
    file: RowsPath,
    against: Annotated[
        str | None, Option(metavar="OTHER", help="Compare with this bundle, or this column of logged scores.")
    ] = None,
    scale: Annotated[
        Literal["probability", "percent", "logit"] | None,
        Option(help="What the logged scores are. [default: probability]"),
    ] = None,
    group: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Users or requests, to rank within. [default: the bundle's]"),
    ] = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Also measure each of its values.")] = None,
    require: Annotated[
        Literal["better", "no-worse"] | None, Option(help="Exit with 3 unless the comparison shows this.")
    ] = None,
    margin: Annotated[
        float | None,
        Option(metavar="X", help="The loss of AUC, and share of logloss, that is no worse. [default: 0.005]"),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the comparison as an HTML page.")
    ] = None,
    joins: NewerTables = None,
    overrides: ReadingOverrides = None,
    importance: Annotated[
        bool, Option("--importance", help="Also measure what shuffling each column costs.")
    ] = False,
    include_learnt: Annotated[
        bool, Option("--include-learnt", help="Also count the rows that the model was trained or chosen on.")
    ] = False,
    device: DeviceOption = None,
    as_json: Json = False,
    events: Events = None,
) -> None:
    """Measure a bundle on labelled rows, or compare it with another model."""
    of_comparison: dict[str, Any] = {"scale": scale, "output": output, "require": require, "margin": margin}
    if against is None and (given := [name for name, value in of_comparison.items() if value is not None]):
        raise BadParameter("it is for a comparison. Add --against OTHER.", param_hint=f"--{given[0]}")
    if against is not None and include_learnt:
        raise BadParameter("a comparison counts only fresh rows. Remove it.", param_hint="--include-learnt")

    from autoctr.console.comparison import comparison_json, say_comparison, say_gate, say_segments
    from autoctr.console.importance import importance_json, say_importance
    from autoctr.console.text import metrics_line, say, say_labels, say_offset, say_unseen

    arguments = scoring_arguments(overrides, joins)
    arguments.update(events=events, importance=importance, group=group, by=by)
    if against is None:
        model = autoctr.load(bundle, device=device)
        compared, scored = None, model.evaluate(file, include_learnt=include_learnt, **arguments)
    else:
        compared = autoctr.compare(bundle, file, against=against, device=device, **of_comparison, **arguments)
        scored = compared.evaluation
    if as_json:
        print_json(
            {
                "rows": scored.rows,
                "learnt_rows": scored.learnt_rows,
                "test": scored.metrics,
                "unseen": scored.unseen,
                "unmatched": scored.unmatched,
            }
            | ({"test_offset": scored.offset} if scored.offset else {})
            | ({"importance": importance_json(scored.importance)} if scored.importance else {})
            | ({"segments": [one._asdict() for one in scored.segments]} if scored.segments else {})
            | ({"comparison": comparison_json(compared)} if compared else {})
        )
    else:
        if compared:
            say_comparison(compared)
        else:
            say(f"{metrics_line(scored.metrics or {})} on {scored.rows:,} rows.")
            say_labels(scored.metrics or {})
            say_offset(model.config.data.offset, scored.offset)
            if by:
                say_segments(by, scored.segments)
        say_unseen(scored.unseen)
        if scored.importance:
            say_importance(scored.importance)
        if output:
            say(f"Wrote {output}.")
        if compared and require:
            say_gate(compared)
    if compared and compared.shortfalls:
        raise Exit(_GATE_FAILED_STATUS)
