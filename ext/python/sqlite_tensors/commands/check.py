import argparse
import sqlite3

from . import FOUND_SOMETHING
from ..listing import each_source
from ..output import add_styles, print_aligned

# A trainer's own single values, such as the best score so far, are often Inf on purpose.
CHECK = """WITH damage AS MATERIALIZED (SELECT * FROM tensor_check(:source))
           SELECT * FROM damage UNION ALL
           SELECT s.file, s.name, 'not_finite', format('%d NaN and %d Inf', s.nans, s.infs)
           FROM (SELECT DISTINCT iif(:source GLOB 'tensor:*', :source, file) AS sound
                 FROM checkpoints(:source, true) WHERE file NOT IN (
                   SELECT file FROM damage WHERE code NOT IN ('unexamined', 'trailing_bytes')))
           CROSS JOIN tensor_stats(sound) s
           WHERE s.nans OR s.infs AND (s.role IS NOT 'other' OR s.elements > 1)"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_styles(parser)
    parser.add_argument("sources", nargs="+", metavar="source")


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    table = each_source(connection, CHECK, options.sources)
    if options.show or table.rows:
        (options.show or print_aligned)(table)
    return FOUND_SOMETHING if table.rows else 0
