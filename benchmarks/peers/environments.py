"""An environment for each peer, installed from PyPI. It borrows what it lacks, such as torch, from ours."""

import subprocess
import sys
import sysconfig
from pathlib import Path

from benchmarks.tables import WORK

REQUIREMENTS = {
    "fuxictr": ("fuxictr==2.3.10", "ray==2.61.0", "polars<2"),  # it uses an argument that Polars 2 removed
    "deepctr": ("deepctr-torch==0.3.0",),
    "rechub": ("torch-rechub==0.9.0",),
    "catboost": ("catboost",),
    "flaml": ("flaml[automl]", "catboost"),
    "autogluon": ("autogluon.tabular[lightgbm,catboost]",),
}


def peer_python(name: str) -> Path:
    folder = WORK / "environments" / name
    python = folder / "bin" / "python"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        (packages,) = folder.glob("lib/python*/site-packages")
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS[name]], check=True)
        (folder / "ready").touch()
    return python
