"""Writes, with ONNX, a model that has weights outside its initializers, and values that are no tensors."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from record import described, finish, start

ML = "ai.onnx.ml"


def tensor(values: Any, name: str = "") -> onnx.TensorProto:
    return numpy_helper.from_array(np.array(values, "float32"), name)


def model() -> onnx.ModelProto:
    passed = helper.make_node("Constant", [], ["w"])
    passed.attribute.append(helper.make_attribute_ref("value", onnx.AttributeProto.TENSOR))
    function = helper.make_function("local", "Scale", ["x"], ["w"], [passed], [helper.make_opsetid("", 21)],
                                    ["value"], [helper.make_attribute("bias", [0.5, 0.25])])
    nodes = [
        helper.make_node("LinearRegressor", ["x"], ["y"], domain=ML, coefficients=[1.0, np.nan], targets=1),
        helper.make_node("TreeEnsembleRegressor", ["y"], ["z"], "trees", domain=ML, nodes_featureids=[0, -1],
                         nodes_modes=["LEAF"], nodes_values_as_tensor=tensor([4, 5])),
        helper.make_node("Scale", ["z"], ["scaled"], domain="local", value=tensor([6]), gain=2.0),
        helper.make_node("Fused", ["scaled"], ["fused"], domain="vendor", parts=[tensor([7]), tensor([8])],
                         limits=[0.0, 6.0]),
        helper.make_node("Transpose", ["fused"], ["out"], perm=[1, 0])]
    made = helper.make_model(helper.make_graph(nodes, "main", [], []), functions=[function])
    made.training_info.append(helper.make_training_info(
        helper.make_graph([], "step", [], [], [tensor([0.125], "rate")]), [],
        helper.make_graph([], "start", [], [], [tensor([9], "first")]), []))
    return made


def containers() -> None:
    def sequence(name: str, kind: int, values: Any) -> onnx.SequenceProto:
        return helper.make_sequence(name, kind, values)

    Sequence, Optional = onnx.SequenceProto, onnx.OptionalProto
    written = {}
    for name in "", "x":
        tensors = sequence(name, Sequence.TENSOR, [tensor([1, 2])])
        mapping = helper.make_map(name, onnx.TensorProto.INT64, [3], tensors)
        optional = helper.make_optional(name, Optional.TENSOR, tensor([1]))
        for kind, value in {
                "tensors": tensors, "map": mapping, "optional": optional,
                "empty": sequence(name, Sequence.TENSOR, []),
                "sequences": sequence(name, Sequence.SEQUENCE, [tensors]),
                "maps": sequence(name, Sequence.MAP, [mapping]),
                "optionals": sequence(name, Sequence.OPTIONAL, [optional]),
                "words": helper.make_map(name, onnx.TensorProto.STRING, [b"a"], tensors),
                "optional-sequence": helper.make_optional(name, Optional.SEQUENCE, tensors)}.items():
            written[f"{kind} '{name}'"] = value.SerializeToString().hex()
    Path("attributes/containers.json").write_text(json.dumps(written, indent=0) + "\n")


def main() -> None:
    start("attributes")
    onnx.save(model(), "attributes/model.onnx")
    onnx.save_tensor(helper.make_tensor("x", onnx.TensorProto.INT64, [2], [3, -4]), "attributes/int64.pb")
    containers()
    floats = {"y/coefficients": [1, np.nan], "trees/nodes_values_as_tensor": [4, 5], "scaled/value": [6],
              "scaled/gain": 2, "fused/parts/0": [7], "fused/parts/1": [8], "Scale/bias": [0.5, 0.25],
              "training_info/0/algorithm/rate": [0.125], "training_info/0/initialization/first": [9]}
    listed = [described(name, np.array(values, "float32")) for name, values in floats.items()]
    listed += [described("trees/nodes_featureids", [0, -1]),
               described("trees/nodes_modes", np.array([b"LEAF"], object))]
    finish("attributes", {"attributes/model.onnx": ("onnx", listed),
                          "attributes/int64.pb": ("onnx", [described("x", [3, -4])])})


if __name__ == "__main__":
    main()
