"""Arrays in pickles, what pickles would import, and the files around PyTorch that we don't read."""

import collections
import io
import json
import lzma
import pickle
import pickletools
import struct
import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

import builders
from builders import pickled_tensor
from support import FIXTURES, ROOT, bytes_read, fixture, flip

each_protocol = pytest.mark.parametrize("protocol", range(6))
PRINT = b"cbuiltins\nprint\n)R"
LEGACY = (FIXTURES / "pytorch/protocol-2-legacy.pt").read_bytes()


def dump(value, path="m.pkl", protocol=2):
    Path(path).write_bytes(pickle.dumps(value, protocol))
    return path


def zipped(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def flip_within(path, data):
    flip(path, Path(path).read_bytes().index(data))


def globals_of(db, source):
    return json.loads(db.one("SELECT metadata ->> 'globals' FROM checkpoints(?)", source))


def same(db, source, name, array):
    found = db.array(db.ref(source, name))
    return found.dtype.name == array.dtype.name and np.array_equal(found, array)


@each_protocol
@pytest.mark.parametrize("container", ["plain", "stored", "deflated"])
def test_arrays(db, protocol, container):
    cube = np.random.default_rng(0).normal(size=(2, 3, 4)) * 50
    arrays = {order + code: np.abs(cube).astype(order + code) for order in "<>"
              for code in "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16".split()}
    arrays |= {"fortran": np.asfortranarray(cube), "strided": cube[:, ::2].T, "single": np.array(1.5),
               "empty": np.zeros((2, 0)), "large": np.random.default_rng(1).normal(size=(700, 300)).T}
    path = dump(arrays, protocol=protocol)
    if container != "plain":
        method = zipfile.ZIP_STORED if container == "stored" else zipfile.ZIP_DEFLATED
        path = zipped("m.pt", {"m/data.pkl": Path(path).read_bytes()}, method)
    assert db.one("SELECT format FROM checkpoints(?)", path) == ("pickle" if "pkl" in path else "pytorch")
    assert db.column("SELECT name FROM tensors(?)", path) == list(arrays)
    assert [name for name, array in arrays.items() if not same(db, path, name, array)] == []
    part = db.one("SELECT tensor_slice(?, '290:, 650:')", db.ref(path, "large"))
    assert np.array_equal(db.array(part), arrays["large"][290:, 650:])
    assert db.codes(path) == []


def python_2_array(array):
    data = array.tobytes()
    return (b"\x80\x02cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85U\1b\x87R(K\1J"
            + struct.pack("<i", array.size) + b"\x85cnumpy\ndtype\nU\2f4K\0K\1\x87R(K\3U\1<NNNtb\x89T"
            + struct.pack("<I", len(data)) + data + b"tb.")


@pytest.mark.parametrize("size", [3, 5000])
def test_an_array_from_python_2(db, size):
    array = np.arange(size, dtype="f4")
    assert np.array_equal(db.array(python_2_array(array)), array)


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("size", [1, 9, 11, 99])
def test_an_array_whose_bytes_dont_fit_its_shape(db, protocol, size):
    data = pickle.dumps(np.linspace(-1, 1, 10), protocol)
    assert data.count(b"K\x0a\x85") == 1
    Path("m.pkl").write_bytes(data.replace(b"K\x0a\x85", b"K" + bytes([size]) + b"\x85"))
    db.refuses("shape needs|too long|ends early", "SELECT mean FROM tensor_stats('m.pkl')")
    assert db.codes("m.pkl") == [("", "malformed")]


def test_characters_that_stand_for_no_byte(db):
    data = pickle.dumps(np.full(4, 255, "u1"), 2)
    Path("m.pkl").write_bytes(data.replace("ÿÿÿÿ".encode(), "ÿĀÿÿ".encode()))
    db.refuses("corrupt", "SELECT mean FROM tensor_stats('m.pkl')")


@pytest.mark.parametrize("protocol", [2, 4])
def test_listing_leaves_the_values_unread(db, protocol):
    dump([np.full(50_000, -1.5 - number) for number in range(40)], protocol=protocol)
    before = bytes_read()
    assert db.one("SELECT sum(elements) FROM tensors('m.pkl')") == 2_000_000
    assert bytes_read() - before < Path("m.pkl").stat().st_size / 10


@each_protocol
def test_arrays_of_other_things(db, protocol):
    dump({"text": np.array(["ab"]), "record": np.zeros(2, "f4,i2"),
          "ragged": np.array([np.ones(2), np.full(3, np.nan)], object)}, protocol=protocol)
    assert db.rows("SELECT name, dtype, shape, nans FROM tensor_stats('m.pkl')") == [
        ("text", "unknown(<U2)", "[1]", None), ("record", "unknown(record)", "[2]", None),
        ("ragged", "unknown(|O)", "[2]", None), ("ragged.0", "float64", "[2]", 0),
        ("ragged.1", "float64", "[3]", 3)]
    assert ("record", "unexamined") in db.codes("m.pkl")


@pytest.mark.parametrize("protocol", [2, 4])
def test_only_the_same_array_is_a_copy(db, protocol):
    shared = np.ones(1, "u1")
    dump({"a": shared, "b": shared.copy(), "c": shared, "numpy": np.random.get_state()}, protocol=protocol)
    assert db.column("SELECT role FROM tensors('m.pkl')") == ["model", "model", "copy", "other"]


@each_protocol
def test_scalars_are_plain_values(db, protocol):
    scalars = [np.float16(0.5), np.float32(-2), np.int8(-3), np.uint16(65535), np.int64(2**53 + 1),
               np.bool_(True), np.str_("né€"), np.bytes_(b"ab")]
    dump({np.int32(4): scalars}, protocol=protocol)
    assert json.loads(db.one("SELECT metadata -> 'values' FROM checkpoints('m.pkl')")) == {
        "4": [scalar.item() for scalar in scalars[:-1]] + ["ab"]}


def test_the_text_of_protocol_0(db):
    values = [-1.5, 1e-30, 1e30, "a\\u0041\n\0é€😀", True, None, 7]
    dump(values, "settings.bin", 0)
    assert json.loads(db.one("SELECT metadata -> 'values' FROM checkpoints('.')")) == values
    Path("notes.txt").write_text("(c) nobody.")
    assert db.codes("notes.txt") == [(None, "not_checkpoint")]


def test_pickled_settings_are_sound(db):
    dump(collections.OrderedDict(rate=0.5), "training_args.bin", 4)
    assert db.rows("SELECT format, tensors FROM checkpoints('.')") == [("pickle", 0)]
    assert globals_of(db, "training_args.bin") == ["collections.OrderedDict"]
    assert db.codes("training_args.bin") == []


def test_a_plain_pickle_among_a_trainers_state(db, copy):
    copy("trainers/run/checkpoint-5", "checkpoint-5")
    dump(print, "checkpoint-5/training_args.bin", 4)
    assert "builtins.print" in globals_of(db, "checkpoint-5")


def test_pickles_one_after_another(db):
    both = pickle.dumps({"w": np.ones(2)}) + pickle.dumps([print, np.ones(3)], 1)
    Path("m.pkl").write_bytes(both)
    assert db.rows("SELECT name, elements FROM tensors('m.pkl')") == [("0.w", 2), ("1.1", 3)]
    assert "__builtin__.print" in globals_of(db, "m.pkl")
    Path("more.pkl").write_bytes(both + b"cos\nsystem\n\xff")
    assert db.codes("more.pkl") == [(None, "trailing_bytes")]
    assert "os.system" in globals_of(db, "more.pkl")
    Path("cut.pkl").write_bytes(both + pickle.dumps(np.ones(9))[:-30])
    assert db.codes("cut.pkl") == [(None, "truncated")]


def loaded_from(data, loader=b"torch.storage\n_load_from_bytes"):
    return b"c" + loader + b"\nB" + struct.pack("<I", len(data)) + data + b"\x85R"


def in_legacy(number):
    """With a call at the end of one of its five pickles."""
    end = [offset for opcode, _, offset in legacy_opcodes() if opcode.name == "STOP"][number]
    return LEGACY[:end] + PRINT + b"0" + LEGACY[end:]


def legacy_opcodes():
    file = io.BytesIO(LEGACY)
    return [step for _ in range(5) for step in pickletools.genops(file)]


@pytest.mark.parametrize("data, name", [
    *[(in_legacy(number), "builtins.print") for number in range(5)],
    (b"\x80\x02" + loaded_from(in_legacy(1)) + b".", "builtins.print"),
    (b"\x80\x02" + loaded_from(PRINT + b".", b"_pickle\nloads") + b".", "builtins.print"),
    (b"\x80\x04\x8c\x02os\x940\x8c\x06system\x940h\0h\1\x93.", "os.system"),
    (b"cos\nsystem\n(S'ls \\'\\101'\ntR.", "os.system"),
    (b"(S'\\157\\x73'\nV\\u0073ystem\n\x93l.", "os.system"),
    (b"\x80\x02(ios\nsystem\n.", "os.system"),
    (b"\x80\x02\x82\xf0.", "copyreg.extension(240)")], ids=range(12))
def test_globals_are_found(db, data, name):
    assert name in globals_of(db, data)


def test_globals_of_other_members(db):
    builders.write_torch("m.pt", pickled_tensor([2], [1]), **{"constants.pkl": PRINT + b"."})
    assert "builtins.print" in globals_of(db, "m.pt")
    np.savez("m.npz", w=[1], objects=np.array([print]))
    assert "builtins.print" in globals_of(db, "m.npz")


def test_pickles_within_pickles_are_bounded(db):
    data = b"N."
    for _ in range(5):
        data = b"\x80\x02" + loaded_from(data, b"pickle\nloads") + b"."
    db.refuses("within pickles", "SELECT * FROM tensors(?)", data)
    once = loaded_from(b"N" * 1000 + b".", b"pickle\nloads")
    db.refuses("more than once", "SELECT * FROM tensors(?)",
               b"\x80\x02" + once[:-1] + b"q\0R" + b"cpickle\nloads\nh\0R" * 3 + b".")


def imports(db, source):
    return db.execute((ROOT / "sql/pickle_imports.sql").read_text(), {"source": source}).fetchall()


def test_the_recipe_allows_what_torch_does(db):
    names = (FIXTURES / "pickles/safe_globals.txt").read_text().split() + ["torch.load", "builtins.eval"]
    lines = ("c{}\n{}\n".format(*name.rsplit(".", 1)) for name in names)
    Path("m.pkl").write_bytes(b"\x80\x02(" + "".join(lines).encode() + b"l.")
    assert imports(db, "m.pkl") == [("m.pkl", "torch.load", None), ("m.pkl", "builtins.eval", None)]
    assert imports(db, fixture("pytorch/sharded")) == imports(db, fixture("safetensors/sharded")) == []


def test_the_recipe_passes_over_nothing(db, copy):
    copy("safetensors/sharded", "download")
    Path("download/extra").mkdir()
    builders.write_torch("download/pytorch_model.bin", PRINT)
    dump(eval, "download/extra/settings.bin", 4)
    Path("download/broken.bin").write_bytes(b"\x80\x02" + PRINT + b"\xff")
    assert sorted((file, name, error is None) for file, name, error in imports(db, "download")) == [
        ("download/broken.bin", None, False), ("download/extra/settings.bin", "builtins.eval", True),
        ("download/pytorch_model.bin", "builtins.print", True)]


@pytest.mark.parametrize("member", ["version", "data/unused", "code/model.py"])
def test_every_member_of_a_zip_is_checked(db, member):
    builders.write_torch("m.pt", pickled_tensor([2], [1]), **{member: b"some bytes"})
    assert db.codes("m.pt") == []
    flip_within("m.pt", b"some bytes")
    for _ in range(2):
        [(code, problem)] = db.rows("SELECT code, problem FROM tensor_check('m.pt')")
        assert code == "checksum" and member in problem


def test_a_damaged_member_is_reported_once(db):
    np.savez("m.npz", w=np.frombuffer(b"the values", "u1"))
    with zipfile.ZipFile("m.npz", "a") as archive:
        archive.writestr("notes.txt", b"some bytes")
    flip_within("m.npz", b"some bytes")
    flip_within("m.npz", b"the values")
    assert db.codes("m.npz") == [("w", "checksum"), (None, "checksum")]


def test_the_storage_of_an_empty_view_is_checked(db):
    builders.write_torch("m.pt", pickled_tensor([0], [1]), b"sixteen bytes...")
    flip_within("m.pt", b"sixteen")
    assert {code for _, code in db.codes("m.pt")} == {"checksum"}


def test_nested_tensors_with_the_same_values_differ(db):
    statuses = db.column("SELECT status FROM tensor_diff(?, ?)", fixture("pickles/nested.pt"),
                         fixture("pickles/nested-otherwise.pt"))
    assert len(statuses) == 2 and "same" not in statuses


def slots(db, name):
    return {tensor: (slot, served) for tensor, slot, served in db.rows(
        "SELECT tensor, slot, slot_of FROM variables(?) WHERE role = 'optimizer'", fixture(name))}


def test_slots_follow_recorded_names(db):
    parameters = ["1.weight", "1.bias", "2.bias", "0.weight"]
    assert slots(db, "pickles/named.pt") == {
        f"opt.state.{number}.{slot}": (slot, f"net.{name}")
        for number, name in enumerate(parameters) for slot in ("step", "exp_avg", "exp_avg_sq")}
    assert set(slots(db, "pickles/unnamed.pt").values()) == {(None, None)}


def test_slots_of_models_that_are_alike_are_not_guessed(db):
    served = {name: served for name, (_, served) in slots(db, "pickles/alike.pt").items() if served}
    assert served == {f"opt_c.state.{number}.{slot}": f"c.{name}"
                      for slot in ("step", "exp_avg", "exp_avg_sq")
                      for number, name in enumerate(["bias", "weight"])}


def old_tar():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name in ("sys_info", "pickle", "tensors", "storages"):
            member = tarfile.TarInfo(name)
            member.mtime = 1.5
            archive.addfile(member)
    return file.getvalue()


def zip_of(*names):
    return zipped(io.BytesIO(), dict.fromkeys(names, b"1")).getvalue()


JOBLIB = b"\x80\x03cjoblib.numpy_pickle\nNumpyArrayWrapper\n)\x81}b\x03\xff\xff\xff" + bytes(800) + b"."


@pytest.mark.parametrize("cause, name, data", [
    (r"\.pt2", "m.pt2", zip_of("m/data/weights/weight_0", "m/archive_format")),
    (r"\.pt2", "m.bin", zip_of("serialized_exported_program.json", "version")),
    (r"torch\.package", "m.pt", zip_of("m/model/data.pkl", "m/.data/extern_modules")),
    ("tar format", "m.pth", old_tar()),
    (r"unzipped \.pt", "data.pkl", b"\x80\x02" + pickled_tensor([2], [1]) + b"."),
    ("joblib", "m.sav", JOBLIB),
    ("joblib", "m.joblib", zlib.compress(JOBLIB, 3)),
    ("joblib", "m.pkl", lzma.compress(JOBLIB, lzma.FORMAT_ALONE)),
    ("out-of-band", "m.pkl", pickle.dumps(np.ones(2), 5, buffer_callback=[].append)),
    ("skip_data", "m.pt", (FIXTURES / "pickles/skipped.pt").read_bytes())], ids=range(10))
def test_the_cause_is_named(db, cause, name, data):
    Path(name).write_bytes(data)
    db.refuses(cause, "SELECT mean FROM tensor_stats(?)", name)
    for source in (name, "."):
        assert db.column("SELECT code FROM tensor_check(?)", source) == ["unsupported"]
