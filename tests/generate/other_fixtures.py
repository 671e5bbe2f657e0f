"""Writes the GGUF and ONNX fixtures with their libraries, and ml_dtypes' casts."""

from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper

from record import Record, described, finish, listed, numbers, start

RANDOM = np.random.default_rng(0)
Kind = gguf.GGMLQuantizationType
# The library can't quantize to these, so their blocks are random but for the float16 scales.
K_SCALES = {Kind.Q2_K: [80, 82], Kind.Q3_K: [108], Kind.Q4_K: [0, 2], Kind.Q5_K: [0, 2],
            Kind.Q6_K: [208]}
NARROW_FLOATS = ("bfloat16 float16 float8_e5m2 float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz"
                 " float8_e5m2fnuz float4_e2m1fn").split()
EXPECTED: dict[str, tuple[str, list[Record]]] = {}


def of_gguf(item: Any) -> Record:
    kind, data = item.tensor_type, item.data.tobytes()
    if item.data.dtype != np.uint8:
        return described(item.name, item.data)
    name = "bfloat16" if kind == Kind.BF16 else kind.name.lower()
    return numbers(item.name, name, data, gguf.dequantize(item.data, kind))


def write_gguf(path: str, tensors: dict[str, tuple[Any, Any]], **options: Any) -> None:
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_array("tokenizer.ggml.tokens", ["a", "é", ""])
    writer.add_array("nested", [[1, -2], [3]])
    writer.add_float32("rate", 0.5)
    writer.add_bool("flag", True)
    writer.add_uint64("huge", 2**64 - 1)
    for name, (array, kind) in tensors.items():
        writer.add_tensor(name, array.copy(), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    files = sorted(Path().glob(path.replace(".gguf", "-0*.gguf"))) or [Path(path)]
    if "endianess" not in options:
        EXPECTED[str(files[0])] = "gguf", [
            of_gguf(item) for file in files for item in gguf.GGUFReader(file).tensors]


def gguf_files() -> None:
    weights = RANDOM.standard_normal((2, 256), np.float32)
    tensors = {kind.name.lower(): (gguf.quantize(weights, kind), kind)
               for kind in (Kind.BF16, Kind.Q4_0, Kind.Q4_1, Kind.Q5_0, Kind.Q5_1, Kind.Q8_0)}
    write_gguf("gguf/f16.gguf", {name: (weights.astype(np.float16), None)
                                 for name in ("q4_0", "q8_0")})
    for kind, places in K_SCALES.items():
        blocks = RANDOM.integers(0, 256, (3, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
        for place in places:
            blocks[:, place:place + 2] = RANDOM.random((3, 1)).astype(np.float16).view(np.uint8)
        tensors[kind.name.lower()] = blocks, kind
    tensors["iq4_nl"] = RANDOM.integers(0, 256, (2, 18), np.uint8), Kind.IQ4_NL
    write_gguf("gguf/quantized.gguf", tensors)
    plain = {name: ((RANDOM.standard_normal((2, 3, 4)) * 50).astype(name), None)
             for name in ("float16", "float32", "float64", "int8", "int16", "int32", "int64")}
    write_gguf("gguf/little.gguf", plain)
    write_gguf("gguf/big.gguf", plain, endianess=gguf.GGUFEndian.BIG)
    write_gguf("gguf/split.gguf", plain, split_max_tensors=3)


def of_onnx(name: str, proto: Any) -> Record:
    array = numpy_helper.to_array(proto)
    return described(name, array.astype(object) if array.dtype.kind == "U" else array)


def onnx_samples() -> list[Any]:
    tensors = [helper.make_tensor("strings", onnx.TensorProto.STRING, (2,), [b"a", "é".encode()])]
    for code in sorted(set(helper.get_all_tensor_dtypes()) - {onnx.TensorProto.STRING}):
        dtype = helper.tensor_dtype_to_np_dtype(code)
        array = np.array([[1, 0.5, -2], [4, -1, 1], [2, 1, 1]])
        is_unsigned = dtype.name.startswith("u") or dtype.name.endswith("fnu")
        array = (np.abs(array) if is_unsigned else array).astype(dtype)
        tensors += [numpy_helper.from_array(array, f"raw {dtype.name}"),
                    helper.make_tensor(f"typed {dtype.name}", code, (3, 3), array.flatten())]
    return tensors


def onnx_files() -> None:
    tensors = onnx_samples()
    inner, constant = (numpy_helper.from_array(np.float32([value]), "inner") for value in (1, 2))
    branches = {"then_branch": helper.make_graph([], "then", [], [], [inner]),
                "else_branch": helper.make_graph(
                    [helper.make_node("Constant", [], ["other"], value=constant)], "else", [], [])}
    nodes = [helper.make_node("If", ["condition"], ["chosen"], **branches),
             helper.make_node("Constant", [], ["axes"], value_ints=[0, -1]),
             helper.make_node("Constant", [], ["half"], value_float=0.5)]
    sparse = helper.make_sparse_tensor(numpy_helper.from_array(np.float32([3]), "sparse"),
                                       numpy_helper.from_array(np.int64([4])), (3, 3))
    model = helper.make_model(helper.make_graph(nodes, "main", [], [], tensors,
                                                sparse_initializer=[sparse]), producer_name="tests")
    helper.set_model_props(model, {"licence": "none"})
    onnx.save(model, "onnx/model.onnx")
    EXPECTED["onnx/model.onnx"] = "onnx", [of_onnx(tensor.name, tensor) for tensor in tensors] + [
        of_onnx("inner", inner), of_onnx("other", constant), listed("sparse", "float32", (3, 3)),
        described("axes", np.int64([0, -1])), described("half", np.float32(0.5))]

    weights = [numpy_helper.from_array(RANDOM.standard_normal((4, 4), np.float32), name)
               for name in ("first", "second")]
    onnx.save(helper.make_model(helper.make_graph([], "main", [], [], weights)),
              "onnx/external.onnx", save_as_external_data=True, location="external.weights",
              size_threshold=0)
    EXPECTED["onnx/external.onnx"] = "onnx", [
        of_onnx(tensor.name, tensor) for tensor in onnx.load("onnx/external.onnx").graph.initializer]
    onnx.save_tensor(weights[0], "onnx/tensor.pb")
    EXPECTED["onnx/tensor.pb"] = "onnx", [of_onnx("first", weights[0])]


def casts() -> None:
    """Each 16-bit float as each narrow one, and whether it is within the latter's range."""
    tables = {}
    for source in NARROW_FLOATS[:2]:
        values = np.arange(65536, dtype=np.uint16).view(source)
        for target in NARROW_FLOATS:
            cast, info = values.astype(np.float32).astype(target), ml_dtypes.finfo(target)
            size, last_place = np.abs(values.astype(float)), float(info.eps) * 2.0**(info.maxexp - 1)
            # float4 saturates where the others give NaN or infinity.
            fits = np.isfinite(cast.astype(float)) & (size < float(info.max) + last_place / 2)
            tables[f"{source} {target}"] = np.diff(cast.view(f"u{cast.itemsize}"), prepend=0)
            tables[f"{source} {target} fits"] = fits | (
                np.isfinite(cast.astype(float)) & (target != "float4_e2m1fn"))
    np.savez_compressed("casts.npz", **tables)


def main() -> None:
    start("gguf", "onnx")
    gguf_files()
    onnx_files()
    with np.errstate(all="ignore"):
        casts()
    finish("others", EXPECTED)


if __name__ == "__main__":
    main()
