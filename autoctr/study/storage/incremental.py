"""Reading only the trials that have changed, so that a read does not grow dearer with every worker."""

from collections.abc import Container
from typing import Any

from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import bindparam, text

_COUNTS = ", ".join(
    f"(SELECT count(*) FROM {table} WHERE {table}.trial_id = trials.trial_id)"
    for table in ("trial_params", "trial_user_attributes", "trial_system_attributes")
)
_SIGNATURES = text(
    f"SELECT trial_id, state, {_COUNTS} FROM trials "
    "WHERE study_id = :study AND (trial_id IN :unfinished OR trial_id > :newest)"
).bindparams(bindparam("unfinished", expanding=True))


class IncrementalStorage(RDBStorage):
    """For use behind Optuna's cache, which asks for every unfinished trial again at each read.

    Such a trial is given again only once its state, or its number of parameters or attributes, has changed.
    Its learning curve may therefore lag until it ends. `get_trial` is always up to date.
    """

    _signatures: dict[int, Any]  # by trial id, from just before the trial was last read

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._signatures = {}

    def _get_trials(
        self,
        study_id: int,
        states: Container[TrialState] | None,
        included_trial_ids: set[int],
        trial_id_greater_than: int,
    ) -> list[FrozenTrial]:
        if not included_trial_ids:
            return super()._get_trials(study_id, states, included_trial_ids, trial_id_greater_than)
        newest = max(trial_id_greater_than, *included_trial_ids)
        values = {"study": study_id, "unfinished": list(included_trial_ids), "newest": newest}
        with self.engine.connect() as connection:
            signatures = {row[0]: tuple(row) for row in connection.execute(_SIGNATURES, values)}
        changed = {trial for trial, now in signatures.items() if now != self._signatures.get(trial)}
        trials = super()._get_trials(study_id, states, changed, newest) if changed else []
        self._signatures = signatures
        return trials
