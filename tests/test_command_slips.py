"""A slip in --where is no pass, and a finding's line keeps its counts and units."""

from pathlib import Path

import numpy as np
import pytest

from test_command import RUN, installed, piped, pytestmark, rows, save, screen  # noqa: F401

SIDES = ["diff", f"{RUN}/ckpt-1", f"{RUN}/ckpt-2"]


@pytest.mark.parametrize("where", ["status = 'oops'", "STATUS IS 'oops'", "status IN ('added', 'oops')",
                                   "role='oops' AND max_abs > 0"])
def test_diff_refuses_a_value_that_no_row_can_have(where):
    assert "'oops' is none of" in piped(*SIDES, "--where", where, status=2)


@pytest.mark.parametrize("where", [
    "status = 'chan' || 'ged'", "status = 'CHANGED' COLLATE nocase", "iif(status = 'changed', '1', '0')",
    "status IN ('changed', 'same') -- status = 'oops'", "status != 'same' OR name = 'status = ''oops'''"])
def test_diff_takes_other_texts_as_they_are(where):
    assert rows(*SIDES, "--where", where, status=1) == rows(*SIDES, status=1)


def test_check_refuses_a_code_that_no_finding_can_have():
    assert "'nan' is none of" in piped("check", f"{RUN}/ckpt-9", "--where", "code = 'nan'", status=2)
    piped("check", f"{RUN}/ckpt-9", "--where", "code = 'not_finite'", status=1)


def test_a_tensor_with_an_empty_name_is_counted():
    save("m.safetensors", {name: np.float32([np.nan]) for name in ("", "a")})
    assert screen("check", "m.safetensors", status=1)[0].endswith("2 NaN in 2 tensors: '', a")


def test_a_cut_line_keeps_a_size_with_its_unit():
    for length in range(41, 45):
        path = Path("m" * length + ".safetensors")
        save(path, {"w": np.ones(5000, np.float32)})
        path.write_bytes(path.read_bytes()[:-12300])
        line = screen("check", path, status=1)[0]
        assert "12.3" not in line or "12.3 kB" in line


@pytest.mark.parametrize("verb", ["ls", "stats"])
def test_the_one_source_that_matches_is_named(verb):
    save("a.safetensors", {"x": np.ones(1, "f4")})
    save("b.safetensors", {"y": np.ones(1, "f4")})
    assert screen(verb, "a.safetensors", "b.safetensors", "--where", "name = 'y'")[0] == "b.safetensors"
