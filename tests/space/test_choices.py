import pytest

from autoctr.errors import AutoCTRError
from autoctr.space.choices import choice_named, design_choices, main_choices
from autoctr.space.load import load_space


@pytest.fixture(scope="module")
def space():
    return load_space("dcn_family")


def test_the_main_choices_of_dcn_family_are_the_six_design_questions(space):
    options = {choice.name: choice.options for choice in main_choices(space)}
    assert list(options) == ["crossing", "mask", "fusion", "depth", "expert count", "loss weighting"]
    assert options["crossing"] == ["linear", "exponential"]
    assert options["expert count"] == [2, 3, 4, 5]


def test_a_choice_is_made_in_every_tower_of_a_trial_and_in_no_other_branch(space):
    mask, fusion = (choice_named(design_choices(space), name) for name in ("mask", "fusion"))
    twin = space.at({"model": "twin"}).params
    towers = space.at(mask.with_option(twin, "top_k")).config.model.towers
    assert [chain[0].weight.mask for chain in towers.values()] == ["top_k", "top_k"]
    assert (mask.made_in(twin), fusion.made_in(twin)) == (["none"], [])


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Crossing type", "crossing"),
        ("experts", "expert count"),
        ("expert_count", "expert count"),
        ("loss-weighting", "loss weighting"),
        ("dim", "embedding dim"),
        ("model.features.min_count", "min count"),
    ],
)
def test_choices_are_named_in_plain_words_or_by_path(space, text, name):
    assert choice_named(design_choices(space), text).name == name


@pytest.mark.parametrize(("text", "hint"), [("fusoin", "fusion"), ("learning rate", "tuned for every")])
def test_an_unknown_choice_gets_a_hint(space, text, hint):
    with pytest.raises(AutoCTRError, match=hint):
        choice_named(design_choices(space), text)


def test_a_long_range_has_a_few_options_and_a_continuous_one_is_no_choice():
    model = {"kind": "gbdt", "max_depth": {"int": [2, 10]}, "row_share": {"float": [0.5, 1]}}
    (choice,) = design_choices(load_space({"model": model}))
    assert (choice.name, choice.options) == ("max depth", [2, 4, 6, 8, 10])
