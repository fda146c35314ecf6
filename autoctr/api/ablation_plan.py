"""What an ablation is asked to compare: a study's choices, or a config's switches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from autoctr.ablation.choose import choose_switches
from autoctr.config.config import Config
from autoctr.config.document import Section
from autoctr.config.finish import UNFINISHED
from autoctr.config.presets import preset_names
from autoctr.config.train import Device
from autoctr.errors import AutoCTRError, warn
from autoctr.inputs import Inputs, Overrides, SideTables, config_from, gather_inputs, on_device, require_data
from autoctr.space.choices import DesignChoice, choice_named, design_choices, main_choices

if TYPE_CHECKING:
    from autoctr.data.dataset import Dataset
    from autoctr.space.space import Space
    from autoctr.study.storage.folder import StudyFolder

Source = str | Path | Mapping[str, Any]


class OpenStudy(NamedTuple):
    folder: StudyFolder
    dataset: Dataset
    space: Space  # fitted to the data


@dataclass(frozen=True)
class AblationPlan:
    inputs: Inputs
    reference: Config  # of a study, its best single run
    switches: dict[str, Config] = field(default_factory=dict)
    study: OpenStudy | None = None
    choices: Sequence[DesignChoice] = ()
    further: Sequence[DesignChoice] = ()  # that the default leaves out


def is_study(source: Source) -> bool:
    """Or whether it is meant as one. A preset's name stays one beside a folder that holds something else."""
    if isinstance(source, Mapping):
        return False
    path = Path(source).expanduser()
    is_folder = path.is_dir() or (bool(path.parent.name) and not path.suffix and not path.exists())
    return (path / "study.json").is_file() or (is_folder and str(source) not in preset_names())


def plan_ablation(
    source: Source,
    data: object,
    *,
    choices: Sequence[str],
    switches: Sequence[str],
    label: str | Sequence[str] | None,
    valid: object,
    test: object,
    joins: SideTables,
    seed: int | None,
    device: Device | None,
    overrides: Overrides,
) -> AblationPlan:
    """No data is read for a config."""
    seeded = ("train",) if is_study(source) else ("data", "train")  # a study's split is fixed
    inputs = gather_inputs(data, label, valid, test, overrides, seed, seeded, device, joins)
    if choices and (switches or not is_study(source)):
        raise AutoCTRError(
            "--choice and --switch ask separate questions. Give one of them."
            if is_study(source)
            else f"--choice needs a study's folder, and '{source}' is none. For a config, use --switch."
        )
    if not is_study(source):
        return _with_switches(source, inputs, switches)
    assert not isinstance(source, Mapping)
    study, best = _opened(Path(source).expanduser(), inputs)
    every = design_choices(study.space)
    if switches or not (every or choices):
        document = best.with_training(threads=None).to_document()
        return replace(_with_switches(document, inputs, switches), study=study)
    named = {(one := choice_named(every, text)).name: one for text in choices}
    asked = list(named.values()) or main_choices(study.space)
    return AblationPlan(
        inputs, on_device(best, device), {}, study, asked, [] if named else every[len(asked) :]
    )


def _with_switches(source: Source, inputs: Inputs, asked: Sequence[str]) -> AblationPlan:
    def load(more: Sequence[Section]) -> Config:
        return on_device(config_from(source, [*inputs.overrides, *more]), inputs.device)

    reference = load(())
    require_data(reference.data, inputs)
    if reference.finish != UNFINISHED:
        warn(f"An ablation compares validated runs, so `finish: {reference.finish.kind}` is left out.")
    switches = choose_switches(lambda more: load(more).with_finish(UNFINISHED), asked)
    return AblationPlan(inputs, reference.with_finish(UNFINISHED), switches)


def _opened(path: Path, inputs: Inputs) -> tuple[OpenStudy, Config]:
    """The study, and the config of its best single run."""
    from autoctr.ablation.questions import space_of
    from autoctr.api.report import find_data
    from autoctr.study.storage.folder import StudyFolder

    folder = StudyFolder.open(path)
    _, best = folder.config_of(None)
    of_data = [layer for layer in inputs.overrides if "data" in layer]
    dataset = find_data(folder, inputs._replace(overrides=of_data), {})
    if isinstance(dataset, str):
        raise AutoCTRError(f"{path} cannot be trained on: {dataset}.")
    space = space_of(folder, best.data, [layer for layer in inputs.overrides if "data" not in layer])
    space = space.for_data(
        dataset.schema, folder.record.trial_rows, has_requests=dataset.train.requests is not None
    )
    return OpenStudy(folder, dataset, space), best
