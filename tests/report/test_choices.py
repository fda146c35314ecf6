"""The Choices section compares only like with like."""

from collections import Counter
from pathlib import Path

import pytest

from autoctr.config.config import build_config, load_config
from autoctr.report.analysis.design import traits
from autoctr.report.page.parts import Code, Figure, Statements
from autoctr.report.sections.hyperparameters import choices
from autoctr.report.study_results import StudyResults, TrialResult
from tests.study.fakes import entry


def cross(**keys):
    return {"towers": {"a": {"block": "cross"} | keys, "b": "mlp"}}


def section_of(*trials):
    """Each trial is a model, its AUC, and perhaps an outcome, a family, params and `train` keys."""
    results = []
    for number, (model, auc, *more) in enumerate(trials):
        train = dict(*more)
        outcome, family = train.pop("outcome", "finished"), train.pop("family", "")
        params = train.pop("params", None)
        config = build_config({"model": model, "train": train})
        own = entry(outcome, auc, trial=number, family=family, config=config.to_document())
        results.append(TrialResult(own, params or {"drawn": str(traits(config).get("crossing"))}, [], number))
    study = StudyResults(
        Path("my study"), "auc", results, 0, Counter(), [], None, None, None, None, {}, [], []
    )
    return choices(study)


def lines_of(section):
    (statements,) = (part for part in section.parts if isinstance(part, Statements))
    return {lead.rstrip(".").lower(): rest for _, lead, rest in statements.items}


def figures_of(section):
    """The scores that each figure by value draws."""
    return {
        part.title: sorted(y for trace in part.data if trace["mode"] == "markers" for y in trace["y"])
        for part in section.parts
        if isinstance(part, Figure) and part.title.startswith("AUC by")
    }


@pytest.mark.parametrize("unlike", [{"outcome": "pruned"}, {"outcome": "cut short"}, {"sample_rows": 500}])
def test_early_scores_and_those_on_other_rows_are_never_pooled_with_final_ones(unlike):
    linear, exponential = cross(crossing="linear"), cross(crossing="exponential")
    section = section_of(
        (linear, 0.7842, {"threads": 2}),
        (exponential, 0.7832, {"threads": 1}),
        *((linear, 0.786, {"seed": seed}) for seed in range(1, 8)),
        *((exponential, 0.668, unlike | {"seed": seed}) for seed in range(1, 8)),
    )
    line = lines_of(section)["crossing"]
    assert "exponential (1 finished) and linear (8 finished)" in line
    assert "0.7832 for exponential (trial 1) and 0.7842 for linear (trial 0)" in line
    assert figures_of(section)["AUC by crossing"] == [0.7832, 0.7842, *[0.786] * 7]
    assert "0.668" not in str(section) and "leaves out 7 trials" in str(section)


def test_towers_with_different_masks_are_no_value_and_one_value_is_no_finding():
    def twin(*masks):
        half = [{"block": "cross", "weight": {"kind": "half", "mask": mask}} for mask in masks]
        return {"towers": dict(zip("ab", half, strict=True))}

    section = section_of((twin("self", "top_k"), 0.7), *[(twin("self", "self"), 0.8)] * 5)
    lines = lines_of(section)
    assert list(lines) == ["crossing", "mask", "fusion", "depth", "expert count", "loss weighting"]
    assert lines["mask"].startswith("Only one value was tried, self") and "towers of 1 trial" in lines["mask"]
    assert lines["fusion"] == "No scored trial has this choice."
    assert not figures_of(section) and "do not differ" not in str(section)


def test_beside_a_fixed_tower_the_drawn_one_counts():
    def trial(crossing, auc):
        towers = {"a": {"block": "cross", "crossing": crossing}, "b": "cross"}
        return {"towers": towers}, auc, {"params": {"model.towers.a.crossing": crossing}}

    line = lines_of(section_of(trial("linear", 0.7), trial("exponential", 0.8)))["crossing"]
    assert "0.8000 for exponential (trial 1) and 0.7000 for linear" in line


def test_a_choice_gets_no_credit_for_the_l2_or_the_family_that_came_with_it():
    section = section_of(
        (cross(crossing="linear"), 0.8612, {"embedding_l2": 0.001, "family": "one"}),
        (cross(crossing="exponential"), 0.8556, {"embedding_l2": 0.01, "family": "another"}),
    )
    assert "its effect is not known" in lines_of(section)["crossing"] and not figures_of(section)


def test_an_option_that_was_only_pruned_counts_as_tried_but_has_no_score():
    section = section_of((cross(depth=2), 0.8), (cross(depth=3), 0.6, {"outcome": "pruned"}))
    assert "2 (1 finished) and 3 (none finished)" in lines_of(section)["depth"] and not figures_of(section)


def test_an_mlps_depth_counts_only_where_no_other_block_has_one():
    mlps = [({"towers": {"b": {"block": "mlp", "depth": depth}}}, 0.7 + depth / 10) for depth in (1, 2)]
    assert "0.8000 for 1 (trial 0) and 0.9000 for 2 (trial 1)" in lines_of(section_of(*mlps))["depth"]
    assert "Only one value was tried, 4" in lines_of(section_of(*mlps, (cross(depth=4), 0.7)))["depth"]


def test_the_command_that_settles_them_is_named():
    (code,) = (part for part in section_of().parts if isinstance(part, Code))
    assert f"autoctr ablate '{Path('my study').absolute()}' --time 10m" in vars(code).values()


def test_traits_are_read_from_presets_and_inside_branches():
    assert traits(load_config("gbdt")) == {}
    assert traits(load_config("dcn_v3"))["crossing"] == {"linear", "exponential"}
    assert traits(load_config("me_dcn")).items() >= {"fusion": {"concat"}, "expert count": {4}}.items()
    mixture = {"block": "cross", "weight": {"kind": "mixture", "experts": 3}}
    config = build_config(
        {"model": {"towers": {"a": {"block": "concat", "branches": [mixture, "identity"]}}}}
    )
    assert traits(config)["expert count"] == {3}
