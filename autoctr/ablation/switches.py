"""The switches that suit a config, found from the parts that it has."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

from autoctr.config.blocks.base import BLOCK_CONFIGS
from autoctr.config.blocks.cross import HalfWeight
from autoctr.config.config import Config, build_config
from autoctr.config.document import merge, nest
from autoctr.config.model import GBDTConfig
from autoctr.config.transforms import TRANSFORM_CONFIGS
from autoctr.errors import AutoCTRError

Document = dict[str, Any]
Switches = Iterator[tuple[str, Document]]

_TOWER_LOSSES = {
    "adaptive": "Tri-BCE",
    "distill": "distillation",
    "fixed": "the towers' own losses",
    "self_ensemble": "the self-ensemble loss",
}
_TOWER_NAMES = {"lcn": "LCN", "ecn": "ECN"}
_MASKS = {
    "self": "Self-Mask",
    "self_no_norm": "without LayerNorm",
    "none": "no mask",
    "bernoulli": "Bernoulli mask",
    "top_k": "top-k mask",
}
_TURNED_OFF = {"batch_norm": False, "layer_norm": False, "hidden_gate": False, "dropout": 0.0}


def suggested_switches(config: Config) -> dict[str, Config]:
    """The switches by name. In a series, such as the number of experts, one of them equals `config`."""
    document = config.to_document()
    by_kind = {"network": _of_network, "ensemble": _of_ensemble, "gbdt": _of_trees, "gbdt_lr": _of_trees}
    rules = by_kind.get(config.model.kind, lambda _: iter(()))
    found = {}
    for name, changed in (*rules(document), *_of_transforms(document)):
        with suppress(AutoCTRError):  # the rest of the config depends on this part
            found[name] = build_config(changed)
    return found


def _with(document: Document, changes: Document) -> Document:
    for key, value in changes.items():
        document = merge(document, nest(key, value, ""))
    return document


def _kind(value: Any) -> str:
    return value["kind"] if isinstance(value, dict) else value


def _chain(steps: Any) -> list[Document]:
    return steps if isinstance(steps, list) else [steps]


def _blocks(value: Any) -> Iterator[Document]:
    if isinstance(value, dict) and isinstance(value.get("block"), str):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _blocks(inner)


def _edited(document: Document, chosen: Callable[[Document], bool], changes: Document) -> Document:
    document = deepcopy(document)
    for block in filter(chosen, list(_blocks(document["model"]["towers"]))):
        block |= _with(block, changes)
    return document


def _named(name: str) -> Callable[[Document], bool]:
    return lambda block: block["block"] == name


def _is_half(block: Document) -> bool:
    return block["block"] == "cross" and _kind(block["weight"]) == "half"


def _of_network(document: Document) -> Switches:
    model = document["model"]
    if (loss := _kind(model["loss"])) != "none":
        yield f"without {_TOWER_LOSSES[loss]}", _with(document, {"model.loss": "none"})
    rules = (_of_towers, _of_steps, _of_masks, _of_crosses, _of_coupling, _of_layers, _of_extras)
    found = [switch for rule in rules for switch in rule(document)]
    yield from found
    if not found:  # a model of one part
        yield from _of_l2(document)


def _of_l2(document: Document) -> Switches:
    train = document["train"]
    if "embedding_l2" in train:
        weights = {"train.embedding_l2": train["embedding_l2"]}
    else:
        weights = {f"train.optimizer.{key}": train["optimizer"][key] for key in ("l2", "occurrence_l2")}
    if any(weights.values()):
        for name, factor in (("without L2", 0), ("ten times the L2", 10)):
            yield name, _with(document, {key: factor * weight for key, weight in weights.items()})


def _of_towers(document: Document) -> Switches:
    towers = document["model"]["towers"]
    for name in towers if len(towers) > 1 else ():
        kept = {other: chain for other, chain in towers.items() if other != name}
        if len(kept) == 1:
            (other,) = kept
            yield f"{_TOWER_NAMES.get(other, other)} only", _with_towers(document, kept)
        else:
            yield f"without the {name} tower", _with_towers(document, kept)


def _with_towers(document: Document, towers: Document) -> Document:
    """Keep only these towers, and remove the settings that then have no effect."""
    model = document["model"] | {"towers": towers}
    if len(towers) == 1:
        model |= {"head": "sum", "loss": model["loss"] if _kind(model["loss"]) == "self_ensemble" else "none"}
    if not any(BLOCK_CONFIGS[_chain(chain)[0]["block"]].reads_input for chain in towers.values()):
        model |= {"embedding": None, "pretrain": None, "contrastive": None}
    return document | {"model": model}


def _of_steps(document: Document) -> Switches:
    """Remove each kind of block in turn, unless that would leave a tower empty."""
    towers = document["model"]["towers"]
    for name in dict.fromkeys(block["block"] for block in _blocks(towers)):
        shorter = {tower: _without(_chain(chain), name) for tower, chain in towers.items()}
        if name not in ("concat", "identity", "own_embedding") and all(shorter.values()):
            yield f"without {name}", _with_towers(document, shorter)


def _without(chain: list[Document], name: str) -> list[Document]:
    steps: list[Document] = []
    for step in chain:
        if step["block"] == "concat":
            branches = list(filter(None, (_without(_chain(branch), name) for branch in step["branches"])))
            steps += [step | {"branches": branches}] if len(branches) > 1 else next(iter(branches), [])
        elif step["block"] != name:
            steps.append(step)
    return steps


def _of_masks(document: Document) -> Switches:
    masks = {block["weight"]["mask"] for block in filter(_is_half, _blocks(document["model"]["towers"]))}
    for mask, name in _MASKS.items():
        if masks - {mask}:
            idle = {} if mask in ("bernoulli", "top_k") else {"weight.keep": HalfWeight().keep}
            yield name, _edited(document, _is_half, {"weight.mask": mask} | idle)


def _of_crosses(document: Document) -> Switches:
    is_cross = _named("cross")
    blocks = list(filter(is_cross, _blocks(document["model"]["towers"])))
    if len(crossings := {block["crossing"] for block in blocks}) == 1:
        other = "linear" if "exponential" in crossings else "exponential"
        yield f"{other} crossing", _edited(document, is_cross, {"crossing": other})
    if (weights := {_kind(block["weight"]) for block in blocks}) and "half" not in weights:
        other = "low_rank" if weights == {"full"} else "full"
        yield f"{other} cross weights", _edited(document, is_cross, {"weight": other})


def _of_coupling(document: Document) -> Switches:
    is_coupled = _named("coupled")
    block = next(filter(is_coupled, _blocks(document["model"]["towers"])), None)
    if block is None:
        return
    router = _kind(block["router"])
    names = {"route_input": "the input's regulation", "route_layers": "regulation between layers"}
    if router == "broker":
        names = {"route_input": "the embedding Broker", "route_layers": "the feature Brokers"}
    routed = [key for key in names if block[key] and (key == "route_input" or block["depth"] > 1)]
    for key in routed if router != "none" else ():
        unrouted = {"router": "none", "route_input": True, "route_layers": True}
        yield f"without {names[key]}", _edited(document, is_coupled, {key: False} if routed[1:] else unrouted)
    fusions = ["concat", "add", "hadamard", *(["attention"] if router != "broker" else [])]
    for fusion in fusions if block["depth"] > 1 or block["fuse_last"] else ():
        yield f"{fusion} fusion", _edited(document, is_coupled, {"fusion": fusion})
    for experts in range(2, 6) if router == "broker" else ():
        yield f"{experts} experts", _edited(document, is_coupled, {"router.experts": experts})


def _of_layers(document: Document) -> Switches:
    """Depth and regularisers. DCNv3's and the coupled blocks get their papers' switches instead."""
    for block in _blocks(document["model"]["towers"]):
        name = block["block"]
        if _is_half(block) or name == "coupled":
            continue
        if block.get("depth", 1) != 1:
            yield f"{name} of depth 1", _edited(document, _named(name), {"depth": 1})
        for key, off in _TURNED_OFF.items():
            if block.get(key):
                yield f"{name} without {key}", _edited(document, _named(name), {key: off})


def _of_extras(document: Document) -> Switches:
    model, train = document["model"], document["train"]
    if _kind(model["head"]) in ("bilinear", "learned_sum"):
        yield "plain sum head", _with(document, {"model.head": "sum"})
    for key, what in (("history", "histories"), ("pooling", "lists")):
        if model["embedding"] and _kind(model["embedding"][key]) != "mean":
            yield f"mean pooling of {what}", _with(document, {f"model.embedding.{key}": "mean"})
    for key, what in (("contrastive", "the contrastive loss"), ("pretrain", "pretraining")):
        if model[key]:
            yield f"without {what}", _with(document, {f"model.{key}": None})
    if train.get("average"):  # AdaGrad has neither key
        yield "without averaging", _with(document, {"train.average": 0})
    if train.get("cowclip"):
        yield "without CowClip", _with(document, {"train.cowclip": None})


def _of_trees(document: Document) -> Switches:
    model = document["model"]
    if model["kind"] == "gbdt_lr":
        plain = {key: value for key, value in model.items() if key in GBDTConfig.model_fields}
        yield "without the regression", document | {"model": plain | {"kind": "gbdt"}}
    if model["max_depth"] > 1:
        yield "no interactions (depth 1)", _with(document, {"model.max_depth": 1})
    for key, what in (("row_share", "row"), ("column_share", "column")):
        if model[key] < 1:
            yield f"without {what} sampling", _with(document, {f"model.{key}": 1})
    if model["statistics"] and model["raw_ids"]:
        kept = {key: value for key, value in model.items() if key not in ("min_count", "max_categories")}
        yield "without raw ids", document | {"model": kept | {"raw_ids": False}}


def _of_transforms(document: Document) -> Switches:
    model = document["model"]
    for name in TRANSFORM_CONFIGS:
        if name != "statistics" and model.get(name) is not None:
            yield f"without {name}", _with(document, {f"model.{name}": None})
    if statistics := model.get("statistics"):
        ids = {"model.raw_ids": True} if "raw_ids" in model else {}
        yield "without click statistics", _with(document, {"model.statistics": None} | ids)
        if statistics["pairs"]:
            yield "without statistics of pairs", _with(document, {"model.statistics.pairs": 0})


def _of_ensemble(document: Document) -> Switches:
    members = document["model"]["members"]
    for number, member in enumerate(members):
        kept = members[:number] + members[number + 1 :]
        alone = {key: kept[0][key] for key in ("model", "train")}
        changed = _with(document, {"model.members": kept}) if kept[1:] else document | alone
        yield f"without member {number} ({member['model']['kind']})", changed
