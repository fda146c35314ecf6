"""Which cheap form of a trial ranks configs as the full trial does: fewer rows, or a shorter schedule?

    python -m benchmarks.fidelity SAMPLES ORIGINALS

Spearman's correlation of validation AUC, over the networks in `benchmarks.candidates`.
"""

from scipy.stats import spearmanr

from benchmarks.candidates import POOL, Scores

_SAVING = 3


def main() -> None:
    scores = Scores(__doc__)
    print(
        "| table | a third of the rows | its time | a third of the epochs | its time |\n|---|" + "---:|" * 4
    )
    for table in scores.tables:
        configs = [one for name in POOL if (one := scores.config(name, table)).model.kind == "network"]
        rows, full, cells = len(scores.dataset(table).train), [scores.of(one, table) for one in configs], []
        sampled = [one.with_training(sample_rows=rows // _SAVING) for one in configs]
        short = [
            one.with_training(anneal_epochs=max(round(one.train.anneal_epochs / _SAVING), 1))
            for one in configs
        ]
        for forms in (sampled, short):
            cheap = [scores.of(one, table) for one in forms]
            correlation = spearmanr([one.auc for one in cheap], [one.auc for one in full]).statistic
            share = sum(one.seconds for one in cheap) / sum(one.seconds for one in full)
            cells += [f"{correlation:.2f}", f"{share:.0%}"]
        print(f"| {table} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
