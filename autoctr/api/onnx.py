"""`autoctr.export_onnx`: exporting a bundle for other runtimes."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from autoctr.api.load import load
from autoctr.errors import AutoCTRError, warn
from autoctr.outputs import EXPORT, check_output, check_replaceable

if TYPE_CHECKING:
    from autoctr.bundle.bundle import Bundle

_USUAL_DIFFERENCE = 1e-5


def export_onnx(bundle: Bundle | str | Path, output: str | Path) -> float:
    """Write a bundle to the folder `output` as ONNX graphs, XGBoost models and JSON encoders.

    The files are then run on random rows. Returns their largest difference from the bundle's probabilities.
    """
    if missing := [name for name in ("onnx", "onnxruntime", "onnxscript") if not find_spec(name)]:
        raise AutoCTRError(
            f"Exporting needs the `onnx` extra, and {', '.join(missing)} cannot be found. "
            "In autoctr's checkout, run: pip install '.[onnx]'"
        )
    if isinstance(bundle, str | Path):
        bundle = load(bundle, device="cpu")
    output = Path(output).expanduser()
    if output.is_file():
        raise AutoCTRError(
            f"Cannot export to {output}: an export is a folder, with the encoders beside the model. Name one."
        )

    from autoctr.bundle.bundle import folder_of

    check_replaceable(output, EXPORT)
    check_output(output, sources=[folder_of(bundle)], is_folder=True)

    from autoctr.serving.export import export_bundle

    try:
        difference = export_bundle(bundle, output)
    except OSError as error:
        raise AutoCTRError(
            f"Cannot write {output}: {error.strerror or error}. Whatever was there is untouched. "
            "Make room, or name another folder."
        ) from None
    if output.suffix.lower() == ".onnx":
        warn(f"{output} is a folder, with the encoders beside the model, and not a single ONNX file.")
    if difference > _USUAL_DIFFERENCE:
        warn(
            f"This model magnifies rounding: exported probabilities differ by up to {difference:.1e}, "
            f"where {_USUAL_DIFFERENCE:.0e} is the usual bound."
        )
    return difference
