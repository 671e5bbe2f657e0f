"""Inline SVG. Places are percentages, so that a chart fills any width and its text keeps its size."""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .audit import Histogram
from .markup import Content, Html, clip, ratio, tag

HISTOGRAM_HEIGHT = 24
MOST_TICKS = 5
MOST_DOTS = 40
MOST_COLUMNS = 64
SHADES = 7
# From one shade of a map to the next.
LEAST_FACTOR, GREATEST_FACTOR = 1.25, 10
# What is drawn is kept within these, so that an axis's arithmetic can't overflow.
TINY, HUGE = 1e-100, 1e100


class Cell(NamedTuple):
    """Where several share a place on a map, the greatest is shown."""

    rank: float  # the relative change, or for the styles that matter more, beyond HUGE
    style: str  # empty for a shade
    remark: str


# A name, and its cells by column. Under None is one cell as wide as the map.
MapRow = tuple[str, dict[int | None, Cell]]

UNMEASURED = Cell(2 * HUGE, "absent", "not measured")
STRUCTURAL = Cell(3 * HUGE, "structural", "added, removed or reshaped")
NOT_FINITE = Cell(4 * HUGE, "broken", "NaN or Inf")


def at(fraction: float) -> str:
    return f"{100 * fraction:.2f}%"


def bar(fraction: float, style: str = "fill") -> Html:
    return tag("svg.bar", tag(f"rect.{style}", width=at(min(fraction, 1)), height="100%", rx=2))


def histogram(bins: Histogram) -> Html:
    """Heights go by the square root, so that the tails can be seen."""
    tallest = max(bins.counts) or 1
    heights = [math.ceil(HISTOGRAM_HEIGHT * math.sqrt(count / tallest)) for count in bins.counts]
    outline = "".join(f"V{HISTOGRAM_HEIGHT - height}h1" for height in heights)
    shapes = [tag("path.fill", d=f"M0 {HISTOGRAM_HEIGHT}{outline}V{HISTOGRAM_HEIGHT}z")]
    if bins.low < 0 < bins.high:
        zero = len(heights) / (1 - bins.high / bins.low)
        shapes.append(tag("path.zero", d=f"M{zero:.1f} 0V{HISTOGRAM_HEIGHT}"))
    return tag("svg.histogram", shapes, viewBox=f"0 0 {len(heights)} {HISTOGRAM_HEIGHT}",
               preserveAspectRatio="none")


def spread(count: int, most: int) -> range:
    """At most that many of the indices, evenly spaced."""
    return range(0, count, max(math.ceil(count / most), 1))


def round_step(span: float) -> float:
    """The distance between ticks."""
    unit = 10.0 ** math.floor(math.log10(span) - 1)
    return next(unit * factor for factor in (2, 5, 10, 20, 50) if span / (unit * factor) <= MOST_TICKS)


def vertical_axis(values: list[float]) -> tuple[Callable[[float], float], list[float]]:
    """Each value's place from the top, and the ticks. It is logarithmic if the values lie far apart."""
    most = max(values) or 1
    least = min((value for value in values if value > 0), default=most)
    if most / least > 100:
        low, high = math.floor(math.log10(least)), math.ceil(math.log10(most))
        ticks = [10.0 ** (low + index) for index in spread(high - low + 1, MOST_TICKS + 1)]
        return lambda value: (high - math.log10(value)) / (high - low) if value else 1, ticks
    # Ticks have three digits, so an axis spans at least a tenth of its top.
    span = max(most - min(values), most / 10)
    step = round_step(span)
    first, last = math.floor((most - span) / step), math.ceil(most / step)
    ticks = [step * index for index in range(max(first, 0), last + 1)]
    return lambda value: (ticks[-1] - value) / (ticks[-1] - ticks[0]), ticks


def drawable(value: float) -> float:
    if value == 0 or not math.isfinite(value):
        return value
    return min(max(value, TINY), HUGE)


def line(places: list[tuple[float, float] | None], colour: int) -> Html:
    """It breaks at None. A point that starts a stretch always has a dot, or a lone one would vanish."""
    path = ""
    dots = ""
    for before, place in zip([None, *places], places):
        if place is None:
            continue
        point = f"{100 * place[0]:.2f} {100 * place[1]:.1f}"
        path += ("L" if before else "M") + point
        if not before or len(places) <= MOST_DOTS:
            dots += f"M{point}h0"
    return tag(f"svg.lines.c{colour}", tag("path", d=path), tag("path.dots", d=dots),
               viewBox="0 0 100 100", preserveAspectRatio="none")


def line_chart(steps: list[int], series: list[list[float]], label: Callable[[float], str],
               first_bad: int | None) -> Html:
    """A line breaks where its value isn't finite."""
    series = [[drawable(value) for value in values] for values in series]
    finite = [value for values in series for value in values if math.isfinite(value)]
    if not finite:
        return tag("p.note", "Nothing to draw.")
    height_of, ticks = vertical_axis(finite)

    def across(step: int) -> float:
        return (step - steps[0]) / (steps[-1] - steps[0])

    shapes = []
    for tick in ticks:
        y = at(height_of(tick))
        shapes += [tag("line.grid", x2="100%", y1=y, y2=y), tag("text.y", label(tick), x=-8, y=y, dy=4)]
    stride = math.ceil(round_step(steps[-1] - steps[0]))
    shapes += [tag("text.x", str(step), x=at(across(step)), y="100%", dy=18)
               for step in range(steps[0] + -steps[0] % stride, steps[-1] + 1, stride)]
    if first_bad is not None:
        x = across(first_bad)
        shapes += [tag("rect.after", x=at(x), width=at(1 - x), height="100%"),
                   tag("line.mark", x1=at(x), x2=at(x), y2="100%"),
                   tag("text.mark.end" if x > 0.5 else "text.mark", f"first bad: {first_bad}", x=at(x), y=-7)]
    for colour, values in enumerate(series):
        shapes.append(line([(across(step), height_of(value)) if math.isfinite(value) else None
                            for step, value in zip(steps, values)], colour))
    return tag("div.plot", tag("svg", shapes))


def key(entries: Sequence[tuple[str, str]]) -> Html:
    """Each entry is a style and its meaning."""
    return tag("p.key", [tag("span", tag(f"i.{style}"), clip(meaning)) for style, meaning in entries])


def change_cell(relative: float) -> Cell:
    if relative == 0:
        return Cell(0, "same", "no change")
    return Cell(min(max(relative, TINY), HUGE), "", ratio(relative))


def shade_limits(cells: list[Cell]) -> list[float]:
    """Where each shade but the faintest begins. The darkest has the greatest change."""
    changes = [cell.rank for cell in cells if not cell.style and cell.rank < HUGE] or [1]
    covering = (max(changes) / min(changes)) ** (1 / SHADES)
    factor = min(max(covering, LEAST_FACTOR), GREATEST_FACTOR)
    return [float(f"{max(changes) / factor ** below:.2g}") for below in range(SHADES - 1, 0, -1)]


def map_key(cells: list[Cell], limits: list[float]) -> Html:
    styles = {cell.style for cell in cells}
    shades = [("s0", f"under {ratio(limits[0])}"),
              *((f"s{shade}", f"≥ {ratio(limit)}") for shade, limit in enumerate(limits, 1))]
    others = [(cell.style, cell.remark) for cell in (change_cell(0), UNMEASURED, STRUCTURAL, NOT_FINITE)
              if cell.style in styles]
    return key(shades + others if "" in styles else others)


def heat_map(rows: list[MapRow], marked: int | None = None) -> Html:
    every_cell = [cell for _, cells in rows for cell in cells.values()]
    limits = shade_limits(every_cell)
    columns = sorted({column for _, cells in rows for column in cells if column is not None})
    firsts = spread(len(columns), MOST_COLUMNS)
    place_of = {column: index // firsts.step for index, column in enumerate(columns)}
    share = 1 / (len(firsts) or 1)

    def box(place: int | None, cell: Cell) -> Html:
        selector = "rect." + (cell.style or f"s{bisect(limits, cell.rank)}")
        if place is None:
            return tag(selector, tag("title", cell.remark), width="100%", height="100%")
        heading = f"{'from ' if firsts.step > 1 else ''}{columns[firsts[place]]}"
        return tag(selector, tag("title", f"{heading}: {cell.remark}"), x=at(place * share), width=at(share),
                   height="100%")

    lines: list[Content] = []
    if columns:
        labels = [tag("text.x", str(columns[firsts[place]]), x=at((place + 0.5) * share), y=13)
                  for place in spread(len(firsts), 2 * MOST_TICKS + 2 if columns[-1] < 1000 else MOST_TICKS)]
        lines.append(tag("div.row", tag("span"), tag("svg", labels)))
    for name, cells in rows:
        greatest: dict[int | None, Cell] = {}
        for column, cell in cells.items():
            place = None if column is None else place_of[column]
            greatest[place] = max(cell, greatest.get(place, cell))
        shapes = [box(place, cell) for place, cell in greatest.items()]
        if marked in place_of:
            x = at(place_of[marked] * share)
            shapes.append(tag("line.mark", x1=x, x2=x, y2="100%"))
        lines.append(tag("div.row", tag("span.name", clip(name)), tag("svg", shapes)))
    return tag("div", tag("div.map", lines), map_key(every_cell, limits))
