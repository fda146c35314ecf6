"""Draws what `curves.py` writes to its input. It runs in an environment of its own, which has Matplotlib."""

import json
import sys

from matplotlib import pyplot

if __name__ == "__main__":
    panels = json.load(sys.stdin)
    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "curves", "font.family": "sans-serif"}
    figure, grid = pyplot.subplots(
        1, len(panels), figsize=(0.5 + 4.2 * len(panels), 3.7), layout="constrained", squeeze=False
    )
    for axes, (title, curves) in zip(grid[0], panels.items(), strict=True):
        for number, ((name, points), marker) in enumerate(zip(curves.items(), "oXsD^vP", strict=True)):
            if not points:
                continue
            seconds, aucs = ([point[part] for point in points] for part in (0, 1))
            width = 2.5 if name == "autoctr" else 1.2
            axes.plot(seconds, aucs, f"C{number}", marker=marker, linewidth=width, markersize=5, label=name)
        axes.set(title=title, xlabel="seconds on two cores", xscale="log")
        axes.set_xticks([15, 30, 60, 120, 240], ["15", "30", "60", "120", "240"])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    grid[0, 0].set_ylabel("test AUC")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(sys.argv[1], metadata={"Date": None} if sys.argv[1].endswith(".svg") else None)
