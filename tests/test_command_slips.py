"""A slip in --where is no pass, and a finding's line keeps its counts and units."""

import pytest

from test_command import RUN, installed, piped, pytestmark, rows, screen  # noqa: F401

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
