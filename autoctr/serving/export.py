"""Writing a bundle's serving folder."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from autoctr.bundle.bundle import Bundle, for_scoring, model_of
from autoctr.config.config import Config
from autoctr.config.embedding import FeaturesConfig
from autoctr.data.schema import Schema
from autoctr.data.selection import FieldSelection
from autoctr.errors import AutoCTRError
from autoctr.features.graph import INT64, Graph, Value
from autoctr.features.transform import Transforms
from autoctr.learners.base import Model
from autoctr.learners.calibration import Calibrator
from autoctr.learners.ensemble import members_of
from autoctr.learners.per_label import PerLabelModel
from autoctr.learners.registry import learner_for
from autoctr.learners.rules.rules import Rules
from autoctr.nn.network import Network
from autoctr.outputs import EXPORT, replacing_folder
from autoctr.serving.check import largest_difference, position_changes
from autoctr.serving.encoders import write_encoders, write_profile
from autoctr.serving.golden import write_golden
from autoctr.serving.network import add_network
from autoctr.serving.rules import add_rules
from autoctr.serving.runtime import ExportedModel
from autoctr.serving.scorer import FORMAT_VERSION

_MAX_DIFFERENCE = 1e-3


def export_bundle(bundle: Bundle, folder: Path) -> float:
    """Write the export, and return its largest difference from the bundle's probabilities."""
    encoder, model = for_scoring(bundle)
    schema = encoder.schema
    with replacing_folder(folder, EXPORT) as partial:
        listed = list(_single_models(bundle.config, model_of(bundle)))
        stems = [f"model-{number}" for number in range(len(listed))] if len(listed) > 1 else ["model"]
        members = [
            entry | _Exporter(schema, partial / stem).write(config, member, calibrator)
            for stem, (config, member, calibrator, entry) in zip(stems, listed, strict=True)
        ]
        changes = position_changes(model, schema)
        exported = ExportedModel(partial, members, labels=len(schema.labels), position_changes=changes)
        difference = largest_difference(exported, model, schema)
        if not difference < _MAX_DIFFERENCE:
            raise AutoCTRError(
                f"The exported model's probabilities differ from the bundle's by up to {difference:.2g}, so "
                "nothing was written. In evaluation mode, a block of your own must give each row one fixed "
                "score, whatever else is in the batch."
            )
        manifest = {"version": FORMAT_VERSION, "members": members} | write_encoders(encoder, partial)
        manifest |= {"labels": bundle.labels} if schema.labels else {}
        if position := encoder.plan.position:
            manifest |= {"position": position.model_dump(), "position_changes": changes}
        manifest |= write_profile(bundle.provenance.columns, partial) if bundle.provenance else {}
        manifest |= write_golden(encoder, exported, partial)
        manifest["files"] = sorted(path.name for path in partial.iterdir())
        (partial / EXPORT.manifest).write_text(
            json.dumps(manifest, indent=2, ensure_ascii=False), encoding="utf-8"
        )
    return difference


def _single_models(whole: Config, model: Model) -> Iterator[tuple[Config, Model, Calibrator, dict[str, Any]]]:
    """Each with the start of its entry in `serving.json`."""
    for config, member, weight, calibrator in members_of(whole, model):
        if not isinstance(member, PerLabelModel):
            yield config, member, calibrator, {"weight": weight}
            continue
        for label, own in enumerate(member.models):
            yield config.for_one_label(), own, calibrator.for_label(label), {"weight": weight, "label": label}


class _Exporter:
    """Writes the files of one model. Its learner's `export` calls the `add_` methods."""

    def __init__(self, schema: Schema, stem: Path) -> None:
        self.schema, self.stem, self.graph = schema, stem, Graph(schema)
        self.files = {"graph": stem.with_suffix(".onnx")}
        self.derived: Value | None = None

    def write(self, config: Config, model: Model, calibrator: Calibrator) -> dict[str, Any]:
        self.calibrator = calibrator
        learner_for(config).export(model, self)
        self.graph.save(self.files["graph"])
        return {key: path.name for key, path in self.files.items()}

    def add_rules(self, rules: Rules) -> None:
        rules = rules.only(self.schema.field_names)  # the inputs lack the columns that no member reads
        add_rules(self.graph, rules)
        self.schema = rules.schema

    def add_transforms(self, transforms: Transforms) -> None:
        if transforms.selection:
            self.graph.narrow(selection := FieldSelection(self.schema, transforms.selection.names))
            self.schema = selection.schema
        graph, parts = self.graph, transforms.parts
        if transforms.of_numbers:
            self.derived = graph.join([parts[name].export(graph) for name in transforms.of_numbers])
        if transforms.of_ids:
            own = [graph.ids] if self.schema.categorical else []
            graph.ids = graph.join([*own, *(parts[name].export(graph) for name in transforms.of_ids)], INT64)
            self.schema = transforms.schema

    def add_network(self, network: Network, features: FeaturesConfig) -> None:
        add_network(self.graph, network, self.schema, features, self.derived, self.calibrator)

    def add_trees(self, model: Any) -> None:
        from autoctr.serving.booster import final_booster  # only trees load XGBoost
        from autoctr.serving.trees import add_tree_features

        add_tree_features(self.graph, model, self.derived, self.calibrator)
        self.files["trees"] = self.stem.with_suffix(".ubj")
        self.files["trees"].write_bytes(final_booster(model, self.calibrator))
