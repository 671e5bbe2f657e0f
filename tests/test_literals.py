"""The collation, and the check on how literals are spelt."""

import pytest

from builders import save


def test_natural_order(db):
    names = ["", "a", "a.01", "a.1", "a.2", "a.2.b", "a.10", "a." + "9" * 30, "a.b", "b"]
    assert db.column("SELECT value FROM json_each(json_array(" + ", ".join("?" * len(names)) + "))"
                     " ORDER BY value COLLATE natural_order", *names[::-1]) == names
    save("m", **{"a.1": [1], "a.01": [2]})
    assert db.column("SELECT value FROM tensors('m') WHERE name = 'a.1' COLLATE natural_order") == [1]


@pytest.mark.parametrize("sql", [
    "SELECT * FROM (SELECT dtype FROM tensors('m') UNION ALL SELECT 'total') WHERE dtype = 'total'",
    "SELECT * FROM (SELECT dtype FROM tensors('m') union all SELECT 'F32') WHERE dtype = 'F32'",
    "SELECT * FROM (SELECT shape FROM variables('m') UNION ALL SELECT '*') WHERE shape = '*'",
    "SELECT * FROM listed WHERE dtype = 'F32'",
    "SELECT * FROM tensors('m') WHERE dtype = 'F32' OR name = 'w'",
    "WITH k(d) AS (VALUES ('F32'), ('float32')) SELECT * FROM k JOIN tensors('m') ON dtype = d"])
def test_a_literal_may_be_meant_for_other_rows(db, sql):
    save("m", w=[1])
    db.executescript("CREATE TABLE own(dtype TEXT); INSERT INTO own VALUES ('F32'); CREATE TEMP VIEW listed"
                     " AS SELECT dtype FROM tensors('m') UNION ALL SELECT dtype FROM own")
    assert len(db.rows(sql)) == 1


def test_a_named_table_checks_spelling_too(db):
    db.execute("CREATE VIRTUAL TABLE temp.latest USING tensors('m')")
    db.refuses("spelt 'float32'", "SELECT * FROM latest WHERE dtype = 'F32'")
