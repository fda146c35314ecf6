"""`autoctr search`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

import autoctr
from autoctr.cli.options import Data, DeviceOption, JoinOption, Json, Label, Seed, Set, Storage, Test, Valid
from autoctr.cli.output import print_json

if TYPE_CHECKING:
    from autoctr.study.result import SearchResult
    from autoctr.study.storage.records import Entry

_UNLISTED = {"config", "schedule"}


def search(
    space: Annotated[str, Option(help="A YAML file, or the name of a shipped space.")] = "auto",
    data: Data = None,
    label: Label = None,
    valid: Valid = None,
    test: Test = None,
    joins: JoinOption = None,
    study: Annotated[Path | None, Option(metavar="DIR", help="[default: studies/SPACE-DATA]")] = None,
    trials: Annotated[int | None, Option(metavar="N", help="Stop when the study has this many.")] = None,
    time: Annotated[
        str | None, Option(help="Stop after this long, such as 90s or 2h. [default: 10m; 2m when simulated]")
    ] = None,
    workers: Annotated[
        int | None,
        Option(metavar="N", help="Trials at a time. [default: one per core or GPU; 1 for a short search]"),
    ] = None,
    storage: Storage = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the trials on this Dask scheduler's workers.")
    ] = None,
    start_from: Annotated[
        Path | None, Option(metavar="STUDY", help="Try this other study's best trials first.")
    ] = None,
    accept_drift: Annotated[
        bool, Option("--accept-drift", help="Search even if the newest rows seem to lack clicks.")
    ] = False,
    overrides: Set = None,
    seed: Seed = None,
    device: DeviceOption = None,
    as_json: Json = False,
) -> None:
    """Search a space for the best model. Running it again resumes."""
    result = autoctr.search(
        space,
        data,
        label=label,
        valid=valid,
        test=test,
        joins=joins,
        study=study,
        trials=trials,
        time=time,
        workers=workers,
        storage=storage,
        cluster=cluster,
        start_from=start_from,
        accept_drift=accept_drift,
        seed=seed,
        device=device,
        overrides=overrides or (),
        verbose=not as_json,
    )
    from autoctr.signals import exit_status

    if as_json:
        freshness = result.selection and result.selection.freshness
        print_json(
            {
                "study": str(result.folder),
                "stopped": result.stopped,
                "metric": result.metric,
                **result.best.metrics,
                "best": _best(result),
                "winner": _listed(result.winner) | {"test": result.single.metrics.get("test")},
                "finalists": [{"trial": one.run.trial, "scores": one.scores} for one in result.finalists],
                "ensemble": result.ensemble
                and result.ensemble.model_dump(exclude={"members": {"__all__": _UNLISTED}}),
                "freshness": freshness and {"delay": freshness.delay, **freshness.gain._asdict()},
                "baselines": list(map(_listed, result.baselines)),
                "trials": list(map(_listed, result.trials)),
                "report": result.report and str(result.report),
            }
        )
    if status := exit_status(result.stopped):
        raise Exit(status)


def _listed(entry: "Entry") -> dict[str, Any]:
    return entry.model_dump(exclude=_UNLISTED)


def _best(result: "SearchResult") -> dict[str, Any]:
    """The model in `best/`. The key `winner` has always been the best single run."""
    best = result.selection and result.selection.model
    assert best
    listed = best.model_dump(include={"weights", "finish", "folds", "parameters", "latency_ms"})
    listed |= best.model_dump(include={"request_ms", "megabytes"}, exclude_none=True)
    return {"description": best.description, "members": list(map(_listed, best.members)), **listed}
