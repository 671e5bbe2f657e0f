"""Model checkpoints as SQLite tables."""

from __future__ import annotations

import io
import json
import os
import sqlite3
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = ["array", "connect", "load", "loadable_path"]

# Few enough that a chunk stays in the cache while SQLite and Python copy it.
_CHUNK_ELEMENTS = 1 << 18


def loadable_path() -> str:
    """The extension's path without its suffix, as `.load` and `load_extension` take it."""
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "tensors")


def load(connection: sqlite3.Connection) -> None:
    """Adds the tables and functions to a connection, and leaves extension loading off."""
    if not hasattr(connection, "enable_load_extension"):
        raise sqlite3.NotSupportedError(
            "this Python's sqlite3 module can't load extensions. Use Debian's, Homebrew's or"
            " conda-forge's Python, or rebuild it with --enable-loadable-sqlite-extensions"
            " (for pyenv, in PYTHON_CONFIGURE_OPTS)")
    connection.enable_load_extension(True)
    try:
        connection.load_extension(loadable_path())
    finally:
        connection.enable_load_extension(False)


def connect(database: str | os.PathLike[str] = ":memory:", **options: Any) -> sqlite3.Connection:
    """As sqlite3.connect, with the extension loaded."""
    connection: sqlite3.Connection = sqlite3.connect(database, **options)
    try:
        load(connection)
    except BaseException:
        connection.close()
        raise
    return connection


def _strings(cursor: sqlite3.Cursor, ref: str) -> list[bytes]:
    values = cursor.execute("SELECT value FROM tensor_values(?)", [ref]).fetchall()
    strings = [value.encode() if isinstance(value, str) else value for [value] in values]
    if cursor.execute("PRAGMA encoding").fetchone()[0] == "UTF-8":
        return strings
    # On its way to UTF-16, SQLite puts U+FFFD for the two characters that follow it.
    for position, string in enumerate(strings):
        if "\ufffd".encode() in string:
            [data] = cursor.execute("SELECT data FROM tensors(tensor_slice(tensor_reshape(?, '[-1]'), ?))",
                                    [ref, str(position)]).fetchone()
            strings[position] = data[-len(string):]
    return strings


def array(connection: sqlite3.Connection, ref: str) -> NDArray[Any]:
    """The tensor, at any size. Types that NumPy lacks are widened; strings are `bytes` objects."""
    import numpy as np

    cursor = connection.cursor()
    cursor.row_factory = None
    described = cursor.execute("SELECT dtype, shape, elements, ref FROM tensors(?) LIMIT 2",
                               [ref]).fetchall()
    if len(described) != 1 or described[0][3] is None:
        raise ValueError("array() takes the `ref` of one tensor")
    [(dtype, shape, size, ref)] = described
    if dtype == "string":
        return np.array(_strings(cursor, ref), object).reshape(json.loads(shape))

    # One statement, so that the file is opened and its checksum verified once.
    starts = range(0, size or 1, _CHUNK_ELEMENTS)
    ranges = [f"{start}:{min(start + _CHUNK_ELEMENTS, size)}" for start in starts]
    chunks = cursor.execute(
        "SELECT t.npy FROM json_each(:ranges) r CROSS JOIN tensors(tensor_slice(tensor_reshape("
        "iif(:dtype GLOB 'q[0-9]*', tensor_cast(:ref, 'float32'), :ref), '[-1]'), r.value)) t",
        {"ranges": json.dumps(ranges), "dtype": dtype, "ref": ref})
    for start, [npy] in zip(starts, chunks, strict=True):
        if start == 0:
            whole: NDArray[Any] = np.load(io.BytesIO(npy))
            if whole.size == size:
                continue
            whole = np.empty(size, whole.dtype)
        # The values end the blob, and np.load would copy them once more.
        chunk = whole[start:start + _CHUNK_ELEMENTS]
        chunk[:] = np.frombuffer(npy, whole.dtype, offset=len(npy) - chunk.nbytes)
    return whole.reshape(json.loads(shape))
