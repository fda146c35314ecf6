"""Opening the bundle that a run warm-starts from."""

from dataclasses import dataclass
from pathlib import Path

from autoctr.bundle.bundle import Bundle, encoder_of, folder_of, load_bundle, model_of, write_bundle
from autoctr.bundle.manifest import read_manifest, stored_checksum
from autoctr.bundle.warm_start import check_same_model, inherited_config, with_stored_joins
from autoctr.config.config import Config
from autoctr.config.finish import REFIT
from autoctr.data.cache import cannot_write, scratch_folder
from autoctr.data.dataset import Dataset
from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.preprocessing.refit import BaseEncoder
from autoctr.data.schema import Rows
from autoctr.errors import AutoCTRError
from autoctr.files import surviving
from autoctr.inputs import Inputs
from autoctr.learners.base import Model
from autoctr.learners.registry import learner_for, warm_start_model
from autoctr.metrics.scores import Floats


@dataclass(frozen=True)
class WarmStart:
    bundle: Bundle
    base_encoder: BaseEncoder

    @property
    def folder(self) -> Path | None:
        return folder_of(self.bundle)

    @property
    def checksum(self) -> str | None:
        return self.base_encoder.warm_start_digest

    def is_in(self, output: Path | None) -> bool:
        """The checksum also finds a bundle that `train` has saved there and returned."""
        if output is None:
            return False
        return output.resolve() == self.folder or stored_checksum(surviving(output)) == self.checksum

    def unchanged(self, output: Path | None) -> Bundle:
        """The result of a run that has nothing to learn."""
        if output is not None and not self.is_in(output):
            write_bundle(self.bundle, output)
        return self.bundle

    def renumbering(self, dataset: Dataset) -> Renumbering:
        return Renumbering.between(self.base_encoder.encoder.vocabularies, dataset.encoder.vocabularies)

    def model_for(self, config: Config, dataset: Dataset) -> Model:
        ids = self.renumbering(dataset)
        return warm_start_model(
            model_of(self.bundle), config, dataset.schema, ids, dataset.encoder.negative_rate
        )

    def logits_on(self, rows: Rows, dataset: Dataset) -> Floats:
        """The bundle's logits on some of the dataset's rows, before any training."""
        return model_of(self.bundle).logits(self.renumbering(dataset).with_old_ids(rows, dataset.schema))


def open_warm_start(
    given: str | Path | Bundle, config: Config | None, inputs: Inputs, *, refit: bool = False
) -> tuple[WarmStart, Config]:
    """Without a `config`, the bundle's own is used."""
    if isinstance(given, Bundle):
        bundle, digest = given, _digest_of_unsaved(given)
    else:
        folder = Path(given).expanduser()
        bundle, digest = load_bundle(folder, inputs.device), read_manifest(surviving(folder)).checksum
    config = config or inherited_config(bundle.config, inputs)
    if config.data.path is None and "table" not in inputs.tables:
        raise AutoCTRError("--from warm-starts a model on new rows. Give them with --data.")
    check_same_model(bundle.config, config, encoder_of(bundle).plan.label_columns)
    config = _without_folds(config, bundle.config)
    # The stored fingerprint is of the old rows. Keeping it would warn that the data has changed.
    changes = {
        "fingerprint": None,
        "plan": bundle.config.data.plan,
        "label": config.data.label or bundle.config.data.label,
        "joins": with_stored_joins(config.data.joins, encoder_of(bundle).plan.joins),
    }
    config = config.model_copy(update={"data": config.data.model_copy(update=changes)})
    _check_models_per_label(bundle.config.with_folds_as_members(), config)
    learner_for(config).check_warm_start(model_of(bundle))
    return WarmStart(bundle, BaseEncoder(encoder_of(bundle), digest, learns_held_out_rows=refit)), config


def _without_folds(config: Config, earlier: Config) -> Config:
    """A bag's models are continued as a plain ensemble, each on all the new rows."""
    if config.folds and config.folds != earlier.folds:
        raise AutoCTRError("--from keeps the bundle's models, so it cannot bag them anew. Use finish: refit.")
    members = config.with_finish(earlier.finish).with_folds_as_members()
    return members.with_finish(REFIT if config.folds else config.finish)


def _check_models_per_label(earlier: Config, config: Config) -> None:
    for (old, _), (new, _) in zip(earlier.singles(), config.singles(), strict=True):
        if old.has_model_per_label != new.has_model_per_label:
            raise AutoCTRError(
                "With several labels, --from cannot change train.optimizer: Adam trains one network for all "
                f"labels, and AdaGrad one for each. Keep {old.train.optimizer.kind}, or train without --from."
            )


def _digest_of_unsaved(bundle: Bundle) -> str:
    with scratch_folder() as scratch:
        try:
            bundle.save(scratch / "bundle")
        except OSError as error:
            raise cannot_write(error.strerror) from None
        return read_manifest(scratch / "bundle").checksum
