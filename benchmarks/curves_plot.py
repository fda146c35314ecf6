"""Draws what `curves.py` writes to its input. It runs in an environment of its own, which has Matplotlib."""

import json
import sys

from matplotlib import pyplot

if __name__ == "__main__":
    panels = json.load(sys.stdin)
    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "curves", "font.family": "sans-serif"}
    figure, grid = pyplot.subplots(2, len(panels) // 2, figsize=(12, 6.2), layout="constrained", sharex=True)
    for axes, (title, curves) in zip(grid.flat, panels.items(), strict=True):
        for number, ((name, points), marker) in enumerate(zip(curves.items(), "oXsD^v", strict=True)):
            seconds, aucs = ([point[part] for point in points] for part in (0, 1))
            weight = {"linewidth": 2.5, "zorder": 3} if name == "autoctr" else {"linewidth": 1.2}
            axes.plot(seconds, aucs, f"C{number}", marker=marker, markersize=5, label=name, **weight)
        axes.set(title=title, xscale="log")
        axes.set_xticks([15, 60, 240], ["15", "60", "240"])
        axes.xaxis.minorticks_off()
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("seconds on two cores", fontsize="medium")
    figure.supylabel("test AUC", fontsize="medium")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(sys.argv[1], metadata={"Date": None} if sys.argv[1].endswith(".svg") else None)
