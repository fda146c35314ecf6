"""Writing a bundle's serving folder."""

import json
from pathlib import Path
from typing import Any

from autoctr.bundle.bundle import Bundle, encoder_of, model_of
from autoctr.config.config import Config
from autoctr.data.schema import Schema
from autoctr.errors import AutoCTRError
from autoctr.learners.base import Model
from autoctr.learners.ensemble import EnsembleModel
from autoctr.learners.neural.model import NetworkModel
from autoctr.learners.with_statistics import WithStatistics
from autoctr.outputs import EXPORT, replacing_folder
from autoctr.serving.check import largest_difference
from autoctr.serving.encoders import write_encoders
from autoctr.serving.graph import Graph
from autoctr.serving.network import add_network
from autoctr.serving.scorer import FORMAT_VERSION, MANIFEST
from autoctr.serving.statistics import look_up_statistics

_BEYOND_ROUNDING = 1e-3


def export_bundle(bundle: Bundle, folder: Path) -> float:
    """Returns the largest difference in probability that the check found."""
    schema, model = encoder_of(bundle).schema, model_of(bundle)
    with replacing_folder(folder, EXPORT) as partial:
        if isinstance(model, EnsembleModel):
            listed = zip(model.members, bundle.config.members(), strict=True)
            members = [
                {"weight": weight / sum(model.weights)} | _write(one, config, schema, partial / f"model-{n}")
                for n, (one, (config, weight)) in enumerate(listed)
            ]
        else:
            members = [{"weight": 1.0} | _write(model, bundle.config, schema, partial / "model")]
        difference = largest_difference(partial, members, model, schema)
        if not difference < _BEYOND_ROUNDING:
            raise AutoCTRError(
                f"The exported model's probabilities differ from the bundle's by up to {difference:.2g}, so "
                "nothing was written. In evaluation mode, a block of your own must give each row one fixed "
                "score, whatever else is in the batch."
            )
        # Programs written for version 1 refuse a later one, so it is used only where they would go wrong.
        version = FORMAT_VERSION if schema.vectors or schema.has_entry_weights else 1
        manifest = {"version": version, "members": members} | write_encoders(encoder_of(bundle), partial)
        manifest["files"] = sorted(path.name for path in partial.iterdir())
        (partial / MANIFEST).write_text(json.dumps(manifest, indent=2, ensure_ascii=False), encoding="utf-8")
    return difference


def _write(model: Model, config: Config, schema: Schema, stem: Path) -> dict[str, Any]:
    graph, statistics, correction = Graph(schema), None, model.correction
    files = {"graph": stem.with_suffix(".onnx")}
    if isinstance(model, WithStatistics):
        statistics, model = look_up_statistics(graph, model.table), model.inner
    if config.model.kind != "network":  # only trees load XGBoost
        from autoctr.learners.trees.boosting import TreeModel
        from autoctr.serving.booster import final_booster
        from autoctr.serving.trees import add_tree_features

        assert isinstance(model, TreeModel)
        add_tree_features(graph, model, statistics)
        files["trees"] = stem.with_suffix(".ubj")
        files["trees"].write_bytes(final_booster(model, correction))
    else:
        assert isinstance(model, NetworkModel)
        add_network(graph, model.network, schema, config.model.features, statistics, correction)
    graph.save(files["graph"])
    return {key: path.name for key, path in files.items()}
