"""`autoctr evaluate`."""

import autoctr
from autoctr.cli.options import BundlePath, DeviceOption, Json, ReadingOverrides, RowsPath, reading_of
from autoctr.cli.output import print_json
from autoctr.signals import unwinding_on_signals


@unwinding_on_signals()
def evaluate(
    bundle: BundlePath,
    file: RowsPath,
    overrides: ReadingOverrides = None,
    device: DeviceOption = None,
    as_json: Json = False,
) -> None:
    """Measure a bundle on labelled rows."""
    from autoctr.console.text import metrics_line, say, say_unseen

    reading = reading_of(overrides)
    scored = autoctr.load(bundle, device=device).evaluate(file, reading=reading)
    if as_json:
        print_json({"rows": scored.rows, "test": scored.metrics, "unseen": scored.unseen})
    else:
        say(f"{metrics_line(scored.metrics or {})} on {scored.rows:,} rows.")
        say_unseen(scored.unseen)
