"""The statistics of each tensor's values."""

import argparse
import sqlite3

from ..layout import Column, each, fitted_lines
from ..listing import (LABEL, NATURAL_ORDER, Columns, add_sources, all_of, by_column, condition,
                       distinct_sources, each_source, is_for_people, is_ref, name_column, print_by_file,
                       print_exact, role_column, split_filters)
from ..progress import expecting
from ..terminal import counted, print_wrapped, printable, readable_number
from ..workload import source_bytes

MEASURES = "min, max, mean, std, l2, nans, infs, zeros"
# The columns that are known only once a tensor is read.
OUTCOMES = {*MEASURES.split(", "), "data", "npy", "proto", "value", "hash"}
EXACT = f"SELECT file, name, dtype, shape, {MEASURES} FROM tensor_stats(:source) WHERE {{}}"
FOR_PEOPLE = f"""SELECT file, {LABEL} AS label, role, dtype, shape, elements, {MEASURES}
                 FROM tensor_stats(:source)
                 WHERE {{}} ORDER BY file COLLATE natural_order, {NATURAL_ORDER}"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sources(parser)


def lines_of(values: Columns) -> list[str]:
    def measure(title: str, spare: int = 0) -> Column:
        return Column(title, each(readable_number, values[title]), is_number=True, spare=spare)

    def count(title: str, spare: int = 0) -> Column:
        texts = each(lambda number: f"{number:,}" if number else "", values[title])
        return Column(title, texts, is_number=True, spare=spare)

    return fitted_lines(name_column(values), [
        role_column(values, spare=4),
        Column("dtype", each(printable, values["dtype"]), spare=6),
        Column("shape", each(str, values["shape"]), spare=5),
        measure("min", spare=2), measure("max", spare=2), measure("mean"), measure("std"),
        measure("l2", spare=7), count("nans"), count("infs"), count("zeros", spare=8)], name_cells=30)


def print_totals(values: Columns) -> None:
    nans, infs = (sum(filter(None, values[column])) for column in ("nans", "infs"))
    n_bad = sum(any(counts) for counts in zip(values["nans"], values["infs"]))
    n_unmeasured = values["nans"].count(None)
    line = f"{counted(len(values['nans']), 'tensor')}, {counted(sum(values['elements']), 'element')}"
    if n_bad:
        line += f": {nans:,} NaN and {infs:,} Inf, in {counted(n_bad, 'tensor')}"
    elif n_unmeasured < len(values["nans"]):
        line += ": no NaN or Inf" + (" in those measured" if n_unmeasured else "")
    print_wrapped(line + (f"; {n_unmeasured:,} not measured" if n_unmeasured else ""))


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    sources = distinct_sources(connection, options.sources)
    sql = FOR_PEOPLE if is_for_people(options) else EXACT
    choices, tests = split_filters(options, OUTCOMES)
    size = sum(source_bytes(connection, source, all_of(choices)) for source in sources)
    with expecting(size, is_bound=bool(tests) or any(map(is_ref, sources))):
        table = each_source(connection, sql.format(condition(options)), sources)
    if is_for_people(options):
        values = by_column(table)
        print_by_file(values, lines_of, len(sources))
        print_totals(values)
    else:
        print_exact(by_column(table), options)
    return 0
