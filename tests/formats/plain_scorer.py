"""The sample program that scores an export without autoctr, as a reference for the models it can read."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.formats.v1.score_export import Scorer


def plain_scorer(folder):
    """It checks for version 1, whose entries later exports still have."""
    with TemporaryDirectory() as scratch:
        file = shutil.copytree(folder, Path(scratch, "export")) / "serving.json"
        file.write_text(json.dumps(json.loads(file.read_bytes()) | {"version": 1}))
        return Scorer(file.parent)
