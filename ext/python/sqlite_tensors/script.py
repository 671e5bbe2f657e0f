"""Running a script of SQL with its parameters, for `sql` and `run`."""

import argparse
import os
import re
import sqlite3
from collections.abc import Iterator

from .output import Value, print_aligned
from .progress import expecting, fetch
from .syntax import NOT_CODE, PARAMETER, words_of
from .workload import measure, of_statement

WITH_DEFAULT = rf"(?:coalesce|ifnull)\s*\(\s*{PARAMETER}|{PARAMETER}\s+(?:IS\b|ISNULL|NOTNULL)"
INTEGER = r"[-+]?(0|[1-9][0-9]{0,18})"
REAL = r"[-+]?((0|[1-9][0-9]*)\.[0-9]*|\.[0-9]+|(0|[1-9][0-9]*)(?=[eE]))([eE][-+]?[0-9]{1,3})?"
# The recipes' paths and names, which may look like numbers, as the folders of a run do.
ALWAYS_TEXT = ("source", "target", "base", "adapter", "name")


def setting(text: str) -> tuple[str, Value]:
    """NAME=VALUE. A value is a number if it looks like one, unless it is in single quotes."""
    name, sign, value = text.partition("=")
    name = name.lstrip(":@$")
    if not sign or not re.fullmatch(r"\w+", name):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=VALUE, as in source=model.safetensors")
    if re.fullmatch(r"'([^']|'')*'", value):
        return name, value[1:-1].replace("''", "'")
    if name in ALWAYS_TEXT:
        return name, value
    if re.fullmatch(INTEGER, value) and -2**63 <= int(value) < 2**63:
        return name, int(value)
    # As a number, the folder 1.10 would become 1.1.
    if re.fullmatch(REAL, value) and (repr(float(value)) == value or not os.path.exists(value)):
        return name, float(value)
    return name, value


def parameters_of(script: str) -> dict[str, bool]:
    """Whether each must be set. One that the script tests for NULL need not be."""
    code = re.sub(NOT_CODE, " ", script, flags=re.S)
    optional = {name for names in re.findall(WITH_DEFAULT, code, re.I) for name in names}
    return {name: name not in optional for name in re.findall(PARAMETER, code)}


def bind(script: str, settings: dict[str, Value]) -> dict[str, Value]:
    parameters = parameters_of(script)
    for name in settings:
        if name not in parameters:
            raise ValueError(f"there is no parameter '{name}'; the SQL has {', '.join(parameters) or 'none'}")
    missing = [name for name, is_needed in parameters.items() if is_needed and name not in settings]
    if missing:
        raise ValueError(f"no value was given for {', '.join(missing)}")
    return {name: settings.get(name) for name in parameters}


def statements(script: str) -> Iterator[str]:
    pending = ""
    for part in script.removeprefix("\ufeff").split(";"):
        pending += part + ";"
        if sqlite3.complete_statement(pending):
            yield pending
            pending = ""
    yield pending[:-1]


def run_script(connection: sqlite3.Connection, script: str, options: argparse.Namespace,
               size: str | None = None) -> None:
    """`size` is an expression for the most bytes that a statement reads, if the caller knows it."""
    values = bind(script, dict(options.settings))
    for statement in statements(script):
        is_blank = not words_of(statement)
        most = 0 if is_blank else measure(connection, size or of_statement(statement, values), values)
        with expecting(most, is_bound=True):
            table = fetch(connection, statement, values)
        if table.columns:
            (options.show or print_aligned)(table)
