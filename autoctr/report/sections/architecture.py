"""The Model section: the winner's config, the commands that train it again, and its architecture."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from autoctr.config.blocks.base import BlockConfig
from autoctr.config.blocks.basic import ConcatConfig
from autoctr.config.blocks.cross import CoupledConfig
from autoctr.config.config import Config, build_config
from autoctr.config.model import NetworkConfig, TreesConfig
from autoctr.config.outcomes import OutcomesConfig
from autoctr.config.transforms import TRANSFORM_CONFIGS
from autoctr.data.summary import DatasetSummary
from autoctr.errors import AutoCTRError
from autoctr.report.analysis.hyperparameters import value_text
from autoctr.report.page.parts import (
    Box,
    Branches,
    Code,
    Diagram,
    Flow,
    Notice,
    PagePart,
    PageSection,
    counted,
)
from autoctr.report.study_results import StudyResults
from autoctr.study.storage.records import BestModel, Entry

_HEADS = {
    "sum": "sum of the towers' logits",
    "learned_sum": "learned sum of the towers' logits",
    "mean_logit": "mean of the towers' logits",
    "mean_probability": "mean of the towers' probabilities",
    "bilinear": "bilinear product of the two towers",
}
_OUTPUT = Box("click probability", role="data")


def model(study: StudyResults, data: DatasetSummary | None) -> PageSection:
    kinds = Counter(column.kind for column in data.columns) if data else Counter[str]()
    columns = ", ".join(
        f"{n} {kind}" for kind, n in kinds.items() if kind not in ("label", "weight", "ignored")
    )
    source = Box("columns", columns, "data")
    parts: list[PagePart] = [_blend(study, source)] if study.is_blend else []
    parts += [_diagram(run, source, is_folded=study.is_blend) for run, _ in study.members]
    return PageSection("Model", f"The {study.subject}, block by block", [*parts, *_retraining(study)])


def _retraining(study: StudyResults) -> list[PagePart]:
    subject: BestModel | Entry = study.winner or study.members[0][0]
    try:
        config = build_config(subject.config) if subject.config else None
    except AutoCTRError:
        config = None
    if config is None:
        return [Notice(f"The {study.subject}'s config is left out: it needs your own code. Use --import.")]
    export = ["autoctr", "export", str(study.path.absolute()), "-o", "best.yaml"]
    export += ["--trial", str(subject.trial)] if isinstance(subject, Entry) else []
    train, caption = "autoctr train best.yaml -o model", "The first command writes the config below."
    if config.data.path is None:
        caption += (
            " Unless the log was simulated, add --data FILE to the second: the search was given no file."
        )
    return [
        Code("Train it again", f"{shlex.join(export)}\n{train}", caption),
        Code(f"The {study.subject}'s config, best.yaml", config.to_yaml(), is_folded=True),
    ]


def _blend(study: StudyResults, source: Box) -> Diagram:
    members = [
        (f"weight {share:.0%}", [Box(run.label, "" if run.trial is None else run.name)])
        for run, share in study.members
    ]
    flow: Flow = [source, Branches(members), Box("blend", "weighted mean of the logits", "join"), _OUTPUT]
    assert study.winner
    return Diagram("The blend", flow, f"The winner is {study.winner.description}.")


def _diagram(entry: Entry, source: Box, *, is_folded: bool) -> PagePart:
    title = entry.title[0].upper() + entry.title[1:]
    try:
        config = build_config(entry.config or {})
    except AutoCTRError as error:
        return Notice(f"{title} has no diagram. {error}")
    own = config.model
    assert own.kind != "ensemble"
    flow: list[Box | Branches] = [source, *(Box(one.name, one.explain()) for one in own.transforms)]
    if isinstance(own, NetworkConfig):
        flow += _network(own)
    else:
        flow += (
            _trees(own)
            if isinstance(own, TreesConfig)
            else [Box(own.kind, _details(own, *TRANSFORM_CONFIGS))]
        )
    if labels := config.data.labels[1:] and config.data.labels:
        outcomes = own.outcomes if isinstance(own, NetworkConfig) else None
        flow.append(_sharing(outcomes or OutcomesConfig(), is_shared=not config.has_model_per_label))
    if config.data.position:
        flow.append(Box("position", f"an effect of '{config.data.position}', added to the logit", "join"))
    output = Box("probabilities", ", ".join(labels), "data") if labels else _OUTPUT
    return Diagram(title, [*flow, output], _training(config), is_folded)


def _sharing(outcomes: OutcomesConfig, *, is_shared: bool) -> Box:
    if not is_shared:
        return Box("for each label", "a model of its own, as above", "join")
    details = [_details(outcomes.sharing), f"{outcomes.weighting.kind} loss weights"]
    tower = _chain(outcomes.tower or ())
    return Box(outcomes.describe(), " · ".join(filter(None, details)), "join", inside=tower)


def _details(settings: BaseModel | Mapping[str, Any], *skipped: str) -> str:
    """Describe settings, as in "weight low_rank (rank 8) · depth 2". Options that are off are left out."""
    words = []
    for key, value in (settings.model_dump() if isinstance(settings, BaseModel) else settings).items():
        if key in ("block", "kind", *skipped) or not value:
            continue
        name = key.replace("_", " ")
        if isinstance(value, Mapping):
            inner = _details(value)
            words.append(f"{name} {value.get('kind', '')}{f' ({inner})' if inner else ''}")
        elif isinstance(value, list | tuple):
            words.append(f"{name} {', '.join(map(value_text, value))}")
        else:
            words.append(name if value is True else f"{name} {value_text(value)}")
    return " · ".join(words)


def _trees(trees: TreesConfig) -> Flow:
    keys = {"rounds", "max_depth", "learning_rate", "min_child_weight", "l2", "column_share", "raw_ids"}
    flow = [Box("boosted trees", _details(trees.model_dump(include=keys)).replace("rounds", "max rounds"))]
    if trees.kind == "gbdt_lr":
        flow.append(Box("logistic regression", "on the leaves that a row reaches", "join"))
    return flow


def _network(network: NetworkConfig) -> Flow:
    flow: list[Box | Branches] = []
    if embedding := network.embedding:
        history = "" if embedding.history.kind == "mean" else f" · histories by {embedding.history.kind}"
        flow.append(Box("embedding", f"{counted(embedding.dim, 'number')} for each field{history}"))
    if len(network.towers) == 1:
        return [*flow, *_chain(*network.towers.values())]
    towers = Branches([(name, _chain(chain)) for name, chain in network.towers.items()])
    loss = "" if network.loss.kind == "none" else f" · {_details({'tower_loss': network.loss.model_dump()})}"
    return [*flow, towers, Box("head", _HEADS[network.head.kind] + loss, "join")]


def _chain(chain: Sequence[BlockConfig]) -> Flow:
    flow: list[Box | Branches] = []
    for block in chain:
        if isinstance(block, ConcatConfig):
            flow += [Branches([("", _chain(one)) for one in block.branches]), Box("concat", role="join")]
        elif isinstance(block, CoupledConfig):
            flow += _coupled(block)
        else:
            own_table = [] if block.reads_input else ["reads its own table"]
            flow.append(Box(block.block, " · ".join(filter(None, [*own_table, _details(block)]))))
    return flow


def _coupled(block: CoupledConfig) -> Flow:
    router = [] if block.router.kind == "none" else [Box(block.router.kind, _details(block.router), "join")]
    implicit = Box("dense", _details(block.model_dump(include={"batch_norm", "dropout"})))
    streams = Branches(
        [("explicit", [Box(block.explicit.kind, _details(block.explicit))]), ("implicit", [implicit])]
    )
    between = [Box("fusion", block.fusion, "join"), *router * block.route_layers] if block.depth > 1 else []
    last = "; the last layer ends at the two streams" + ", and their fusion" * block.fuse_last
    layers = Box("coupled", counted(block.depth, "layer") + last, inside=[streams, *between])
    return [*router * block.route_input, layers]


def _training(config: Config) -> str:
    keys = {
        "sample_rows",
        "learning_rate",
        "batch_size",
        "embedding_l2",
        "anneal_epochs",
    } & config.training_keys
    keys |= {"optimizer"} if config.train.optimizer.kind != "adam" else set()
    details = _details(config.train.model_dump(include=keys))
    return f"Training: {details}." if details else ""
