"""A simulated learner: its score is a known function of the design, the settings, the seed and the rows."""

import math
from functools import cache

import numpy as np

from autoctr.ablation.compare import RunScore
from autoctr.ablation.designs import Design, Question
from autoctr.ablation.race import Race
from autoctr.ablation.run import Run
from autoctr.config.config import build_config

BLOCKS = 60


@cache
def config(depth, width=8, l2=1e-3):
    tower = {"block": "mlp", "depth": depth, "width": width}
    return build_config({"model": {"towers": {"only": tower}}, "train": {"embedding_l2": l2}})


@cache
def questions(sizes, l2=1e-3):
    """Question q has the options 1, 2, ..., which are depths at the width q + 1."""
    found = []
    for number, size in enumerate(sizes):
        base = Design("base", config(1, number + 1, l2))
        options = {str(n): base.variant(str(n), config(n, number + 1, l2)) for n in range(1, size + 1)}
        found.append(Question(f"q{number}", "", options))
    return found


class World:
    """Options are named by their question's number and their own. All noises are standard deviations."""

    def __init__(self, seed, *, gains=(), best_l2=(), seed_noise=2e-4, row_noise=2e-4, erratic=(), folds=5):
        self.random, self.gains, self.best_l2 = np.random.default_rng(seed), dict(gains), dict(best_l2)
        self.seed_noise, self.row_noise, self.erratic, self.folds = (
            seed_noise,
            row_noise,
            dict(erratic),
            folds,
        )
        self.row_effects, self.runs = {}, {}

    def size(self, depth):
        return 100 * depth

    def seconds(self, option):
        return 1

    def terms(self, noise):
        return self.random.normal(0, noise / math.sqrt(BLOCKS), BLOCKS)

    def expected(self, option, rate, l2):
        l2, rate = math.log10(l2 / self.best_l2.get(option, 1e-3)), math.log2(rate / 2e-3)
        return 0.8 + self.gains.get(option, 0) - 0.004 * l2**2 - 0.001 * rate**2

    def train(self, job):
        tower = job.design.config.model.towers["only"][0]
        option = tower.width - 1, tower.depth
        score = self.expected(option, job.config.train.learning_rate, job.config.train.embedding_l2)
        score += self.random.normal(0, self.seed_noise * self.erratic.get(option, 1))
        fold = "tuning" if job.seed is None else job.seed % self.folds
        # The rows' luck: one part stays with the option, and one changes with the seed.
        terms = self.row_effects.setdefault((option, fold), self.terms(self.row_noise)) + self.terms(
            self.seed_noise
        )
        score += terms.sum()
        run = Run(valid={"auc": score}, parameters=self.size(tower.depth), seconds=self.seconds(option))
        if job.seed is not None:
            influence = (terms - terms.mean()).tolist()
            run.scores = {
                "auc": RunScore(value=score, influence=influence, degrees_of_freedom=BLOCKS - 1, fold=fold)
            }
        return run

    def race(self, asked, most_runs=math.inf, at_a_time=4, margin=0.001, seeds=None):
        race = Race(asked, self.runs, "auc", margin, seeds)
        while len(self.runs) < most_runs and (wanted := race.wanted()):
            self.runs |= {job.key: self.train(job) for job in wanted[:at_a_time]}
        return race
