import argparse
import sqlite3

from ..listing import each_source, show
from ..output import add_styles

QUERY = "SELECT file, name, dtype, shape, elements, bytes FROM tensors(:source)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_styles(parser)
    parser.add_argument("sources", nargs="+", metavar="source")


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    show(each_source(connection, QUERY, options.sources), options)
    return 0
