"""Records what ggml makes of random blocks of every type, and writes a small Llama beside its GGUF.

The blocks are enough to reach every entry of the codebooks.
"""

import ctypes
import hashlib
import json
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from record import digest, start

GGML = ctypes.CDLL(str(Path(sys.prefix) / "lib/libggml-base.so"))
GGML.ggml_type_name.restype = ctypes.c_char_p
N_TYPES = 42
N_ELEMENTS = 1 << 19


def blocks_of(name: str, size: int) -> Any:
    """The tests make the same bytes."""
    return np.frombuffer(hashlib.shake_128(name.encode()).digest(size), np.uint8)


def all_types() -> None:
    records = []
    for number in range(N_TYPES):
        name = GGML.ggml_type_name(number).decode()
        if not hasattr(GGML, f"dequantize_row_{name}"):
            continue
        size = N_ELEMENTS // GGML.ggml_blck_size(number) * GGML.ggml_type_size(number)
        blocks, values = blocks_of(name.lower(), size), np.empty(N_ELEMENTS, np.float32)
        getattr(GGML, f"dequantize_row_{name}")(blocks.ctypes, values.ctypes, ctypes.c_int64(N_ELEMENTS))
        values[np.isnan(values)] = 0.5
        records.append({"dtype": name.lower(), "number": number, "elements": N_ELEMENTS, "bytes": size,
                        "values": digest(values.tobytes())})
    Path("blocks/types.json").write_text("[" + ",\n ".join(map(json.dumps, records)) + "]\n")


def llama(architecture: str) -> None:
    """As llama.cpp's converter has it, Llama's q and k are permuted, and Qwen's are not."""
    heads = {"q_proj": 4, "k_proj": 2}
    shapes = {"model.embed_tokens.weight": (4, 32), "model.norm.weight": (32,), "lm_head.weight": (4, 32)}
    layer = {"self_attn.q_proj.weight": (16, 32), "self_attn.k_proj.weight": (8, 32),
             "self_attn.q_proj.bias": (16,), "self_attn.k_proj.bias": (8,),
             "self_attn.v_proj.weight": (8, 32), "self_attn.o_proj.weight": (2, 32),
             "mlp.gate_proj.weight": (2, 32), "mlp.up_proj.weight": (2, 32), "mlp.down_proj.weight": (2, 32),
             "input_layernorm.weight": (32,), "post_attention_layernorm.weight": (32,)}
    shapes |= {f"model.layers.10.{name}": shape for name, shape in layer.items()}
    random = np.random.default_rng(0)
    weights = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    np.savez("blocks/source.npz", **weights)

    writer = gguf.GGUFWriter(f"blocks/{architecture}.gguf", architecture)
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    names, errors = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 11), {}
    for name, array in weights.items():
        count = heads.get(name.split(".")[-2])
        if count and architecture == "llama":
            array = array.reshape(count, 2, -1, *array.shape[1:]).swapaxes(1, 2).reshape(array.shape)
        kind = gguf.GGMLQuantizationType["Q4_0" if array.ndim == 2 else "F32"]
        stored = gguf.quantize(array, kind)
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), stored, raw_dtype=kind)
        errors[name] = float(np.linalg.norm(gguf.dequantize(stored, kind) - array) / np.linalg.norm(array))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    Path("blocks/errors.json").write_text(json.dumps(errors, indent=0) + "\n")


def main() -> None:
    start("blocks")
    all_types()
    llama("llama")
    llama("qwen2")


if __name__ == "__main__":
    main()
