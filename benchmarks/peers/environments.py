"""An environment for each peer, installed from PyPI. It borrows what it lacks, such as torch, from ours."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from benchmarks.tables import WORK

FIRST_RELEASE = "cea55e4"
REQUIREMENTS = {
    "fuxictr": ("fuxictr==2.3.10", "ray==2.61.0", "polars<2"),  # it uses an argument that Polars 2 removed
    "deepctr": ("deepctr-torch==0.3.0",),
    "rechub": ("torch-rechub==0.9.0",),
    "catboost": ("catboost",),
    "flaml": ("flaml[automl]", "catboost"),
    "autogluon": ("autogluon.tabular[lightgbm,catboost]",),
    "vowpalwabbit": ("vowpalwabbit",),
    "matplotlib": ("matplotlib",),  # no peer, but only one benchmark needs it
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


def first_release() -> Path:
    """A folder to put on PYTHONPATH, with that commit's files and its kernels compiled."""
    folder = WORK / "environments" / FIRST_RELEASE
    if not (folder / "ready").exists():
        root, archive = Path(__file__).parents[2], folder.with_suffix(".zip")
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["git", "archive", FIRST_RELEASE, "-o", archive], cwd=root, check=True)
        shutil.unpack_archive(archive, folder)
        train = [sys.executable, "-m", "autoctr", "train", "dcn_v2", "--set", "train.epochs=1", "-o", "model"]
        subprocess.run(train, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        (folder / "ready").touch()
    return folder
