"""Turning the `--switch` options into the configs that will be trained."""

from collections.abc import Callable, Mapping, Sequence

from autoctr.ablation.switches import suggested_switches
from autoctr.config.config import Config, changes_from
from autoctr.config.document import Section, nest, parse_assignment, parse_yaml
from autoctr.errors import AutoCTRError, suggest

_SECTIONS = ("data", "model", "train")
_FEATURE_KEYS = (
    "ignore",
    "columns",
    "crosses",
    "histories",
    "min_count",
    "max_size",
    "negative_rate",
    "offset",
    "offset_scale",
    "monotone",
)
_FORMS = "KEY=VALUE, or 'NAME={KEY: VALUE, ...}' with keys such as model.embedding.dim"

Load = Callable[[Sequence[Section]], Config]  # loads the config with further overrides


def choose_switches(load: Load, asked: Sequence[str]) -> dict[str, Config]:
    """Each of `asked` names a suggested switch or defines a new one. By default all suggested ones run."""
    reference = load([])
    suggested = suggested_switches(reference)
    if not asked and not suggested:
        raise AutoCTRError(f"This config has no part to switch off. Give --switch {_FORMS}.")
    chosen = {} if asked else suggested
    for text in asked:
        if "=" in text:
            name, layers = _parse(text)
            config = _still_ignoring(load(layers), reference)
            _check(name, config, reference)
        elif text in suggested:
            name, config = text, suggested[text]
        else:
            raise AutoCTRError(
                f"--switch {text}: this config has no such switch. {suggest(text, suggested)} "
                f"One of your own is {_FORMS}."
            )
        if name in chosen:
            raise AutoCTRError(f"Two switches are called '{name}'. Rename or remove one.")
        chosen[name] = config
    return chosen


def _parse(text: str) -> tuple[str, list[Section]]:
    name, _, rest = (part.strip() for part in text.partition("="))
    origin = f"--switch {text}"
    if name.partition(".")[0] in _SECTIONS:
        return text, [parse_assignment(text, "--switch")]
    changes = parse_yaml(rest, lambda _: origin)
    if not name or not isinstance(changes, Mapping):
        raise AutoCTRError(f"{origin}: expected {_FORMS}.")
    return name, [nest(key, value, origin) for key, value in changes.items()]


def _still_ignoring(config: Config, reference: Config) -> Config:
    """A switch that leaves out more columns must not bring back the others, which may be leaks."""
    before, after = reference.data.ignore, config.data.ignore
    if set(after) <= set(before):  # this can only be meant to bring columns back
        return config
    ignore = tuple(dict.fromkeys([*before, *after]))
    return config.model_copy(update={"data": config.data.model_copy(update={"ignore": ignore})})


def _check(name: str, config: Config, reference: Config) -> None:
    if config == reference:
        raise AutoCTRError(f"The switch '{name}' changes nothing: the config has those values already.")
    for key in changes_from(reference, config):
        section, first, *_ = *key.split("."), ""
        if section == "data" and first not in _FEATURE_KEYS:
            raise AutoCTRError(
                f"The switch '{name}' changes {key}, but all models must be compared on the same rows. Under "
                f"data it may change {', '.join(_FEATURE_KEYS)}."
            )
        if key == "train.seed":
            raise AutoCTRError(f"The switch '{name}' changes {key}, which pairs the runs. Use --seed.")
