"""The section with each weight's statistics and histogram."""

import sqlite3
from typing import NamedTuple

from . import charts
from .audit import Audit, Histogram, Stats, describe_not_finite, pooled, read_histograms
from .markup import Content, Html, clip, number, section, tag
from ..layers import FOLD_FROM, Weight, alike, folded_name, label_key, natural_key
from ..overview import percent
from ..terminal import counted

MOST_LINES = 400
MOST_MEMBERS = 1200
LONGEST_SHAPE = 30
HEADINGS = ["Weight", "Shape", "Values", "Mean", "Std", "Min", "Max", "Zeros"]


class Family(NamedTuple):
    """One weight, or the same weight of many blocks."""

    name: str
    weights: list[Weight]
    stats: Stats | None
    listed: list[Weight]  # those that get a line and a histogram, the most remarkable first


def stats_of(audit: Audit, weight: Weight) -> Stats | None:
    return None if weight.tensor is None else audit.stats.get(weight.tensor)


def choose_families(audit: Audit, weights: list[Weight]) -> list[Family]:
    """Where not all fit, those with a NaN or an Inf come first."""
    def extremity(weight: Weight) -> tuple[bool, float]:
        stats = stats_of(audit, weight)
        return (stats.not_finite() > 0, max(-(stats.min or 0), stats.max or 0)) if stats else (False, 0)

    def importance(members: list[Weight]) -> tuple[bool, int]:
        return max(map(extremity, members))[0], sum(weight.elements for weight in members)

    groups = []
    for members in alike(weights, lambda weight: weight.name):
        groups += [members] if len(members) >= FOLD_FROM else [[weight] for weight in members]
    groups = sorted(groups, key=importance, reverse=True)[:MOST_LINES]
    most_each = MOST_MEMBERS if len(weights) <= MOST_MEMBERS else MOST_MEMBERS // len(groups)
    families = []
    for members in groups:
        known = [stats for weight in members if (stats := stats_of(audit, weight))]
        families.append(Family(folded_name(weight.name for weight in members), members,
                               pooled(known) if len(known) == len(members) else None,
                               sorted(members, key=extremity, reverse=True)[:most_each]))
    return sorted(families, key=lambda family: label_key(family.name))


def cells(name: Content, shape: str | None, stats: Stats | None, bins: Histogram | None) -> list[Html]:
    badge = tag("b.badge.bad", describe_not_finite(stats)) if stats and stats.not_finite() else None
    start = [tag("span.name", name, badge), tag("span.shape", clip(shape or "", LONGEST_SHAPE))]
    if stats is None:
        return [*start, tag("span.note", "not examined")]
    measures = [*map(number, (stats.mean, stats.std, stats.min, stats.max)),
                percent(stats.zeros, stats.elements)]
    return [*start, tag("span", charts.histogram(bins) if bins else None),
            *(tag("span.n", measure) for measure in measures)]


def family_lines(audit: Audit, family: Family, histograms: dict[str | None, Histogram]) -> Html:
    def line(weight: Weight) -> Html:
        return tag("div.row", cells(clip(weight.name), weight.shape, stats_of(audit, weight),
                                    histograms.get(weight.tensor)))

    if len(family.weights) == 1:
        return line(family.weights[0])
    shapes = {weight.shape for weight in family.weights}
    name = [clip(family.name), tag("b.badge", f"×{len(family.weights):,}")]
    heading = cells(name, shapes.pop() if len(shapes) == 1 else "various", family.stats,
                    histograms.get(family.listed[0].tensor))
    members = [line(weight) for weight in sorted(family.listed, key=lambda weight: natural_key(weight.name))]
    if len(family.listed) < len(family.weights):
        members.append(tag("p.note", f"These are the {len(family.listed):,} with the most extreme values, "
                                     f"of {len(family.weights):,}. The line above them covers all."))
    return tag("details", tag("summary.row", heading), members)


def weights_section(connection: sqlite3.Connection, audit: Audit, weights: list[Weight]) -> Html:
    families = choose_families(audit, weights)
    drawn = [weight.tensor for family in families for weight in family.listed
             if weight.tensor in audit.stats and audit.stats[weight.tensor].mean is not None]
    histograms: dict[str | None, Histogram] = {}
    histograms.update(read_histograms(connection, audit, drawn).items())
    explanation = ["Of the finite values in ", tag("code", clip(audit.checkpoint.file)),
                   ". A histogram runs from the least value to the greatest, with a line at zero, "
                   "and its heights are square roots."]
    if any(len(family.weights) > 1 for family in families):
        explanation.append(" A folded line pools its weights, and draws the one with the most extreme value. "
                           "Click it to see them.")
    left_out = len(weights) - sum(len(family.weights) for family in families)
    headings = [tag("span.n" if index > 2 else "span", heading) for index, heading in enumerate(HEADINGS)]
    return section("Weights", explanation,
                   tag("div.weights", tag("div.row.head", headings),
                       [family_lines(audit, family, histograms) for family in families]),
                   tag("p.note", f"This leaves out {counted(left_out, 'smaller weight')}, which "
                                 "sqlite-tensors stats lists.") if left_out else None)
