import shutil

import numpy as np
import pytest

DAMAGE = {
    "cut": lambda file: file.write_bytes(file.read_bytes()[:200]),
    "deleted": lambda file: shutil.rmtree(file.parent),
    "shorter": lambda file: np.save(file, np.load(file)[:-1]),
    "of other rows": lambda file: np.save(file, np.load(file)[::-1]),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.slow
def test_logits_are_rebuilt_from_their_models(damage, fake):
    winner = fake(1).winner
    before = fake.folder.logits(winner)
    DAMAGE[damage](fake.path / "logits" / f"{winner.key}.npy")
    assert fake(1, resume=True).winner == winner and len(fake.fits) == 1
    np.testing.assert_array_equal(fake.folder.logits(winner), before)
