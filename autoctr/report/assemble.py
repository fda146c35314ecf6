"""Building the HTML report of a study."""

from datetime import UTC, datetime
from pathlib import Path

from autoctr.ablation.store import AblationFolder
from autoctr.config.train import Device
from autoctr.data.dataset import Dataset
from autoctr.report.evaluation import NO_TIME, evaluate_models
from autoctr.report.page.render import write_page
from autoctr.report.sections.ablation import answers
from autoctr.report.sections.architecture import model
from autoctr.report.sections.data import data
from autoctr.report.sections.hyperparameters import choices
from autoctr.report.sections.interpretation import inside
from autoctr.report.sections.quality import quality
from autoctr.report.sections.search import search
from autoctr.report.sections.winner import verdict
from autoctr.report.study_results import read_results
from autoctr.study.storage.folder import StudyFolder

_SECONDS_FOR_THE_PAGE = 0.2


def assemble(
    folder: StudyFolder, dataset: Dataset | str, output: Path, deadline: float, device: Device | None = None
) -> list[str]:
    """Write the report, and return a warning for each part left out for a reason other than time.

    If the data is not available, `dataset` is a sentence that says why.
    """
    study = read_results(folder)
    summary = None if isinstance(dataset, str) else dataset.summary
    of_choices = choices(study)
    analysis = evaluate_models(folder, study, dataset, deadline - _SECONDS_FOR_THE_PAGE, device)
    sections = [verdict(study, analysis, summary), search(study, analysis.behind), of_choices]
    if found := AblationFolder(folder.path).answers():
        sections.insert(1, answers(found))
    if study.leader:
        sections += [model(study, summary), quality(study, analysis), inside(study, analysis)]
    about = [f"written {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"]
    if summary:
        sections.append(data(summary))
        about.insert(0, f"{Path(summary.source).name}, {sum(summary.rows.values()):,} rows")
    write_page(output, f"Study {folder.path.resolve().name}", " · ".join(about), sections)
    problems = [
        f"Baseline {name} is not compared: {why}." for name, why in analysis.missing.items() if why != NO_TIME
    ]
    if study.leader and analysis.skip_reason != NO_TIME:
        part = "importance of columns" if analysis.scored else "scores of rows"
        problems.append(f"The report has no {part}: {analysis.skip_reason}.")
    return problems
