"""`autoctr export`."""

import shlex
from typing import Annotated

from typer import Option

from autoctr.cli.options import Json, OptionalFile, Study
from autoctr.cli.output import print_json
from autoctr.errors import AutoCTRError
from autoctr.files import replacing
from autoctr.outputs import check_output, output_file


def export(
    study: Study,
    output: OptionalFile = None,
    trial: Annotated[int | None, Option(metavar="N", help="This trial, in place of the winner.")] = None,
    baseline: Annotated[
        str | None, Option(metavar="NAME", help="This baseline, in place of the winner.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write the config with which `train` repeats the winner in best/, or one trial or baseline."""
    from autoctr.config.config import build_config
    from autoctr.console.text import metrics_line, say
    from autoctr.study.storage.folder import StudyFolder

    if trial is not None and baseline is not None:
        raise AutoCTRError("--trial and --baseline each name a model. Give one of them.")
    if output:
        check_output(output := output_file(output, "config", ".yaml", ".yml"))
    folder = StudyFolder.open(study.expanduser())
    is_named = trial is not None or baseline is not None
    if not is_named and (best := folder.best_model()):
        config, valid = build_config(best.config), best.metrics["valid"]
        trial = None if best.members[1:] else best.members[0].trial
        split = "test" if "test" in best.metrics else "valid"
        rows = (
            "test"
            if split == "test"
            else "validation"
            if best.finish == "none"
            else "before that, validation"
        )
        headline = f"The winner is {best.description}: {rows} {metrics_line(best.metrics[split])}"
    else:
        entry, config = folder.config_of(trial) if baseline is None else folder.config_of_baseline(baseline)
        subject = entry.title if is_named else f"the search has no winner yet. It is led by {entry.title}"
        trial, valid = entry.trial, entry.valid
        headline = f"{subject[0].upper()}{subject[1:]}: validation {metrics_line(valid)}"
    text = f"# {' '.join(headline.split())}\n{config.to_yaml()}"
    if output:
        with replacing(output) as partial:
            partial.write_text(text, encoding="utf-8")
    if as_json:
        print_json({"trial": trial, "valid": valid, "config": config.to_document()})
    elif output:
        say(f"{headline}\n\nNext:\n  autoctr train {shlex.quote(str(output))} -o model")
    else:
        say(text.rstrip())
