"""A run, step by step. Only a few numbers for each layer are kept of a step."""

import math
import sqlite3
from dataclasses import dataclass, field

from .audit import Audit, Finding, audit_checkpoint, overview_if_listed
from .comparison import compare
from ..layers import layer_tree, leaves
from ..overview import Checkpoint

LAYERS = 24


@dataclass
class Step:
    number: int
    file: str
    is_bad: bool
    was_read: bool
    # By layer. A norm is NaN if a value isn't finite. What wasn't measured is absent.
    norms: dict[int, float] = field(default_factory=dict)
    changes: dict[int, float] = field(default_factory=dict)  # since the last step that was read


@dataclass
class History:
    layers: list[str] = field(default_factory=list)
    parameters: list[int] = field(default_factory=list)  # of each layer
    tensors: list[list[str]] = field(default_factory=list)  # of each layer
    steps: list[Step] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    # The checkpoint to show in full: the first bad one if it can be read, else the last good one.
    subject: Audit | None = None

    def first_bad(self) -> Step | None:
        return next((step for step in self.steps if step.is_bad), None)


def numbered_steps(listed: list[Checkpoint]) -> dict[int, Checkpoint]:
    """A run is two or more checkpoints, each with a number of its own. Anything else gives none."""
    numbered = [(checkpoint.number, checkpoint) for checkpoint in listed if checkpoint.number is not None]
    steps = dict(numbered)
    return dict(sorted(steps.items())) if len(steps) == len(numbered) > 1 else {}


def choose_layers(connection: sqlite3.Connection, history: History, audit: Audit) -> None:
    overview = overview_if_listed(connection, audit)
    for name, layer in leaves(layer_tree(overview.weights if overview else [], LAYERS)):
        history.layers.append(name)
        history.parameters.append(layer.parameters)
        history.tensors.append([entry.weight.tensor for entry in layer.entries
                                if entry.weight.tensor is not None])


def measure_norms(history: History, step: Step, audit: Audit) -> None:
    for layer, tensors in enumerate(history.tensors):
        stats = [audit.stats[tensor] for tensor in tensors if tensor in audit.stats]
        if any(part.not_finite() for part in stats):
            step.norms[layer] = math.nan
        elif stats and len(stats) == len(tensors):
            step.norms[layer] = math.hypot(*(part.l2 or 0 for part in stats))


def measure_changes(connection: sqlite3.Connection, history: History, before: Step, step: Step) -> None:
    try:
        changes = compare(connection, before.file, step.file)
    except sqlite3.Error as error:
        history.gaps.append(f"What changed at step {step.number}: {error}")
        return
    distances = {change.tensor: change.l2 for change in changes if change.l2 is not None}
    for layer, tensors in enumerate(history.tensors):
        norm = before.norms.get(layer, math.nan)
        if math.isfinite(norm) and all(tensor in distances for tensor in tensors):
            distance = math.hypot(*(distances[tensor] for tensor in tensors))
            if norm:
                step.changes[layer] = distance / norm
            else:
                step.changes[layer] = math.inf if distance else 0


def read_history(connection: sqlite3.Connection, checkpoints: dict[int, Checkpoint]) -> History:
    history = History()
    before = None
    has_gone_bad = False
    for number, checkpoint in checkpoints.items():
        audit = audit_checkpoint(connection, checkpoint)
        step = Step(number, checkpoint.file, audit.is_bad(), audit.was_read)
        history.steps.append(step)
        history.findings += audit.findings
        if audit.was_read:
            if not history.layers:
                choose_layers(connection, history, audit)
            if not has_gone_bad or history.subject is None:
                history.subject = audit
            measure_norms(history, step, audit)
            if before:
                measure_changes(connection, history, before, step)
            before = step
        history.gaps += audit.gaps
        has_gone_bad |= step.is_bad
    return history
