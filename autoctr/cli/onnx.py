"""`autoctr onnx`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import autoctr
from autoctr.cli.options import BundlePath, Json
from autoctr.cli.output import print_json
from autoctr.signals import unwinding_on_signals


@unwinding_on_signals()
def onnx(
    bundle: BundlePath,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="[default: BUNDLE-onnx, beside the bundle]"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Export a bundle as ONNX, XGBoost and JSON files."""
    from autoctr.console.text import say

    named = bundle.resolve() if bundle.name in ("", "..") else bundle
    output = output or named.parent / f"{named.name}-onnx"
    difference = autoctr.export_onnx(bundle, output)
    models = sorted(path.name for path in output.expanduser().glob("model*"))
    if as_json:
        print_json({"output": str(output), "models": models, "difference": difference})
    else:
        say(f"Wrote {', '.join(models)} and the encoders to {output}. serving.json describes them.")
        say("To check a scorer of your own, run it on the requests in golden.jsonl.")
        say(f"On random rows they give the bundle's probabilities to within {difference:.1e}.")
