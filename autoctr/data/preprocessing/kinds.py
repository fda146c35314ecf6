"""The rules that decide a column's kind. They do not look at the labels."""

from collections.abc import Callable
from dataclasses import dataclass

from autoctr.config.data import DataConfig
from autoctr.data.parsing.cells import Mask
from autoctr.data.parsing.times import TimeFormat
from autoctr.data.preprocessing import infer, stated
from autoctr.data.preprocessing.evidence import ColumnEvidence, KindChoice
from autoctr.data.preprocessing.staging import StagedRows

# The first rule with an answer decides. Categories that are nearly unique are left out, as row ids.
RULES: tuple[Callable[[ColumnEvidence], KindChoice | None], ...] = (
    stated.role,  # a label, a weight, impressions, a position, or under data.ignore
    stated.declared,  # under data.columns
    stated.history_target,  # categories
    stated.planned,  # under data.plan
    infer.vector,  # lists of numbers of one length, or of many different fractions
    infer.constant,  # left out
    infer.time,  # as `time_columns` found before the split
    stated.by_format,  # libFM's fields, or RecBole's `:token`
    infer.lists,  # with or without weights
    infer.unreadable_time,  # an error
    infer.with_unit,  # 12 kg: both ways, if all have the same unit
    infer.text,  # categories, or lists if a separator is evident
    infer.codes,  # categories: 007, too many digits, or a name such as `item_id`
    infer.fractions,  # numbers, but both ways if they may be versions
    infer.row_number,  # left out
    infer.whole_numbers,  # both ways, since no rule can tell amounts from numbered things
)


@dataclass(frozen=True)
class KindChooser:
    config: DataConfig
    staged: StagedRows
    times: dict[str, TimeFormat]
    used: Mask
    trains: Mask

    def choose(self, name: str) -> tuple[ColumnEvidence, KindChoice]:
        column = ColumnEvidence(name, self.config, self.staged, self.times.get(name), self.used, self.trains)
        return column, next(choice for rule in RULES if (choice := rule(column)))
