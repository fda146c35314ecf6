"""The scores of each period, and what they say about ageing and updates."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from autoctr.bundle.evaluation import ScoredRows
from autoctr.config.train import METRIC_NAMES, Metric
from autoctr.metrics.paired import Lift, PairedScorer, standard_error, t_margin
from autoctr.metrics.scores import RATIO, has_both_classes, measure_rows, score_of_logits, weights_of
from autoctr.signals import Interruption

Way = Literal["retrained", "updated", "never_updated"]
WAYS: tuple[Way, ...] = ("retrained", "updated", "never_updated")
COMPARED: tuple[Metric, ...] = ("auc", "logloss")
TABLE_NOTE = (
    "The scores are of a model that was retrained for each period. Those of the updated and the never "
    "updated model are differences from them, with 95% intervals."
)
Scores = dict[str, float | None]


class Gain(NamedTuple):
    """Over the retrained model, on the same rows. Positive is better, for logloss too."""

    value: float
    error: float
    degrees_of_freedom: int

    @property
    def lift(self) -> Lift:
        margin = t_margin(self.error, self.degrees_of_freedom)
        return Lift(self.value, self.value - margin, self.value + margin)


@dataclass(frozen=True)
class Period:
    start: str | float  # in UTC, or a number if the log's times are plain numbers
    end: str | float
    rows: int
    click_rate: float
    age: float  # from the first period's start to this one's, in seconds or in the log's own unit
    scores: dict[Way, Scores]  # AUC is None if the rows have one class, and the ratio if they have no click
    gains: dict[Way, dict[str, Gain]]  # only of models that are not the retrained one
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        if not (isinstance(self.start, str) and isinstance(self.end, str)):
            return f"{self.start:g}"
        times = self.start[11:19] + self.end[11:19]
        length = 10 if not times.strip("0:") else 16 if times[6:8] + times[14:] == "0000" else 19
        return self.start[:length].replace("T", " ")

    def to_dict(self) -> dict[str, Any]:
        """The retrained model's scores are at the top."""
        facts = {key: one for key, one in asdict(self).items() if key not in ("scores", "gains")}
        ways = {way: own | {"gains": _lifts(self.gains.get(way, {}))} for way, own in self.scores.items()}
        return facts | self.scores["retrained"] | {way: ways.get(way) for way in WAYS[1:]}


def scores_of(scored: ScoredRows) -> Scores:
    rows, logits = scored.rows, scored.logits
    if has_both_classes(rows):
        return dict(measure_rows(logits, rows))  # type: ignore[arg-type]
    weights, first_label = weights_of(rows), logits.reshape(len(rows), -1)[:, 0]
    observed = weights @ rows.clicks
    ratio = float(weights @ expit(first_label) / observed) if observed else None
    return {"auc": None, "logloss": -score_of_logits(logits, rows, "logloss"), RATIO: ratio}


def gains_of(ours: ScoredRows, retrained: ScoredRows, units: NDArray[np.int64] | None) -> dict[str, Gain]:
    """Rows with equal `units`, such as one user's, are one draw."""
    if not has_both_classes(ours.rows):
        return {}
    rows = ours.rows if units is None else replace(ours.rows, groups=units)
    gains: dict[str, Gain] = {}
    for metric in COMPARED:
        own, other = map(PairedScorer(rows, metric, ours.lines).estimate, (ours.logits, retrained.logits))
        if math.isfinite(gain := own.score - other.score):
            gains[metric] = Gain(gain, standard_error(own, other), own.degrees_of_freedom)
    return gains


def pooled(gains: Sequence[Gain], rows: Sequence[int]) -> Lift:
    """The mean over periods. Their spread also shows the luck of training, so the larger error counts."""
    shares, (values, errors, freedoms) = np.divide(rows, sum(rows)), np.array(gains).T
    mean = float(shares @ values)
    by_rows = Gain(mean, float(np.linalg.norm(shares * errors)), int(freedoms.sum()))
    count = len(gains)
    spread = np.linalg.norm(shares * (values - mean)) * math.sqrt(count / max(count - 1, 1))
    return (Gain(mean, float(spread), count - 1) if spread > by_rows.error else by_rows).lift


@dataclass(frozen=True)
class Backtest:
    periods: list[Period]
    ages: list[str]  # each period's `age`, in words
    interruption: Interruption | None = None

    @property
    def is_complete(self) -> bool:
        return self.interruption is None

    def gains(self, way: Way) -> dict[str, Lift]:
        """The mean gain of `updated` or `never_updated` over retraining, for AUC and logloss."""
        found: dict[str, Lift] = {}
        for metric in COMPARED:
            own = [
                (one.gains[way][metric], one.rows) for one in self.periods if metric in one.gains.get(way, {})
            ]
            if usable := [pair for pair in own if math.isfinite(pair[0].error)]:
                found[metric] = pooled(*zip(*usable, strict=True))
        return found

    @property
    def findings(self) -> dict[Way, str]:
        """A sentence on updates, and one on ageing."""
        return {
            "updated": self._finding("updated", "Updating with --from"),
            "never_updated": self._finding("never_updated", "A model that is never updated") + self._ageing(),
        }

    def _finding(self, way: Way, subject: str) -> str:
        if not (gains := self.gains(way)):
            return f"{subject} could not be compared with retraining in any period."
        verdicts = {
            frozenset(): "shows no clear difference from",
            frozenset({"better"}): "is better than",
            frozenset({"worse"}): "is worse than",
        }
        clear = frozenset(str(lift.finding) for lift in gains.values()) - {"unclear"}
        verdict = verdicts.get(clear, "is better in one metric and worse in the other than")
        changes = (f"{METRIC_NAMES[key]} {change_text(key, gains[key])}" for key in COMPARED if key in gains)
        return f"{subject} {verdict} retraining: {', '.join(changes)}."

    def _ageing(self) -> str:
        """The age from which most periods show a clear loss, and the first of them does."""
        losses = [
            (age, one.gains["never_updated"]["auc"].lift)
            for age, one in zip(self.ages, self.periods, strict=True)
            if "auc" in one.gains.get("never_updated", {})
        ]
        if (
            not losses
            or (overall := self.gains("never_updated").get("auc")) is None
            or overall.finding != "worse"
        ):
            return ""
        is_behind = [lift.finding == "worse" for _, lift in losses]
        for number, (age, lift) in enumerate(losses):
            if is_behind[number] and np.mean(is_behind[number:]) > 0.5:
                return f" It is clearly behind from an age of {age}, by {-lift.gain:.4f} in AUC at first."
        return ""

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The header and cells. The last columns are differences from the retrained model."""
        header = ["period", "rows", "clicks", "AUC", "logloss", "predicted/observed"]
        header += ["updated: AUC", "logloss", "age", "never updated: AUC", "logloss"]
        lines = []
        for one, age in zip(self.periods, self.ages, strict=True):
            own = one.scores["retrained"]
            scores = ((own.get(key), digits) for key, digits in (("auc", 4), ("logloss", 4), (RATIO, 3)))
            updated, never = (
                [change_text(key, gains[key].lift) if key in gains else "" for key in COMPARED]
                for gains in (one.gains.get(way, {}) for way in WAYS[1:])
            )
            numbers = ["" if score is None else f"{score:.{digits}f}" for score, digits in scores]
            lines.append(
                [one.name, f"{one.rows:,}", f"{one.click_rate:.2%}", *numbers, *updated, age, *never]
            )
        return header, lines

    def to_dict(self) -> dict[str, Any]:
        ways: dict[str, Any] = {
            way: {"finding": text, "gains": {key: _finite(one) for key, one in self.gains(way).items()}}
            for way, text in self.findings.items()
        }
        return {"periods": [one.to_dict() for one in self.periods], **ways, "is_complete": self.is_complete}


def change_text(metric: str, lift: Lift) -> str:
    """As a change of the metric itself, so a lower logloss is negative."""
    margin = f" ± {lift.high - lift.gain:.4f}" if math.isfinite(lift.high) else ""
    return f"{(-lift.gain if metric == 'logloss' else lift.gain):+.4f}{margin}"


def _lifts(gains: Mapping[str, Gain]) -> dict[str, Scores]:
    return {metric: _finite(gain.lift) for metric, gain in gains.items()}


def _finite(lift: Lift) -> Scores:
    return {key: one if math.isfinite(one) else None for key, one in lift._asdict().items()}
