import pytest

from autoctr.errors import AutoCTRError
from autoctr.study.budget import parse_duration


def test_durations():
    assert [parse_duration(text) for text in ("90", "90s", "1.5M", "1h30m", "2 min", 5)] == [
        90,
        90,
        90,
        5400,
        120,
        5,
    ]
    for text in ("soon", "0", "-5m", "1h30", "5ms", ""):
        with pytest.raises(AutoCTRError, match="length of time"):
            parse_duration(text)
