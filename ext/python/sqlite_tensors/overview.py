"""What a checkpoint is, found without reading its values."""

import sqlite3
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from .layers import Weight
from .progress import fetch
from .terminal import counted, readable_size

# `tensors` has the name that is unique, and the whole of a partitioned variable. A weight that is stored as
# several tensors has its name and shape only in `variables`.
WEIGHTS = """
  SELECT coalesce(v.quantization ->> 'weight', t.variable, v.name), v.tensor, v.dtype,
         iif(v.quantization ->> 'weight' IS NULL, coalesce(t.shape, v.shape), v.shape),
         sum(v.elements), v.trainable, v.quantization ->> 'scheme'
  FROM variables(:file) v LEFT JOIN tensors(:file) t ON t.name = v.tensor
  WHERE v.role = 'model' GROUP BY coalesce(v.tensor, v.ordinal)"""
STORAGE = """SELECT role, dtype, count(*), coalesce(sum(bytes), 0) FROM tensors(:file)
             GROUP BY 1, 2 ORDER BY 4 DESC, 1, 2"""
# PyTorch's and Flax's names for what they leave out of a count of parameters. Keras counts its own.
RUNNING_STATISTICS = {"running_mean", "running_var", "batch_stats"}


class Checkpoint(NamedTuple):
    file: str
    format: str | None
    number: int | None
    shards: int | None
    bytes: int | None
    error: str | None


class Storage(NamedTuple):
    role: str
    dtype: str
    tensors: int
    bytes: int


@dataclass
class Overview:
    checkpoint: Checkpoint
    weights: list[Weight]
    storage: list[Storage]
    schemes: Counter[str]  # the parameters that each scheme of quantization holds
    frozen: int
    uncounted: int  # weights whose size is unknown

    def parameters(self) -> int:
        return sum(weight.elements for weight in self.weights)

    def bytes(self) -> int:
        return sum(row.bytes for row in self.storage)

    def tensors(self) -> int:
        return sum(row.tensors for row in self.storage)

    def remarks_on_parameters(self) -> list[str]:
        running = sum(weight.elements for weight in self.weights
                      if not RUNNING_STATISTICS.isdisjoint(weight.name.split(".")))
        remarks = []
        if running:
            remarks.append(f"{self.parameters() - running:,} without running statistics")
        if self.frozen:
            remarks.append(f"{self.parameters() - self.frozen:,} trainable")
        if self.uncounted:
            remarks.append(f"not counting {counted(self.uncounted, 'weight')} of unknown size")
        return remarks

    def quantization(self) -> str:
        """As in `q4_k 81%, q6_k 19%`, in shares of the parameters."""
        whole = self.parameters()
        return ", ".join(f"{scheme} {percent(part, whole)}" if part else scheme
                         for scheme, part in self.schemes.most_common())

    def size(self) -> str:
        shards = self.checkpoint.shards or 1
        text = f"{readable_size(self.bytes())} in {counted(self.tensors(), 'tensor')}"
        return f"{text}, {shards:,} shards" if shards > 1 else text


def percent(part: float, whole: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if part == 0:
        return "0%"
    if part == whole:
        return "100%"
    share = 100 * part / whole
    return "<0.1%" if share < 0.1 else f"{min(share, 99.9):.1f}%"


def query(connection: sqlite3.Connection, sql: str, **parameters: str | int | None) -> list[Any]:
    return fetch(connection, sql, dict(parameters)).rows


def list_checkpoints(connection: sqlite3.Connection, source: str) -> list[Checkpoint]:
    if source.startswith("tensor:"):
        raise ValueError("this takes a checkpoint, and a ref is one tensor; try `stats`")
    rows = query(connection, "SELECT file, format, number, shards, bytes, error FROM checkpoints(:source)",
                 source=source)
    return [Checkpoint(*row) for row in rows]


def files_meant(connection: sqlite3.Connection, source: str, listed: list[Checkpoint]) -> list[str]:
    """Of all that a folder holds, it means one. A glob means them all."""
    if [checkpoint.file for checkpoint in listed] == [source]:
        return [source]
    rows = query(connection, "SELECT DISTINCT file FROM tensors(:source)", source=source)
    return [file for [file] in rows] or [checkpoint.file for checkpoint in listed]


def checkpoints_meant(connection: sqlite3.Connection, source: str,
                      listed: list[Checkpoint]) -> list[Checkpoint]:
    by_file = {checkpoint.file: checkpoint for checkpoint in listed}
    return [by_file.get(file) or list_checkpoints(connection, file)[0]
            for file in files_meant(connection, source, listed)]


def read_overview(connection: sqlite3.Connection, checkpoint: Checkpoint) -> Overview:
    storage = [Storage(*row) for row in query(connection, STORAGE, file=checkpoint.file)]
    overview = Overview(checkpoint, [], storage, Counter(), frozen=0, uncounted=0)
    for name, tensor, dtype, shape, elements, trainable, scheme in query(connection, WEIGHTS,
                                                                         file=checkpoint.file):
        weight = Weight(name, tensor, dtype, shape, elements or 0)
        overview.weights.append(weight)
        overview.uncounted += elements is None
        if trainable == 0:
            overview.frozen += weight.elements
        if scheme:
            overview.schemes[scheme] += weight.elements
    return overview
