"""The HTML report of a study, from its records to the file."""

from datetime import UTC, datetime
from pathlib import Path

from autoctr.config.train import Device
from autoctr.data.dataset import Dataset
from autoctr.report.evaluation import NO_TIME, examine
from autoctr.report.page.render import write_page
from autoctr.report.sections.architecture import model
from autoctr.report.sections.data import data
from autoctr.report.sections.hyperparameters import choices
from autoctr.report.sections.interpretation import inside
from autoctr.report.sections.quality import quality
from autoctr.report.sections.search import search
from autoctr.report.sections.winner import verdict
from autoctr.report.study_results import read_facts
from autoctr.study.storage.folder import StudyFolder

_SECONDS_FOR_THE_PAGE = 0.2


def assemble(
    folder: StudyFolder, dataset: Dataset | str, output: Path, deadline: float, device: Device | None = None
) -> list[str]:
    """`dataset` may instead be the reason why there is none. Returns what kept parts out, other than time."""
    facts = read_facts(folder)
    summary = None if isinstance(dataset, str) else dataset.summary
    of_trials = [search(facts), choices(facts)]
    findings = examine(folder, facts, dataset, deadline - _SECONDS_FOR_THE_PAGE, device)
    sections = [verdict(facts, findings, summary), *of_trials]
    if facts.leader:
        sections += [model(facts, summary), quality(facts, findings), inside(facts, findings)]
    about = [f"written {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"]
    if summary:
        sections.append(data(summary))
        about.insert(0, f"{Path(summary.source).name}, {sum(summary.rows.values()):,} rows")
    write_page(output, f"Study {folder.path.resolve().name}", " · ".join(about), sections)
    problems = [
        f"Baseline {name} is not compared: {why}." for name, why in findings.missing.items() if why != NO_TIME
    ]
    if facts.leader and findings.obstacle != NO_TIME:
        problems.append(f"The report has no scores of rows: {findings.obstacle}.")
    return problems
