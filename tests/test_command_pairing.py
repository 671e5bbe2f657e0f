"""`diff` of a checkpoint against its own conversion."""

from pathlib import Path

import pytest

from support import fixture
from test_command import RUN, installed, piped, pytestmark, rows, screen  # noqa: F401

WEIGHTS = ["--where", "role = 'model'"]


@pytest.mark.parametrize("source", ["keras3/run", "keras2/first", "hdf5/sharded", "savedmodel/mirrored"])
@pytest.mark.parametrize("target", ["out.safetensors", "out"])
def test_a_conversion_has_the_same_weights(source, target):
    piped("convert", fixture(source), target)
    assert rows("diff", fixture(source), target, *WEIGHTS) == []
    assert rows("diff", target, fixture(source), *WEIGHTS, "--keep-prefix") == []


def test_what_a_conversion_lacks_or_changed_is_still_found():
    piped("convert", fixture("keras3/tuned"), "out.safetensors")
    found = rows("diff", f"{RUN}/ckpt-5", "out.safetensors", status=1)
    assert {row["name_b"]: row["differing"] for row in found if row["status"] != "removed"} == {
        "fc2/kernel": 64, "fc2/bias": 8, "head/kernel": 80, "head/bias": 10}
    lines = screen("diff", f"{RUN}/ckpt-5", "out.safetensors", status=1)
    assert lines[0].startswith("Pairing the weights of")
    assert lines[-1] == "31 tensors: 4 changed, 21 removed, 6 same"
    piped("report", f"{RUN}/ckpt-5", "out.safetensors", "-o", "r.html")
    assert "4 changed" in Path("r.html").read_text()
