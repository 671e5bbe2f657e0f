"""PyTorch's distributed checkpoints. test_formats.py compares their values with torch's."""

import json
import os
import pickle
import shutil
import sqlite3
import sys
import types
import zipfile
import zlib
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from support import FIXTURES, fixture, flip

COUNTS = json.loads((FIXTURES / "distributed/facts.json").read_text())
LAYOUTS = fixture("distributed/layouts")


class Inert:
    """Stands for any of torch's classes, and is pickled again as it came."""

    def __new__(cls, *arguments):
        made = super().__new__(cls)
        made.arguments, made.state = arguments, None
        return made

    def __setstate__(self, state):
        self.state = state

    def __reduce__(self):
        return type(self), self.arguments, self.state

    def __getitem__(self, field):
        return self.state[field]


@contextmanager
def edited_index(folder):
    modules = {}

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            holder = modules.setdefault(module, types.ModuleType(module))
            return vars(holder).setdefault(name, type(name, (Inert,), {"__module__": module}))

    path = Path(folder, ".metadata")
    with path.open("rb") as file:
        index = Reader(file).load()
    yield index
    with mock.patch.dict(sys.modules, modules):
        path.write_bytes(pickle.dumps(index))


def records(index, name):
    return [info for key, info in index["storage_data"].items() if key["fqn"] == name]


def chunks(index, name):
    return index["state_dict_metadata"][name]["chunks"]


@pytest.fixture
def saved(db, copy):
    return copy("distributed/layouts", "saved")


def test_listing_needs_only_the_index(db, saved):
    listing = "SELECT name, dtype, shape, bytes, role FROM tensors(?)"
    for file in saved.glob("*.distcp"):
        file.unlink()
    assert db.rows(listing, "saved") == db.rows(listing, LAYOUTS)
    assert db.codes("saved") == [(None, "missing_shard")] * 4


def test_each_chunk_is_a_slice(db):
    rows = db.dicts("SELECT *, data FROM slices(?) WHERE name = 'rows'", LAYOUTS)
    assert [(row["start"], row["shape"], Path(row["shard"]).name) for row in rows] == [
        ("[0,0]", "[2,3]", "__0_0.distcp"), ("[2,0]", "[2,3]", "__1_0.distcp"),
        ("[4,0]", "[1,3]", "__2_0.distcp"), ("[5,0]", "[0,3]", "__3_0.distcp")]
    for row in rows[:3]:
        stored = Path(row["shard"]).read_bytes()[row["offset"]:][:row["bytes"]]
        assert (row["data"], row["crc"]) == (stored, zlib.crc32(stored))
    assert db.column("SELECT data FROM slices(?) WHERE name = 'transposed'", LAYOUTS) == [
        (np.arange(6, dtype="f4").reshape(3, 2) + 10 * rank).T.tobytes() for rank in range(4)]


@pytest.mark.parametrize("source", [
    "saved/", "saved/.metadata", "saved/__2_0.distcp", "saved/*.distcp", "**"])
def test_any_of_its_files_means_the_folder(db, saved, source):
    assert db.rows("SELECT file, format, shards FROM checkpoints(?)", source) == [("saved", "pytorch-dcp", 4)]


def test_another_program_s_metadata_is_no_index(db, copy):
    copy("safetensors/sharded", "model").joinpath(".metadata").write_text("version: 1\n")
    assert db.column("SELECT format FROM checkpoints('model')") == ["safetensors"]


@pytest.mark.parametrize("source, model", [
    ("run/step-9", "app.model."), ("titan", ""), ("lightning.ckpt", "state_dict."),
    ("trainer/checkpoint-5", "model.")])
def test_roles_and_slots(db, source, model):
    source = fixture(f"distributed/{source}")
    assert db.one("SELECT sum(elements) FROM tensors(?) WHERE role = 'model'", source) == COUNTS["parameters"]
    assert sorted(db.rows("SELECT slot, slot_of FROM variables(?) WHERE role = 'optimizer'", source)) == [
        ("momentum_buffer", model + name) for name in ("0.bias", "0.weight", "1.weight")]


def test_a_tied_head_is_counted_once(db):
    source = fixture("distributed/tied")
    assert db.one("SELECT sum(elements) FROM tensors(?) WHERE role = 'model'", source) == COUNTS["tied"]
    assert db.column("SELECT name FROM tensors(?) WHERE role = 'copy'", source) == ["model.0.lm_head.weight"]


def test_a_trainer_s_subfolders_are_one_checkpoint(db, copy):
    copy("distributed/trainer", "run")
    assert db.rows("SELECT file, format, number, metadata ->> '$.state.scheduler.last_epoch'"
                   " FROM checkpoints('run', true)") == [("run/checkpoint-5", "pytorch-dcp", 5, 5)]
    assert db.codes("run") == []
    os.remove("run/checkpoint-5/optimizer_0/__1_0.distcp")
    assert db.rows("SELECT file, code FROM tensor_check('run')") == [("run/checkpoint-5", "missing_shard")]


@pytest.mark.parametrize("leaves_folder", [False, True])
def test_a_trainer_s_checkpoint_that_has_lost_its_weights(db, copy, leaves_folder):
    weights = copy("distributed/trainer", "run") / "checkpoint-5/pytorch_model_fsdp_0"
    shutil.rmtree(weights)
    if leaves_folder:
        weights.mkdir()
    assert db.rows("SELECT file, code FROM tensor_check('run')") == [("run/checkpoint-5", "missing_shard")]
    db.refuses("weights.* are missing", "SELECT * FROM tensors('run')")


def test_lightning_s_own_file_is_a_part(db, copy):
    folder = copy("distributed/lightning.ckpt", "last.ckpt")
    [metadata] = db.column("SELECT metadata FROM checkpoints('last.ckpt')")
    assert json.loads(metadata)["values"]["meta.pt"] == {"epoch": 1, "global_step": 10}
    flip(folder / "meta.pt", (folder / "meta.pt").read_bytes().index(b"epoch"))
    assert db.rows("SELECT file, code FROM tensor_check('**')") == [("last.ckpt", "checksum")]


def test_a_run_and_a_save_that_never_finished(db, copy):
    copy("distributed/run", "run")
    assert db.column("SELECT DISTINCT file FROM tensors('run')") == ["run/step-10"]
    os.rename("run/step-10/.metadata", "run/step-10/.metadata.tmp")
    for lost in ("", "run/step-10/__0_0.distcp"):
        if lost:
            os.remove(lost)
        assert db.rows("SELECT number, error IS NULL FROM checkpoints('run')") == [(9, 1), (10, 0)]
        assert db.rows("SELECT file, code FROM tensor_check('run')") == [("run/step-10", "missing_shard")]
        db.refuses("step-10.*never finished", "SELECT * FROM tensors('run')")


def test_metadata_has_the_values_and_the_globals_of_every_pickle(db):
    metadata = json.loads(db.one("SELECT metadata FROM checkpoints(?)", LAYOUTS))
    assert (metadata["values"]["config.name"], metadata["values"]["in_a_tuple"]) == ("run", [None, 1])
    assert {"torch.distributed.checkpoint.metadata.Metadata", "__builtin__.xrange",
            "torch.BFloat16Storage"} < set(metadata["globals"])


@pytest.mark.parametrize("rank", range(4))
def test_a_rank_s_file_that_is_missing_short_or_long(db, saved, rank):
    file = saved / f"__{rank}_0.distcp"
    content = file.read_bytes()
    file.write_bytes(content + b"more")
    assert db.codes("saved") == [(None, "trailing_bytes")]
    state = "SELECT error, metadata FROM checkpoints('saved')"
    file.write_bytes(content[:-1])
    assert [code for _, code in db.codes("saved")] == ["truncated"]
    [(error, metadata)] = db.rows(state)
    assert f"{file.name}: truncated" in error and metadata is None
    file.unlink()
    assert db.codes("saved") == [(None, "missing_shard")]
    assert f"{file.name}: this file is missing" in db.rows(state)[0][0]


@pytest.mark.parametrize("piece", range(3))
def test_a_flipped_bit_in_any_chunk(db, saved, piece):
    [(shard, offset)] = db.rows(
        "SELECT shard, offset FROM slices('saved') WHERE name = 'columns' AND slice = ?", piece)
    flip(shard, offset)
    db.refuses("saved: tensor 'columns': .*checksum", "SELECT mean FROM tensor_stats('saved')")
    assert db.codes("saved") == [("columns", "checksum")]


def test_damage_outside_the_tensors_is_found(db, saved):
    [file] = [file for file in saved.glob("*.distcp") if np.float32(7.25).tobytes() * 4 in file.read_bytes()]
    flip(file, file.read_bytes().index(np.float32(7.25).tobytes() * 4))
    [(code, problem)] = db.rows("SELECT code, problem FROM tensor_check('saved')")
    assert code == "checksum" and "value 'in_a_tuple'" in problem


def test_every_flipped_bit_of_a_rank_s_file_is_harmless_or_found(db, copy):
    file = copy("distributed/tied", "tied") / "__1_0.distcp"
    sound, content = db.hashes("tied"), file.read_bytes()
    for offset in range(len(content) // 3 * 2, len(content)):
        flip(file, offset)
        try:
            assert db.hashes("tied") == sound
        except sqlite3.OperationalError:
            assert db.codes("tied")
        flip(file, offset)
    # Reading doesn't need the directory of a zip that is like an earlier one, but torch does.
    flip(file, content.rindex(b"PK\5\6"))
    assert db.codes("tied") == [(None, "malformed")]


def test_one_rank_s_file_in_place_of_another_s(db, saved):
    shutil.copy(saved / "__2_0.distcp", saved / "__0_0.distcp")
    assert ("rows", "index_mismatch") in db.codes("saved")
    db.refuses("tensor 'rows'.*__0_0.distcp", "SELECT data FROM tensors('saved') WHERE name = 'rows'")


def resize(chunk, *sizes):
    chunk["sizes"].arguments = (sizes,)


@pytest.mark.parametrize("edit, code, words", [
    (lambda parts: parts.pop(1), "coverage", "gap"),
    (lambda parts: parts.clear(), "coverage", "gap"),
    (lambda parts: parts.append(parts[0]), "coverage", "overlaps"),
    (lambda parts: resize(parts[0], 3, 3), "coverage", "overlap"),
    (lambda parts: resize(parts[2], 2 ** 40, 3), "coverage", "outside"),
    (lambda parts: resize(parts[0], 6), "malformed", "rank"),
    (lambda parts: resize(parts[0], -2, 3), "malformed", "negative")])
def test_chunks_that_do_not_fit(db, saved, edit, code, words):
    with edited_index(saved) as index:
        edit(chunks(index, "rows"))
    assert db.codes("saved") == [("rows", code)]
    db.refuses(f"tensor 'rows'.*{words}", "SELECT data FROM tensors('saved')")


def test_an_empty_tensor_needs_no_chunks(db, saved):
    with edited_index(saved) as index:
        chunks(index, "empty").clear()
    assert db.hashes("saved") == db.hashes(LAYOUTS) and db.codes("saved") == []
    assert db.one("SELECT data FROM slices('saved') WHERE name = 'empty'") == b""


@pytest.mark.parametrize("change, words", [
    ({"relative_path": "../__0_0.distcp"}, "outside its folder"),
    ({"relative_path": f"{LAYOUTS}/__0_0.distcp"}, "outside its folder"),
    ({"relative_path": 7}, "not text"), ({"offset": -1}, "no offset"), ({"length": 9000}, "overlap")])
def test_records_that_are_refused(db, saved, change, words):
    with edited_index(saved) as index:
        records(index, "rows")[0].state.update(change)
    db.refuses(f"saved: .*{words}", "SELECT * FROM tensors('saved')")


def test_chunks_that_are_shared_without_end(db, saved):
    with edited_index(saved) as index:
        entry = index["state_dict_metadata"]["rows"]
        entry["chunks"].extend(entry["chunks"][:1] * 100_000)
        index["state_dict_metadata"].update({f"copy {i}": entry for i in range(100_000)})
    db.refuses("more chunks than the limit", "SELECT * FROM tensors('saved')")


@pytest.mark.parametrize("folder, words", [
    ("per-rank", "an index of its own"), ("zstd", "stream.zstd"), ("safetensors", "SAFETENSORS")])
def test_kinds_that_are_not_read(db, folder, words):
    source = fixture(f"distributed/refused/{folder}")
    db.refuses(f"{folder}: .*{words}", "SELECT * FROM tensors(?)", source)
    assert db.codes(source) == [(None, "unsupported")]


def test_a_ref_outlasts_reading_but_not_a_change(db, saved):
    ref = db.ref("saved", "rows")
    assert db.rows("SELECT hash IS NULL, ref FROM tensors('saved') WHERE name = 'rows'") == [(0, ref)]
    os.utime(saved / "__1_0.distcp", (1, 1))
    db.refuses("has changed", "SELECT data FROM tensors(?)", ref)


def test_converting_and_what_may_not_be_overwritten(db, saved):
    write = ("SELECT tensor_write(?, json_group_object(name, ref),"
             " '{\"overwrite\": true, \"format\": \"safetensors\"}') FROM tensors(?)")
    for name in (".metadata", "__1_0.distcp"):
        db.refuses("part of the checkpoint", write, f"saved/{name}", LAYOUTS)
    db.one(write, "saved/model.safetensors", "saved")
    assert db.hashes("saved/model.safetensors") == db.hashes("saved") == db.hashes(LAYOUTS)
    assert db.column("SELECT format FROM checkpoints('saved')") == ["pytorch-dcp", "safetensors"]


def test_a_released_ref_into_one_ranks_file_still_opens(db):
    """Version 1 read a rank's file that holds one chunk as the zip that it is."""
    shutil.copytree(fixture("distributed/file-each"), "save")
    with zipfile.ZipFile("save/__0_0.distcp") as chunk:
        [member] = (name for name in chunk.namelist() if name.endswith("data/0"))
        expected = chunk.read(member)
    released = "tensor:at(save/__0_0.distcp,,float32,[2,3])"
    renewed = db.one("SELECT ref FROM tensors(?)", released)
    for ref in (released, renewed):
        assert db.one("SELECT data FROM tensors(?)", ref) == expected
