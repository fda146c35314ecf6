"""Co-occurrence vectors, against dense matrices and loops. The logs are simulated."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from autoctr.config.transforms import CooccurrenceConfig
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import CategoricalField, Rows, Schema, Vocabulary
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError
from autoctr.features import cooccurrence, storage
from autoctr.features.transform import fit_transforms

USERS, ITEMS, TASTES = 61, 46, 3


def rows_of(*columns, **more):
    count = len(columns[0])
    labels = np.zeros(count, np.uint8)
    ids = np.column_stack(columns).astype(np.int32)
    return Rows(ids, np.empty((count, 0)), np.empty((count, 0), np.int32), labels, **more)


def data_of(columns, split_by="row", **more):
    schema = Schema(
        vocabularies={name: Vocabulary(size=int(own.max()) + 1) for name, own in columns.items()},
        categorical=tuple(CategoricalField(name=name, vocabulary=name) for name in columns),
    )
    rows = rows_of(*columns.values(), **more)
    return TrainingData(schema, rows, rows[:5], split_by=split_by)


def tastes(count=700):
    """Users meet only the items of their own taste, and now and then the unknown id."""
    random = np.random.default_rng(0)
    user = random.integers(USERS, size=count)
    return {"user": user, "item": TASTES * random.integers(ITEMS // TASTES, size=count) + user % TASTES}


def fitted(data, earlier=None, **settings):
    transforms, given = fit_transforms([CooccurrenceConfig(**settings)], data, earlier=earlier)
    return transforms, given().train.derived[:]


def pairs_in(user, item):
    return {(one, other) for one, other in zip(user, item, strict=True) if one and other}


def by_the_formula(columns, known):
    """A user's vector and log count for each (user, pairs that are known), from a dense SVD of all pairs."""
    matrix = np.zeros((USERS, ITEMS))
    for pair in pairs_in(columns["user"], columns["item"]):
        matrix[pair] = 1
    weights = np.maximum(matrix.sum(0), 1) ** -0.25
    directions = np.linalg.svd(matrix * weights / np.sqrt(np.maximum(matrix.sum(1), 1))[:, None])[2][:TASTES]
    partners = [[item for one, item in pairs if one == user] for user, pairs in known]
    vectors = [(directions * weights)[:, own].sum(1) / np.sqrt(max(len(own), 1)) for own in partners]
    return np.column_stack([vectors, np.log1p([len(own) for own in partners])])


def assert_equal_but_for_signs_and_scales(found, expected):
    for own, other in zip(found[:, : TASTES + 1].T, expected.T, strict=True):
        slope, intercept = np.polyfit(other, own, 1, w=np.abs(own) < 18)
        assert abs(slope) > 0.1
        np.testing.assert_allclose(own, (slope * other + intercept).clip(-18, 18), atol=0.05)


def test_served_rows_know_all_pairs_and_training_rows_all_but_their_own():
    columns = tastes()
    user, item = columns.values()
    transforms, train = fitted(data := data_of(columns), rank=TASTES)
    known = [(one, pairs_in(user, item)) for one in user[:100]]
    known += [(user[row], pairs_in(np.delete(user, row), np.delete(item, row))) for row in range(100)]
    found = np.vstack([transforms.added_to(data.train[:100]).derived, train[:100]])
    assert_equal_but_for_signs_and_scales(found, by_the_formula(columns, known))


def test_a_training_row_does_not_know_a_pair_or_an_id_that_only_its_unit_has():
    columns = tastes()
    user, item = columns.values()
    units = np.where(user < 10, user, ITEMS * user + item + np.arange(700) % 2 * 10**6)
    train = fitted(data_of(columns, units=units), rank=TASTES)[1]
    known = [
        (user[row], pairs_in(user[units != own], item[units != own])) for row, own in enumerate(units[:100])
    ]
    assert_equal_but_for_signs_and_scales(train[:100], by_the_formula(columns, known))


def test_in_time_a_training_row_knows_the_pairs_before_its_cutoff():
    columns, times = tastes(), np.arange(700.0)
    user, item = columns.values()
    train = fitted(data_of(columns, "time", times=times, cutoffs=times - 40), rank=TASTES)[1]
    known = []
    for row in range(0, 700, 5):
        earlier = zip(user[: max(row - 40, 0)], item, strict=False)
        own = list(dict.fromkeys(pair for pair in earlier if pair[0] == user[row] and all(pair)))
        known.append((user[row], own[: len(own) // 2 * 2] if len(own) > 8 else own))
    assert_equal_but_for_signs_and_scales(train[::5], by_the_formula(columns, known))


def test_rare_ids_take_no_room_and_in_time_an_id_is_rare_until_it_has_the_rows(monkeypatch):
    monkeypatch.setattr(cooccurrence, "fewest_rows", lambda rows: 3)
    columns, times = tastes(), np.arange(700.0)
    user = columns["user"]
    user[::10] = USERS + np.arange(70)
    transforms, train = fitted(data := data_of(columns, "time", times=times), rank=TASTES)
    assert len(transforms.parts["cooccurrence"].tables[0].sums) == USERS
    unknown, *served = transforms.added_to(rows_of(np.r_[0, user], np.r_[0, user * 0])).derived[:, :2]
    np.testing.assert_array_equal((served == unknown).all(1), (user == 0) | (user >= USERS))
    is_early = np.array([(user[:row] == user[row]).sum() < 3 for row in range(len(data.train))])
    np.testing.assert_array_equal((train[:, :2] == unknown).all(1), is_early | (user == 0))


def test_the_rank_is_that_of_the_structure():
    assert {field.width for field in fitted(data_of(tastes()), rank=20)[0].schema.derived} == {TASTES + 1}


def test_pairs_in_which_one_column_follows_from_another_come_last():
    columns = tastes()
    user, item = columns.values()
    columns = {"row": np.arange(700), "postcode": user // 2, "shop": np.arange(700) % 4 + 1} | columns
    names = [field.name for field in fitted(data_of(columns), pairs=3)[0].schema.derived[::2]]
    assert names == ["vector of user by item", "vector of user by shop", "vector of item by shop"]
    with pytest.raises(UnsuitableModelError, match="two categorical columns"):
        fitted(data_of({"item": item}))


@pytest.mark.slow
def test_users_with_few_rows_each_are_found_in_a_long_log():
    random = np.random.default_rng(0)
    sizes = {"shop": 60, "user": 100_000, "item": 3000}
    data = data_of({name: random.integers(1, size, size=600_000) for name, size in sizes.items()})
    assert fitted(data, rank=1)[0].schema.derived[0].name == "vector of user by item"


def test_a_later_log_places_new_users_and_new_items_among_their_like():
    earlier = fitted(first := data_of(tastes()), rank=TASTES)[0]
    sizes = {name: words.size for name, words in first.schema.vocabularies.items()}
    new_user, new_item = sizes.values()
    # The new user meets only the new item, which old users of taste 1 meet too.
    later = data_of({"user": np.r_[1:USERS:TASTES, new_user], "item": np.full(21, new_item)})
    kept = {name: np.arange(size, dtype=np.int32) for name, size in sizes.items()}
    carried = earlier.renumbered(later.schema, Renumbering({k: np.r_[v, 0] for k, v in kept.items()}, kept))
    rows = rows_of(np.array([0, new_user, 3, 4, 5]), np.array([0, new_item, 3, 4, 5]))
    before, after = (one.added_to(rows).derived for one in (carried, fitted(later, carried)[0]))
    np.testing.assert_array_equal(before[0], before[1])
    np.testing.assert_array_equal(after[[0, 2, 4]], before[[0, 2, 4]])
    for start in (0, TASTES + 1):
        _, new, *old = (after - after[0])[:, start : start + TASTES]
        cosines = [new @ one / np.linalg.norm(new) / np.linalg.norm(one) for one in old]
        np.testing.assert_allclose(cosines, [0, 1, 0], atol=0.1)


def test_vectors_are_not_kept_for_every_row_of_a_long_log(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MOST_CELLS_IN_MEMORY", 1_000_000)
    random = np.random.default_rng(0)
    user = random.integers(1, 400, size=50_000)
    columns = {"user": user, "item": 20 * random.integers(10, size=len(user)) + user % 20}
    data = replace(data_of(columns), cache=tmp_path)
    transforms, given = fit_transforms([CooccurrenceConfig()], data)
    tracemalloc.start()
    rows = given().train
    in_memory = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    on_disk = sum(file.stat().st_size for file in tmp_path.rglob("*.*"))
    assert in_memory + on_disk < 4 * len(user) * transforms.width / 5
    np.testing.assert_array_equal(rows[np.array([7, 3])].derived, rows.derived[:8][[7, 3]])
