"""Folders as frameworks write them, and the steps in checkpoints' names."""

import hashlib
import json
import os
import pickle
import shutil
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from support import FIXTURES, ROOT, bytes_read, fixture, flip

ANSWERS = json.loads((FIXTURES / "trainers/answers.json").read_text())
HDF5 = b"\x89HDF\r\n\x1a\n" + bytes(100)


def save(*paths, value=1):
    """Writes safetensors under any name, with one tensor that is named after the file."""
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        header = json.dumps({path.name: {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
        path.write_bytes(len(header).to_bytes(8, "little") + header + np.float32(value).tobytes())


def save_index(path, *shards):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps({"weight_map": {shard: shard for shard in shards}}))


def files(db, source):
    return db.column("SELECT DISTINCT file FROM tensors(?)", source)


def listed(db, source):
    return db.rows("SELECT file, number FROM checkpoints(?)", source)


def problems(db, source):
    return db.rows("SELECT DISTINCT file, code FROM tensor_check(?)", source)


def recipe(db, name, **values):
    return db.execute((ROOT / f"sql/{name}.sql").read_text(), defaultdict(lambda: None, values)).fetchall()


@pytest.fixture
def run(db, copy):
    copy("trainers/run", "run")


def test_a_trainers_run(db, run):
    every = [(f"run/checkpoint-{step}", step) for step in (5, 10, 15)]
    assert listed(db, "run") == listed(db, "run/*") == listed(db, "**") == every
    assert files(db, "run/**") == [name for name, _ in every]
    assert files(db, "run") == ["run/checkpoint-15"]
    assert files(db, "run/*5/model.*") == [f"run/checkpoint-{step}/model.safetensors" for step in (5, 15)]
    assert db.codes("run") == []
    assert db.one("SELECT sum(elements) FROM variables('run') WHERE role = 'model'") \
        == ANSWERS["run"]["parameters"]
    for step, sums in ANSWERS["run"]["sums"].items():
        assert dict(db.rows("SELECT name, mean * elements FROM tensor_stats(?) WHERE role = 'model'",
                            f"run/checkpoint-{step}")) == pytest.approx(sums, abs=1e-5)
    assert db.rows("SELECT DISTINCT tensor_scope(name, 1), role FROM tensors('run') WHERE role != 'model'") \
        == [("optimizer", "optimizer"), ("rng_state", "other")]


def test_the_readmes_queries_on_a_trainers_run(db, run):
    assert db.rows("SELECT c.file, s.role, s.nans, s.infs FROM checkpoints('run') c, tensor_stats(c.file) s"
                   " WHERE s.nans + s.infs > 0 ORDER BY c.number LIMIT 1") == [
        ("run/checkpoint-10", "optimizer", 0, 1)]
    db.one("SELECT tensor_write('slim.safetensors', json_group_object(variable,"
           " tensor_cast(ref, 'bfloat16'))) FROM tensors('run/checkpoint-5') WHERE role = 'model'")
    assert set(db.hashes("slim.safetensors")) == set(ANSWERS["run"]["sums"]["5"])
    assert db.one("SELECT metadata ->> 'format' FROM checkpoints('slim.safetensors')") == "pt"
    assert [row[0::4] for row in recipe(db, "first_bad_checkpoint", source="run")] == [
        ("run/checkpoint-10", "[2]")]
    recipe(db, "average_checkpoints", source="run", target="mean.safetensors", count=2)
    last = [ANSWERS["run"]["sums"][step]["lm_head.weight"] for step in ("10", "15")]
    assert db.one("SELECT mean * elements FROM tensor_stats('mean.safetensors')"
                  " WHERE name = 'lm_head.weight'") == pytest.approx(np.mean(last), abs=1e-5)


def test_slots_are_linked_only_by_recorded_names(db):
    assert db.one("SELECT count(slot_of) FROM variables(?)", fixture("trainers/run")) == 0
    assert dict(db.rows("SELECT v.slot_of, s.mean * s.elements FROM variables(?1) v JOIN tensor_stats(?1) s"
                        " ON s.name = v.tensor WHERE v.slot = 'exp_avg'", fixture("trainers/named"))) \
        == pytest.approx(ANSWERS["named"]["first_moments"], abs=1e-6)


def test_the_metadata_of_a_trainers_folder(db, run):
    with zipfile.ZipFile("run/checkpoint-5/scaler.pt", "w") as archive:
        archive.writestr("scaler/data.pkl", pickle.dumps({"scale": print}, 4))
    [(kind, text)] = db.rows("SELECT format, metadata FROM checkpoints('run/checkpoint-5')")
    metadata = json.loads(text)
    assert (kind, metadata["format"]) == ("safetensors", "pt")
    assert metadata["state"]["scheduler"]["last_epoch"] == 5
    assert {"builtins.print", "transformers.training_args.TrainingArguments",
            "torch._utils._rebuild_tensor_v2"} <= set(metadata["globals"])


def test_refs_and_guards_in_a_trainers_folder(db, run):
    ref = db.ref("run", "optimizer.state.0.exp_avg")
    alone = db.ref("run/checkpoint-15/optimizer.pt", "state.0.exp_avg")
    assert np.array_equal(db.array(ref), db.array(alone))
    for name in ("model.safetensors", "optimizer.pt"):
        db.refuses("one of the sources", "SELECT tensor_write(?, json_object('w', ?), ?)",
                   f"run/checkpoint-15/{name}", ref, '{"overwrite": true, "format": "safetensors"}')
    shutil.move("run/checkpoint-15/optimizer.pt", "outside.pt")
    os.symlink("../../outside.pt", "run/checkpoint-15/optimizer.pt")
    db.one("SELECT tensors_restrict(?)", json.dumps({"folders": [os.path.abspath("run")]}))
    assert files(db, "run/checkpoint-5") == ["run/checkpoint-5"]
    db.refuses("optimizer.pt.*restrict", "SELECT * FROM tensors('run')")


def test_damage_in_a_trainers_folder(db, run):
    os.truncate("run/checkpoint-5/optimizer.pt", 3000)
    os.remove("run/checkpoint-15/model.safetensors")
    assert problems(db, "run") == [("run/checkpoint-5", "truncated"), ("run/checkpoint-15", "missing_shard")]
    db.refuses("checkpoint-15.*weights.*are missing", "SELECT * FROM tensors('run')")
    assert [(row[0], row[1][:8]) for row in recipe(db, "first_bad_checkpoint", source="run")] == [
        ("run/checkpoint-5", "skipped:"), ("run/checkpoint-10", "optimize")]
    assert [row[0] for row in recipe(db, "norms_by_step", source="run") if "skipped: " in row[1]] == [5, 15]
    Path("run/checkpoint-10/model.safetensors").write_bytes(b"\2" + bytes(7) + b"{}")
    assert problems(db, "run/checkpoint-10") == [("run/checkpoint-10", "empty")]


@pytest.mark.parametrize("kind, index", [("safetensors", True), ("pytorch", True), ("safetensors", False)])
def test_a_trainers_folder_with_shards(db, copy, kind, index):
    copy(f"{kind}/sharded", "m")
    hashes = db.hashes("m")
    shutil.copy(fixture("trainers/run/checkpoint-5/optimizer.pt"), "m")
    if not index:
        os.remove("m/model.safetensors.index.json")
    assert db.rows("SELECT file, format, shards, error FROM checkpoints('**')") == [("m", kind, 2, None)]
    assert dict(db.rows("SELECT name, hash FROM tensors('m') WHERE role != 'optimizer'")) == hashes


def test_a_runs_own_model_comes_first_and_has_no_step(db, copy):
    copy("trainers/run", "bert-2024")
    shutil.copy("bert-2024/checkpoint-5/training_args.bin", "bert-2024")
    assert files(db, "bert-2024") == ["bert-2024/checkpoint-15"]
    shutil.copy("bert-2024/checkpoint-5/model.safetensors", "bert-2024")
    assert files(db, "bert-2024") == ["bert-2024/model.safetensors"]
    assert [number for _, number in listed(db, "bert-2024")] == [5, 10, 15, None, None]
    shutil.copy("bert-2024/checkpoint-5/trainer_state.json", "bert-2024")
    assert listed(db, "bert-2024")[2:] == [("bert-2024/checkpoint-15", 15), ("bert-2024", None)]


def test_numbered_files_in_a_save_leave_it_its_step(db):
    save("checkpoint-500/model.safetensors", "checkpoint-500/custom_checkpoint_0.pt")
    assert listed(db, "checkpoint-*")[0] == ("checkpoint-500/model.safetensors", 500)


def test_a_lightning_run(db):
    folder, saves = fixture("trainers/lightning"), ANSWERS["lightning"]["saves"]
    assert listed(db, folder) == [(f"{folder}/{name}", None if name == "last.ckpt" else save["step"])
                                  for name, save in saves.items()]
    assert db.codes(folder) == []
    assert db.one("SELECT sum(elements) FROM variables(?) WHERE role = 'model'", f"{folder}/last.ckpt") \
        == ANSWERS["lightning"]["parameters"]
    recipe(db, "average_checkpoints", source=folder, target="mean.npz")
    assert np.load("mean.npz")["state_dict.layer.weight"].sum() == pytest.approx(
        np.mean([save["weight"] for name, save in saves.items() if name != "last.ckpt"]), abs=1e-5)


@pytest.mark.parametrize("names", [
    ["model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json",
     "adapter_model.safetensors", "adapter_model.bin", "model.fp16.safetensors",
     "model.safetensors.index.fp16.json", "pytorch_model.fp16.bin", "other.safetensors"],
    ["diffusion_pytorch_model.safetensors.index.json", "diffusion_pytorch_model.safetensors",
     "diffusion_pytorch_model.bin", "diffusion_pytorch_model.safetensors.index.fp16.json",
     "diffusion_pytorch_model.fp16.safetensors"]])
def test_the_order_of_from_pretrained(db, names):
    for number, name in enumerate(reversed(names)):
        if name.endswith(".json"):
            save(f"m/shard{number}")
            save_index(f"m/{name}", f"shard{number}")
        else:
            save(f"m/{name}")
        assert files(db, "m") == [f"m/{name}"]


def test_variants_are_not_guessed_between(db):
    save("m/model.fp16.safetensors", "m/model.bf16.safetensors")
    db.refuses("model.bf16.safetensors, model.fp16.safetensors", "SELECT * FROM tensors('m')")
    Path("m/tf_model.h5").write_bytes(HDF5)
    db.refuses("tf_model.h5.*HDF5", "SELECT * FROM tensors('m')")


def test_a_shadowed_or_stale_index(db):
    shards = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
    save("model.safetensors", *shards)
    save_index("model.safetensors.index.json", *shards)
    assert problems(db, ".") == [("model.safetensors.index.json", "shadowed")]
    assert len(db.hashes("model.safetensors.index.json")) == 2
    for number, shard in enumerate(shards, 1):
        os.rename(shard, f"model-0000{number}-of-00003.safetensors")
    db.refuses("index is stale.*takes model.safetensors",
               "SELECT * FROM tensors('model.safetensors.index.json')")
    os.remove("model.safetensors")
    db.refuses("index is stale.*00001-of-00003", "SELECT * FROM tensors('.')")


def test_an_index_of_the_single_file_is_not_shadowed(db):
    save("model.safetensors")
    save_index("model.safetensors.index.json", "model.safetensors")
    assert db.codes(".") == []


@pytest.mark.parametrize("pattern, first", [
    ("model-{:05}-of-00003.safetensors", 1), ("model-{:05}-of-00003.safetensors", 0),
    ("model-{}-of-3.safetensors", 1), ("weights-{:05}-of-000003.fp16.safetensors", 1)])
def test_shards_without_an_index(db, pattern, first):
    shards = ["m/" + pattern.format(number) for number in range(first, first + 3)]
    save(*shards)
    assert db.rows("SELECT tensors, shards, error FROM checkpoints('m')") == [(3, 3, None)]
    assert db.codes("m") == [] and files(db, "m") == files(db, "m/*") == files(db, files(db, "m")[0])
    assert db.array(db.ref("m", Path(shards[2]).name)).tolist() == [1]
    os.remove(shards[1])
    assert db.codes("m") == db.codes("m/*") == [(None, "missing_shard")]
    assert shards[1] in db.one("SELECT error FROM checkpoints('m')")
    assert db.codes(shards[0]) == []


def test_folds_are_no_shards(db):
    save("fold-1-of-5.safetensors", "epoch-2-of-10.safetensors")
    assert db.codes(".") == []


def test_a_short_or_absent_shard_is_an_error_of_checkpoints(db, copy):
    copy("keras3/run", "run")
    os.truncate("run/ckpt-2.data-00000-of-00001", 100)
    os.remove("run/ckpt-4.data-00000-of-00001")
    save("run/m-20.safetensors")
    os.truncate("run/m-20.safetensors", os.path.getsize("run/m-20.safetensors") - 1)
    assert db.rows("SELECT number, error LIKE '%truncated%' FROM checkpoints('run')"
                   " WHERE error NOT NULL") == [(2, 1), (4, 0), (20, 1)]


def add_snapshot(root, commit, value):
    save("model.safetensors", value=value)
    blob = Path(root, "blobs", hashlib.sha256(Path("model.safetensors").read_bytes()).hexdigest())
    blob.parent.mkdir(parents=True, exist_ok=True)
    os.rename("model.safetensors", blob)
    os.makedirs(f"{root}/snapshots/{commit}")
    os.symlink(f"../../blobs/{blob.name}", f"{root}/snapshots/{commit}/model.safetensors")
    return blob


def test_the_hubs_cache(db):
    root, old, new = "hub/models--org--name", "f1" * 20, "a2" * 20
    blob = add_snapshot(root, old, 1)
    assert listed(db, root) == listed(db, "hub") == [(f"{root}/snapshots/{old}/model.safetensors", None)]
    add_snapshot(root, new, 2)
    db.refuses("2 snapshots.*refs/main", "SELECT * FROM tensors(?)", root)
    os.mkdir(f"{root}/refs")
    for content, words in (("../..", "name of a"), ("", "name of a"), ("b3" * 20, "is not in")):
        Path(root, "refs/main").write_text(content)
        db.refuses(words, "SELECT * FROM tensors(?)", root)
        assert [file for file, _ in problems(db, "hub")] == [root]
    Path(root, "refs/main").write_text(new + "\n")
    assert db.array(db.ref(root, "model.safetensors")).tolist() == [2]
    assert len(files(db, "**")) == 2 and db.codes("hub") == []
    flip(blob, -1)
    assert problems(db, "hub") == [(f"{root}/snapshots/{old}/model.safetensors", "checksum")]


@pytest.mark.parametrize("names, latest", [
    (["1", "2", "10"], "10"), (["step_900", "step_1000"], "step_1000"), (["checkpoint-4"], "checkpoint-4"),
    (["epoch_9_end", "epoch_10_end"], "epoch_10_end"), (["unet", "vae"], None), (["unet"], None),
    (["text_encoder", "text_encoder_2"], None), (["checkpoint-4", "best"], None), (["07", "7"], None)])
def test_subfolders(db, names, latest):
    save(*(f"m/{name}/model.safetensors" for name in names), "m/tmp-checkpoint-99/model.safetensors")
    os.makedirs("m/logs/today")
    assert {file for file, _ in listed(db, "m")} == {f"m/{name}/model.safetensors" for name in names}
    if latest:
        assert files(db, "m") == [f"m/{latest}/model.safetensors"]
    else:
        message = db.refuses("Name", "SELECT * FROM tensors('m')")
        assert all(f"{name}/model.safetensors" in message for name in names)


def test_a_serving_repository(db, copy):
    for version in ("1", "2"):
        copy("keras3/exported", f"m/{version}")
    os.mkdir("m/3")
    assert files(db, "m") == ["m/2"] and listed(db, "m") == [("m/1", 1), ("m/2", 2)]
    Path("m/3/notes.txt").touch()
    db.refuses("m/3: it is named like the saves", "SELECT * FROM tensors('m')")
    assert db.column("SELECT error IS NULL FROM checkpoints('m')") == [1, 1, 0]


def test_a_check_covers_everything_beneath(db, copy):
    copy("keras3/exported", "m")
    save("m/a/b/c/deep.safetensors")
    os.truncate("m/a/b/c/deep.safetensors", 20)
    assert problems(db, "m") == problems(db, "*") == [("m/a/b/c/deep.safetensors", "truncated")]
    assert listed(db, "m") == [("m", None)]
    assert db.column("SELECT file FROM checkpoints('m', true)") == ["m", "m/a/b/c/deep.safetensors"]
    db.refuses("true or false", "SELECT * FROM checkpoints('m', 'deep')")


def test_a_check_reports_a_folder_that_it_may_not_read(db):
    save("m/a.safetensors", "m/shut/b.safetensors")
    os.chmod(".", 0o755)
    os.chmod("m/shut", 0)
    if not (child := os.fork()):
        try:
            os.getuid() or os.setuid(65534)
            os._exit(problems(db, "m") != [("m/shut", "unreadable")])
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    os.chmod("m/shut", 0o700)


@pytest.mark.parametrize("path, name", [
    ("model.mlmodel",) * 2, ("m.nemo",) * 2])
def test_an_unread_model_is_never_passed_over(db, path, name):
    save("model.safetensors", path)
    Path(path).write_bytes(b"\x82\xa6params")
    assert problems(db, ".") == [(name, "unsupported")]
    assert db.column("SELECT file FROM checkpoints('.') WHERE error NOT NULL") == [name]
    db.refuses("not read", "SELECT * FROM tensors('**')")


def test_orbax_items_have_their_steps(db):
    for step in ("20", "100", "200.orbax-checkpoint-tmp-1"):
        save(f"{step}/a/_METADATA", f"{step}/b/_METADATA")
    assert listed(db, ".") == [("20/a", 20), ("20/b", 20), ("100/a", 100), ("100/b", 100)]


def test_a_data_set_beside_a_run_is_not_opened(db):
    save("m/model.safetensors")
    os.mkdir("m/images")
    for number in range(1000):
        Path(f"m/images/{number}.jpg").write_bytes(b"j" * 1000)
    before = bytes_read()
    assert len(listed(db, "m")) == 1 and bytes_read() - before < 100_000


@pytest.mark.parametrize("name, number", [
    ("model.ckpt-1000", 1000), ("epoch=3-step=500.ckpt", 500), ("epoch=3-step=500-v1.ckpt", 500),
    ("epoch=3-loss_step=0.25.ckpt", 3), ("last-v1.ckpt", None), ("step=7-epoch=2.ckpt", 7),
    ("weights.07-0.91.h5", 7), ("m.12-0.5.weights.h5", 12), ("iter_0004000_top5.pth", 4000),
    ("global_step30_rank2.pt", 30), ("jupiter_5_8.pt", 8), ("epoch-3-of-10.pt", 3), ("run7.v2", 7),
    ("m-40-lr1e-05.pt", 40), ("model.fp16", None), ("m-9-Q4_K_M.gguf", 9), ("m-9-Q8_0.gguf", 9),
    ("m-9-fp8_e4m3fn.pt", 9), ("m-9-4bit.pt", 9), ("resnet50-0676ba61.pth", 50), ("m" + "9" * 30, None),
    ("step_20-00001-of-00002.npy", 20), ("7/model.pt", 7), ("7/model-3.pt", 3), ("7/notes.npy", None),
    ("checkpoint-500/adapter_model.safetensors", 500), ("step_100/model.fp16.safetensors", 100)])
def test_number(db, name, number):
    save(name)
    assert db.one("SELECT number FROM checkpoints(?)", name) == number


def test_checkpoints_come_in_the_order_of_their_numbers(db):
    save("a/best.pt", "a/loss=0.1-step=30.pt", "a/loss=0.5-step=20.pt", "b/step=1.pt")
    assert [number for _, number in listed(db, "*")] == [20, 30, None, 1]


@pytest.mark.parametrize("name", ["first_bad_checkpoint", "norms_by_step"])
@pytest.mark.parametrize("saves, words", [(["a", "b"], "none of its"), (["a-1", "b-1"], "the same number")])
def test_recipes_refuse_a_run_with_no_order(db, name, saves, words):
    save(*saves)
    with pytest.raises(db.OperationalError, match=words):
        recipe(db, name, source=".")


def test_the_first_bad_checkpoint_is_by_number_across_folders(db):
    save("a/m-3", "b/m-2", "b/last", value=np.nan)
    assert [row[0] for row in recipe(db, "first_bad_checkpoint", source="*")] == ["b/m-2"]


def test_a_sound_lightning_run_has_no_bad_checkpoint(db, copy):
    copy("trainers/lightning", "run")
    assert db.column("SELECT DISTINCT role FROM tensor_stats('run/**') WHERE infs") == ["other"]
    assert recipe(db, "first_bad_checkpoint", source="run/**") == []


def test_shards_with_no_index_and_logged_steps_have_their_numbers(db):
    save(*(f"run/checkpoint-500/model-0000{n}-of-00002.safetensors" for n in (1, 2)))
    save("logged/epoch=1-global_step=50.0.safetensors")
    assert [listed(db, source)[0][1] for source in ("run", "logged")] == [500, 50]


@pytest.mark.parametrize("left", [["config.json"], ["trainer_state.json", "training_args.bin"]])
@pytest.mark.parametrize("source", ["run", "run/checkpoint-*", "run/**"])
def test_a_save_that_has_lost_its_weights_is_never_passed_over(db, source, left):
    save("run/checkpoint-1/model.safetensors", "run/checkpoint-2/model.safetensors")
    os.makedirs("run/checkpoint-4")
    os.makedirs("run/checkpoint-3")
    for name in left:
        Path("run/checkpoint-3", name).write_bytes(pickle.dumps({"rate": 1}) if "bin" in name else b"{}")
    assert [file for file, _ in problems(db, source)] == ["run/checkpoint-3"]
    assert db.rows("SELECT number, error IS NULL FROM checkpoints(?)", source) == [(1, 1), (2, 1), (3, 0)]


@pytest.mark.parametrize("source", ["run", "run/*"])
def test_a_lost_save_of_either_of_two_runs(db, source):
    save("run/epoch-1/model.safetensors", "run/step-1/model.safetensors")
    os.makedirs("run/step-2")
    Path("run/step-2/config.json").write_text("{}")
    assert db.column("SELECT file FROM checkpoints(?) WHERE error IS NOT NULL", source) == ["run/step-2"]


def test_every_model_that_accelerate_saves_is_compared(db):
    for step in 1, 2:
        save(f"step_{step}/model.safetensors")
        save(f"step_{step}/model_1.safetensors", value=step)
        shutil.copy(fixture("trainers/run/checkpoint-5/rng_state.pth"), f"step_{step}/random_states_0.pkl")
    assert db.rows("SELECT name, role FROM tensor_diff('step_1', 'step_2') WHERE status != 'same'") == [
        ("model_1.model_1.safetensors", "model")]


def test_stray_files_are_not_what_a_run_or_a_pipeline_means(db, run):
    np.save("run/predictions.npy", [1])
    assert files(db, "run") == ["run/checkpoint-15"]
    np.savez("run/model.npz", w=[1])
    os.remove("run/predictions.npy")
    assert files(db, "run") == ["run/model.npz"]
    save("pipe/lora.safetensors", *(f"pipe/{part}/model.safetensors" for part in ("unet", "vae")))
    Path("pipe/model_index.json").write_text("{}")
    db.refuses("unet.*vae", "SELECT * FROM tensors('pipe')")


def test_pickles_with_no_tensors_are_not_called_the_same(db):
    for name in "ab":
        Path(f"{name}.pkl").write_bytes(pickle.dumps({"w": [ord(name)]}))
    db.refuses("a.pkl: it holds no tensors to compare", "SELECT * FROM tensor_diff('a.pkl', 'b.pkl')")
