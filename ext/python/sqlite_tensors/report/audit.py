"""Reads one checkpoint's values: what is wrong with it, and each tensor's statistics."""

import json
import math
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from ..overview import Checkpoint, Overview, query, read_overview
from ..terminal import counted

BINS = 24
# These leave the values as they were saved.
CAUTIONS = {"unexamined", "unsupported", "trailing_bytes", "shadowed"}

MEASURES = "s.elements, s.min, s.max, s.mean, s.std, s.l2, s.nans, s.infs, s.zeros"
STORED = f"""SELECT s.name, coalesce(s.variable, s.name), s.role, s.quantization ->> 'weight' IS NOT NULL,
                    {MEASURES}
             FROM tensor_stats(:file) s WHERE s.name NOT IN (SELECT value FROM json_each(:damaged))"""
DEQUANTIZED = f"""SELECT v.tensor, {MEASURES} FROM variables(:file) v CROSS JOIN tensor_stats(v.ref) s
                  WHERE v.quantization ->> 'weight' IS NOT NULL AND v.quantization ->> 'error' IS NULL"""
LACKS_CHECKSUMS = "SELECT 1 FROM slices(:file) WHERE crc IS NULL LIMIT 1"
HISTOGRAMS = f"""
  SELECT j.value ->> 0, h.low, h.high, h.count
  FROM json_each(:tensors) j CROSS JOIN tensors(:file) t ON t.name = j.value ->> 0
  CROSS JOIN tensor_histogram(iif(t.quantization ->> 'weight' IS NULL, t.ref,
                                  (SELECT ref FROM variables(:file) WHERE tensor = t.name)),
                              {BINS}, j.value ->> 1) h"""


class Finding(NamedTuple):
    file: str
    name: str | None
    code: str
    problem: str


class Stats(NamedTuple):
    elements: int
    min: float | None
    max: float | None
    mean: float | None
    std: float | None
    l2: float | None
    nans: int
    infs: int
    zeros: int

    def not_finite(self) -> int:
        return self.nans + self.infs


class Histogram(NamedTuple):
    low: float
    high: float
    counts: Sequence[int]


@dataclass
class Audit:
    checkpoint: Checkpoint
    findings: list[Finding]
    stats: dict[str, Stats] = field(default_factory=dict)  # by tensor, for those of numbers that were read
    gaps: list[str] = field(default_factory=list)  # what was not examined, in sentences
    was_read: bool = False

    def is_bad(self) -> bool:
        return any(finding.code not in CAUTIONS for finding in self.findings)


def pooled(parts: Sequence[Stats]) -> Stats:
    """The statistics of several tensors, taken as one."""
    if len(parts) == 1:
        return parts[0]
    elements, _, _, _, _, _, nans, infs, zeros = zip(*parts)
    counts = sum(nans), sum(infs), sum(zeros)
    finite = [part for part in parts if part.mean is not None]
    if not finite:
        return Stats(sum(elements), None, None, None, None, None, *counts)
    _, lows, highs, means, stds, norms, *_ = zip(*finite)
    size = sum(elements) - sum(nans) - sum(infs)
    shares = [(part.elements - part.not_finite()) / size for part in finite]
    mean = sum(share * own for share, own in zip(shares, means))
    mean = min(max(mean, min(means)), max(means))  # or rounding gives constants a spread
    std = math.hypot(*(math.sqrt(share) * math.hypot(own_std, own_mean - mean)
                       for share, own_mean, own_std in zip(shares, means, stds)))
    return Stats(sum(elements), min(lows), max(highs), mean, std, math.hypot(*norms), *counts)


def describe_not_finite(stats: Stats) -> str:
    counts = [f"{count:,} {kind}" for count, kind in ((stats.nans, "NaN"), (stats.infs, "Inf")) if count]
    return " and ".join(counts)


def json_array(items: Sequence[object]) -> str:
    """A name that is not UTF-8 keeps its bytes, which an escape would change."""
    return json.dumps(items, ensure_ascii=False)


def read_values(connection: sqlite3.Connection, audit: Audit) -> None:
    file = audit.checkpoint.file
    damaged = [finding.name for finding in audit.findings if finding.name and finding.code not in CAUTIONS]
    has_parts = False
    without_numbers = 0
    for tensor, variable, role, is_part, *measures in query(connection, STORED, file=file,
                                                            damaged=json_array(damaged)):
        stats = Stats(*measures)
        if stats.nans is None:
            without_numbers += 1
            continue
        # A trainer's own single values, such as the best score so far, are often Inf on purpose.
        if stats.nans or stats.infs and (role != "other" or stats.elements > 1):
            problem = f"{describe_not_finite(stats)} in {counted(stats.elements, 'value')}"
            audit.findings.append(Finding(file, variable, "not_finite", problem))
        if is_part:
            has_parts = True
        else:
            audit.stats[tensor] = stats
    if has_parts:
        for tensor, *measures in query(connection, DEQUANTIZED, file=file):
            audit.stats[tensor] = Stats(*measures)
    # V1's checksums are on its blocks, and not on its slices.
    if audit.checkpoint.format != "tf-v1" and query(connection, LACKS_CHECKSUMS, file=file):
        audit.gaps.append("Whether bytes have changed, in the values that are stored without a checksum.")
    if damaged:
        audit.gaps.append(f"The values of {counted(len(set(damaged)), 'damaged tensor')} in {file}.")
    if without_numbers:
        audit.gaps.append(f"The contents of {counted(without_numbers, 'tensor')} of strings, "
                          "or of a type that can't be read as numbers.")


def audit_checkpoint(connection: sqlite3.Connection, checkpoint: Checkpoint) -> Audit:
    rows = query(connection, "SELECT file, name, code, problem FROM tensor_check(:file)",
                 file=checkpoint.file)
    audit = Audit(checkpoint, [Finding(*row) for row in rows])
    try:
        read_values(connection, audit)
        audit.was_read = True
    except sqlite3.Error as error:
        audit.gaps.append(f"The values of {checkpoint.file}, which can't be read.")
        if not audit.findings:
            audit.findings.append(Finding(checkpoint.file, None, "unreadable", str(error)))
    return audit


def overview_if_listed(connection: sqlite3.Connection, audit: Audit) -> Overview | None:
    """Damage may hide the layers. It is among the findings then, and the report goes on."""
    try:
        return read_overview(connection, audit.checkpoint)
    except sqlite3.Error:
        if not audit.findings:
            raise
        audit.gaps.append(f"The layers of {audit.checkpoint.file}, which can't be listed.")
        return None


def read_histograms(connection: sqlite3.Connection, audit: Audit, tensors: list[str]) -> dict[str, Histogram]:
    """For tensors with finite values. Their statistics spare a pass to find their ranges."""
    def with_range(tensor: str) -> tuple[str, str]:
        stats = audit.stats[tensor]
        return tensor, json_array([float(stats.min or 0), float(stats.max or 0)])

    rows = query(connection, HISTOGRAMS, file=audit.checkpoint.file,
                 tensors=json_array(list(map(with_range, tensors))))
    histograms = {}
    for tensor, bins in groupby(rows, itemgetter(0)):
        _, lows, highs, counts = zip(*bins)
        histograms[tensor] = Histogram(lows[0], highs[-1], counts)
    return histograms
