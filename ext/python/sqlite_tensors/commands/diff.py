import argparse
import sqlite3

from . import FOUND_SOMETHING
from ..listing import show
from ..output import add_styles
from ..progress import fetch

DIFF = """SELECT name, name_b, variable, status, dtype_a, dtype_b, shape_a, shape_b, differing,
                 max_abs, relative, cosine
          FROM tensor_diff(:a, :b) WHERE status != 'same'"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_styles(parser)
    parser.add_argument("a")
    parser.add_argument("b")


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    table = fetch(connection, DIFF, {"a": options.a, "b": options.b})
    show(table, options)
    return FOUND_SOMETHING if table.rows else 0
