"""How many bytes some work will read, for its progress line. Only listings are read to find out."""

import re
import sqlite3
from collections.abc import Mapping

from .listing import is_ref
from .output import Value
from .progress import fetch, is_watched
from .syntax import NOT_CODE, PARAMETER, words_of

# The size of these is known only once they are read.
IS_SIZED = "dtype NOT IN ('string', 'variant')"
IS_WEIGHT = "role = 'model'"
STORED_IN_REF = r"\b(?:at|whole)\([^()]*\)"


# Each of these gives an expression in SQL, for a source that is one too.
def tensor_bytes(source: str, condition: str = "true") -> str:
    return f"(SELECT total(bytes) FROM tensors({source}) WHERE {IS_SIZED} AND {condition})"


def checkpoint_bytes(arguments: str) -> str:
    return f"(SELECT total(bytes) FROM checkpoints({arguments}))"


def sum_over(rows: str, each: str) -> str:
    return f"(SELECT total({each}) FROM {rows})"


STEPS = "checkpoints(:source) step WHERE number IS NOT NULL AND error IS NULL"
MODELS = "json_each(:models) model"
ALL = tensor_bytes(":source")
WEIGHTS = tensor_bytes(":source", IS_WEIGHT)
WITHOUT_OPTIMIZER = tensor_bytes(":source", "role != 'optimizer'")
BASE = tensor_bytes(":base")
WEIGHTS_OF_BOTH = f"{tensor_bytes(':a', IS_WEIGHT)} + {tensor_bytes(':b', IS_WEIGHT)}"

# The most that each recipe reads.
RECIPES = {
    "average_checkpoints": sum_over(
        f"(SELECT bytes FROM {STEPS} ORDER BY number DESC LIMIT coalesce(:count, 3))", "bytes"),
    "check_download": checkpoint_bytes(":source, true"),
    "compare_frameworks": WEIGHTS_OF_BOTH,
    "compare_gguf": WEIGHTS_OF_BOTH,
    # Each layout of a weight meets every constant of its size.
    "compare_tflite": sum_over(
        "tensors(:a) a JOIN tensors(:b) b USING (elements) WHERE a.role = 'model' AND b.role != 'other'",
        "(a.bytes + b.bytes) * (1 + (a.rank BETWEEN 2 AND 4) + (a.rank IN (3, 4)))"),
    "convert_to_bfloat16": WITHOUT_OPTIMIZER,
    "dead_units": WEIGHTS,
    "dequantize": ALL,
    "duplicate_tensors": ALL,
    # The bad one is read again, for its counts and for its first bad elements.
    "first_bad_checkpoint": f"(SELECT total(bytes) + 2 * max(bytes) FROM {STEPS})",
    # The embeddings and the head are read once more, for their means.
    "grow_vocabulary": f"{BASE} + 2 * (SELECT max(bytes) FROM tensors(:base))",
    "largest_tensors": "0",
    "merge_lora": f"{BASE} + {tensor_bytes(':adapter')}",
    "move_tf1_weights": f"{WEIGHTS} + {tensor_bytes(':base', f'NOT {IS_WEIGHT}')}",
    "norms_by_step": sum_over(STEPS, tensor_bytes("step.file", IS_WEIGHT)),
    "outlier_channels": WEIGHTS,
    "parameters_by_layer": "0",
    "pickle_imports": "0",
    "quantization_error": f"{tensor_bytes(':a')} + {tensor_bytes(':b')}",
    "replace_nans": f"2 * {ALL}",
    "shape_differences": "0",
    "size_by_dtype_and_role": "0",
    "strip_optimizer": WITHOUT_OPTIMIZER,
    "task_arithmetic": f"{BASE} + " + sum_over(
        MODELS, f"{tensor_bytes('model.key', IS_WEIGHT)} + {tensor_bytes(':base', IS_WEIGHT)}"),
    "untrained_tokens": tensor_bytes(":source", ":name IN (name, variable, quantization ->> 'weight')"),
    "weighted_soup": sum_over(MODELS, tensor_bytes("model.key")),
    "what_changed": WEIGHTS_OF_BOTH,
}

CONSTANT = rf"(?:'[^']*')+|{PARAMETER}"
# A name, and those of its first two arguments that are constants.
CALL = (rf"\b(?P<name>\w+)\s*\((?:\s*(?P<first>{CONSTANT})\s*(?=[,)])"
        rf"(?:,\s*(?P<second>{CONSTANT}|true|1)\s*(?=[,)]))?)?")
LISTINGS = ("tensors", "variables", "slices", "checkpoints", "tensor_lora")
PASSES = {"tensor_stats": 1, "tensor_check": 1, "tensor_axis_stats": 1, "tensor_histogram": 2}
READ_WHAT_IS_LISTED = {"hash", "data", "npy", "proto", "tensor_write", "tensor_patch"}


def sources_in(call: re.Match[str]) -> list[str] | None:
    """The size of each source that a call names. None if one is known only as the statement runs."""
    name, first, second = call["name"].lower(), call["first"], call["second"]
    if not first:
        return None
    if name in ("tensor_diff", "tensor_lora"):
        return [tensor_bytes(first), tensor_bytes(second)] if second else None
    if name == "tensor_patch":
        return [tensor_bytes(second)] if second else None
    if name == "tensor_check":
        return [checkpoint_bytes(f"{first}, true")]
    if name == "checkpoints":
        return [checkpoint_bytes(f"{first}, {second or 'false'}")]
    return [tensor_bytes(first)]


def of_statement(statement: str, parameters: Mapping[str, Value]) -> str:
    """What it reads if it goes through its sources once for each use. It is 0 where that is no guide."""
    words = words_of(statement)
    has_ref = "'tensor:" in statement or any(is_ref(str(value)) for value in parameters.values())
    if has_ref or words & {"recursive", "tensor_values", "readfile"}:
        return "0"
    calls = [call for call in re.finditer(f"{NOT_CODE}|{CALL}", statement, re.S | re.I) if call["name"]]
    listed = {size for call in calls if call["name"].lower() in (*LISTINGS, "tensor_patch")
              for size in sources_in(call) or []}
    terms = sorted(listed) if words & READ_WHAT_IS_LISTED else []
    for call in calls:
        name = call["name"].lower()
        sizes = sources_in(call)
        if name in PASSES and sizes is None and len(listed) == 1:
            # As in `checkpoints('run') c, tensor_stats(c.file)`.
            sizes = list(listed)
        if name in (*PASSES, "tensor_diff", "tensor_patch") and sizes is None:
            return "0"
        if name in (*PASSES, "tensor_diff"):
            terms += (sizes or []) * PASSES.get(name, 1)
    return " + ".join(terms) or "0"


def measure(connection: sqlite3.Connection, size: str, parameters: Mapping[str, Value]) -> int:
    """The expression's value. It is 0 if no one is watching, or on an error, which the work will meet too."""
    if size == "0" or not is_watched():
        return 0
    try:
        return int(fetch(connection, f"SELECT {size}", parameters).rows[0][0] or 0)
    except sqlite3.Error:
        return 0


def source_bytes(connection: sqlite3.Connection, source: str, condition: str) -> int:
    """Of the tensors for which the condition holds. A ref is as large as all that it is computed from."""
    if not is_ref(source):
        return measure(connection, tensor_bytes(":source", condition), {"source": source})
    return sum(measure(connection, tensor_bytes(":source"), {"source": f"tensor:{stored}"})
               for stored in re.findall(STORED_IN_REF, source))
