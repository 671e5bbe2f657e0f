"""The model's weights, in another format or dtype."""

import argparse
import json
import os
import re
import sqlite3
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

from ..progress import expecting, fetch
from ..terminal import counted, print_wrapped, printable, readable_size

FLOATS = ("float16", "bfloat16", "float32", "float64")
SHORT_DTYPES = {"fp16": "float16", "f16": "float16", "bf16": "bfloat16", "fp32": "float32", "f32": "float32"}
# What a quantized model keeps beside its codes, in a scheme that we may not know.
SCALE = r"(?i)scale|zero|absmax|quant|\bSCB\b"
NARROW = r"u?int[248]|float[468]_.*"
# What from_pretrained needs besides the weights and config.json.
COMPANION = (r"(tokenizer|vocab|merges|spiece|sentencepiece|special_tokens|added_tokens|chat_template).*"
             r"|(generation|.*processor|quantize|quantization)_config\.json|.*\.py")
TENSORS = """SELECT name, variable, role, dtype, bytes, ref, quantization IS NOT NULL,
                    quantization -> 'parts' IS NOT NULL
             FROM tensors(:source)"""
CHECKPOINT = """SELECT file, format, metadata -> 'config' FROM checkpoints(:file, true) WHERE file = :file"""
WRITE = """SELECT tensor_write(:target, json_group_object(
                    value ->> 0, iif(value ->> 2, tensor_cast(value ->> 1, :dtype), value ->> 1)), :options)
           FROM json_each(:tensors)"""


class Tensor(NamedTuple):
    name: str
    variable: str | None
    role: str
    dtype: str
    size: int | None
    ref: str
    is_quantized: bool
    is_part: bool


def size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", text.lower())
    if not match:
        raise argparse.ArgumentTypeError(f"'{text}' is no size, such as 5GB or 500MiB")
    power = " kmgt".index(match[2] or " ")
    return round(float(match[1]) * float(1024 if match[3] else 1000) ** power)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE")
    parser.add_argument("target", metavar="TARGET",
                        help="NAME.safetensors, NAME.npz, a TensorFlow prefix, or a folder for transformers")
    parser.add_argument("--dtype", type=lambda text: SHORT_DTYPES.get(text, text), choices=FLOATS,
                        help="for the floats, other than a quantized model's scales")
    parser.add_argument("--max-shard-size", type=size, metavar="SIZE", help="for safetensors, as in 5GB")
    parser.add_argument("--overwrite", action="store_true", help="replace a checkpoint, but not a folder")


def is_kept(tensor: Tensor) -> bool:
    # PyTorch's batch normalization has this counter in its state_dict.
    return tensor.role == "model" or (tensor.role == "other" and tensor.name.endswith(".num_batches_tracked"))


def new_name(tensor: Tensor, file_format: str) -> str:
    """A key stays if it is what a loader looks for. One that is only a place gives way to the variable."""
    is_place = "/.ATTRIBUTES/" in tensor.name or file_format == "keras"
    return tensor.variable if is_place and tensor.variable else tensor.name


def wrapper(tensors: list[Tensor], file_format: str, config: dict[str, Any]) -> str:
    """The key under which a training checkpoint has its state_dict, with its dot; or nothing."""
    keys = {tensor.name[:tensor.name.find(".") + 1] for tensor in tensors if is_kept(tensor)}
    # A Trainer's folder, which has a config, keeps its optimizer in a file of its own.
    may_be_nested = file_format == "pytorch-dcp" or (file_format == "pytorch" and not config)
    if len(keys) > 1 or not may_be_nested:
        return ""
    key = keys.pop()
    has_optimizer = any(tensor.role == "optimizer" and not tensor.name.startswith(key) for tensor in tensors)
    return key if has_optimizer or key.endswith("state_dict.") else ""


def to_cast(tensors: list[Tensor], dtype: str | None, config: dict[str, Any]) -> list[bool]:
    has_scales = "quantization_config" in config or any(
        tensor.is_part or re.fullmatch(NARROW, tensor.dtype) for tensor in tensors)

    def is_cast(tensor: Tensor) -> bool:
        if tensor.is_part or (has_scales and re.search(SCALE, tensor.variable or tensor.name)):
            return False
        return tensor.dtype != dtype and (tensor.is_quantized or tensor.dtype in FLOATS)

    return [dtype is not None and is_cast(tensor) for tensor in tensors]


def describe_source(connection: sqlite3.Connection, source: str) -> tuple[str, str, dict[str, Any]]:
    """Its `file`, its format, and the config.json of a Hugging Face model."""
    files = fetch(connection, "SELECT DISTINCT file FROM tensors(:source)", {"source": source}).rows
    if len(files) != 1:
        raise ValueError(f"{source}: it is {counted(len(files), 'checkpoint')} with tensors; name one")
    row: Any = fetch(connection, CHECKPOINT, {"file": files[0][0]}).rows[0]
    config = json.loads(row[2] or "null")
    is_for_hub = isinstance(config, dict) and {"model_type", "peft_type", "_class_name"} & set(config)
    return row[0], row[1], config if is_for_hub else {}


def write_companions(connection: sqlite3.Connection, file: str, folder: str, config: dict[str, Any]) -> None:
    name = "adapter_config.json" if "peft_type" in config else "config.json"
    fetch(connection, "SELECT writefile(:path, :text)",
          {"path": os.path.join(folder, name), "text": json.dumps(config, indent=2) + "\n"})
    home = file if os.path.isdir(file) else os.path.dirname(file) or "."
    if not os.path.isdir(home):
        return
    # As in tensor_patch, a link must not bring in a file from elsewhere.
    for name in filter(re.compile(COMPANION).fullmatch, os.listdir(home)):
        path = os.path.join(home, name)
        place = os.path.dirname(os.path.realpath(path))
        if place != os.path.realpath(home) and os.path.basename(place) != "blobs":
            raise ValueError(f"{path}: it is a link that leads out of the model's folder")
        if os.path.isfile(path):
            fetch(connection, "SELECT writefile(:copy, readfile(:path))",
                  {"copy": os.path.join(folder, name), "path": path})


def write_folder(connection: sqlite3.Connection, file: str, folder: str, config: dict[str, Any],
                 request: dict[str, Any]) -> Any:
    """The weights come last, so that a folder which has them is whole."""
    is_new = not os.path.lexists(folder)
    if not is_new and os.listdir(folder):
        raise ValueError(f"{folder}: it exists already, and is not empty")
    stem = "adapter_model" if "peft_type" in config else "model"
    if "_class_name" in config:
        stem = "diffusion_pytorch_model"
    try:
        write_companions(connection, file, folder, config)
        return fetch(connection, WRITE, request | {"target": f"{folder}/{stem}.safetensors"}).rows[0][0]
    except BaseException:
        with suppress(OSError):
            for name in os.listdir(folder):
                os.remove(os.path.join(folder, name))
            if is_new:
                os.rmdir(folder)
        raise


def with_dtype(config: dict[str, Any], dtype: str | None) -> dict[str, Any]:
    return {key: dtype if dtype and key in ("dtype", "torch_dtype") else value
            for key, value in config.items()}


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    file, file_format, config = describe_source(connection, options.source)
    rows: list[Any] = fetch(connection, TENSORS, {"source": options.source}).rows
    tensors = [Tensor(*row) for row in rows]
    kept = list(filter(is_kept, tensors))
    if not kept:
        raise ValueError(f"{file}: it has no tensor of the role `model`")
    if not options.dtype and any(tensor.is_quantized and not tensor.is_part for tensor in kept):
        raise ValueError(f"{file}: the target can't hold its scales; give --dtype to dequantize it")
    casts = to_cast(kept, options.dtype, config)
    prefix = wrapper(tensors, file_format, config)
    names = [new_name(tensor, file_format).removeprefix(prefix) for tensor in kept]
    settings = {"overwrite": options.overwrite, "max_shard_bytes": options.max_shard_size}
    request = {"target": options.target, "dtype": options.dtype,
               "options": json.dumps({key: value for key, value in settings.items() if value is not None}),
               "tensors": json.dumps(list(zip(names, (tensor.ref for tensor in kept), casts)))}
    has_suffix = re.search(r"\.[a-zA-Z][a-zA-Z0-9]*$", options.target)
    with expecting(sum(tensor.size or 0 for tensor in kept)):
        if config and not has_suffix:
            folder = os.path.expanduser(options.target).rstrip("/")
            written = write_folder(connection, file, folder, with_dtype(config, options.dtype), request)
        else:
            written = fetch(connection, WRITE, request).rows[0][0]
    total: Any = fetch(connection, "SELECT sum(bytes) FROM tensors(:file)", {"file": written}).rows[0][0]
    print_wrapped(printable(f"Wrote {written}: {counted(len(kept), 'tensor')}, {readable_size(total)}"))
    if prefix:
        print_wrapped(printable(f"The names have lost the prefix '{prefix}'"))
    left_out = Counter(tensor.role for tensor in tensors if not is_kept(tensor))
    if left_out:
        print_wrapped("Left out, by role: " + ", ".join(f"{n:,} {role}" for role, n in left_out.items()))
    return 0
