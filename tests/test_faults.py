"""Each allocation, read and write fails in turn: an error or the right answer, and no leak."""

import errno
import itertools
import os
import shutil
import sqlite3
import subprocess
from pathlib import Path

import numpy as np
import pytest

import builders
import scheme_builders
from support import BUILD, EXTENSION, FIXTURES, IS_SANITIZED
from test_reading_once import cache

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="the injector replaces malloc, as they do")

SOURCES = ["f/v1/partitioned.ckpt", "f/v2/iterator", "f/tf1", "f/savedmodel/mirrored",
           "f/savedmodel/tf1-text", "f/graphdef/graph.pbtxt", "f/tensorproto/filled-string.pb",
           "f/safetensors/sharded", "f/pytorch/lightning.ckpt", "f/pytorch/views-legacy.pt",
           "f/pickles/arrays-2.pkl", "f/pickles/tensors-2.pkl", "f/pickles/named.pt", "f/pickles/nested.pt",
           "f/pytorch/script.pt", "f/pytorch/unusual.pt", "f/gguf/split-00001-of-00003.gguf",
           "f/onnx/external.onnx", "f/onnx/model.onnx", "deflated.npz", "snappy", "hub"]
SOURCES += ["f/orbax/processes", "f/orbax/unusual", "f/orbax/files-zarr3", "f/orbax/old"]
SOURCES += ["f/flax/run", "f/flax/chunked.msgpack", "f/flax/dtypes.msgpack", "f/flax/sharded",
            "f/tflite/loop.tflite", "f/tflite/int8.tflite"]
SOURCES += ["f/hdf5/chunks-latest.h5", "f/hdf5/legacy.h5", "f/hdf5/run/m.01*", "f/hdf5/unzipped",
            "f/hdf5/pretrained"]
READS = ["SELECT *, hex(data), hex(npy), hex(proto), value, role, hash, ref FROM tensors('{0}')",
         "SELECT *, metadata FROM checkpoints('{0}')", "SELECT * FROM variables('{0}')"]
WRITE = ("SELECT tensor_write('out', json_group_object(name, ref), '{{\"format\": \"{0}\","
         " \"overwrite\": true}}') FROM tensors('{1}') WHERE dtype = 'float32'")
TARGETS = ["tf-v2", "tf-v1", "safetensors", "npz"]
QUERIES = [read.format(source) for read in READS for source in SOURCES] + [
    "SELECT file, name, role, slot_of FROM variables('f/trainers/named')",
    "SELECT file, number, metadata FROM checkpoints('f/trainers/named', true)",
    "SELECT name, hash, role, ref FROM tensors('f/distributed/tied')",
    "SELECT *, hex(data) FROM slices('f/distributed/layouts') WHERE name = 'transposed'",
    "SELECT *, metadata FROM checkpoints('f/distributed/titan')",
    "SELECT * FROM variables('f/distributed/trainer')",
    "SELECT *, hex(data) FROM slices('f/v2/partitioned')",
    "SELECT * FROM tensor_stats('f/v1/dtypes.ckpt')",
    "SELECT name FROM tensors('f/hdf5/sharded')",
    "SELECT metadata FROM checkpoints('f/hdf5/types-latest.h5')",
    "SELECT role FROM tensors('f/hdf5/keras2-untrained.h5')",
    "SELECT * FROM tensor_stats('f/orbax/ocdbt-zarr2')",
    "SELECT *, role FROM tensor_diff('f/keras2/first', 'f/keras2/second')",
    "SELECT * FROM tensor_diff('f/graphs/constants', 'f/graphs/other-constants')",
    "SELECT name FROM tensor_diff('f/graphs/layers', 'f/graphs/renamed')",
    "SELECT name FROM tensor_diff('f/constants/base', 'f/constants/swapped', 'variable', true)",
    # A failed read is a row of a check, and json() makes that row an error.
    *(f"SELECT * FROM tensor_check('{source}', true) WHERE json(iif(code = 'unreadable', code, 1))"
      for source in ("f/constants/nan", "f/attributes/model.onnx")),
    "SELECT * FROM tensor_check('pipeline')",
    "SELECT name, role FROM tensors('f/attributes/model.onnx')",
    "SELECT role FROM tensors('f/roles/shared.pt')",
    "SELECT role FROM tensors('f/graphs/rnn-keras2')", "SELECT * FROM variables('swapped')",
    "SELECT * FROM tensor_values('f/v2/dtypes', 'complex64')",
    "SELECT * FROM tensor_histogram('f/pytorch/alone.pt')",
    "SELECT * FROM tensor_histogram('f/pytorch/alone.pt', 4, '[0, 1]')",
    "SELECT a.name FROM tensors('f/safetensors/sh*/**') a"
    " FULL JOIN tensors('f/pytorch/sharded') USING (name)",
    "SELECT name FROM tensors(CAST('dtype: 1' AS BLOB))",
    "CREATE VIRTUAL TABLE m USING tensors('snappy'); SELECT name FROM m",
    "SELECT b.hash FROM tensors('f/gguf/quantized.gguf') a, tensors(tensor_mean(json_array("
    "tensor_transpose(tensor_reshape(tensor_slice(tensor_concat(json_array(tensor_cast(a.ref,"
    " 'float16'), tensor_cast(a.ref, 'float16')), 1), '1:'), '[-1, 2]'))))) b WHERE a.name = 'q8_0'",
    "SELECT b.hash FROM tensors('f/gguf/quantized.gguf') a, tensors(tensor_add(a.ref, tensor_mul(0.5,"
    " tensor_sub(tensor_literal('[[2.5]]', 'float16'), a.ref)))) b WHERE a.name = 'q8_0'",
    "SELECT b.hash FROM tensors('f/gguf/quantized.gguf') a, tensors(tensor_take(tensor_set("
    "tensor_nan_to_num(a.ref, 2.5), '0', tensor_div(1, 3)), '[3, 0]', 1)) b WHERE a.name = 'q8_0'",
    "SELECT s.* FROM tensors('f/gguf/quantized.gguf') a, tensor_axis_stats(a.ref, 1) s WHERE a.name = 'q8_0'",
    "SELECT status FROM tensor_diff('f/quantized/base.pt', 'f/quantized/base.pt')",
    "SELECT b.quantization, b.mean FROM tensors('f/quantized/base.pt') a,"
    " tensor_stats(tensor_slice(a.ref, '1:')) b",
    "SELECT s.mean FROM tensors('f/blocks/source.npz') a, tensor_stats(tensor_norm(tensor_matmul("
    "tensor_literal(1, 'float32', '[2,1100]'), tensor_matmul(tensor_literal(1, 'int8', '[1100,4]'), a.ref)),"
    " 0)) s WHERE a.name = 'lm_head.weight'",
    *(f"SELECT *, ref FROM tensor_lora('f/lora/{base}', 'f/lora/{adapter}')" for base, adapter in (
        ("llama", "biases"), ("llama", "patterns"), ("tied", "tied-both"), ("resnet", "convolution-dora"),
        ("tied", "untying"))),
    "SELECT tensor_patch('out', 'f/safetensors/sharded', json_object('new', tensor_literal(1, 'int8')),"
    " json_object('add', true, 'overwrite', true))",
    "SELECT quantization FROM tensors('f/keras-quantized/int4.weights.h5')",
    *(f"SELECT v.quantization, s.mean FROM variables('{source}') v, tensor_stats(v.ref) s"
      for source in ("f/schemes/int4-zeros", "f/schemes/int4-act-order", "f/schemes/nvfp4",
                     "f/schemes/int4-zeros.pt", "gptq", "nf4")),
    "SELECT status FROM tensor_diff('f/schemes/int2', 'f/schemes/int2')",
    "SELECT count(*) > 0 FROM tensor_check('doubtful')",
    "SELECT count(*) >= 0 FROM tensor_check('cached', true)",
    "SELECT status FROM tensor_diff('doubtful', 'gptq')",
    "SELECT tensor_patch('out', 'gptq', json_group_object(name, ref), json_object('dequantize', true,"
    " 'overwrite', true)) FROM variables('gptq')",
    *(WRITE.format(target, "f/keras2/first") for target in TARGETS),
    WRITE.format("safetensors", "f/safetensors/sharded")]


def inject(sql, *how):
    return subprocess.run([BUILD / "inject", EXTENSION, sql, *map(str, how)], capture_output=True, text=True)


@pytest.fixture
def files(db):
    os.symlink(FIXTURES, "f")
    os.makedirs("hub/refs")
    Path("hub/refs/main").write_text("commit")
    shutil.copytree(FIXTURES / "safetensors/sharded", "hub/snapshots/commit",
                    ignore=shutil.ignore_patterns("*.json"))
    np.savez_compressed("deflated", w=np.ones((3, 2), order="F"))
    for name, scheme in ("gptq", "gptq-act-order"), ("nf4", "nf4-double"), ("doubtful", "gptq"):
        parts, settings, _ = scheme_builders.build(scheme, 8, 32)
        scheme_builders.save_model(name, parts, settings if name != "doubtful" else None, shards=2)
    scheme_builders.save_file("model.safetensors", parts | {"fresh": np.zeros(5000, "f4")})
    cache("model.safetensors", *"ab")
    os.rename("models--o--m", "cached")
    builders.write_v1("snappy", {"w": np.arange(3)}, compress=builders.snappy_literal)
    os.makedirs("pipeline/unet")
    Path("pipeline/unet/config.json").write_text("{}")
    Path("pipeline/model_index.json").write_text('{"unet": ["diffusers", "U"], "vae": ["diffusers", "V"]}')
    shutil.copytree("f/graphs/layers", "swapped")
    for file in FIXTURES.glob("graphs/shifted.*"):
        shutil.copy(file, f"swapped/variables/variables{file.suffix}")


@pytest.mark.parametrize("kind", ["memory", "read"])
@pytest.mark.parametrize("sql", QUERIES)
def test_each_call_fails_in_turn(files, sql, kind):
    # A failed read is a row of `checkpoints`, with its `error` set.
    done = inject(sql + " WHERE json(coalesce(error, 1))" * ("checkpoints" in sql), kind)
    assert done.returncode == 0, done
    assert int(done.stdout) > 0 or "BLOB" in sql


def test_the_command_s_listing_fails_cleanly(files, monkeypatch):
    monkeypatch.setenv("TENSORS_SHELL", "1")
    done = inject("SELECT tensors_sorted_listing(name, file, bytes) FROM tensors('f/v2/dtypes')", "memory")
    assert done.returncode == 0 and int(done.stdout) > 0, done


@pytest.mark.parametrize("kind", ["memory", "read"])
def test_a_check_is_never_passed_by_a_fault(files, kind):
    builders.write_v2("bad", {name: np.ones(9, "f4") for name in "ab"})
    Path("bad.data-00000-of-00001").write_bytes(b"\1" * 36 + bytes(36))
    done = inject("SELECT count(*) > 0 FROM tensor_check('bad')", kind)
    assert done.returncode == 0 and int(done.stdout) > 0, done


def contents():
    return {name: Path(name).read_bytes() for name in os.listdir() if "out" in name}


def start_again(old):
    for name in contents():
        os.remove(name)
    for name, data in old.items():
        Path(name).write_bytes(data)


@pytest.mark.parametrize("before", [None, *TARGETS[:3]])
@pytest.mark.parametrize("target", TARGETS)
def test_a_full_disk_leaves_everything_as_it_was(db, files, target, before):
    if before:
        db.one(WRITE.format(before, "f/keras2/first"))
    old = contents()
    for nth in itertools.count(1):
        answer = inject(WRITE.format(target, "f/keras2/second"), "write", nth).stdout
        if answer == "unreached\n":
            break
        assert answer.startswith("out: ") and "No space left" in answer
        assert contents() == old
    assert nth > 4


@pytest.mark.parametrize("before", TARGETS[:3])
@pytest.mark.parametrize("target", TARGETS)
def test_a_kill_leaves_the_old_or_the_new_and_never_a_mixture(db, files, target, before):
    def stored():
        try:
            return db.hashes("out")
        except sqlite3.OperationalError:
            return None

    write = WRITE.format(target, "f/keras2/second")
    db.one(write)
    new_hashes = stored()
    db.one(WRITE.format(before, "f/keras2/first"))
    old, old_hashes = contents(), stored()
    assert old_hashes and new_hashes and old_hashes != new_hashes
    for nth in itertools.count(1):
        if inject(write, "kill", nth).returncode == 0:
            break
        assert stored() in (old_hashes, new_hashes, None)
        assert stored() == new_hashes or set(old.values()) <= set(contents().values())
        start_again(old)
    assert nth > 4 and stored() == new_hashes


@pytest.mark.parametrize("reason", [errno.EINVAL, errno.ENOTSUP, errno.EBADF, errno.EACCES])
def test_a_file_system_that_cannot_sync_a_folder(db, files, reason):
    assert inject(WRITE.format("tf-v2", "f/keras2/first"), "folder", reason).stdout == "done\n"
    assert db.codes("out") == []
