"""XGBoost models as bytes that every version reads alike."""

import re

import xgboost

# In UBJSON: the key, a string's marker, its length as 8 bytes, and its text.
_LISTED_BASE_SCORE = re.compile(rb"base_scoreSL.{8}\[([^\],]+)\]", re.DOTALL)
_ENDING = re.compile(rb"version\[.{0,48}\}\Z", re.DOTALL)  # the last key, and its three numbers


def _with_plain_base_score(model: bytes | bytearray) -> bytes:
    """XGBoost 3.1 began to write "[0.07]", which older versions take for 0.5. All of them read "0.07"."""
    return _LISTED_BASE_SCORE.sub(lambda found: b"base_scoreSL" + len(found[1]).to_bytes(8) + found[1], model)


def booster_to_bytes(booster: xgboost.Booster) -> bytes:
    return _with_plain_base_score(booster.save_raw("ubj"))


def booster_from_bytes(model: bytes) -> xgboost.Booster:
    if not _ENDING.search(model[-64:]):
        raise ValueError("it is cut short")  # XGBoost would read past the end, and may crash the process
    return xgboost.Booster(model_file=bytearray(_with_plain_base_score(model)))
