"""Writes weights that compressed-tensors has packed, each beside what it unpacks them to."""

import json
from pathlib import Path
from typing import Any

import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from safetensors.torch import save_file

from record import start

ROWS, COLUMNS = 12, 64
# Each case's format, its settings, and the shape of its scales.
CASES: dict[str, tuple[str, dict[str, Any], tuple[int, ...]]] = {
    "fp8-tensor": ("float-quantized", {"type": "float", "strategy": "tensor"}, (1,)),
    "fp8-block": ("float-quantized", {"type": "float", "strategy": "block", "block_structure": [4, 16]},
                  (3, 4)),
    "int8-zeros": ("int-quantized", {"strategy": "channel", "symmetric": False}, (ROWS, 1)),
    "int8-packed": ("pack-quantized", {"strategy": "channel"}, (ROWS, 1)),
    "int4": ("pack-quantized", {"num_bits": 4, "group_size": 16}, (ROWS, 4)),
    "int4-zeros": ("pack-quantized", {"num_bits": 4, "group_size": 16, "symmetric": False}, (ROWS, 4)),
    "int4-act-order": ("pack-quantized", {"num_bits": 4, "group_size": 16, "actorder": "group"}, (ROWS, 4)),
    "int2": ("pack-quantized", {"num_bits": 2, "group_size": 32}, (ROWS, 2)),
    "nvfp4": ("nvfp4-pack-quantized", {"num_bits": 4, "type": "float", "strategy": "tensor_group",
                                       "group_size": 16, "scale_dtype": torch.float8_e4m3fn}, (ROWS, 4)),
}


def write(name: str, layout: str, settings: dict[str, Any], grid: tuple[int, ...]) -> None:
    weights = QuantizationArgs(**settings)
    scheme = QuantizationScheme(targets=["Linear"], weights=weights)
    state = {"weight": torch.randn(ROWS, COLUMNS) * 2, "weight_scale": torch.randint(2, 16, grid) / 8}
    if not weights.symmetric:
        state["weight_zero_point"] = torch.randint(-4, 4, grid, dtype=torch.int8)
    if weights.actorder:
        state["weight_g_idx"] = (torch.randperm(COLUMNS) // 16).int()
    if name == "nvfp4":
        state["weight_global_scale"] = torch.tensor([2.0])
    compressor = BaseCompressor.load_from_registry(layout)
    packed = compressor.compress({f"fc.{key}": part for key, part in state.items()}, {"fc": scheme})
    [(_, unpacked)] = compressor.decompress_from_state_dict(dict(packed), {"fc": scheme})
    folder = Path("schemes", name)
    folder.mkdir()
    save_file({key: part.contiguous() for key, part in packed.items()}, folder / "model.safetensors")
    save_file({"fc.weight": unpacked["weight"].float().contiguous()}, f"{folder}.safetensors")
    config = {"quant_method": "compressed-tensors", "format": layout,
              "config_groups": {"group_0": scheme.model_dump(mode="json")}}
    (folder / "config.json").write_text(json.dumps({"quantization_config": config}) + "\n")
    if name == "int4-zeros":
        torch.save(packed, "schemes/int4-zeros.pt")


if __name__ == "__main__":
    start("schemes")
    torch.manual_seed(0)
    for case, description in CASES.items():
        write(case, *description)
