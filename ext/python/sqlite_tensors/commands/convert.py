"""The model's weights, in another format or dtype."""

import argparse
import json
import os
import re
import sqlite3
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

from ..listing import is_ref
from ..paths import target_path
from ..progress import expecting, fetch
from ..terminal import counted, print_wrapped, printable, readable_size, with_bytes_escaped

FLOATS = ("float16", "bfloat16", "float32", "float64")
SHORT_DTYPES = {"fp16": "float16", "f16": "float16", "bf16": "bfloat16", "fp32": "float32", "f32": "float32"}
# What a quantized model keeps beside its codes, in a scheme that we may not know.
SCALE = r"(?i)scale|zero|absmax|quant|\bSCB\b"
NARROW = r"u?int[248]|float[468]_.*"
# What from_pretrained needs besides the weights and config.json.
COMPANION = (r"(tokenizer|vocab|merges|spiece|sentencepiece|special_tokens|added_tokens|chat_template).*"
             r"|(generation|.*processor|quantize|quantization)_config\.json"
             r"|normalizer\.json|bpe\.codes|.*\.(py|tiktoken|spm)")
ONE_OF_SEVERAL = r"-\d+-of-(?!0*1\.)\d+\.\w+$"
DRAFT_NAME = 50  # characters of a folder's name that its hidden draft has
TENSORS = """SELECT name, variable, role, dtype, elements, bytes, ref, quantization IS NOT NULL,
                    quantization -> 'parts' IS NOT NULL OR quantization ->> 'scheme' IS 'keras'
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
    elements: int | None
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
    parser.add_argument("source", metavar="SOURCE", help="one checkpoint")
    parser.add_argument("target", type=target_path, metavar="TARGET",
                        help="NAME.safetensors, NAME.npz, a TensorFlow prefix, or a folder for transformers")
    parser.add_argument("--dtype", type=lambda text: SHORT_DTYPES.get(text, text), choices=FLOATS,
                        help="for the floats, other than a quantized model's scales")
    parser.add_argument("--max-shard-size", type=size, metavar="SIZE", help="for safetensors, as in 5GB")
    parser.add_argument("--overwrite", action="store_true", help="replace a checkpoint, but not a folder")


def to_keep(tensors: list[Tensor], file: str, config: dict[str, Any]) -> list[Tensor]:
    """The weights, and what a loader needs with them."""
    # Roles are inferred from names, but such a file is known to hold a state_dict and no more.
    if config and file.endswith((".safetensors", ".safetensors.index.json")):
        return tensors
    modules = {tensor.name.rpartition(".")[0] for tensor in tensors if tensor.role == "model"} - {""}

    def is_state(tensor: Tensor) -> bool:
        """As are batch normalization's counter and a quantized layer's zero point."""
        is_number = tensor.elements == 1 and re.fullmatch(r"u?int\d+", tensor.dtype)
        return tensor.is_part or bool(is_number and tensor.name.rpartition(".")[0] in modules)

    return [tensor for tensor in tensors
            if tensor.role == "model" or (tensor.role == "other" and is_state(tensor))]


def new_name(tensor: Tensor, file_format: str) -> str:
    """A key stays if it is what a loader looks for. One that is only a place gives way to the variable."""
    is_place = "/.ATTRIBUTES/" in tensor.name or file_format == "keras"
    return tensor.variable if is_place and tensor.variable else tensor.name


def wrapper(tensors: list[Tensor], kept: list[Tensor], file_format: str, config: dict[str, Any]) -> str:
    """The key under which a training checkpoint has its state_dict, with its dot; or nothing."""
    keys = {tensor.name[:tensor.name.find(".") + 1] for tensor in kept}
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


def with_numbers(value: Any) -> Any:
    """Undoes the quoting of what strict JSON lacks. Under `__float__`, transformers quotes it itself."""
    if isinstance(value, dict):
        return {key: item if key == "__float__" else with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(with_numbers, value))
    return float(value) if value in ("Infinity", "-Infinity", "NaN") else value


def as_written(config: Any) -> Any:
    """`metadata` quotes an Infinity, as Mamba's config has, and gives as text what it can't parse."""
    if not isinstance(config, str):
        return with_numbers(config)
    try:
        return json.loads(config)
    except (ValueError, RecursionError):
        return None


def describe_source(connection: sqlite3.Connection, source: str) -> tuple[str, str, dict[str, Any]]:
    """Its `file`, its format, and the config.json of a Hugging Face model."""
    if is_ref(source):
        raise ValueError("this takes a checkpoint, and a ref is one tensor; try tensor_write in `sql`")
    files = fetch(connection, "SELECT DISTINCT file FROM tensors(:source)", {"source": source}).rows
    if len(files) != 1:
        raise ValueError(f"{source}: it is {counted(len(files), 'checkpoint')} with tensors; name one")
    row: Any = fetch(connection, CHECKPOINT, {"file": files[0][0]}).rows[0]
    config = as_written(json.loads(row[2] or "null"))
    is_for_hub = isinstance(config, dict) and {"model_type", "peft_type", "_class_name"} & set(config)
    return row[0], row[1], config if is_for_hub else {}


def write_companions(connection: sqlite3.Connection, file: str, folder: str, config: dict[str, Any]) -> None:
    name = "adapter_config.json" if "peft_type" in config else "config.json"
    fetch(connection, "SELECT writefile(:path, :text)",
          {"path": os.path.join(folder, name), "text": json.dumps(config, indent=2) + "\n"})
    home = os.path.expanduser(file)
    if not os.path.isdir(home):
        home = os.path.dirname(home) or "."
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


def write_file(connection: sqlite3.Connection, request: dict[str, Any]) -> str:
    try:
        return str(fetch(connection, WRITE, request).rows[0][0])
    except sqlite3.Error as error:
        raise ValueError(str(error).replace("""the option '{"overwrite": true}'""", "--overwrite")) from error


def write_folder(connection: sqlite3.Connection, file: str, folder: str, config: dict[str, Any],
                 request: dict[str, Any]) -> str:
    """A new folder appears whole. In an empty one, which may be in use, the weights come last."""
    if re.search(ONE_OF_SEVERAL, file):
        raise ValueError(f"{file}: it is one shard, and a model needs them all; name their folder")
    place = os.path.realpath(folder)
    is_new = not os.path.lexists(place)
    if not is_new and not (os.path.isdir(place) and not os.listdir(place)):
        raise ValueError(f"{folder}: it exists already, and is not empty")
    parent, name = os.path.split(place)
    draft = os.path.join(parent, f".{name[:DRAFT_NAME]}.{os.urandom(8).hex()}.tmp") if is_new else place
    stem = "adapter_model" if "peft_type" in config else "model"
    if "_class_name" in config:
        stem = "diffusion_pytorch_model"
    try:
        write_companions(connection, file, draft, config)
        [[written]] = fetch(connection, WRITE, request | {"target": f"{draft}/{stem}.safetensors"}).rows
        if is_new:
            os.rename(draft, place)
    except BaseException as error:
        with suppress(OSError):
            for name in os.listdir(draft):
                os.remove(os.path.join(draft, name))
            if is_new:
                os.rmdir(draft)
        if isinstance(error, sqlite3.Error):
            raise ValueError(str(error).replace(draft, folder.rstrip("/"))) from error
        raise
    return os.path.join(folder if os.path.isdir(folder) else place, os.path.basename(str(written)))


def with_dtype(config: dict[str, Any], dtype: str | None) -> dict[str, Any]:
    return {key: dtype if dtype and key in ("dtype", "torch_dtype") else value
            for key, value in config.items()}


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    file, file_format, config = describe_source(connection, options.source)
    rows: list[Any] = fetch(connection, TENSORS, {"source": options.source}).rows
    tensors = [Tensor(*row) for row in rows]
    kept = to_keep(tensors, file, config)
    if not kept:
        raise ValueError(f"{file}: it has no tensor of the role `model`")
    if not options.dtype and any(tensor.is_quantized and not tensor.is_part for tensor in kept):
        raise ValueError(f"{file}: the target can't hold its scales; give --dtype to dequantize it")
    casts = to_cast(kept, options.dtype, config)
    prefix = wrapper(tensors, kept, file_format, config)
    names = [new_name(tensor, file_format).removeprefix(prefix) for tensor in kept]
    for name in names:
        if with_bytes_escaped(name) != name:
            raise ValueError(f"{file}: the name '{name}' is not UTF-8, so it can't be written")
    settings = {"overwrite": options.overwrite, "max_shard_bytes": options.max_shard_size}
    request = {"target": options.target, "dtype": options.dtype,
               "options": json.dumps({key: value for key, value in settings.items() if value is not None}),
               "tensors": json.dumps(list(zip(names, (tensor.ref for tensor in kept), casts)))}
    has_suffix = re.search(r"\.[a-zA-Z][a-zA-Z0-9]*$", options.target)
    is_folder = bool(config) and (not has_suffix or os.path.isdir(options.target))
    with expecting(sum(tensor.size or 0 for tensor in kept)):
        if is_folder:
            config = with_dtype(config, options.dtype)
            written = write_folder(connection, file, options.target, config, request)
        else:
            written = write_file(connection, request)
    total: Any = fetch(connection, "SELECT sum(bytes) FROM tensors(:file)", {"file": written}).rows[0][0]
    print_wrapped(printable(f"Wrote {written}: {counted(len(kept), 'tensor')}, {readable_size(total)}"))
    if not re.search(r"(?i)\.(npz|safetensors(\.index\.json)?)$", written):
        print_wrapped("It is a TensorFlow checkpoint")
    if "quantization_config" in config and not is_folder:
        print_wrapped("Its codes need the source's config.json, which is written only into a folder")
    if prefix:
        print_wrapped(printable(f"The names have lost the prefix '{prefix}'"))
    left_out = Counter(tensor.role for tensor in tensors) - Counter(tensor.role for tensor in kept)
    if left_out:
        print_wrapped("Left out, by role: " + ", ".join(f"{n:,} {role}" for role, n in left_out.items()))
    return 0
