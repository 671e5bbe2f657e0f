"""One query on each checkpoint of a source, across a Dask cluster with shared storage."""

import os
from contextlib import closing
from typing import Any

import dask
import pandas

from . import connect


def _query(query: str, source: str, file: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    with closing(connect()) as connection:
        cursor = connection.execute(query, {"source": source})
        columns = [column[0] for column in cursor.description]
        if "file" in columns:
            return columns, cursor.fetchall()
        return ["file", *columns], [(file, *row) for row in cursor]


def _absolute(file: str) -> str:
    return file if "://" in file else os.path.join(os.getcwd(), file)


def read_sql(query: str, source: str | os.PathLike[str]) -> pandas.DataFrame:
    """Runs `query`, in which `:source` is one checkpoint, on Dask's current scheduler.

    A folder means all the checkpoints in it. The rows come in their order, after a `file` column
    unless the query has its own. Its paths are absolute, as the workers need them.
    """
    source = os.fspath(source)
    if ":source" not in query or source.startswith("tensor:"):
        raise ValueError("the query must use :source, and the source must be a path or a glob")
    with closing(connect()) as connection:
        files = [file for [file] in connection.execute("SELECT file FROM checkpoints(?)", [source])]
    files = [_absolute(file) for file in files]
    # A web URL is one checkpoint, and its `file` lacks the password and query that a worker needs.
    sources = [source] if files[0].startswith(("http://", "https://")) else files
    parts = dask.compute(*(dask.delayed(_query)(query, each, file) for each, file in zip(sources, files)))
    return pandas.DataFrame([row for _, rows in parts for row in rows], columns=parts[0][0])
