"""The sections on change: through a run, and between two models."""

import math
from collections import Counter

from . import charts
from .comparison import Change
from .history import History, Step
from .markup import Html, clip, number, ratio, section, tag
from ..layers import NUMBER, alike, folded_name, grouped, label_key

MOST_LINES = 8
MOST_MAP_ROWS = 100
MOST_LISTED = 12
STRUCTURAL = ("added", "removed", "reshaped")


def step_cell(step: Step, layer: int) -> charts.Cell:
    if math.isnan(step.norms.get(layer, 0)):
        return charts.NOT_FINITE
    return charts.change_cell(step.changes[layer]) if layer in step.changes else charts.UNMEASURED


def run_sections(history: History) -> list[Html]:
    first_bad = history.first_bad()
    marked = first_bad.number if first_bad else None
    layers = range(len(history.layers))
    drawn = sorted(sorted(layers, key=lambda layer: -history.parameters[layer])[:MOST_LINES])
    numbers = [step.number for step in history.steps]
    norms = [[step.norms.get(layer, math.nan) for step in history.steps] for layer in drawn]
    changes = [[step.changes.get(layer, math.nan) for step in history.steps] for layer in drawn]
    figures = [tag("figure", tag("figcaption", "Norm"), charts.line_chart(numbers, norms, number, marked)),
               tag("figure", tag("figcaption", "Change since the checkpoint before"),
                   charts.line_chart(numbers, changes, ratio, marked))]
    which = "each layer" if len(drawn) == len(layers) else f"the {len(drawn)} largest layers"
    rows: list[charts.MapRow] = [
        (history.layers[layer], {step.number: step_cell(step, layer) for step in history.steps[1:]})
        for layer in layers]
    explanation = "Each cell is the change since the checkpoint before."
    if len(numbers) - 1 > charts.MOST_COLUMNS:
        explanation += " A cell of several steps shows the greatest."
    if marked in numbers[1:]:
        explanation += f" The red line is where step {marked} begins."
    colours = [(f"c{colour}", history.layers[layer]) for colour, layer in enumerate(drawn)]
    return [section("By step", f"The L2 norm of {which}, and of its change relative to that norm. "
                               "A line breaks at a NaN, an Inf or damage.",
                    tag("div.pair", figures), charts.key(colours)),
            section("Change by layer and step", explanation, charts.heat_map(rows, marked))]


def weight_cell(change: Change) -> charts.Cell:
    if change.status in STRUCTURAL:
        return charts.STRUCTURAL._replace(remark=change.status)
    if change.l2 == math.inf:
        return charts.NOT_FINITE
    size = change.size()
    return charts.UNMEASURED if size is None else charts.change_cell(size)


def map_row(changes: list[Change]) -> charts.MapRow:
    """Weights whose names differ only in numbers. The first number that varies is the column."""
    numbers = [NUMBER.findall(change.name) for change in changes]
    varying = next((index for index, column in enumerate(zip(*numbers)) if len(set(column)) > 1), None)
    cells: dict[int | None, charts.Cell] = {}
    for change, own in zip(changes, numbers):
        column = None if varying is None else int(own[varying])
        cell = weight_cell(change)
        cells[column] = max(cell, cells.get(column, cell))
    return folded_name(change.name for change in changes), cells


def change_map(changes: list[Change], prefix: str | None) -> Html:
    rows = [map_row(group) for group in alike(changes, lambda change: change.name)]
    shown = sorted(rows, key=lambda row: max(row[1].values()), reverse=True)[:MOST_MAP_ROWS]
    shown.sort(key=lambda row: label_key(row[0]))
    explanation = ("The norm of each weight's change, relative to its norm in the first model. A column is "
                   "the first number that varies in the name. A cell of several weights shows the greatest.")
    if len(shown) < len(rows):
        explanation += f" These are the {len(shown)} most changed rows of {len(rows):,}."
    if prefix:
        explanation += f" Names are paired without the prefix “{clip(prefix)}”."
    return section("What changed", explanation, charts.heat_map(shown))


def most_changed(changes: list[Change]) -> Html | None:
    sizes = [(size, change) for change in changes if (size := change.size())]
    listed = sorted(sizes, key=lambda pair: -pair[0])[:MOST_LISTED]
    if not listed:
        return None
    greatest = max((size for size, _ in listed if size < math.inf), default=1)
    rows = [tag("div.row", tag("span.name", clip(change.name)), tag("span.n", ratio(size)),
                charts.bar(size / greatest), tag("span.n", number(change.max_abs)),
                tag("span.n", "" if change.cosine is None else f"{change.cosine:.5f}"))
            for size, change in listed]
    head = tag("div.row.head", tag("span", "Weight"), tag("span.n", "Change"), tag("span.bar"),
               tag("span.n", "Max abs"), tag("span.n", "Cosine"))
    return section("Most changed", None, tag("div.changed", head, rows))


def restructured(changes: list[Change]) -> Html | None:
    found = [change for change in changes if change.status in (*STRUCTURAL, "retyped", "unknown")]
    if not found:
        return None
    items = []
    for status, group in grouped(found, lambda change: change.status).items():
        for change in group[:MOST_LISTED]:
            forms = " → ".join(clip(form) for form in (change.before, change.after) if form)
            items.append(tag("li", tag("b.badge.caution", status), " ", tag("code", clip(change.name)), " ",
                             tag("span.note", forms)))
        if len(group) > MOST_LISTED:
            items.append(tag("li.note", f"and {len(group) - MOST_LISTED:,} more that are {status}"))
    return section("Names, shapes and types", None, tag("ul.plain", items))


def tally(changes: list[Change]) -> str:
    """As in `3 changed, 7 same`."""
    statuses = Counter(change.status for change in changes)
    return ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())


def comparison_sections(changes: list[Change], prefix: str | None) -> list[Html | None]:
    return [change_map(changes, prefix), most_changed(changes), restructured(changes)] if changes else []
