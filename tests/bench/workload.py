"""What the benchmark's peers share: the model, and how a peer is timed."""

import json
import os
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

WIDTH, VOCABULARY, LAYERS = 1024, 32000, 17
TINY_TENSORS = 100_000
PEER_RUNS = 3


def transformer_shapes() -> Iterator[tuple[str, tuple[int, ...]]]:
    yield "embedding", (VOCABULARY, WIDTH)
    for layer in range(LAYERS):
        kernels = {name: (WIDTH, WIDTH) for name in ("query", "key", "value", "output")}
        kernels |= {"up": (WIDTH, 4 * WIDTH), "down": (4 * WIDTH, WIDTH)}
        for name, shape in kernels.items():
            yield f"layer_{layer}/{name}/kernel", shape
            yield f"layer_{layer}/{name}/bias", shape[1:]
        for name in ("norm_1/gamma", "norm_1/beta", "norm_2/gamma", "norm_2/beta"):
            yield f"layer_{layer}/{name}", (WIDTH,)
    yield "positions", (4096, WIDTH)


def transformer(seed: int) -> dict[str, NDArray[np.float32]]:
    """About 1 GB of float32."""
    random = np.random.default_rng(seed)
    return {name: random.standard_normal(shape, np.float32) / np.float32(50)
            for name, shape in transformer_shapes()}


def numpy_stats(x: NDArray[np.float32]) -> object:
    """In float32, which is less exact than ours, and quicker than float64."""
    return (x.min(), x.max(), x.mean(), x.std(), np.linalg.norm(x), np.isnan(x).sum(),
            np.isinf(x).sum(), x.size - np.count_nonzero(x))


def remove_outputs() -> None:
    Path("out.safetensors").unlink(missing_ok=True)
    shutil.rmtree("out", ignore_errors=True)


def serve(make: Callable[[], None], jobs: dict[str, Callable[[], object]]) -> None:
    """`make DIR` writes the peer's files; `time DIR` prints each job's median seconds."""
    command, folder = sys.argv[1:]
    os.chdir(Path(folder))
    if command == "make":
        make()
        return
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for name, job in jobs.items():
        for _ in range(PEER_RUNS):
            remove_outputs()
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    print(json.dumps({name: statistics.median(runs) for name, runs in times.items()}))
