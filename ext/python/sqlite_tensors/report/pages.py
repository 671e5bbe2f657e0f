"""The three kinds of report: of a model, of a run, and of two models."""

import os
import sqlite3
from typing import NamedTuple

from .audit import Audit, Finding, audit_checkpoint, overview_if_listed
from .changes import comparison_sections, run_sections, tally
from .comparison import compare
from .history import numbered_steps, read_history
from .markup import Content, Html, clip, document, tag
from .sections import findings_section, heading, overview_tiles, summary_section, tile
from .weights import weights_section
from ..overview import Checkpoint, checkpoints_meant, list_checkpoints, query
from ..pairing import find_renaming
from ..progress import expecting
from ..terminal import counted
from ..workload import source_bytes


class Report(NamedTuple):
    page: str
    findings: list[Finding]


def one_checkpoint(connection: sqlite3.Connection, source: str, listed: list[Checkpoint]) -> Checkpoint:
    # A damaged checkpoint can't be listed, and still gets its report.
    if len(listed) == 1 and listed[0].error:
        return listed[0]
    meant = checkpoints_meant(connection, source, listed)
    if len(meant) != 1:
        raise ValueError(f"{source} means {len(meant)} checkpoints. Name one, or the steps of one run")
    return meant[0]


def passed_over(listed: list[Checkpoint], examined: set[str]) -> list[str]:
    others = [checkpoint.file for checkpoint in listed if checkpoint.file not in examined]
    return [f"{counted(len(others), 'other checkpoint')} there: {', '.join(others)}."] if others else []


def describe(connection: sqlite3.Connection, audit: Audit | None) -> tuple[list[Html], list[Html]]:
    """The tiles and the sections for one checkpoint, as far as it can be read."""
    overview = overview_if_listed(connection, audit) if audit else None
    if audit is None or overview is None:
        return [], []
    sections = [summary_section(overview)]
    if audit.was_read and overview.weights:
        sections.append(weights_section(connection, audit, overview.weights))
    return overview_tiles(overview), sections


def page(connection: sqlite3.Connection, kind: str, title: str, tiles: list[Html], *sections: Content) -> str:
    [[version]] = query(connection, "SELECT tensors_version()")
    return document(title, heading(kind, title, tiles), sections,
                    tag("footer.note", f"Made by sqlite-tensors {version}."))


def run_report(connection: sqlite3.Connection, listed: list[Checkpoint],
               steps: dict[int, Checkpoint]) -> Report:
    history = read_history(connection, steps)
    files = [step.file for step in history.steps]
    first_bad = history.first_bad()
    tiles, details = describe(connection, history.subject)
    tiles.insert(0, tile("Checkpoints", f"{len(steps):,}", f"steps {min(steps):,} to {max(steps):,}"))
    gaps = passed_over(listed, set(files)) + history.gaps + (history.subject.gaps if history.subject else [])
    findings = findings_section(history.findings, gaps, first_bad.number if first_bad else None)
    title = clip(os.path.commonprefix(files).rstrip("0123456789") + "*")
    return Report(page(connection, "Training run", title, tiles, findings,
                       run_sections(history) if history.layers else None, details), history.findings)


def checkpoint_report(connection: sqlite3.Connection, listed: list[Checkpoint],
                      checkpoint: Checkpoint) -> Report:
    audit = audit_checkpoint(connection, checkpoint)
    file = audit.checkpoint.file
    tiles, details = describe(connection, audit)
    findings = findings_section(audit.findings, passed_over(listed, {file}) + audit.gaps)
    return Report(page(connection, "Checkpoint", clip(file), tiles, findings, details), audit.findings)


def comparison_report(connection: sqlite3.Connection, checkpoints: list[Checkpoint]) -> Report:
    a, b = (audit_checkpoint(connection, checkpoint) for checkpoint in checkpoints)
    findings = list(dict.fromkeys(a.findings + b.findings))
    tiles, details = describe(connection, b)
    gaps = a.gaps + b.gaps
    sides = {"a": a.checkpoint.file, "b": b.checkpoint.file}
    try:
        renaming = find_renaming(connection, sides)
        changes = compare(connection, sides["a"], sides["b"], renaming)
    except sqlite3.Error as error:
        if not findings:
            raise
        renaming, changes = None, []
        gaps.insert(0, f"What changed: {error}")
    weights = [change for change in changes if change.role == "model"]
    others = [change for change in changes if change.role != "model"]
    if others:
        gaps.append(f"How far optimizer state, copies and other tensors moved ({tally(others)}).")
    if weights:
        differing = sum(change.status != "same" for change in weights)
        tiles.insert(0, tile("Weights that differ", f"{differing:,} of {len(weights):,}", tally(weights)))
    prefix = renaming.prefix if renaming else None
    title = f"{clip(a.checkpoint.file)} → {clip(b.checkpoint.file)}"
    return Report(page(connection, "Comparison", title, tiles, findings_section(findings, gaps),
                       comparison_sections(weights, prefix), details), findings)


def most_bytes(connection: sqlite3.Connection, checkpoints: list[Checkpoint]) -> int:
    sizes = [checkpoint.bytes or 0 for checkpoint in checkpoints]
    checks_and_statistics = 2 * sum(sizes)
    dequantized = sum(source_bytes(connection, checkpoint.file, "quantization ->> 'weight' IS NOT NULL")
                      for checkpoint in checkpoints)
    comparisons = sum(sizes[:-1]) + sum(sizes[1:])
    histograms = max(sizes)
    return checks_and_statistics + dequantized + comparisons + histograms


def make_report(connection: sqlite3.Connection, source: str, other: str | None) -> Report:
    listed = list_checkpoints(connection, source)
    steps = numbered_steps(listed) if other is None else {}
    checkpoints = list(steps.values()) or [one_checkpoint(connection, source, listed)]
    if other is not None:
        checkpoints.append(one_checkpoint(connection, other, list_checkpoints(connection, other)))
    with expecting(most_bytes(connection, checkpoints), is_bound=True):
        if steps:
            return run_report(connection, listed, steps)
        if other is None:
            return checkpoint_report(connection, listed, checkpoints[0])
        return comparison_report(connection, checkpoints)
