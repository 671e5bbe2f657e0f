"""Shards that are named one by one, as a shell expands `model/*.safetensors`."""

import os
import re
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from .listing import is_ref
from .progress import fetch

NUMBER = r"\d+(?=-of-\d+\.[^/]*$)"
INDEX = r"(\.index(\.\w+)?|\.weights)\.json$"
LISTED = "SELECT DISTINCT atom FROM json_tree(CAST(readfile(:index) AS TEXT), '$.weight_map')"


class Model(NamedTuple):
    file: str  # its index, or the name of its set of shards
    n_shards: int
    error: str | None


@cache
def has_index(folder: str) -> bool:
    with suppress(OSError, ValueError):
        return any(re.search(INDEX, name) for name in os.listdir(folder or "."))
    return False


def set_name(source: str) -> str:
    return re.sub(NUMBER, "*", source)


def pattern_for(source: str, sources: list[str]) -> str | None:
    """A glob stands for the models that its files belong to. None if the source can't be a shard."""
    if is_ref(source) or re.search(INDEX, source):
        return None
    if "://" in source:
        # No shell lists a server, so one shard says nothing of the others.
        has_company = any(other != source and set_name(other) == set_name(source) for other in sources)
        return set_name(source) if has_company and "?" not in source else None
    if not os.path.isfile(source) or not (re.search(NUMBER, source) or has_index(os.path.dirname(source))):
        return None
    return re.sub(r"[*?[]|[^!^]$", r"[\g<0>]", source)


def model_at(connection: sqlite3.Connection, pattern: str) -> Model | None:
    # Whatever is wrong with the file is for its own check to say.
    with suppress(sqlite3.OperationalError):
        sql = "SELECT file, coalesce(shards, 0), error FROM checkpoints(:pattern)"
        rows: list[Any] = fetch(connection, sql, {"pattern": pattern}).rows
        if len(rows) == 1 and re.search(rf"\*-of-|{INDEX}", rows[0][0]):
            return Model(*rows[0])
    return None


def listed_by(connection: sqlite3.Connection, model: Model) -> list[Any]:
    with suppress(sqlite3.OperationalError):
        return [name for [name] in fetch(connection, LISTED, {"index": model.file}).rows if name]
    return []


def models_of(connection: sqlite3.Connection, sources: list[str]) -> dict[str, Model]:
    """For the sources that are shards. Looking a model up opens all of its shards, so it is done once."""
    known: dict[str, Model] = {}  # by a shard's path, or by the name of a set that has no index to read
    for source in sources:
        is_known = source in known or set_name(source) in known
        pattern = None if is_known else pattern_for(source, sources)
        model = model_at(connection, pattern) if pattern else None
        if not model:
            continue
        listed = [os.path.join(os.path.dirname(source), str(name)) for name in listed_by(connection, model)]
        known |= dict.fromkeys([source, *(listed or [set_name(source)])], model)
    return {source: model for source in sources if (model := known.get(source, known.get(set_name(source))))}


def with_shards_joined(connection: sqlite3.Connection, sources: list[str],
                       files_of: Callable[[str], list[str]]) -> list[str]:
    """Puts a model in the place of its shards, unless it is whole and only some were named."""
    models = models_of(connection, sources)
    if not models:
        return sources
    covered = {file for source in sources if source not in models for file in files_of(source)}
    named: dict[Model, set[str]] = {model: set() for model in models.values()}
    for source, model in models.items():
        named[model].add(os.path.basename(source))

    def is_meant(model: Model) -> bool:
        count = len(named[model])
        if count >= model.n_shards > 0 or model.file in covered:
            return True
        # One shard is not to blame for damage in another, but a shell gives just one if the rest are lost.
        return model.error is not None and (count > 1 or "this file is missing" in model.error)

    meant = set(filter(is_meant, named))
    return [models[source].file if models.get(source) in meant else source for source in sources]
