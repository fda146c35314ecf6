"""A scikit-learn classifier over `train`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from autoctr.api.train import train
from autoctr.api.training_callbacks import ValidationEvent
from autoctr.config.reading import Reading
from autoctr.config.train import Device
from autoctr.data.readers.frames import as_arrow
from autoctr.errors import AutoCTRError
from autoctr.inputs import config_from, gather_inputs

# The `data` keys that X and y stand in for.
_REPLACED_KEYS = {
    *("path", "valid", "test", "simulated_rows", "fingerprint", "plan"),
    *("label", "positive", "negative", "positive_from", "negative_up_to", "outcomes", "metric_weights"),
    *(key for key in Reading.model_fields if key not in ("decimal", "date_format")),
}


class CTRClassifier(ClassifierMixin, BaseEstimator):
    """Trains one config on X and two classes y. `classes_[1]` counts as the click.

    `config` is a preset, a file or a mapping, and `overrides` maps dotted keys to values. `random_state`
    seeds the validation split and training; None keeps the config's seeds. `bundle_` is the trained model.
    `callbacks` are those of `train`.
    """

    def __init__(
        self,
        config: str | Path | Mapping[str, Any] = "dcn_v2",
        *,
        overrides: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
        device: Device | None = None,
        callbacks: Sequence[Callable[[ValidationEvent], object]] | None = None,
    ) -> None:
        self.config = config
        self.overrides = overrides
        self.random_state = random_state
        self.device = device
        self.callbacks = callbacks

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
        classes, clicks = np.unique(labels, return_inverse=True)
        if len(classes) != 2:
            raise ValueError(f"Only binary classification is supported, and y has {len(classes)} class(es).")
        check_consistent_length(X, labels, sample_weight)
        table, document = self._table(X, reset=True), self._document()
        added = {"label": clicks}
        if sample_weight is not None:
            if "weight" in document["data"]:
                raise AutoCTRError("Both data.weight and sample_weight are given. Remove one of them.")
            added["weight"] = column_or_1d(sample_weight, dtype=np.float64)
            if not np.bincount(clicks, added["weight"]).all():
                raise ValueError("All the weights of a class are zero. Both classes need some weight.")
        for key, column in added.items():
            document["data"][key] = name = f"autoctr {key}"
            table = table.append_column(name, pa.array(column))
        self.bundle_ = train(document, table, device=self.device, callbacks=self.callbacks)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self, "bundle_")
        click = self.bundle_.predict(self._table(X, reset=False))
        return np.column_stack([1 - click, click])

    def predict(self, X: Any) -> NDArray[Any]:
        likelier = self.predict_proba(X).argmax(1)
        return self.classes_[likelier]

    def _document(self) -> dict[str, Any]:
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31)
        seeded, overrides = ("data", "train"), self.overrides or {}
        layers = gather_inputs(None, None, None, None, overrides, seed, seeded, self.device).overrides
        for layer in layers:
            if replaced := _REPLACED_KEYS.intersection(layer.get("data") or ()):
                raise AutoCTRError(f"data.{min(replaced)} has no effect, since X and y are given. Remove it.")
        config = config_from(self.config, layers)
        document = config.to_document()
        data = {key: value for key, value in document["data"].items() if key not in _REPLACED_KEYS}
        # scikit-learn holds rows out itself, so there are no test rows unless they are asked for.
        asked = "test_share" in config.data.model_fields_set
        data["test_share"] = config.data.test_share if asked else 0
        return document | {"data": data}

    def _table(self, X: Any, *, reset: bool) -> pa.Table:
        """Columns count by position, as everywhere in scikit-learn, and have the names seen in `fit`."""
        if not hasattr(X, "columns"):
            X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
        validate_data(self, X, reset=reset, skip_check_array=True)
        names = list(getattr(self, "feature_names_in_", [f"x{n}" for n in range(self.n_features_in_)]))
        if isinstance(X, np.ndarray):
            return pa.table([_arrow_column(column) for column in X.T], names)
        return as_arrow(X).rename_columns(names)


def _arrow_column(cells: NDArray[Any]) -> pa.Array:
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed types, or whole numbers past 64 bits
        return pa.array([None if cell is None else str(cell) for cell in cells])
