"""The fits that finish a model, stored one by one so that a resumed search does not repeat them."""

from pathlib import Path

import numpy as np

from autoctr.bundle.manifest import read_manifest, write_manifest
from autoctr.errors import AutoCTRError
from autoctr.files import remove, replacing
from autoctr.learners.base import Model
from autoctr.learners.registry import save_model
from autoctr.metrics.scores import Floats
from autoctr.study.storage.records import Costs

_RECORD, _LOGITS = "fit.json", "logits.npy"


def store_fit(place: Path, model: Model, record: Costs, logits: Floats | None = None) -> None:
    """The encoder is left out, since all the fits share the dataset's."""
    with replacing(place) as partial:
        partial.mkdir()
        save_model(model, partial)
        (partial / _RECORD).write_text(record.model_dump_json(), encoding="utf-8")
        if logits is not None:
            np.save(partial / _LOGITS, logits)
        write_manifest(partial, {})


def stored_record(place: Path) -> Costs | None:
    """None unless the fit is stored whole. A damaged one is deleted."""
    if not place.is_dir():
        return None
    try:
        read_manifest(place)
    except AutoCTRError:
        remove(place)
        return None
    return Costs.model_validate_json((place / _RECORD).read_bytes())


def stored_logits(place: Path) -> Floats:
    return np.load(place / _LOGITS, allow_pickle=False)
