"""The shortcuts for a few values give what the rules give for many."""

from random import Random

import numpy as np
import pytest

from autoctr.data.parsing import cells, spelling, times
from autoctr.data.parsing.cells import Cells, as_keys, stable_hash, texts
from autoctr.data.parsing.times import TimeFormat, read_times

PIECES = [
    *"07-+.eE :aé\t\x1f\u00a0",
    "00",
    "NaN",
    "True",
    "\\N",
    "12:00:00",
    "0a1b2c3d-0000-4000-8000-0123456789AB",
]
WORDS = ["".join(Random(seed).choices(PIECES, k=1 + seed % 4)) for seed in range(700)] + ["1e-3", "5E-1"]


def without_shortcuts(function, values, monkeypatch):
    with monkeypatch.context() as patch:
        for module in (cells, spelling, times):
            patch.setattr(module, "FEW_VALUES", -1)
        return function(texts(values))


@pytest.mark.parametrize(
    "function", [as_keys, stable_hash, lambda keys: spelling.common_spelling(keys, True)]
)
def test_keys(function, monkeypatch):
    alone = [function(texts([word])).tolist()[0] for word in WORDS]
    assert alone == without_shortcuts(function, WORDS, monkeypatch).tolist()


def test_a_key_is_its_own_key():
    keys = as_keys(texts([*WORDS, "-0.0", "1e+999", "1.5e+22", "-0e+00", "7.0\u00a0"]))
    assert as_keys(keys).equals(keys)


@pytest.mark.parametrize(
    ("digits", "words"),
    [
        (None, "2024-02-29 2023-02-29 1969-12-31T23:59:59.5 2024-05-01T10:11:12.345678-03:30 2024-13-01"),
        (None, "2024-05-01T23:59:60 2024-05-01T24:00:00 2099-01-01T00:00:00Z 2024-05-01T00:00:00+19:59"),
        ("unix", "1714557600 1714557600123 1714557600123456789 12 01714557600 2024-05-01T01:02:03"),
        ("spreadsheet", "45413 7"),
        ("counter", "0 007 123456789012345678901 2024-05-01"),
        ("%y%m%d%H", "14102910 68010100 69010100 14131010 14022900 14102924 1410291 00010100"),
        ("%Y%m%d%H%M%S%g", "20240501101112345 20240501101160000 18990501101112345"),
    ],
)
def test_times(digits, words, monkeypatch):
    def seconds(values):
        return read_times(Cells.of(values), TimeFormat(digits=digits)).values

    words = words.split()
    alone = [seconds(texts([word]))[0] for word in words]
    np.testing.assert_array_equal(alone, without_shortcuts(seconds, words, monkeypatch))
