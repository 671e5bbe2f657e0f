"""The tree that a model's names form, with repeated blocks folded. It serves `summary` and `report`."""

from __future__ import annotations

import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

# Longer runs of digits are split, so that each is a small integer.
NUMBER = re.compile(r"([0-9]{1,18})")
DEEPEST = 24
# Fewer siblings than this, such as fc1 and fc2, fold only if they are whole blocks of one size.
FOLD_FROM = 4
# A kernel, a bias and a few statistics are one layer, and not worth a line each.
WEIGHTS_IN_A_LAYER = 6
FEWEST_LINES_TO_ABRIDGE = 8

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


class Weight(NamedTuple):
    name: str
    tensor: str | None  # None if it wasn't saved
    dtype: str
    shape: str | None
    elements: int


class Entry(NamedTuple):
    parts: list[str]
    patterns: tuple[str, ...]  # the parts, with their numbers blanked
    separator: str
    weight: Weight


@dataclass
class Layer:
    """The weights whose first `depth` parts are the same, or differ only in a folded number."""

    label: str
    entries: list[Entry]
    depth: int
    repeats: int = 1
    children: list[Layer] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.parameters = count(self.entries)

    def shape(self) -> str | None:
        """The shape, if this is one weight or the same weight of many blocks."""
        if any(len(entry.parts) != self.depth for entry in self.entries):
            return None
        shapes = {entry.weight.shape for entry in self.entries}
        return shapes.pop() if len(shapes) == 1 else None


def count(entries: Iterable[Entry]) -> int:
    return sum(entry.weight.elements for entry in entries)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def pattern(name: str) -> str:
    return NUMBER.sub("0", name)


def natural_key(name: str) -> list[str | int]:
    return [int(piece) if index % 2 else piece for index, piece in enumerate(NUMBER.split(name))]


def number_ranges(numbers: Iterable[int]) -> str:
    """As `0-2,5`. With many gaps it is only the ends, as `0,2,…,30`."""
    ordered = sorted(numbers)
    runs: list[list[int]] = []
    for number in ordered:
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    if len(runs) > 3:
        return f"{ordered[0]},{ordered[1]},…,{ordered[-1]}"
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def folded_name(names: Iterable[str]) -> str:
    """One name for several of the same pattern, as `block_{1-16}_expand`."""
    pieces = [set(column) for column in zip(*map(NUMBER.split, names))]
    return "".join(piece.pop() if len(piece) == 1 else "{" + number_ranges(set(map(int, piece))) + "}"
                   for piece in pieces)


def label_key(label: str) -> list[str | int]:
    """Sorts a folded name where its first member would be."""
    return natural_key(label.replace("{", ""))


def names_a_part(before: str, is_end: bool, values: int) -> bool:
    """Whether a number tells a block's parts apart, as in w1 and w2, or in Keras's norm/0 and norm/1."""
    if is_end and before.endswith("/"):
        return 1 < values <= WEIGHTS_IN_A_LAYER
    return before[-1:].isalpha() and 1 < values < FOLD_FROM


def alike(items: Iterable[Item], name_of: Callable[[Item], str]) -> Iterator[list[Item]]:
    """Groups the same weight of many blocks."""
    for blanked, members in grouped(items, lambda item: pattern(name_of(item))).items():
        texts = blanked.split("0")
        columns = zip(*(NUMBER.findall(name_of(member)) for member in members))
        parts = [column for index, column in enumerate(columns)
                 if names_a_part(texts[index], texts[index + 1:index + 3] == [""], len(set(column)))]
        groups = defaultdict(list)
        for member, *numbers in zip(members, *parts):
            groups[tuple(numbers)].append(member)
        yield from groups.values()


def entry_of(weight: Weight) -> Entry:
    # TFLite names a constant after all the operations that were fused into it.
    name = weight.name.partition(";")[0].strip("/")
    separator = "/" if "/" in name else "."
    return Entry(name.split(separator, DEEPEST), tuple(pattern(name).split(separator, DEEPEST)), separator,
                 weight)


def branches(layer: Layer) -> list[Layer]:
    """One level down. Siblings fold if they hold the same names, so dense blocks stay apart from MoE ones."""
    depth = layer.depth
    below = [entry for entry in layer.entries if len(entry.parts) > depth]
    by_name = grouped(below, lambda entry: entry.parts[depth])
    families = grouped(by_name, lambda name: frozenset(entry.patterns[depth:] for entry in by_name[name]))
    found = []
    for patterns, names in families.items():
        is_block = any(len(parts) > 2 for parts in patterns)
        if len(names) >= FOLD_FROM or is_block and len({count(by_name[name]) for name in names}) == 1:
            entries = [entry for name in names for entry in by_name[name]]
            found.append(Layer(folded_name(names), entries, depth + 1, len(names)))
        else:
            found += [Layer(name, by_name[name], depth + 1) for name in names]
    found.sort(key=lambda branch: label_key(branch.label))
    if len(below) < len(layer.entries):
        found.insert(0, Layer("(itself)", [entry for entry in layer.entries if len(entry.parts) <= depth],
                              depth))
    return found


def is_one_layer(layer: Layer, below: list[Layer]) -> bool:
    is_flat = all(len(entry.parts) <= layer.depth + 1 for entry in layer.entries)
    return is_flat and sum(branch.repeats for branch in below) <= WEIGHTS_IN_A_LAYER


def extend(layer: Layer) -> list[Layer]:
    """Joins a chain of only children into the layer's label, and returns what lies below the chain."""
    while any(len(entry.parts) > layer.depth for entry in layer.entries):
        below = branches(layer)
        if len(below) > 1:
            return below
        # Blocks and the experts inside them each keep a line. Keras's numbered weights are no blocks.
        if below[0].repeats > 1 and (layer.repeats > 1 or is_one_layer(layer, below)):
            return below
        layer.label += (layer.entries[0].separator if layer.depth else "") + below[0].label
        layer.depth += 1
        layer.repeats *= below[0].repeats
    return []


def abridged(layers: list[Layer], lines: int) -> list[Layer]:
    """The largest layers, and a last line for the rest."""
    if len(layers) <= lines:
        return layers
    kept = set(heapq.nlargest(lines - 1, range(len(layers)), key=lambda index: layers[index].parameters))
    rest = [entry for index, layer in enumerate(layers) if index not in kept for entry in layer.entries]
    more = Layer(f"… {len(layers) - len(kept):,} more", rest, DEEPEST + 2)
    return [layers[index] for index in sorted(kept)] + [more]


def layer_tree(weights: Sequence[Weight], lines: int) -> list[Layer]:
    """Opens the largest layer first, for as long as the tree fits in that many lines."""
    waiting: list[tuple[int, int, Layer, list[Layer]]] = []
    shown: list[Layer] = []

    def show(layers: list[Layer]) -> list[Layer]:
        for layer in layers:
            shown.append(layer)
            below = extend(layer)
            if not is_one_layer(layer, below):
                heapq.heappush(waiting, (-layer.parameters, len(shown), layer, below))
        return layers

    top = show(abridged(branches(Layer("", [entry_of(weight) for weight in weights], 0)), lines))
    while waiting:
        *_, layer, below = heapq.heappop(waiting)
        room = lines - len(shown)
        if len(below) <= room or room >= FEWEST_LINES_TO_ABRIDGE:
            layer.children = show(abridged(below, room))
    return top


def outline(layers: list[Layer], indent: str | None = None) -> Iterator[tuple[str, Layer]]:
    """Each layer from the top down, after the lines that join it to its parent."""
    for layer in layers:
        twig, trunk = ("└ ", "  ") if layer is layers[-1] else ("├ ", "│ ")
        yield ("" if indent is None else indent + twig), layer
        yield from outline(layer.children, "" if indent is None else indent + trunk)


def leaves(layers: list[Layer], prefix: str = "") -> Iterator[tuple[str, Layer]]:
    """The layers that were not opened, by their whole names. Every weight is in one of them."""
    for layer in layers:
        if layer.children:
            yield from leaves(layer.children, prefix + layer.label + layer.entries[0].separator)
        else:
            yield prefix + layer.label, layer
