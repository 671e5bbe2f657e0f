"""A checkpoint at a glance: what it is, its layers, and where its bytes go. No values are read."""

import argparse
import json
import sqlite3
import textwrap
from typing import Any

from ..layers import Layer, layer_tree, outline
from ..overview import Overview, checkpoints_meant, list_checkpoints, percent, read_overview
from ..terminal import (bar, fit, has_unicode, pad, printable, readable_size, terminal_columns, width,
                        with_bytes_escaped)

DEFAULT_LINES = 30
BAR_CELLS = 10
SHAPE_CELLS = 18
FEWEST_NAME_CELLS = 30
HEADING_CELLS = 12
IN_ASCII = str.maketrans("├└│×…", "+`|x~")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE",
                        help="a file, a prefix, a folder, a URL or a quoted glob")
    parser.add_argument("--lines", type=int, default=DEFAULT_LINES, metavar="N",
                        help=f"the most lines that the tree of layers takes (default: {DEFAULT_LINES})")
    parser.add_argument("--json", action="store_true", help="print exact values as JSON")


def fact_lines(overview: Overview, columns: int) -> list[str]:
    checkpoint = overview.checkpoint
    facts = {"Format": checkpoint.format,
             "Step": None if checkpoint.number is None else f"{checkpoint.number}, by its name",
             "Parameters": "; ".join([f"{overview.parameters():,}", *overview.remarks_on_parameters()]),
             "Size": overview.size(),
             "Quantized": overview.quantization(),
             "Damaged": checkpoint.error}
    lines = [fit(printable(checkpoint.file), columns)]
    for heading, text in facts.items():
        lines += textwrap.wrap(printable(text or ""), columns, initial_indent=pad(heading, HEADING_CELLS),
                               subsequent_indent=" " * HEADING_CELLS)
    return lines


def table_lines(rows: list[list[str]], shares: list[float], columns: int) -> list[str]:
    """Two columns of text, then numbers, then a bar. A narrow terminal loses the bar, then the second."""
    widths = [max(map(width, column)) for column in zip(*rows)]
    room = columns - sum(cells + 2 for cells in widths[1:])
    needed = min(widths[0], FEWEST_NAME_CELLS)
    has_bars = room - BAR_CELLS - 1 >= needed
    if has_bars:
        room -= BAR_CELLS + 1
    elif room < needed:
        room += widths[1] + 2
        widths[1] = 0
    widths[0] = max(min(widths[0], room), 1)
    lines = []
    for row, share in zip(rows, [0, *shares]):
        cells = [pad(fit(text, cells), cells, right=index > 1)
                 for index, (text, cells) in enumerate(zip(row, widths)) if cells]
        lines.append(f"{'  '.join(cells)} {bar(share, BAR_CELLS) if has_bars else ''}".rstrip())
    return lines


def layer_lines(overview: Overview, most_lines: int, columns: int) -> list[str]:
    whole = overview.parameters()
    rows = [["Layer", "Shape", "Parameters", "Share"]]
    shares = []
    for twigs, layer in outline(layer_tree(overview.weights, most_lines)):
        repeats = f" ×{layer.repeats:,}" if layer.repeats > 1 else ""
        rows.append([twigs + printable(layer.label) + repeats, fit(layer.shape() or "", SHAPE_CELLS),
                     f"{layer.parameters:,}", percent(layer.parameters, whole)])
        shares.append(layer.parameters / (whole or 1))
    if not any(row[1] for row in rows[1:]):
        rows[0][1] = ""
    return table_lines(rows, shares, columns)


def storage_lines(overview: Overview, columns: int) -> list[str]:
    whole = overview.bytes()
    rows = [[row.role, printable(row.dtype), f"{row.tensors:,}", readable_size(row.bytes),
             percent(row.bytes, whole)] for row in overview.storage]
    return table_lines([["Role", "Dtype", "Tensors", "Bytes", "Share"], *rows],
                       [row.bytes / (whole or 1) for row in overview.storage], columns)


def summary(overview: Overview, most_lines: int) -> str:
    columns = terminal_columns()
    sections = [fact_lines(overview, columns)]
    if overview.weights:
        sections.append(layer_lines(overview, most_lines, columns))
    if overview.storage:
        sections.append(storage_lines(overview, columns))
    text = "\n\n".join("\n".join(lines) for lines in sections)
    return text if has_unicode() else text.translate(IN_ASCII).encode("ascii", "replace").decode()


def layer_object(layer: Layer) -> dict[str, Any]:
    return {"layer": with_bytes_escaped(layer.label), "repeats": layer.repeats, "shape": layer.shape(),
            "parameters": layer.parameters, "layers": list(map(layer_object, layer.children))}


def summary_object(overview: Overview, most_lines: int) -> dict[str, Any]:
    checkpoint = overview.checkpoint
    layers = layer_tree(overview.weights, most_lines) if overview.weights else []
    return {"file": with_bytes_escaped(checkpoint.file), "format": checkpoint.format,
            "number": checkpoint.number, "shards": checkpoint.shards, "error": checkpoint.error,
            "tensors": overview.tensors(), "bytes": overview.bytes(), "parameters": overview.parameters(),
            "frozen": overview.frozen, "uncounted": overview.uncounted, "quantized": overview.schemes,
            "layers": list(map(layer_object, layers)), "storage": [row._asdict() for row in overview.storage]}


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    if options.lines < 1:
        raise ValueError("--lines must be at least 1")
    # A shell expands `run/*` to every file of every checkpoint.
    meant = {checkpoint.file: checkpoint for source in options.sources
             for checkpoint in checkpoints_meant(connection, source, list_checkpoints(connection, source))}
    overviews = (read_overview(connection, checkpoint) for checkpoint in meant.values())
    if options.json:
        print(json.dumps([summary_object(overview, options.lines) for overview in overviews]))
    else:
        print("\n\n".join(summary(overview, options.lines) for overview in overviews))
    return 0
