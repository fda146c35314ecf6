import numpy as np

from autoctr.data.parsing.cells import Cells, texts
from autoctr.data.parsing.identity import RUN, key_hashes, row_hashes, run_hashes, text_hashes


def test_a_text_has_one_hash_of_its_own_whatever_surrounds_it():
    words = ["", "a", "ab", "ba", "a\0", "12345678", "123456789", "123456780", "é" * 40, "é" * 39 + "è"]
    together = text_hashes(texts(["first", *words])[1:])
    assert together.tolist() == [text_hashes(texts([word]))[0] for word in words]
    assert len(set(together)) == len(words)


def test_a_row_keeps_its_hash_when_a_tool_rewrites_it():
    def hashes(**columns):
        own = [(name, key_hashes(Cells.of(texts(cells)))) for name, cells in columns.items()]
        return row_hashes(own, 3)

    written = hashes(a=["007", "1.50", "True"], b=["x", "y", "z"])
    np.testing.assert_array_equal(written, hashes(b=["x", " y", "z"], a=["7.0", "1.5", "true"]))
    assert (written != hashes(b=["007", "1.50", "True"], a=["x", "y", "z"])).all()
    assert (written != hashes(a=["70", "15", "false"], b=["x", "y", "z"])).all()


def test_a_run_has_the_same_hash_in_a_long_log_as_alone():
    hashes = np.random.default_rng(0).integers(0, 2**63, 20_000).astype(np.uint64)
    runs = run_hashes(hashes)
    assert len(runs) == len(hashes) - RUN + 1
    for start in range(0, len(runs), 97):
        assert runs[start] == run_hashes(hashes[start : start + RUN])[0]
