"""Quantized models of 270 million weights, and torch as the peer that dequantizes them.

Each function does in plain torch what the scheme's library does on a CPU, in the library's dtype.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from workload import serve

Parts = dict[str, torch.Tensor]
SHAPES = [(4096, 4096), (1024, 4096), (11008, 4096), (4096, 11008), (1536, 4096), (4096, 4096)] * 2
GROUP = 128
SHIFTS = torch.arange(0, 32, 4, dtype=torch.int32)
E2M1 = torch.tensor([0, .5, 1, 1.5, 2, 3, 4, 6, -0., -.5, -1, -1.5, -2, -3, -4, -6], dtype=torch.bfloat16)


def noise(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    return torch.randint(256, (*shape[:-1], shape[-1] * dtype.itemsize), dtype=torch.uint8).view(dtype)


def scales(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    return (torch.rand(shape) / 8 + 0.1).to(dtype)


def float8(o: int, i: int) -> torch.Tensor:
    return (torch.randn(o, i) * 50).to(torch.float8_e4m3fn)


def by_inputs(o: int, i: int, *codes: int) -> Parts:
    return {"qweight": noise(torch.int32, *codes), "qzeros": noise(torch.int32, i // GROUP, o // 8),
            "scales": scales(torch.float16, i // GROUP, o)}


def gptq(o: int, i: int, order: Callable[[int], torch.Tensor]) -> Parts:
    return by_inputs(o, i, i // 8, o) | {"g_idx": (order(i) // GROUP).int()}


def nf4(o: int, i: int, is_nested: bool) -> Parts:
    blocks = o * i // 64
    state: dict[str, object] = {"quant_type": "nf4", "blocksize": 64, "dtype": "bfloat16", "shape": [o, i]}
    parts = {"weight": noise(torch.uint8, o * i // 2, 1), "weight.absmax": scales(torch.float32, blocks),
             "weight.quant_map": torch.linspace(-1, 1, 16)}
    if is_nested:
        state |= {"nested_blocksize": 256, "nested_offset": 0.25}
        parts |= {"weight.absmax": noise(torch.uint8, blocks),
                  "weight.nested_absmax": scales(torch.float32, blocks // 256),
                  "weight.nested_quant_map": torch.linspace(-1, 1, 256)}
    text = torch.tensor(list(json.dumps(state).encode()), dtype=torch.uint8)
    return parts | {"weight.quant_state.bitsandbytes__nf4": text}


def nibbles(words: torch.Tensor) -> torch.Tensor:
    return (words[..., None] >> SHIFTS).to(torch.int8) & 15


def pairs(packed: torch.Tensor) -> torch.Tensor:
    return torch.stack([packed & 15, packed >> 4], -1).int()


def undo_blocks(p: Parts) -> torch.Tensor:
    scale = p["weight_scale_inv"]
    return p["weight"].float().view(len(scale), GROUP, -1, GROUP) * scale[:, None, :, None]


def undo_channels(p: Parts) -> torch.Tensor:
    return p["weight"].to(torch.bfloat16) * p["weight_scale"]


def undo_int4(p: Parts) -> torch.Tensor:
    scale = p["weight_scale"]
    return (nibbles(p["weight_packed"]) - 8).view(*scale.shape, -1) * scale[..., None]


def undo_nvfp4(p: Parts) -> torch.Tensor:
    scale = (p["weight_scale"].float() / p["weight_global_scale"]).bfloat16()
    return E2M1[pairs(p["weight_packed"])].view(*scale.shape, -1) * scale[..., None]


def undo_mxfp4(p: Parts) -> torch.Tensor:
    scale = torch.exp2(p["down_proj_scales"].bfloat16() - 127)
    return E2M1[pairs(p["down_proj_blocks"])].flatten(-2) * scale[..., None]


def undo_gptq(p: Parts) -> torch.Tensor:
    codes = ((p["qweight"][:, None] >> SHIFTS[:, None]).to(torch.int8) & 15).flatten(0, 1)
    zeros = nibbles(p["qzeros"]).flatten(1) + 1
    return (codes - zeros[p["g_idx"]]) * p["scales"][p["g_idx"]]


def undo_awq(p: Parts) -> torch.Tensor:
    codes, zeros = (nibbles(p[name])[..., [0, 4, 1, 5, 2, 6, 3, 7]].flatten(1)
                    for name in ("qweight", "qzeros"))
    return (codes.view(len(zeros), GROUP, -1) - zeros[:, None]) * p["scales"][:, None]


def undo_nf4(p: Parts) -> torch.Tensor:
    scale = p["weight.absmax"]
    if "weight.nested_absmax" in p:
        scale = p["weight.nested_quant_map"][scale.int()].view(-1, 256) * p["weight.nested_absmax"][:, None]
        scale = scale + 0.25
    codes = torch.cat([p["weight"] >> 4, p["weight"] & 15], 1).int()
    return p["weight.quant_map"][codes].view(-1, 64) * scale.view(-1, 1)


GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": GROUP}
# Each scheme's parts for a weight of [o, i], its settings if it needs any, and its decoder.
SCHEMES: dict[str, tuple[Callable[[int, int], Parts], object, Callable[[Parts], torch.Tensor]]] = {
    "fp8-block": (lambda o, i: {"weight": float8(o, i),
                                "weight_scale_inv": scales(torch.float32, o // GROUP, i // GROUP)},
                  {"quant_method": "fp8", "weight_block_size": [GROUP, GROUP]}, undo_blocks),
    "fp8-channel": (lambda o, i: {"weight": float8(o, i), "weight_scale": scales(torch.bfloat16, o, 1)},
                    None, undo_channels),
    "int8-channel": (lambda o, i: {"weight": noise(torch.int8, o, i),
                                   "weight_scale": scales(torch.bfloat16, o, 1)}, None, undo_channels),
    "llm-int8": (lambda o, i: {"weight": noise(torch.int8, o, i), "SCB": scales(torch.float32, o)},
                 None, lambda p: p["weight"] * (p["SCB"][:, None] / 127)),
    "int4": (lambda o, i: {"weight_packed": noise(torch.int32, o, i // 8),
                           "weight_shape": torch.tensor([o, i]),
                           "weight_scale": scales(torch.bfloat16, o, i // GROUP)}, None, undo_int4),
    "nvfp4": (lambda o, i: {"weight_packed": noise(torch.uint8, o, i // 2),
                            "weight_scale": scales(torch.float8_e4m3fn, o, i // 16),
                            "weight_global_scale": torch.tensor([3.0])}, None, undo_nvfp4),
    "mxfp4": (lambda o, i: {"down_proj_blocks": noise(torch.uint8, 4, o // 4, i // 32, 16),
                            "down_proj_scales": noise(torch.uint8, 4, o // 4, i // 32) % 4 + 120},
              None, undo_mxfp4),
    "gptq": (partial(gptq, order=torch.arange), GPTQ, undo_gptq),
    "gptq-act-order": (partial(gptq, order=torch.randperm), GPTQ, undo_gptq),
    "awq": (lambda o, i: by_inputs(o, i, i, o // 8), None, undo_awq),
    "nf4": (partial(nf4, is_nested=False), None, undo_nf4),
    "nf4-double": (partial(nf4, is_nested=True), None, undo_nf4),
}


def make() -> None:
    torch.manual_seed(0)
    for name, (parts, settings, _) in SCHEMES.items():
        folder = Path("schemes", name)
        folder.mkdir(parents=True, exist_ok=True)
        save_file({f"{layer}.{key}": part for layer, shape in enumerate(SHAPES)
                   for key, part in parts(*shape).items()}, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps({"quantization_config": settings}))
    torch.save({str(layer): torch._make_per_channel_quantized_tensor(
        noise(torch.int8, o, i), scales(torch.float32, o).double(), torch.zeros(o, dtype=torch.long), 0)
        for layer, (o, i) in enumerate(SHAPES)}, "schemes/qint8.pt")


def dequantize(name: str) -> None:
    """With no statistics, which would take torch longer still."""
    layers: dict[str, Parts] = {}
    for key, part in load_file(f"schemes/{name}/model.safetensors").items():
        layer, _, ending = key.partition(".")
        layers.setdefault(layer, {})[ending] = part
    for parts in layers.values():
        SCHEMES[name][2](parts)


def dequantize_qint8() -> None:
    for weight in torch.load("schemes/qint8.pt", mmap=True).values():
        weight.dequantize()


if __name__ == "__main__":
    jobs: dict[str, Callable[[], object]] = {f"undo_{name}": partial(dequantize, name) for name in SCHEMES}
    serve(make, jobs | {"undo_qint8": dequantize_qint8})
