"""Which runs an ablation wants next, and what its runs so far say. Both follow from the runs alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean, median

from autoctr.ablation.answers import Answer, Option
from autoctr.ablation.compare import Difference, Judge, Pair, margin_with
from autoctr.ablation.designs import Design, Job, Question
from autoctr.ablation.run import Run
from autoctr.ablation.tuning import Point, Walk, tuned_values, walk
from autoctr.config.train import Metric
from autoctr.metrics.scores import score_of

_FIRST_SEEDS, MOST_SEEDS = 3, 50
# Seeds stop mostly by a margin's width, not by its sign, so looking after each adds few chances to err.
_LOOKS = 2
_LUCK = 2  # standard deviations
_SAME_COST = 1.1


@dataclass(frozen=True)
class Entrant:
    """Where one design stands."""

    design: Design
    walk: Walk | None  # None until its base is tuned
    runs: list[Run]  # under the first seeds
    failure: str | None = None

    @property
    def is_tuned(self) -> bool:
        return self.walk is not None and not self.walk.wanted

    @property
    def tuned(self) -> dict[str, float]:
        return tuned_values(Job(self.design, self.walk.top, 0).config) if self.walk and self.is_tuned else {}

    @property
    def seconds(self) -> float:
        return median(run.seconds for run in self.runs)

    @property
    def cost(self) -> tuple[float, float]:
        return median(run.parameters for run in self.runs), self.seconds


@dataclass(frozen=True)
class Standing:
    """A question's options that have two seeds or more."""

    differences: dict[tuple[str, str], Difference]  # of every ordered pair
    leader: str
    runner_up: str
    contenders: list[str]  # the leader, and those that it has not clearly beaten

    @property
    def deciding(self) -> list[str]:
        return self.contenders if self.contenders[1:] else [self.leader, self.runner_up]

    @property
    def open_pairs(self) -> list[Difference]:
        return [self.differences[pair] for pair in combinations(self.deciding, 2)]

    @property
    def widest(self) -> Difference:
        return max(self.open_pairs, key=lambda one: one.margin)


class Race:
    """`margin` is the precision that is wanted, and the least lead that counts.

    With `seeds`, every option gets so many, and is judged once. Otherwise they go where the answer is open.
    """

    def __init__(
        self,
        questions: Sequence[Question],
        runs: Mapping[str, Run],
        metric: Metric,
        margin: float,
        seeds: int | None = None,
    ) -> None:
        self.questions, self.runs, self.metric, self.margin = questions, runs, metric, margin
        self.seeds, self._sign = seeds, -1 if metric == "logloss" else 1
        pairs = sum(math.comb(len(question.options), 2) for question in questions)
        self._claims = max(pairs, 1) * (1 if seeds else _LOOKS)
        self._walks: dict[Design, Walk] = {}  # that have ended
        self._pairs: dict[tuple[Design, Design, Metric, int], Pair] = {}

    def _walk(self, design: Design) -> Walk | None:
        def score_at(point: Point) -> float | None:
            run = self.runs.get(Job(design, point, None).key)
            if run and run.failure:
                return -math.inf if run.has_diverged else math.nan
            return score_of(run.valid, self.metric) if run else None

        if design in self._walks:
            return self._walks[design]
        base = self._walk(design.base) if design.base else None
        if design.base and (base is None or base.wanted):
            return None
        found = walk(base.centre if base else None, design.axes, score_at)
        if not found.wanted:
            self._walks[design] = found
        return found

    def progress(self, design: Design) -> Entrant:
        found, runs = self._walk(design), list[Run]()
        if found is None or found.wanted:
            return Entrant(design, found, [])
        failure = self.runs[Job(design, found.centre, None).key].failure
        for seed in range(0 if failure else self.seeds or MOST_SEEDS):
            if not (run := self.runs.get(Job(design, found.top, seed).key)) or (failure := run.failure):
                break
            runs.append(run)
        return Entrant(design, found, [] if failure else runs, failure)

    def _entrants(self, question: Question) -> dict[str, Entrant]:
        found = {name: self.progress(design) for name, design in question.options.items()}
        return {name: one for name, one in found.items() if not one.failure}

    def _pair(self, ours: Entrant, theirs: Entrant, metric: Metric) -> Pair:
        key = ours.design, theirs.design, metric, min(len(ours.runs), len(theirs.runs))
        if key not in self._pairs:
            self._pairs[key] = Pair.of(*([run.scores[metric] for run in one.runs] for one in (ours, theirs)))
        return self._pairs[key]

    def differences(self, metric: Metric) -> list[dict[tuple[str, str], Difference]]:
        """For each question, those of its ordered pairs of options that have two seeds or more."""
        pairs, seeds = [], dict[str, int]()
        for question in self.questions:
            ready = {name: one for name, one in self._entrants(question).items() if one.runs[1:]}
            pairs.append({(a, b): self._pair(ready[a], ready[b], metric) for a, b in combinations(ready, 2)})
            fewest_first = sorted(ready.values(), key=lambda one: (len(one.runs), one.design.key in seeds))
            seeds |= {one.design.key: len(one.runs) for one in fewest_first[:-1]}
        every = [pair for own in pairs for pair in own.values()]
        judge = Judge(every, max(sum(seeds.values()) - len(seeds), 1), self._claims)
        found: list[dict[tuple[str, str], Difference]] = [{} for _ in pairs]
        for own, differences in zip(pairs, found, strict=True):
            for (a, b), pair in own.items():
                differences[a, b] = one = judge.difference(pair)
                differences[b, a] = one.model_copy(update={"mean": -one.mean})
        return found

    def _is_clear(self, difference: Difference) -> bool:
        return self._sign * difference.mean > max(difference.margin, self.margin)

    def is_ahead(self, difference: Difference) -> bool:
        """Tuning goes by single runs, so a lead that one run's luck could give may be the luck of tuning."""
        return self._is_clear(difference) and abs(difference.mean) > _LUCK * difference.spread

    def _standings(self) -> list[Standing | None]:
        return [self._standing(own) if own else None for own in self.differences(self.metric)]

    def _standing(self, differences: dict[tuple[str, str], Difference]) -> Standing:
        names = list(dict.fromkeys(name for name, _ in differences))
        leads = {a: {b: self._sign * differences[a, b].mean for b in names if b != a} for a in names}
        leader = max(names, key=lambda name: min(leads[name].values()))
        rivals = sorted(leads[leader], key=leads[leader].__getitem__)
        unbeaten = [name for name in rivals if not self.is_ahead(differences[leader, name])]
        return Standing(differences, leader, rivals[0], [leader, *unbeaten])

    def _is_worth_more_seeds(self, widest: Difference) -> bool:
        is_bound_by_rows = widest.row_margin > max(self.margin, 2 * widest.seed_margin)
        return widest.margin > self.margin and not is_bound_by_rows and widest.seeds < MOST_SEEDS

    def wanted(self) -> list[Job]:
        """The most urgent first: a first answer to each question in turn, then open ones, then precision.

        Of the open ones, the quickest to settle goes first, which settles the most in a given time.
        """
        first, later = list[Job](), list[tuple[tuple[bool, float, int], Job]]()
        for question, standing in zip(self.questions, self._standings(), strict=True):
            entrants, fewest = self._entrants(question), self.seeds or _FIRST_SEEDS
            if len(entrants) < 2:
                continue
            first += [job for one in entrants.values() for job in self._tuning_jobs(one.design)]
            for seed in range(fewest):
                jobs = self._seed_jobs(list(entrants.values()), seed)
                first += jobs if seed < _FIRST_SEEDS else []
                later += [((False, 0, seed), job) for job in jobs if seed >= _FIRST_SEEDS]
            is_begun = all(len(one.runs) >= fewest for one in entrants.values())
            if standing and is_begun and not self.seeds and self._is_worth_more_seeds(standing.widest):
                deciding, done = [entrants[name] for name in standing.deciding], standing.widest.seeds
                _, seconds = self._to_settle(standing.widest, deciding)
                # The seeds after the next keep further workers busy.
                for seed in range(done, min(2 * done, MOST_SEEDS)):
                    rank = not standing.contenders[1:], seconds, seed
                    later += [(rank, job) for job in self._seed_jobs(deciding, seed)]
        jobs = [*first, *(job for _, job in sorted(later, key=lambda ranked: ranked[0]))]
        return [job for key, job in {job.key: job for job in jobs}.items() if key not in self.runs]

    def _tuning_jobs(self, design: Design) -> list[Job]:
        if found := self._walk(design):
            return [Job(design, point, None) for point in found.wanted]
        assert design.base
        return self._tuning_jobs(design.base)

    def _seed_jobs(self, entrants: Sequence[Entrant], seed: int) -> list[Job]:
        return [Job(one.design, one.walk.top, seed) for one in entrants if one.walk and one.is_tuned]

    def answers(self, workers: int = 1) -> list[Answer]:
        both = zip(self.questions, self._standings(), strict=True)
        return [self._answer(question, standing, workers) for question, standing in both]

    def _answer(self, question: Question, standing: Standing | None, workers: int) -> Answer:
        entrants = self._entrants(question)
        options = [self._option(name, question, standing) for name in question.options]
        options += [Option(name=name, failure=why) for name, why in question.invalid.items()]
        answer = Answer(
            name=question.name, verdict="undecided", summary="", setting=question.setting, options=options
        )
        if len(entrants) < 2:
            answer.summary = "Cannot tell: fewer than two of its options could be trained."
        elif standing is None or not all(one.runs[1:] for one in entrants.values()):
            answer.summary = f"Cannot tell yet: {self._until_first_answer(entrants, workers)}."
        else:
            answer.margin = standing.widest.margin
            self._conclude(answer, standing, entrants, workers)
        return answer

    def _conclude(
        self, answer: Answer, standing: Standing, entrants: Mapping[str, Entrant], workers: int
    ) -> None:
        leader, widest, contenders = standing.leader, standing.widest, standing.contenders
        if not contenders[1:]:
            answer.verdict, answer.take = "better", leader
            rival = standing.runner_up + (", the next best," if len(entrants) > 2 else "")
            answer.summary = (
                f"{leader} is better than {rival} by {abs(widest.mean):.4f} ± {widest.margin:.4f}."
            )
            return
        gap = max(abs(one.mean) + one.margin for one in standing.open_pairs)
        within = (
            f"{_listed([one for one in entrants if one in contenders])} are within {_up(gap)} of each other"
        )
        if lucky := [one for one in contenders[1:] if self._is_clear(standing.differences[leader, one])]:
            answer.summary = (
                f"Cannot tell yet: {within}. {leader} leads {lucky[0]}, but single runs vary so much that it "
                "may just have been tuned better. Steadier training or more rows would settle it."
            )
        elif widest.margin <= self.margin:
            cheapest = _cheapest({name: entrants[name].cost for name in contenders})
            answer.verdict, answer.take = "equivalent", cheapest or leader
            answer.summary = (
                f"{within}, so take the {'cheapest' if contenders[2:] else 'cheaper'}: {cheapest}."
                if cheapest
                else f"{within}, and cost about the same."
            )
        else:
            remedy = self._until_settled(widest, [entrants[name] for name in contenders], workers)
            answer.summary = f"Cannot tell yet: {within}, and {remedy}."
        if worse := [name for name in entrants if name not in contenders]:
            answer.summary += f" Clearly worse: {', '.join(worse)}."

    def _until_first_answer(self, entrants: Mapping[str, Entrant], workers: int) -> str:
        designs = [one.design for one in entrants.values()]
        left = sum(
            max(_FIRST_SEEDS - len(one.runs), 0)
            + (len(one.walk.wanted) if one.walk else 1 + 2 * len(one.design.axes))
            for one in entrants.values()
        )
        keys = tuple(one.key for design in designs for one in (design, design.base) if one)
        known = [run.seconds for key, run in self.runs.items() if key.startswith(keys) and not run.failure]
        time = f", about {_duration(left * fmean(known) / workers)}" if known else ""
        return f"a first answer takes at least {left} more runs{time}"

    def _to_settle(self, widest: Difference, contenders: Sequence[Entrant]) -> tuple[int | None, float]:
        """The seeds that each would need, if any number will do, and one worker's seconds to get there."""
        for seeds in range(widest.seeds + 1, MOST_SEEDS + 1):
            if margin_with(seeds, widest, self._claims) <= self.margin:
                return seeds, sum(max(seeds - len(one.runs), 0) * one.seconds for one in contenders)
        return None, math.inf

    def _until_settled(self, widest: Difference, contenders: Sequence[Entrant], workers: int) -> str:
        seeds, seconds = self._to_settle(widest, contenders)
        if seeds:
            return f"about {seeds} seeds would settle it, or {_duration(seconds / workers)} more"
        reach = min(widest.margin, margin_with(MOST_SEEDS, widest, self._claims))
        rows = f"± {self.margin:g} would take about {math.ceil((reach / self.margin) ** 2):,} times the rows"
        if self._is_worth_more_seeds(widest):
            return f"more seeds would narrow that, but {rows}"
        return f"{rows}. To settle for less, give --margin {_up(widest.margin)}"

    def _option(self, name: str, question: Question, standing: Standing | None) -> Option:
        own = self.progress(question.options[name])
        option = Option(name=name, failure=own.failure, seeds=len(own.runs))
        if own.runs:
            option.tuned, option.parameters, option.seconds = own.tuned, round(own.cost[0]), own.seconds
            option.scoring_ms = median(run.scoring_ms for run in own.runs)
        if standing and own.runs[1:]:
            leading = self.progress(question.options[standing.leader]).runs
            option.difference = standing.differences.get((name, standing.leader))
            option.score = fmean(run.scores[self.metric].value for run in leading)
            option.score += option.difference.mean if option.difference else 0
            option.is_worse = name not in standing.contenders
        return option


def _cheapest(costs: Mapping[str, tuple[float, float]]) -> str | None:
    """By parameters, or by seconds where those hardly differ. None if neither does."""
    for measure in zip(*costs.values(), strict=True):
        if max(measure) > _SAME_COST * min(measure):
            return min(zip(measure, costs.values(), costs, strict=True))[-1]
    return None


def _listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}"


def _up(bound: float) -> str:
    return f"{math.ceil(bound * 1e4) / 1e4:.4f}"


def _duration(seconds: float) -> str:
    return f"{math.ceil(seconds)} s" if seconds < 90 else f"{math.ceil(seconds / 60):,} min"
