"""Writing down what a format's own library reads, for the tests to expect."""

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
Record = dict[str, Any]


def start(*folders: str) -> None:
    """Works inside the fixtures, so that no absolute path is recorded in them."""
    os.chdir(FIXTURES)
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
        os.mkdir(folder)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def varint(number: int) -> bytes:
    rest = number >> 7
    return bytes([number & 127 | 128]) + varint(rest) if rest else bytes([number])


def listed(name: str, dtype: str, shape: Any) -> Record:
    return {"name": name, "dtype": dtype, "shape": [int(size) for size in shape]}


def numbers(name: str, dtype: str, data: bytes, values: Any) -> Record:
    wide = np.array(values).astype(np.complex128)
    return listed(name, dtype, wide.shape) | {
        "data": digest(data), "values": digest(np.where(np.isnan(wide), 0.5, wide).tobytes())}


def described(name: str, array: Any, dtype: str = "") -> Record:
    array = np.array(array, object if isinstance(array, bytes) else None)
    if array.dtype.kind == "O":
        strings = [item if isinstance(item, bytes) else item.encode() for item in array.flat]
        data = b"".join([varint(len(item)) for item in strings] + strings)
        return listed(name, "string", array.shape) | {"data": digest(data)}
    dtype = dtype or array.dtype.name
    if array.dtype.names:
        array = array[array.dtype.names[0]]
    if dtype in ("int4", "uint4", "int2", "uint2"):
        array = array.astype(np.int8)
    return numbers(name, dtype, array.tobytes(), array)


def finish(name: str, checkpoints: dict[str, tuple[str, list[Record]]]) -> None:
    lines = (json.dumps({"source": source, "format": kind, "tensors": tensors})
             for source, (kind, tensors) in checkpoints.items())
    Path(f"{name}.jsonl").write_text("\n".join(lines) + "\n")
