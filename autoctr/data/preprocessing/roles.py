"""The names in the config, matched to the columns that the data really has."""

from autoctr.config.data import Column, DataConfig, History
from autoctr.data.readers import names
from autoctr.data.readers.source import Source
from autoctr.errors import AutoCTRError, suggest


def _default_label(source: Source) -> tuple[str, str]:
    if label := source.parts[0].label:
        return label, "it comes first in files of this form"
    obvious = [column for column in source.columns if names.untyped(column).casefold() in names.LABEL_NAMES]
    if len(obvious) == 1:
        return obvious[0], "of its name"
    problem = (
        "several columns that could be the label" if obvious else "no column with an obvious name for a label"
    )
    raise AutoCTRError(
        f"{source.name} has {problem}. Name it with --label or data.label. "
        + suggest("", obvious or source.columns)
    )


def resolve_names(config: DataConfig, source: Source) -> tuple[DataConfig, list[str]]:
    """The config with a label and with every column spelt as in the source, and notes on what was assumed."""

    def own(name: str, key: str) -> str:
        return names.require(name, source.columns, f"data.{key}", source.name)

    notes = []
    if config.label is None:
        label, why = _default_label(source)
        notes.append(f"'{label}' is taken as the label because {why}.")
        config = config.model_copy(update={"label": label})
    else:
        config = _with_labels_spelt(config, {name: own(name, "label") for name in config.labels})
    columns: dict[str, Column] = {}
    for name, column in config.columns.items():
        target = column.target and own(column.target, f"columns.{name}.target")
        columns[own(name, "columns")] = column.model_copy(update={"target": target})
    histories: dict[str, History] = {
        name: history.model_copy(
            update={key: own(getattr(history, key), f"histories.{name}.{key}") for key in ("user", "item")}
        )
        for name, history in config.histories.items()
    }
    singles = {
        key: own(name, key)
        for key in ("weight", "impressions", "group", "time", "position", "request")
        if (name := getattr(config, key))
    }
    ignore = tuple(own(name, "ignore") for name in config.ignore)
    weight = source.parts[0].weight
    if weight and not config.weight and weight not in (*ignore, *columns):
        singles["weight"] = weight
        notes.append(f"'{weight}' is taken as the rows' weight, as in all files of this form.")
    config = config.model_copy(
        update={"columns": columns, "histories": histories, "ignore": ignore, **singles}
    )
    _check_roles(config, source.columns)
    return config, notes


def _with_labels_spelt(config: DataConfig, spelt: dict[str, str]) -> DataConfig:
    labels, weights = tuple(spelt.values()), config.metric_weights
    if len(set(labels)) < len(labels):
        raise AutoCTRError(f"The labels {', '.join(spelt)} name one column twice. Give each once.")
    if isinstance(weights, dict):
        weights = {spelt[name]: weight for name, weight in weights.items()}
    outcomes = {
        spelt[name]: one.model_copy(update={"follows": one.follows and spelt[one.follows]})
        for name, one in config.outcomes.items()
    }
    label = labels if labels[1:] else labels[0]
    return config.model_copy(update={"label": label, "outcomes": outcomes, "metric_weights": weights})


def history_targets(config: DataConfig) -> list[str]:
    given = [column.target for column in config.columns.values() if column.target]
    return [*given, *(history.item for history in config.histories.values())]


def open_columns(config: DataConfig, columns: list[str]) -> list[str]:
    """Those that are no label, weight, count of impressions or position, nor the values of a history."""
    taken = (*config.labels, config.weight, config.impressions, config.position, *history_targets(config))
    return [name for name in columns if name not in taken]


def _check_roles(config: DataConfig, columns: list[str]) -> None:
    users = [history.user for history in config.histories.values()]
    targets = history_targets(config)
    other_roles = (
        config.weight,
        config.impressions,
        config.group,
        config.time,
        config.request,
        *config.columns,
        *config.ignore,
        *users,
        *targets,
    )
    if config.position and config.position in (*config.labels, *other_roles):
        raise AutoCTRError(f"'{config.position}' is the position, so no other key under data may name it.")
    for label in config.labels:
        if label in other_roles:
            raise AutoCTRError(f"'{label}' is the label, so no other key under data may name it.")
    if config.weight in (*config.columns, *targets):
        raise AutoCTRError(f"'{config.weight}' is the weight, so it cannot be a feature too.")
    if config.impressions and config.impressions in (config.weight, *config.columns, *targets):
        raise AutoCTRError(f"'{config.impressions}' counts the impressions, so it can have no other job.")
    for name in config.columns:
        if name in config.ignore:
            raise AutoCTRError(f"'{name}' is under both data.columns and data.ignore. Remove one of them.")
    for target in targets:
        if (
            target in config.ignore
            or config.columns.get(target, Column(kind="categorical")).kind != "categorical"
        ):
            raise AutoCTRError(
                f"A history lists values of '{target}', so that must be a categorical feature."
            )
    for name in (*config.crosses, *config.histories):
        if name in columns or (name in config.crosses and name in config.histories):
            raise AutoCTRError(f"The name '{name}' is taken. Give the cross or history another one.")


def columns_to_read(config: DataConfig, source: Source) -> list[str]:
    """All columns but the ignored ones that have no other role, such as group or time."""
    needed = {
        config.weight,
        config.impressions,
        config.group,
        config.time,
        config.request,
        *(history.user for history in config.histories.values()),
    }
    needed |= {names.find(part, source.columns) for parts in config.crosses.values() for part in parts}
    return [column for column in source.columns if column not in config.ignore or column in needed]
