"""How the columns of `data.offset` and `data.monotone` are read, and what is refused."""

import re

import numpy as np
import pytest

from autoctr.config.config import build_config
from autoctr.data.dataset import load_dataset
from autoctr.errors import AutoCTRError
from tests.logs import simulated_frame

LOG = simulated_frame(400).assign(old=np.linspace(0.2, 0.6, 400).round(3)[np.arange(400) * 7 % 400])
PRICE = {"monotone": {"price": "decreasing"}}


def loaded(log=LOG, **data):
    config = build_config({"model": "lr", "data": data}).data
    return load_dataset(config, **({} if config.path else {"table": log}))


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        ("", "the score is missing"),
        ("high", "'high' is not a number"),
        ("12.5", "'12.5' is not a probability from 0 to 1.*data.offset_scale"),
        ("-0.3", "'-0.3' is not a probability"),
    ],
)
def test_a_bad_offset_is_named_with_its_line_in_training_and_in_scoring(cell, problem, tmp_path):
    LOG.assign(old=LOG["old"].astype(str).mask(LOG.index == 5, cell)).to_csv(
        path := tmp_path / "a.csv", index=False
    )
    message = rf"a\.csv.* line 7, column 'old': {problem}"
    with pytest.raises(AutoCTRError, match=message):
        loaded(path=str(path), offset="old")
    with pytest.raises(AutoCTRError, match=message):
        list(loaded(offset="old").encoder.read(path))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"offset": "olde"}, "data.offset"),
        ({"offset": "old", "ignore": ["old"]}, "cannot also be under data.ignore"),
        ({"offset": "click"}, "cannot also be a label"),
        ({"offset": "flag"}, "holds decisions, 0 or 1"),
        ({"offset": "old", "monotone": {"old": "increasing"}}, "is the offset"),
        ({"offset": "old", "label": ["click", "flag"]}, "works with one label only"),
        ({"offset_scale": "logit"}, "no effect without offset"),
        ({"monotone": {"prize": "decreasing"}}, "data.monotone"),
        ({"monotone": {"price": "down"}}, "increasing"),
        ({"monotone": {"site": "increasing"}}, "data.monotone needs numbers"),
        ({"monotone": {"size": "increasing"}}, "most cells here are text, such as 'XL'"),
        ({"monotone": {"same": "increasing"}}, "fewer than two different numbers"),
        (PRICE | {"ignore": ["price"]}, "cannot also be under data.ignore"),
        (PRICE | {"columns": {"price": "categorical"}}, "cannot also be another kind"),
        (PRICE | {"crosses": {"both": ["price", "site"]}}, "cannot also be in data.crosses"),
        (PRICE | {"histories": {"paid": {"user": "site", "item": "price"}}}, "cannot also be in a history"),
        (PRICE | {"time": "price"}, "cannot also be data.time"),
    ],
)
def test_mistakes(data, message):
    with pytest.raises(AutoCTRError, match=re.escape(message)):
        loaded(LOG.assign(flag=LOG.index % 2, same=3, size=["XL", "S", "40", "42", "M"] * 80), **data)


def test_a_monotone_column_is_only_a_number_whatever_it_looks_like():
    log = LOG.assign(tier_id=LOG.index % 4, flag=LOG.index % 2, day=LOG.index // 40)
    encoder = loaded(log, monotone=dict.fromkeys(["Tier_ID", "flag", "day"], "increasing")).encoder
    assert [one.name for one in encoder.schema.numeric if one.monotone] == ["tier_id", "flag", "day"]
    assert list(encoder.plan.inputs) == ["site", "device"] and not encoder.plan.clock


def test_an_offset_that_gives_the_label_away_is_doubted_and_kept():
    dataset = loaded(LOG.assign(old=LOG["old"] / 2 + LOG["click"] / 2), offset="old")
    assert dataset.schema.offset and "may give the label" in dataset.summary.leaks[0]


def test_small_percentages_and_zeros_for_clicks_are_warned_of():
    assert (
        "set data.offset_scale" in loaded(LOG.assign(old=LOG["old"] / 100), offset="old").summary.warnings[0]
    )
    zeros = loaded(LOG.assign(old=LOG["old"] * (LOG.index > 20)), offset="old")
    assert "certain of the wrong outcome" in zeros.summary.warnings[0]
