import optuna
import pytest
import yaml

from autoctr.migrations.studies import migrated_study
from autoctr.study.storage.records import Entry
from tests.study.fakes import entry


@pytest.mark.parametrize(
    ("label", "key"),
    [
        ("", "3"),
        ("seed +2", "3-seed-2"),
        ("1,200 rows", "3-1200-rows"),
        ("1,200 rows, seed +1", "3-1200-rows-seed-1"),
    ],
)
def test_the_first_releases_labels_name_the_same_files(label, key):
    stored = entry(trial=3).model_dump(exclude_defaults=True) | {"rerun": label}
    old = Entry.model_validate(migrated_study({"version": 1, "winner": stored})["winner"])
    assert (old.key, old.rerun) == (key, label)
    assert Entry.model_validate(yaml.safe_load(yaml.safe_dump(old.model_dump()))) == old


@pytest.mark.parametrize(
    "damage", [{}, {"valid": {}}, {"outcome": "lost"}, {"config": {}}, {"parameters": None}]
)
def test_a_trial_with_damaged_attributes_counts_as_failed(damage):
    config = {"data": {}, "model": {}, "train": {}}
    whole = entry(valid={"auc": 0.7, "logloss": 0.5}, parameters=1, config=config).model_dump()
    trial = optuna.trial.create_trial(value=0.7, user_attrs=whole | damage)
    assert Entry.of_trial(trial, "auc").outcome == ("failed" if damage else "finished")


def test_a_stored_student_names_the_same_files():
    stored = entry(trial=3).model_dump(exclude_defaults=True) | {"is_distilled": True, "rerun": "distilled"}
    old = Entry.model_validate(migrated_study({"version": 2, "winner": stored})["winner"])
    assert (old.key, old.rerun) == ("3-distilled", "distilled")


def test_a_study_of_format_1_opens_without_its_own_block():
    run = entry(trial=3, config={"model": {"towers": {"own": {"block": "unregistered"}}}}).model_dump()
    summary = {"ensemble": None, "finalists": [{"run": run}], "best": {}}
    assert migrated_study({"version": 1, "summary": summary})["summary"]["model"]["config"] == run["config"]
