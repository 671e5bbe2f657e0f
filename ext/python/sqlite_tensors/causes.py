"""The findings of a check, gathered by their causes, and each cause as one line of a terminal."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from .terminal import counted, fit, has_unicode, printable, readable_size, width

NAMES_SHOWN = 3
FEWEST_CELLS = 16  # of a name that is cut
SHORTFALL = r"(\d+) bytes are needed, but it has (\d+)$"
# What differs between the messages of one cause: numbers, shapes, and other tensors' names.
PARTICULARS = r"\b(0x)?[0-9a-f]*\d[0-9a-f]*\b|\[[\d,]*\]|(?<!\w)'.*?'"
# For a line that has no room for the whole message.
BRIEFS = {
    "checksum": "bytes have changed",
    "lfs_pointer": "run `git lfs pull`",
    "missing_shard": "",
    "mixed_saves": "not the index's save",
    "trailing_bytes": "some belong to no tensor",
    "truncated": "it ends early",
    "unexamined": "not decoded",
    "zero_filled": "it ends in zeros",
}
# The first of these that a file has is also why it fails a checksum.
EXPLAIN_CHECKSUMS = ("lfs_pointer", "truncated", "zero_filled", "mixed_saves")


class Finding(NamedTuple):
    checkpoint: str
    file: str  # the one at fault, such as a shard
    label: str | None  # of the tensor
    code: str
    message: str  # without the file, the tensor or the advice


def take_apart(file: str | None, name: str | None, code: str, problem: str,
               variable: str | None = None) -> Finding:
    checkpoint = file or "ref"  # one that is computed from no file
    message = problem.removeprefix(f"{checkpoint}: ")
    if name is not None:
        message = re.sub(r"^tensor '.*?': ", "", message)
    folder = re.escape(os.path.join(os.path.dirname(checkpoint), ""))
    other = re.match(rf"({re.escape(checkpoint)}.+?|{folder or '(?![^:]* )'}[^:]*\.[^:]+?)"
                     r"(, at offset \d+)?: ", message)
    message = message[other.end() if other else 0:].removeprefix("truncated: ")
    message = re.split(r"\. (?=[A-Z])", message)[0].removesuffix(".")
    return Finding(checkpoint, other[1] if other else checkpoint, variable or name, code, message)


def by_cause(findings: list[Finding], allowed: Collection[str]) -> list[list[Finding]]:
    """The first finding of each group tells its cause. What is allowed explains nothing that is not."""
    codes = defaultdict(set)
    for finding in findings:
        if finding.code not in allowed:
            codes[finding.checkpoint, finding.file].add(finding.code)
    groups = defaultdict(list)
    for finding in findings:
        place, code = (finding.checkpoint, finding.file), finding.code
        if code == "checksum" and "checksum" not in allowed:
            code = next((other for other in EXPLAIN_CHECKSUMS if other in codes[place]), code)
        is_of_file = code == "checksum" or code in EXPLAIN_CHECKSUMS
        groups[place, code, "" if is_of_file else re.sub(PARTICULARS, "", finding.message)].append(finding)
    return [sorted(group, key=lambda finding: finding.code == "checksum") for group in groups.values()]


def message_of(cause: list[Finding]) -> str:
    first = cause[0]
    if first.code == "not_finite":
        counts = [map(int, re.findall(r"\d+", finding.message)) for finding in cause]
        totals = zip(map(sum, zip(*counts)), ("NaN", "Inf"))
        return " and ".join(f"{total:,} {kind}" for total, kind in totals if total)
    shortfalls = [found for finding in cause if (found := re.match(SHORTFALL, finding.message))]
    if shortfalls and first.label is not None:
        needed, size = max((int(found[1]), int(found[2])) for found in shortfalls)
        return f"lacks {readable_size(needed - size)} of {readable_size(needed)}"
    if first.message.startswith("it is not a checkpoint in any format"):
        return "it is in no known format"
    return printable(first.message)


def depths_that_tell_apart(files: Collection[str]) -> dict[str, int]:
    """For each file, how many of the folders above it must be shown, for its folder to look like no other."""
    folders = {file: tuple(reversed(file.split("/")[:-1])) for file in files}
    endings = Counter(folder[:depth] for folder in set(folders.values()) for depth in range(len(folder) + 1))
    return {file: next((depth for depth in range(len(folder)) if endings[folder[:depth]] == 1), len(folder))
            for file, folder in folders.items()}


def spellings(file: str, depth: int, gap: str) -> Iterator[str]:
    """Shorter and shorter. The file's own name is never cut."""
    yield file
    *folders, name = file.split("/")
    folders = [re.sub(r"^([0-9a-f]{7})[0-9a-f]{33}$", rf"\1{gap}", folder) for folder in folders]
    yield "/".join([*folders, name])
    for start in range(1, len(folders) - depth + 1):
        yield "/".join([gap, *folders[start:], name])


def tensors_of(labels: list[str], cells: int, gap: str) -> str:
    """How many, and the names that fit. It is wider than `cells` if not even the count does."""
    if len(labels) == 1:
        return fit(labels[0], max(cells, FEWEST_CELLS))
    count = counted(len(labels), "tensor")
    for n_shown in range(min(len(labels), NAMES_SHOWN), 0, -1):
        text = f"{count}: {', '.join(labels[:n_shown])}{'' if n_shown == len(labels) else ', ' + gap}"
        if width(text) <= cells:
            return text
    return count


def wordings(cause: list[Finding], heads: list[str], cells: int, gap: str) -> Iterator[str]:
    """The lines that could tell the cause, the fullest first."""
    code, whole = cause[0].code, message_of(cause)
    starts = [f"{head}: {message}" if message else head
              for message in (whole, BRIEFS.get(code, whole)) for head in heads]
    names = dict.fromkeys(finding.label for finding in cause)
    labels = [printable(name) or "''" for name in names if name is not None]
    joint = " in " if code == "not_finite" else ", in "
    if len(labels) == 1:
        yield from (start + joint + labels[0] for start in starts)
    # A count of tensors is worth less than the message's own figures.
    for group in (starts[:len(heads)], starts[len(heads):]):
        if labels:
            yield from (start + joint + tensors_of(labels, cells - width(start + joint), gap)
                        for start in group)
        yield from group


def line_of(cause: list[Finding], is_allowed: bool, depth: int, cells: int) -> tuple[str, bool]:
    """The line, and whether its message is cut. It passes `cells` only if the file's name leaves no room."""
    gap = "…" if has_unicode() else "..."
    first = cause[0]
    code = f"{first.code} (allowed)" if is_allowed else first.code
    heads = [f"{file}: {code}" for file in spellings(printable(first.file), depth, gap)]
    for line in wordings(cause, heads, cells, gap):
        if width(line) <= cells:
            return line, False
    head, message = min(heads, key=width), message_of(cause)
    room = cells - width(f"{head}: ")
    if width(head) > cells:
        return f"{head}: {message}", False
    # A number stays with its unit.
    words = re.split(r"(?<!\d) ", message)
    while words and width(" ".join(words) + gap) > room:
        words.pop()
    return (f"{head}: {' '.join(words)}{gap}" if len(words) > 1 else head), True
