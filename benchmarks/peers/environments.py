"""An environment for each peer, installed from PyPI. It borrows what it lacks, such as torch, from ours."""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
from itertools import product
from pathlib import Path

from benchmarks.tables import WORK

RELEASE = "d63b57b"
REQUIREMENTS = {
    "fuxictr": ("fuxictr==2.3.10", "ray==2.61.0", "polars<2"),  # it uses an argument that Polars 2 removed
    "deepctr": ("deepctr-torch==0.3.0",),
    "rechub": ("torch-rechub==0.9.0",),
    "catboost": ("catboost",),
    "lightgbm": ("lightgbm",),
    "autogluon": ("autogluon.tabular[lightgbm,catboost,xgboost,fastai]",),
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


def last_release() -> Path:
    """A folder to put on PYTHONPATH, with that commit's files and its kernels compiled."""
    folder = WORK / "environments" / RELEASE
    if not (folder / "ready").exists():
        root, archive = Path(__file__).parents[2], folder.with_suffix(".zip")
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["git", "archive", RELEASE, "-o", archive], cwd=root, check=True)
        shutil.unpack_archive(archive, folder)
        compile_kernels(folder)
        (folder / "ready").touch()
    return folder


_ALL_INPUTS = """
import autoctr, numpy as np, pandas as pd

log = pd.DataFrame(np.random.default_rng(0).integers(9, size=(3000, 3)), columns=["user", "item", "price"])
log = log.assign(at=pd.date_range("2024-05-01", periods=len(log), freq="min"), click=log.index % 3 == 0)
data = {"label": "click", "time": "at", "columns": {"user": "categorical", "item": "categorical"}}
inputs = {"statistics": {"pairs": 1}, "crosses": {}, "cooccurrence": {}, "trends": {}}
autoctr.train({"data": data, "model": {"kind": "gbdt", "rounds": 1, **inputs}}, log)
"""


def compile_kernels(checkout: Path) -> None:
    """A search's workers use the serial kernels, and a process that has all cores the parallel ones."""
    for threads, preset in product((1, 2), ("dcn_v2", "fm --set train.optimizer=adagrad")):
        with tempfile.TemporaryDirectory() as folder:
            settings = f"--set data.simulated_rows=5000 --set train.epochs=1 --set train.threads={threads}"
            train = [sys.executable, "-m", "autoctr", "train", *f"{preset} {settings}".split(), "-o", folder]
            subprocess.run(train, cwd=checkout, check=True, capture_output=True)
    if (checkout / "autoctr" / "kernels" / "counting.py").exists():  # the last release counts with NumPy
        subprocess.run([sys.executable, "-c", _ALL_INPUTS], cwd=checkout, check=True, capture_output=True)
