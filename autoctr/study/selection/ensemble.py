"""Greedy ensemble selection (Caruana et al. 2004), on validation rows."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from autoctr.bundle.bundle import Bundle, blend, model_of
from autoctr.data.dataset import Dataset
from autoctr.learners.base import Fit
from autoctr.learners.fit import calibrated
from autoctr.metrics.scores import measure_rows
from autoctr.space.settings import SearchConfig
from autoctr.study.constraints import excess
from autoctr.study.selection.evaluator import Evaluator
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import Ensemble, Entry

_CLEAR = 1.0  # paired standard errors


def select(
    logits: Sequence[NDArray[np.float64]],
    score: Callable[[NDArray[np.float64]], float],
    steps: int,
    is_allowed: Callable[[set[int]], bool],
) -> Counter[int]:
    """Start from model 0 and add the most helpful one, with replacement. Returns the best stage's counts."""
    chosen, total = [0], logits[0]
    best, best_score = Counter(chosen), score(total)
    for size in range(2, steps + 1):
        scores = {
            model: score((total + logits[model]) / size)
            for model in range(len(logits))
            if is_allowed({*chosen, model}) and {*chosen, model} != {0}
        }
        if not scores:
            break
        chosen.append(max(scores, key=scores.__getitem__))
        total = total + logits[chosen[-1]]
        if scores[chosen[-1]] > best_score:
            best, best_score = Counter(chosen), scores[chosen[-1]]
    return best


def find_ensemble(
    winner: Entry, folder: StudyFolder, evaluator: Evaluator, settings: SearchConfig
) -> Ensemble | None:
    pool = [winner, *(entry for entry in folder.stored_runs() if entry.key != winner.key)]
    logits = [folder.logits(entry) for entry in pool]

    def is_allowed(members: set[int]) -> bool:
        over = excess([pool[member] for member in members], settings).values()
        return len(members) <= settings.ensemble_size and all(share <= 0 for share in over)

    counts = select(logits, evaluator.score, 2 * settings.ensemble_size, is_allowed)
    if len(counts) < 2:
        return None
    members, times = zip(*counts.most_common(), strict=True)
    weights = [round(count / sum(times), 4) for count in times]
    gain, error = evaluator.gain(np.average([logits[m] for m in members], axis=0, weights=weights), logits[0])
    return Ensemble(
        members=[pool[member] for member in members],
        weights=weights,
        gain=gain,
        standard_error=error,
        is_taken=gain > _CLEAR * error,
    )


def ensemble_bundle(ensemble: Ensemble, folder: StudyFolder, dataset: Dataset) -> Bundle:
    bundle = blend([folder.bundle(member) for member in ensemble.members], ensemble.weights)
    logits = np.average([folder.logits(one) for one in ensemble.members], axis=0, weights=ensemble.weights)
    is_whole = len(logits) == len(dataset.valid)
    logits = logits if is_whole else model_of(bundle).logits(dataset.valid)
    result = Fit(model_of(bundle), bundle.config, measure_rows(logits, dataset.valid), logits)
    bundle.metrics["valid"] = calibrated(result, dataset.valid).valid
    return bundle
