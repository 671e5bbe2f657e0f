"""Packs random codes as each scheme does. The real values come from the codes before packing."""

import json
from pathlib import Path

import numpy as np

from builders import safetensors_bytes

CODES = {"float32": "F32", "float16": "F16", "int64": "I64", "int32": "I32", "int8": "I8", "uint8": "U8"}
E2M1 = np.float32([0, .5, 1, 1.5, 2, 3, 4, 6, -0., -.5, -1, -1.5, -2, -3, -4, -6])
POSITIVE_E4M3 = np.float32([m / 512 if e == 0 else (8 + m) * 2. ** (e - 10)
                            for e in range(16) for m in range(8)])
E4M3 = np.concatenate([POSITIVE_E4M3, -POSITIVE_E4M3])
GROUP = 32


class Float8(np.ndarray):
    """Bytes that are saved as float8_e4m3fn."""


def save_file(path, parts):
    header, data = {}, b""
    for name, part in parts.items():
        code = "F8_E4M3" if isinstance(part, Float8) else CODES[part.dtype.name]
        header[name] = {"dtype": code, "shape": part.shape,
                        "data_offsets": [len(data), len(data) + part.nbytes]}
        data += part.tobytes()
    Path(path).write_bytes(safetensors_bytes(header, data))


def save_model(folder, parts, settings, shards=1):
    """Neighbouring parts go to different shards."""
    Path(folder).mkdir()
    if settings:
        Path(folder, "config.json").write_text(json.dumps({"vocab_size": 3, "quantization_config": settings}))
    if shards == 1:
        return save_file(f"{folder}/model.safetensors", parts)
    files = {name: f"model-{n % shards + 1:05}-of-{shards:05}.safetensors" for n, name in enumerate(parts)}
    for file in set(files.values()):
        save_file(f"{folder}/{file}", {name: parts[name] for name in parts if files[name] == file})
    index = {"metadata": {"total_size": sum(part.nbytes for part in parts.values())}, "weight_map": files}
    Path(folder, "model.safetensors.index.json").write_text(json.dumps(index))


def pack(codes, bits, dtype="<i4"):
    """Along the last axis, from the low bits up, and padded to whole words."""
    each = np.dtype(dtype).itemsize * 8 // bits
    padded = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % each)])
    return (padded.reshape(*codes.shape[:-1], -1, each) << np.arange(each) * bits).sum(-1).astype(dtype)


def spread(scales, block, shape):
    return np.float32(scales)[np.ix_(*(np.arange(size) // step for size, step in zip(shape, block)))]


def scales_for(random, block, shape, dtype="f4"):
    return (random.random([-(-size // step) for size, step in zip(shape, block)]) + 0.1).astype(dtype)


def fp8(random, o, i, block=(24, 40)):
    codes = np.uint8(random.integers(0, 127, (o, i)) + 128 * random.integers(0, 2, (o, i)))
    scales = scales_for(random, block, (o, i))
    return ({"weight": codes.view(Float8), "weight_scale_inv": scales, "input_scale": np.float32([0.3])},
            {"quant_method": "fp8", "weight_block_size": block}, E4M3[codes] * spread(scales, block, (o, i)))


def int4(random, o, i):
    i -= 3
    codes, scales = random.integers(0, 16, (o, i)), scales_for(random, (1, GROUP), (o, i), "f2")
    groups = {"a": {"weights": {"num_bits": 8, "strategy": "channel"}},
              "b": {"weights": {"num_bits": 4, "strategy": "group", "group_size": GROUP}}}
    return ({"weight_packed": pack(codes, 4), "weight_scale": scales, "weight_shape": np.int64([o, i])},
            {"quant_method": "compressed-tensors", "config_groups": groups},
            np.float32(codes - 8) * spread(scales, (1, GROUP), (o, i)))


def gptq(random, o, i, bits=4, act_order=False, version="gptq", group=GROUP):
    size = i if group == -1 else group
    codes, scales = random.integers(0, 2**bits, (i, o)), scales_for(random, (size, 1), (i, o), "f2")
    zeros = random.integers(1, 2**bits, scales.shape)
    index = np.int32((random.permutation(i) if act_order else np.arange(i)) // size)
    return ({"qweight": pack(codes.T, bits).T, "qzeros": pack(zeros - (version == "gptq"), bits),
             "scales": scales, "g_idx": index},
            {"quant_method": "gptq", "bits": bits, "group_size": group, "desc_act": act_order,
             "checkpoint_format": version}, (np.float32(codes - zeros[index]) * scales[index]).T)


def awq(random, o, i):
    codes, scales = random.integers(0, 16, (i, o)), scales_for(random, (GROUP, 1), (i, o), "f2")
    zeros = random.integers(0, 16, scales.shape)
    order = np.arange(o).reshape(-1, 8)[:, [0, 2, 4, 6, 1, 3, 5, 7]].ravel()
    index = np.arange(i) // GROUP
    return ({"qweight": pack(codes[:, order], 4), "qzeros": pack(zeros[:, order], 4), "scales": scales},
            {"quant_method": "awq", "bits": 4, "group_size": GROUP, "version": "GEMM"},
            (np.float32(codes - zeros[index]) * scales[index]).T)


def nf4(random, o, i, is_nested=False, storage="u1"):
    if storage == "u1":
        o, i = o - 1, i - 1
    codes, book = random.integers(0, 16, o * i), np.sort(random.standard_normal(16, "f4"))
    scales = scales_for(random, [64], [o * i])
    padded = np.pad(codes, (0, o * i % 2))
    parts = {"weight": np.uint8(padded[::2] << 4 | padded[1::2]).view(storage)[:, None],
             "weight.absmax": scales, "weight.quant_map": book}
    state = {"quant_type": "nf4", "blocksize": 64, "dtype": "bfloat16", "shape": [o, i]}
    if is_nested:
        picks, entries = random.integers(0, 256, len(scales), "u1"), random.standard_normal(256, "f4")
        outer = scales_for(random, [256], picks.shape)
        scales = entries[picks] * spread(outer, [256], picks.shape) + np.float32(0.3)
        state |= {"nested_blocksize": 256, "nested_offset": 0.3}
        parts |= {"weight.absmax": picks, "weight.nested_absmax": outer, "weight.nested_quant_map": entries}
    parts["weight.quant_state.bitsandbytes__nf4"] = np.frombuffer(json.dumps(state).encode(), "u1")
    real = book[codes] * spread(scales, [64], codes.shape)
    return parts, {"quant_method": "bitsandbytes"}, real.reshape(o, i)


def llm_int8(random, o, i):
    codes, scales = random.integers(-127, 128, (o, i), "i1"), random.random(o, "f4")
    return ({"weight": codes, "SCB": scales, "weight_format": np.zeros((), "u1")},
            {"quant_method": "bitsandbytes"}, codes * (scales[:, None] / np.float32(127)))


def mxfp4(random, o, i):
    codes = random.integers(0, 16, (2, o, i // 32, 32))
    powers = random.integers(110, 130, codes.shape[:3])
    real = np.float32(E2M1[codes] * 2. ** (powers[..., None] - 127)).reshape(2, o, i)
    return ({"down_proj_blocks": pack(codes, 4, "u1"), "down_proj_scales": np.uint8(powers)},
            {"quant_method": "mxfp4"}, real.transpose(0, 2, 1))


def mxfp4_matrix(random, o, i):
    parts, _, real = mxfp4(random, o, i)
    return ({"weight_packed": parts["down_proj_blocks"][0].reshape(o, -1),
             "weight_scale": parts["down_proj_scales"][0]}, {"quant_method": "compressed-tensors"}, real[0].T)


SCHEMES = {
    "fp8": (fp8, {}), "int4": (int4, {}), "awq": (awq, {}), "llm-int8": (llm_int8, {}),
    "mxfp4": (mxfp4, {}), "mxfp4-matrix": (mxfp4_matrix, {}), "gptq": (gptq, {}),
    "gptq-act-order": (gptq, {"act_order": True}), "gptq-2": (gptq, {"bits": 2, "version": "gptq_v2"}),
    "gptq-8": (gptq, {"bits": 8, "group": -1}), "nf4": (nf4, {}), "nf4-double": (nf4, {"is_nested": True}),
    "nf4-in-floats": (nf4, {"storage": "f4"})}


def build(scheme, outputs, inputs, stem="fc."):
    """The parts, the settings and the real values of a weight of about that shape."""
    function, options = SCHEMES[scheme]
    parts, settings, real = function(np.random.default_rng(0), outputs, inputs, **options)
    return {stem + name: part for name, part in parts.items()}, settings, real
