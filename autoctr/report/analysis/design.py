"""What a search's trials say of the six design questions, and which trials may be compared at all."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from autoctr.config.blocks.base import BlockConfig
from autoctr.config.blocks.basic import ConcatConfig
from autoctr.config.blocks.cross import CoupledConfig, CrossConfig, CrossStream
from autoctr.config.config import Config, build_config
from autoctr.config.train import Metric
from autoctr.errors import AutoCTRError
from autoctr.metrics.scores import score_of
from autoctr.space.choices import DESIGN_QUESTIONS
from autoctr.space.space import Params
from autoctr.study.storage.records import Entry, Outcome

Option = str | int
_KEYS = {"mask": {"mask", "keep"}, "expert count": {"experts"}, "loss weighting": {"loss"}}  # if not its name


class Evidence(NamedTuple):
    question: str
    tried: dict[Option, int]  # each option's comparable trials, which may be none
    mixed: int  # trials whose towers took different options, and which count for none of them
    twins: list[tuple[Option, Entry]]  # comparable trials that differ in nothing else
    within_family: list[tuple[Option, Entry]]  # the comparable trials of one family in which it varies


def comparable(entries: Sequence[Entry]) -> list[Entry]:
    """Those that trained to the end, on the commonest number of rows.

    A pruned trial's score is an early one, so it says how soon a design learns and not how well.
    """
    finished = [entry for entry in entries if entry.outcome is Outcome.FINISHED]
    rows = Counter(entry.setting("train", "sample_rows") for entry in finished)
    return [one for one in finished if one.setting("train", "sample_rows") == rows.most_common(1)[0][0]]


def evidence(trials: Sequence[tuple[Entry, Params]], metric: Metric) -> list[Evidence]:
    """For each of DESIGN_QUESTIONS, from trials that have a score."""
    trials = sorted(trials, key=lambda one: -score_of(one[0].valid, metric))
    described = [(_options_of(entry, params), entry) for entry, params in trials]
    counted = {one.key for one in comparable([entry for entry, _ in trials])}
    has_only_mlps = not any("depth" in options for options, _ in described)
    found = []
    for question in DESIGN_QUESTIONS:
        trait = "mlp depth" if question == "depth" and has_only_mlps else question
        made = [(options[trait], entry) for options, entry in described if trait in options]
        pure = [(min(options), entry) for options, entry in made if len(options) == 1]
        fair = [(option, entry) for option, entry in pure if entry.key in counted]
        tried = {option: sum(one == option for one, _ in fair) for option in sorted({one for one, _ in pure})}
        alike = _most_varied(
            fair, [json.dumps(_without(one.config, trait), sort_keys=True) for _, one in fair]
        )
        twins = sorted(dict(reversed(alike)).items())
        within_family = _most_varied(fair, [entry.family for _, entry in fair])
        found.append(Evidence(question, tried, len(made) - len(pure), twins, within_family))
    return found


def _most_varied(trials: list[tuple[Option, Entry]], keys: list[str]) -> list[tuple[Option, Entry]]:
    """Of the groups with equal keys, the first with the most options, if any has two."""
    groups = defaultdict[str, list[tuple[Option, Entry]]](list)
    for key, trial in zip(keys, trials, strict=True):
        groups[key].append(trial)
    group = max(groups.values(), key=lambda one: len(dict(one)), default=[])
    return group if len(dict(group)) > 1 else []


def _without(node: Any, trait: str) -> Any:
    """A config's document without this trait's keys, or the thread count, which differs among workers."""
    if isinstance(node, list):
        return [_without(item, trait) for item in node]
    if not isinstance(node, dict):
        return node
    keys = _KEYS.get(trait, {trait})
    if node.get("block") == "mlp":
        keys = {"depth"} if trait == "mlp depth" else set()
    return {key: _without(item, trait) for key, item in node.items() if key not in {*keys, "threads"}}


def _options_of(entry: Entry, params: Params) -> dict[str, set[Option]]:
    """Where the space fixes one tower's option and draws another's, the drawn one counts."""
    try:
        taken = traits(build_config(entry.config)) if entry.config else {}
    except AutoCTRError:  # it has a user's own block or learner, which is not registered here
        return {}
    drawn = [(name.rpartition(".")[2], value) for name, value in params.items()]
    return {
        trait: options & {value for key, value in drawn if key in _KEYS.get(trait, {trait})} or options
        for trait, options in taken.items()
    }


def traits(config: Config) -> dict[str, set[Option]]:
    """The options that the model takes. They are read from the config, so a space's names do not matter."""
    model = config.model
    if model.kind != "network":
        return {}
    blocks = [block for chain in model.towers.values() for block in _blocks(chain)]
    coupled = [block for block in blocks if isinstance(block, CoupledConfig)]
    crosses: list[CrossConfig | CrossStream] = [block for block in blocks if isinstance(block, CrossConfig)]
    crosses += [block.explicit for block in coupled if block.explicit.kind == "cross"]
    depths = [(block.block, block.depth) for block in blocks if hasattr(block, "depth")]
    found: dict[str, set[Option]] = {
        "crossing": {cross.crossing for cross in crosses},
        "mask": {cross.weight.mask for cross in crosses if cross.weight.kind == "half"},
        "fusion": {block.fusion for block in coupled if block.depth > 1 or block.fuse_last},
        "depth": {depth for block, depth in depths if block != "mlp"},
        "mlp depth": {depth for block, depth in depths if block == "mlp"},
        "expert count": {block.router.experts for block in coupled if block.router.kind == "broker"}
        or {cross.weight.experts for cross in crosses if cross.weight.kind == "mixture"},
        "loss weighting": {model.loss.kind},
    }
    return {name: options for name, options in found.items() if options}


def _blocks(chain: Sequence[BlockConfig]) -> Iterator[BlockConfig]:
    for block in chain:
        yield block
        for branch in block.branches if isinstance(block, ConcatConfig) else ():
            yield from _blocks(branch)
