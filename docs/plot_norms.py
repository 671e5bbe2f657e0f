"""Draws how each weight's norm moves through a run. Usage: plot_norms.py RUN PICTURE"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas

import sqlite_tensors

RECIPE = Path(__file__).resolve().parents[1] / "sql/norms_by_step.sql"


def main(run: str, picture: str) -> None:
    rows = pandas.read_sql(RECIPE.read_text(), sqlite_tensors.connect(), params={"source": run})
    is_skipped = rows.variable.str.startswith("skipped: ")
    for note in rows.variable[is_skipped]:
        print(note, file=sys.stderr)
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "norms"})
    axes = rows[~is_skipped].pivot(index="number", columns="variable", values="l2").plot(
        figsize=(8, 4), logy=True, marker=".", xlabel="checkpoint", ylabel="l2")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    plt.savefig(picture, bbox_inches="tight", metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
