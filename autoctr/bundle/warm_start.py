"""The config of a run that warm-starts from a bundle, and the keys that it may not change."""

from collections.abc import Iterator, Sequence
from typing import Any

from autoctr.config.config import Config, build_config, changes_from
from autoctr.config.document import Section
from autoctr.config.joins import Join
from autoctr.config.reading import Reading
from autoctr.data.joins.plans import is_same_key
from autoctr.data.joins.table import JoinPlan
from autoctr.data.readers import names
from autoctr.errors import AutoCTRError, first_few
from autoctr.inputs import Inputs

_SOURCE_KEYS = ("path", "valid", "test", "joins", "simulated_rows", "fingerprint", "plan")
_UNUSED_WITH = {"valid": ("split", "valid_share", "test_share"), "test": ("test_share",)}
_FREE_DATA_KEYS = {
    *_SOURCE_KEYS,
    *Reading.model_fields,
    *_UNUSED_WITH["valid"],
    "seed",
    "find_copies",
    "min_count",
    "max_size",
    "model_age",
    "label_delay",
}


def inherited_config(earlier: Config, inputs: Inputs) -> Config:
    """The bundle's config, with its data files removed and the new run's arguments applied."""
    given = set(inputs.tables)
    for layer in inputs.overrides:
        given |= set(layer["data"]) if isinstance(layer.get("data"), Section) else set()
    dropped = {*_SOURCE_KEYS, *(key for name in given for key in _UNUSED_WITH.get(name, ()))}
    document = earlier.to_document()
    document["data"] = {key: value for key, value in document["data"].items() if key not in dropped}
    return build_config(document, inputs.overrides)


def with_stored_joins(given: Sequence[Join], stored: Sequence[JoinPlan]) -> tuple[Join, ...]:
    """The `given` joins, and then an entry without a path for each of the bundle's other tables."""
    others = list(stored)
    for join in given:
        if same := [plan for plan in others if is_same_key(join.key, plan.key)]:
            others.remove(same[0])
    return (*given, *(Join(key=one.key, table_key=one.table_key) for one in others))


def check_same_model(earlier: Config, config: Config, labels: Sequence[str]) -> None:
    """Refuse changes to the model or its columns. `labels` are the columns that the bundle predicts."""
    data = changes_from(earlier, earlier.model_copy(update={"data": config.data}))
    fixed = [key for key in data if key.split(".")[1] not in (*_FREE_DATA_KEYS, "label")]
    if config.data.labels and [names.find(one, labels) for one in config.data.labels] != list(labels):
        fixed.insert(0, "data.label")
    fixed += _fixed_model_changes(earlier, config, "")
    if fixed:
        raise AutoCTRError(
            "--from keeps the bundle's model and columns, but this run would change "
            f"{first_few(fixed, 3)}. Leave out the config and those keys, or train without --from."
        )


def _fixed_model_changes(earlier: Config, config: Config, prefix: str) -> Iterator[str]:
    if earlier.model.kind != config.model.kind:
        yield f"{prefix}model.kind"
    elif earlier.model.kind != "ensemble":
        changes: dict[str, Any] = changes_from(earlier, earlier.model_copy(update={"model": config.model}))
        free = earlier.model.warm_start_keys
        yield from (prefix + key for key in changes if key.split(".")[1] not in free)
    elif [weight for _, weight in earlier.members()] != [weight for _, weight in config.members()]:
        yield "model.members"
    else:
        for number, (old, new) in enumerate(zip(earlier.members(), config.members(), strict=True)):
            yield from _fixed_model_changes(old[0], new[0], f"model.members.{number}.")
