"""`autoctr.load`: opening a saved bundle."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from autoctr.config.train import Device
from autoctr.inputs import check_device

if TYPE_CHECKING:
    from autoctr.bundle.bundle import Bundle


def load(bundle: str | Path, *, device: Device | None = None) -> Bundle:
    """Open a bundle that `train` or `search` saved. It scores on `device`, or else on its config's."""
    check_device(device)

    from autoctr.bundle.bundle import load_bundle

    return load_bundle(Path(bundle).expanduser(), device)
