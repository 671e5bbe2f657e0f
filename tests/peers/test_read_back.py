"""What we write is read by the format's own library, with equal values."""

import numpy as np

import builders
from support import ROOT, fixture


def recipe(db, name, **parameters):
    db.execute((ROOT / f"sql/{name}.sql").read_text(), parameters).fetchall()


def convert(db, source, target, options="{}", where="1"):
    db.one(f"SELECT tensor_write(?, json_group_object(name, ref), ?) FROM tensors(?) WHERE {where}",
           target, options, source)


def test_keras_3_restores_after_stripping_renaming_and_averaging(db, copy, run_in):
    copy("keras3/run", "run")
    recipe(db, "strip_optimizer", source="run/ckpt-5", target="slim")
    recipe(db, "average_checkpoints", source="run/ckpt-[1-5]", target="mean", count=3)
    convert(db, "run/ckpt-5", "whole")
    run_in("tensorflow", """
        import keras, numpy as np, tensorflow as tf
        from keras_model import build_model

        def weights(prefix):
            model = build_model()
            status = tf.train.Checkpoint(model=model).restore(prefix).expect_partial()
            return model.get_weights(), status

        def assert_equal(got, wanted):
            assert len(got) == len(wanted) >= 10
            for a, b in zip(got, wanted):
                np.testing.assert_array_equal(a, b, strict=True)

        def with_optimizer(prefix):
            model, optimizer = build_model(), keras.optimizers.Adam()
            optimizer.build(model.trainable_variables)
            model.compile(optimizer, "mse")
            state = tf.train.Checkpoint(model=model, optimizer=optimizer, step=tf.Variable(0))
            state.restore(prefix).assert_consumed()
            return [v.numpy() for v in [*model.weights, *optimizer.variables, state.step]]

        last = [weights(f"run/ckpt-{number}")[0] for number in (3, 4, 5)]
        assert_equal(weights("slim")[0], last[-1])
        assert_equal(weights("mean")[0], [np.mean(each, 0, float).astype("f4") for each in zip(*last)])
        assert_equal(with_optimizer("whole"), with_optimizer("run/ckpt-5"))
        assert with_optimizer("mean")[-1] == 50""")


def test_keras_2_slots_tables_and_iterators_are_restored(db, run_in):
    for source, target in (("keras2/first", "slots"), ("v2/iterator", "state")):
        db.one("SELECT tensor_write(?, json_group_object('new/' || name, ref)) FROM tensors(?)",
               target, fixture(source))
    run_in("tensorflow", f"""
        import numpy as np, tensorflow as tf, tf_keras

        def restored(prefix):
            model = tf_keras.Sequential([tf_keras.layers.Dense(2, input_shape=(3,))])
            model.compile(tf_keras.optimizers.legacy.Adam(), "mse", ["mae"])
            model.train_on_batch(np.ones((2, 3)), np.ones((2, 2)))
            model.load_weights(prefix).assert_existing_objects_matched()
            return [v.numpy().tolist() for v in model.weights + model.optimizer.weights]

        assert restored("slots") == restored({fixture("keras2/first")!r})
        table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
        iterator = iter(tf.data.Dataset.range(5))
        tf.train.Checkpoint(table=table, iterator=iterator).read("state").expect_partial()
        assert table.lookup(tf.constant(["b"])) == 2 and next(iterator) == 1""")


def test_tensorflow_reads_every_dtype(db, run_in):
    convert(db, fixture("v1/dtypes.ckpt"), "as-v1", '{"format": "tf-v1"}')
    convert(db, fixture("v2/dtypes"), "as-v2")
    np.savez("protos", **{name: np.frombuffer(proto, "u1") for name, proto in db.rows(
        "SELECT name, proto FROM tensors(?)", fixture("v2/dtypes"))})
    run_in("tensorflow", """
        import numpy as np, tensorflow as tf
        from tensorflow_fixtures import V1_DTYPES, V2_DTYPES, of_tensor, restored, samples

        for source, dtypes in (("as-v1", V1_DTYPES), ("as-v2", V2_DTYPES)):
            for name, tensor in samples(dtypes).items():
                assert of_tensor(name, restored(source, name, tensor.dtype)) == of_tensor(name, tensor)
        for name, tensor in samples(V2_DTYPES).items():
            parsed = tf.io.parse_tensor(np.load("protos.npz")[name].tobytes(), tensor.dtype)
            assert of_tensor(name, parsed) == of_tensor(name, tensor)""")


def test_a_tf1_saver_restores_v1_sliced_or_not(db, run_in):
    with open("fill.pb", "wb") as file:
        file.write(builders.field(1, 6) + builders.field(2, builders.shape_message([1000, 215_000]))
                   + builders.field(7, b"\1\2"))
    db.one("SELECT tensor_write('./old.ckpt', json_object('w', ?, 'big', ?), '{\"format\": \"tf-v1\"}')",
           db.ref_of(np.float32([[1, 2, 3]])), db.ref("fill.pb"))
    run_in("tensorflow", """
        import tensorflow.compat.v1 as tf

        with tf.Graph().as_default(), tf.Session() as session:
            w, big = tf.get_variable("w", (1, 3)), tf.get_variable("big", (1000, 215000), tf.int8)
            tf.train.Saver().restore(session, "./old.ckpt")
            assert session.run(w).tolist() == [[1, 2, 3]]
            assert session.run(big).sum() == 2 * 215_000_000 - 1""")


def test_tensorflow_agrees_with_the_tests_own_builders(db, run_in):
    array = np.arange(-60, 60).reshape(4, 5, 6)
    cut = builders.random_partition(np.random.default_rng(0), array, 9)
    builders.write_v1("v1", {"w": cut}, compress=builders.snappy_literal)
    builders.write_v2("v2", {"w": cut}, shards=2, big_endian=True, compress=builders.snappy_literal)
    run_in("tensorflow", f"""
        import tensorflow as tf
        from tensorflow_fixtures import restored

        for source in ("./v1", "./v2"):
            assert restored(source, "w", tf.int64).numpy().tolist() == {array.tolist()}""")


def test_safetensors_and_numpy_read_ours(db, run_in):
    source = fixture("safetensors/dtypes.safetensors")
    convert(db, source, "out.safetensors")
    convert(db, source, "out.npz", where="dtype NOT GLOB 'float8*' AND dtype != 'bfloat16'")
    run_in("torch", f"""
        import numpy as np, safetensors.torch
        from torch_fixtures import of_tensor

        ours, theirs = map(safetensors.torch.load_file, ("out.safetensors", {source!r}))
        assert [of_tensor(n, ours[n]) for n in sorted(ours)] == [
            of_tensor(n, theirs[n]) for n in sorted(theirs)]
        assert safetensors.safe_open("out.safetensors", "pt").metadata()["format"] == "pt"
        assert len(np.load("out.npz")) == 15
        for name, array in np.load("out.npz").items():
            np.testing.assert_array_equal(array, theirs[name].numpy(), strict=True)""")


def test_zips_over_4_gb_in_both_directions(db, run_in):
    run_in("torch", """
        import torch
        torch.save({"big": torch.ones(1100, 1 << 20), "after": torch.arange(3)}, "big.pt")""")
    assert db.rows("SELECT name, mean FROM tensor_stats('big.pt')") == [("big", 1), ("after", 1)]
    db.one("SELECT tensor_write('big.npz', json_group_object(replace(name, 'after', 'last'), ref))"
           " FROM tensors('big.pt')")
    run_in("torch", """
        import numpy as np, os
        assert np.load("big.npz")["last"].tolist() == [0, 1, 2] and np.load("big.npz")["big"].all()
        os.remove("big.npz"), os.remove("big.pt")""")


TF1_MODEL = """
        import numpy as np, tensorflow as tf2, tensorflow.compat.v1 as tf

        def build():
            emb = tf.get_variable("emb", (10, 4), partitioner=tf.fixed_size_partitioner(3))
            table = tf2.lookup.experimental.MutableHashTable(tf.int64, tf.float32, -1.0, name="words")
            return emb, table
"""


def test_a_saver_restores_partitions_and_a_hash_table_after_stripping_and_averaging(db, run_in):
    run_in("tensorflow", TF1_MODEL + """
        with tf.Graph().as_default(), tf.Session() as session:
            emb, table = build()
            tf.train.AdamOptimizer().minimize(tf.reduce_sum(emb))
            session.run(tf.global_variables_initializer())
            saver = tf.train.Saver()
            for step, keys in ((1, [1, 2]), (3, [7, 5])):
                values = np.split(np.arange(40.0).reshape(10, 4) * step, [4, 7])
                session.run([part.assign(value) for part, value in zip(emb, values)])
                session.run(table.remove(tf.constant([1, 2], tf.int64)))
                session.run(table.insert(tf.constant(keys, tf.int64), [key / 2 for key in keys]))
                saver.save(session, "run/model.ckpt", step)""")
    recipe(db, "strip_optimizer", source="run", target="slim")
    recipe(db, "average_checkpoints", source="run", target="mean", count=2)
    assert db.column("SELECT name FROM tensors('slim')") == ["emb", "words-keys", "words-values"]
    run_in("tensorflow", TF1_MODEL + """
        for prefix, factor in (("./slim", 3), ("./mean", 2)):
            with tf.Graph().as_default(), tf.Session() as session:
                emb, table = build()
                tf.train.Saver().restore(session, prefix)
                assert session.run(emb.as_tensor()).ravel().tolist() == list(range(0, 40 * factor, factor))
                found = session.run(table.lookup(tf.constant([1, 5, 7], tf.int64)))
                assert found.tolist() == [-1, 2.5, 3.5]""")


TF2_MODEL = """
        import tensorflow as tf

        table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, -1.0)
        state = tf.train.Checkpoint(table=table, w=tf.Variable([0.0, 0.0]),
                                    random=tf.random.Generator.from_seed(1))
"""


def test_an_object_based_hash_table_is_restored_after_stripping_and_averaging(db, run_in):
    run_in("tensorflow", TF2_MODEL + """
        for step, keys in ((1, ["a", "b"]), (3, ["y", "z"])):
            table.remove(tf.constant(["a", "b"]))
            table.insert(keys, [step, step + 1.0])
            state.w.assign([step, 10])
            state.random.reset_from_seed(step)
            state.save("run/ckpt")""")
    recipe(db, "strip_optimizer", source="run", target="slim")
    recipe(db, "average_checkpoints", source="run", target="mean", count=2)
    convert(db, "run", "as-v1", '{"format": "tf-v1"}')
    run_in("tensorflow", TF2_MODEL + """
        for prefix, first in (("./slim", 3), ("./mean", 2), ("./as-v1", 3)):
            table.remove(tf.constant(["y", "z"]))
            state.random.reset_from_seed(9)
            state.restore(prefix).assert_consumed()
            assert state.w.numpy().tolist() == [first, 10] and state.random.state[0] == 3
            assert table.lookup(tf.constant(["a", "y", "z"])).numpy().tolist() == [-1, 3, 4]""")


def test_the_readmes_query_on_a_keras_3_transformer(db, run_in):
    [count] = run_in("tensorflow", """
        import keras, tensorflow as tf

        class Block(keras.layers.Layer):
            def __init__(self):
                super().__init__()
                self.attention, self.dense = keras.layers.MultiHeadAttention(2, 4), keras.layers.Dense(8)

            def call(self, x):
                return self.dense(self.attention(x, x))

        inputs = keras.Input((5, 8))
        model = keras.Model(inputs, Block()(Block()(inputs)))
        tf.train.Checkpoint(model=model).write("ckpt")
        print(model.count_params())""").split()
    db.one("SELECT tensor_write('slim.safetensors', json_group_object(variable,"
           " tensor_cast(ref, 'bfloat16'))) FROM tensors('ckpt') WHERE role = 'model'")
    assert db.rows("SELECT tensors, elements FROM checkpoints('slim.safetensors')") == [(20, int(count))]


def test_stripping_keeps_a_mask_and_drops_the_slots_of_a_renamed_optimizer(db, run_in):
    run_in("tensorflow", """
        import tensorflow.compat.v1 as tf

        with tf.Graph().as_default(), tf.Session() as session:
            w = tf.get_variable("w", (3,))
            mask = tf.get_variable("w/mask", (3,), trainable=False)
            tf.train.MomentumOptimizer(0.1, 0.9, name="mine").minimize(tf.reduce_sum(w * mask))
            session.run(tf.global_variables_initializer())
            tf.train.Saver().save(session, "./ckpt")""")
    recipe(db, "strip_optimizer", source="ckpt", target="slim")
    assert db.column("SELECT name FROM tensors('ckpt')") == ["w", "w/mask", "w/mine"]
    assert db.column("SELECT name FROM tensors('slim')") == ["w", "w/mask"]
