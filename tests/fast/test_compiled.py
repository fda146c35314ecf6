import os
import subprocess
import sys

ONE_STEP = """
import hashlib
import numpy as np
from autoctr.fast.table_kernels import adam

state = np.random.default_rng(0).random((3, 5000), np.float32)
norms = adam(*state, np.full(1000, -1, np.int32), np.empty((0, 5), np.float32), 0.3, 0.7, 0.01, 0.4)
print(hashlib.sha256(state.tobytes() + norms.tobytes()).hexdigest(), len(adam.stats.cache_hits))
"""


def test_the_update_compiles_once_and_later_processes_get_the_same_bits(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.check_output([sys.executable, "-c", ONE_STEP], env=environment).split() for _ in range(2)
    )
    assert (first[1], second[1]) == (b"0", b"1")
    assert first[0] == second[0]
