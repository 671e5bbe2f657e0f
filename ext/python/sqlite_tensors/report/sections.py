"""The sections that every report has: its heading, the findings, and the summary."""

from . import charts
from .audit import CAUTIONS, Finding
from .markup import Content, Html, clip, section, tag
from ..layers import grouped, layer_tree, outline
from ..overview import Overview, percent
from ..terminal import counted, readable_count, readable_size

TREE_LINES = 40
MOST_CAUSES = 40
FIRST_CAUSES = 5
MOST_NAMES = 8
MOST_GAPS = 12
MOST_STORAGE_ROWS = 40


def tile(label: str, value: str, *remarks: str) -> Html:
    return tag("div.tile", tag("span.note", label), tag("strong", value),
               [tag("span.note", remark) for remark in remarks])


def overview_tiles(overview: Overview) -> list[Html]:
    parameters = overview.parameters()
    checkpoint = overview.checkpoint
    shards = checkpoint.shards or 1
    exact = [f"{parameters:,}"] if parameters >= 1000 else []
    tiles = [tile("Parameters", readable_count(parameters), *exact, *overview.remarks_on_parameters()),
             tile("Size", readable_size(overview.bytes()), counted(overview.tensors(), "tensor")),
             tile("Format", checkpoint.format or "unknown", counted(shards, "shard") if shards > 1 else "")]
    if overview.schemes:
        share = percent(overview.schemes.total(), parameters)
        tiles.append(tile("Quantized", share, overview.quantization()))
    return tiles


def heading(kind: str, title: str, tiles: list[Html]) -> Html:
    return tag("header", tag("p.kind", kind), tag("h1", title), tag("div.tiles", tiles))


def cause(findings: list[Finding], is_open: bool) -> Html:
    """The findings of one code in one checkpoint."""
    first = findings[0]
    names = [finding for finding in findings if finding.name is not None]
    badge = tag("b.badge.caution" if first.code in CAUTIONS else "b.badge.bad", first.code)
    title = tag("summary", badge, " ", tag("code", clip(first.file)),
                tag("span.note", counted(len(names), "tensor")) if names else None)
    items = [tag("li", tag("code", clip(finding.name)) if finding.name else None, " ",
                 tag("span.note", finding.problem)) for finding in findings[:MOST_NAMES]]
    if len(findings) > MOST_NAMES:
        items.append(tag("li.note", f"and {len(findings) - MOST_NAMES:,} more"))
    attributes = {"open": ""} if is_open else {}
    return tag("details", title, tag("ul.plain", items), **attributes)


def verdict(findings: list[Finding]) -> str:
    if not findings:
        return "No damage, NaN or Inf in what was examined"
    files = len({finding.file for finding in findings})
    return counted(len(findings), "finding") + (f" in {files:,} checkpoints" if files > 1 else "")


def cause_list(findings: list[Finding], most_open: int) -> list[Html]:
    """The first few, with faults before cautions. The rest are a click away."""
    causes = sorted(grouped(findings, lambda finding: (finding.file, finding.code)).values(),
                    key=lambda group: group[0].code in CAUTIONS)
    lines = [cause(group, index < most_open) for index, group in enumerate(causes[:MOST_CAUSES])]
    if len(causes) > MOST_CAUSES:
        unlisted = sum(map(len, causes[MOST_CAUSES:]))
        lines.append(tag("p.note", f"And {unlisted:,} more, which sqlite-tensors check lists."))
    if len(causes) > FIRST_CAUSES:
        more = counted(sum(map(len, causes[FIRST_CAUSES:])), "more finding")
        lines[FIRST_CAUSES:] = [tag("details", tag("summary.note", more), lines[FIRST_CAUSES:])]
    return lines


def gap_list(gaps: list[str]) -> Html:
    gaps = list(dict.fromkeys(gaps))
    if len(gaps) > MOST_GAPS:
        gaps[MOST_GAPS:] = [f"And {len(gaps) - MOST_GAPS:,} more such gaps."]
    gaps.append("Whether the model gives good answers: it was never run.")
    return tag("div.gaps", tag("h3", "Not examined"), tag("ul", [tag("li", gap) for gap in gaps]))


def findings_section(findings: list[Finding], gaps: list[str], first_bad: int | None = None) -> Html:
    if any(finding.code not in CAUTIONS for finding in findings):
        tone = "bad"
    else:
        tone = "caution" if findings else "good"
    title = verdict(findings) if first_bad is None else f"The first bad step is {first_bad}"
    # In a run, the later steps' findings follow from the first.
    causes = cause_list(findings, most_open=FIRST_CAUSES if first_bad is None else 1)
    return tag(f"section.findings.{tone}", tag("h2", title), causes, gap_list(gaps))


def share_row(name: Content, amount: str, part: int, whole: int) -> Html:
    return tag("div.row", tag("span.name", name), tag("span.n", amount),
               tag("span.n.note", percent(part, whole)), charts.bar(part / (whole or 1)))


def summary_section(overview: Overview) -> Html:
    parameters = overview.parameters()
    layers = [share_row([tag("span.twigs", twigs), clip(layer.label),
                         tag("b.badge", f"×{layer.repeats:,}") if layer.repeats > 1 else None],
                        f"{layer.parameters:,}", layer.parameters, parameters)
              for twigs, layer in outline(layer_tree(overview.weights, TREE_LINES))]
    storage = [share_row([row.role, " ", tag("span.note", clip(row.dtype))], readable_size(row.bytes),
                         row.bytes, overview.bytes()) for row in overview.storage[:MOST_STORAGE_ROWS]]
    file = tag("code", clip(overview.checkpoint.file))
    return tag("div.pair.uneven",
               section("Parameters by layer", ["In ", file, "."], tag("div.shares", layers)),
               section("Bytes by role and type", "As stored.", tag("div.shares", storage)))
