"""`bundle.json`: what a bundle folder holds, with a checksum for each file."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from autoctr.errors import AutoCTRError, check_version
from autoctr.files import surviving
from autoctr.outputs import BUNDLE, is_system_file

FORMAT_VERSION = 3
MANIFEST = BUNDLE.manifest


class Manifest(BaseModel):
    version: int = FORMAT_VERSION
    metrics: dict[str, dict[str, float]]
    checksums: dict[str, str]
    checksum: str  # of the two above, so it identifies the whole bundle


def _own_checksum(metrics: dict[str, Any], checksums: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps([metrics, checksums], sort_keys=True).encode()).hexdigest()


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())


def write_manifest(folder: Path, metrics: dict[str, Any]) -> None:
    # On some disks macOS writes a ._ file beside each one, which a copy of the bundle would lack.
    own = [name for name in _files(folder) if not any(map(is_system_file, name.split("/")))]
    checksums = {name: _checksum(folder / name) for name in own}
    manifest = Manifest(metrics=metrics, checksums=checksums, checksum=_own_checksum(metrics, checksums))
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")


def _parse(folder: Path) -> Manifest:
    stored = json.loads((folder / MANIFEST).read_bytes())
    check_version(folder / MANIFEST, stored["version"], FORMAT_VERSION)
    return Manifest.model_validate(stored)


def read_manifest(folder: Path) -> Manifest:
    """Read the manifest and verify the checksum of every file that it lists."""
    if not (folder / MANIFEST).is_file():
        best = folder / "best"
        remedy = (
            f"Did you mean {best}?"
            if (surviving(best) / MANIFEST).is_file()
            else "`autoctr train` writes one."
        )
        raise AutoCTRError(f"{folder} is not a bundle: it has no {MANIFEST}. {remedy}")
    name = MANIFEST
    try:
        manifest = _parse(folder)
        if manifest.checksum != _own_checksum(manifest.metrics, manifest.checksums):
            raise ValueError(name)
        present = _files(folder)
        for name, expected in manifest.checksums.items():
            if name not in present or _checksum(folder / name) != expected:
                raise ValueError(name)
    except (OSError, ValueError, KeyError, TypeError):
        raise AutoCTRError(
            f"{folder / name} is missing or damaged. Copy the bundle again, or train anew."
        ) from None
    return manifest


def stored_checksum(folder: Path) -> str | None:
    """The checksum that identifies the bundle which is in `folder` right now, without checking its files."""
    try:
        return _parse(folder).checksum
    except (OSError, ValueError, KeyError, TypeError):
        return None
