"""Time each job at a usual size and at ten times that. Exits with 1 if one grows much faster."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import builders
from support import EXTENSION

WORST_GROWTH = 25
ONE = np.ones(1, "f4")


def many_tensors(count: int) -> None:
    Path("m").write_bytes(builders.safetensors_bytes(
        {f"layer_{i}/w": {"dtype": "U8", "shape": [1], "data_offsets": [i, i + 1]}
         for i in range(count)}, bytes(count)))


def many_slices(count: int) -> None:
    cuts = [((0, i), np.ones((64, 1), "f4")) for i in range(count)]
    builders.write_v2("m", {"w": ((64, count), cuts)}, per_block=500)


def many_checkpoints(count: int) -> None:
    for number in range(count):
        builders.write_v2(f"m-{number}", {"w": ONE})


def many_shards(count: int) -> None:
    builders.write_v2("m", {f"w{i}": ONE for i in range(10 * count)}, count, per_block=500)


def large_graph(count: int) -> None:
    leaves = range(1, count)
    builders.write_object_graph(
        "m", [({f"v{i}": i for i in leaves}, None), *(({}, f"k{i}") for i in leaves)],
        {f"k{i}": ONE for i in leaves})


def deep_graph(count: int) -> None:
    chain = [({"next": i + 1}, None) for i in range(count - 1)]
    builders.write_object_graph("m", [*chain, ({}, "k")], {"k": ONE})


AUDIT = ("SELECT sum(l2), count(role) FROM tensor_stats('{0}');"
         "SELECT count(*) FROM tensor_check('{0}'); SELECT count(shape) FROM slices('{0}');")
COMPARE = AUDIT.format("m") + (
    "SELECT count(status) FROM tensor_diff('m', 'm'); SELECT count(path) FROM variables('m');"
    "SELECT tensor_write('out', json_group_object(name, ref)) FROM tensors('m')")
JOBS: list[tuple[str, int, Callable[[int], None], str]] = [
    ("tensors", 1_000_000, many_tensors, COMPARE),
    ("slices of one tensor", 10_000, many_slices, COMPARE),
    ("checkpoints in a glob", 10_000, many_checkpoints, AUDIT.format("m-*")
     + "SELECT count(*) FROM checkpoints('.') c JOIN tensors('m-*') t USING (file)"),
    ("shards", 1_000, many_shards, COMPARE),
    ("nodes in a wide object graph", 100_000, large_graph, COMPARE),
    ("nodes in a deep object graph", 100_000, deep_graph, COMPARE)]


def measure(write: Callable[[int], None], count: int, sql: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write(count)
        start = time.perf_counter()
        done = subprocess.run(["time", "-f", "%M", "prlimit", "--nofile=256", "sqlite3", "-bail",
                               ":memory:", f".load '{EXTENSION}'", sql], capture_output=True)
        if done.returncode:
            sys.exit(done.stderr.decode())
        return time.perf_counter() - start, int(done.stderr) / 1024


def main() -> int:
    print("| Size | At a tenth of it | At that size |\n|---|---|---|")
    worst = 0.0
    for what, count, write, sql in JOBS:
        small, large = measure(write, count // 10, sql), measure(write, count, sql)
        worst = max(worst, large[0] / small[0], large[1] / small[1])
        print(f"| {count:,} {what} |", *(f"{s:.2f} s, {m:.0f} MiB |" for s, m in (small, large)))
    return worst > WORST_GROWTH


if __name__ == "__main__":
    sys.exit(main())
