import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import autoctr
from autoctr.kernels.compiling import serial_kernel, without_compiling

ONE_STEP = """
import hashlib
import numpy as np
from autoctr.kernels.adam import adam

state = np.random.default_rng(0).random((3, 5000), np.float32)
norms = adam(*state, np.full(1000, -1, np.int32), np.empty((0, 5), np.float32), 0.3, 0.7, 0.01, 0.4)
print(hashlib.sha256(state.tobytes() + norms.tobytes()).hexdigest())
print(sum(len(form.stats.cache_hits) for form in adam.compiled.values()))
"""
ONE_PRODUCT = """
import numpy as np
from autoctr.kernels.pairs import _products

output = np.zeros((1, 1, 1), np.float32)
_products(*np.full((2, 1, 2, 1), 3, np.float32), output)
print(output.item())
"""


@pytest.mark.slow
def test_the_update_compiles_once_and_later_processes_get_the_same_bits(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.check_output([sys.executable, "-c", ONE_STEP], env=environment).split() for _ in range(2)
    )
    assert (first[1], second[1]) == (b"0", b"1")
    assert first[0] == second[0]


@pytest.mark.slow
def test_the_cache_follows_code_that_a_kernel_takes_from_another_file(tmp_path):
    package = shutil.copytree(
        Path(autoctr.__file__).parent, tmp_path / "autoctr", ignore=shutil.ignore_patterns("*.nb?")
    )

    def product():
        return float(subprocess.check_output([sys.executable, "-c", ONE_PRODUCT], cwd=tmp_path))

    assert product() == 9
    loops = package / "kernels" / "common.py"
    loops.write_text(loops.read_text().replace("row[column] = value", "row[column] = value + 1"))
    assert product() == 10


def add_one(values):
    values += 1


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 40])
@pytest.mark.slow
def test_a_truncated_cache_is_passed_over(suffix, kept, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    values = np.zeros(1)
    serial_kernel(add_one)(values)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:kept])
    serial_kernel(add_one)(values)
    assert values == 2


def test_the_time_to_compile_is_taken_off_a_clock():
    before = without_compiling(lambda: 0)
    assert without_compiling(lambda: 0) == before
    numba.njit(lambda: 1)()
    assert without_compiling(lambda: 0) < before
