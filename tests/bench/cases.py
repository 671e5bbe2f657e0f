"""What the benchmark times, and its targets."""

from dataclasses import dataclass, replace

V2, TUNED = "v2.data-00000-of-00001", "v2-tuned.data-00000-of-00001"
LIST = "SELECT name, dtype, shape FROM tensors('{}')"
LS = "sqlite-tensors ls many.safetensors"
LS_QUERY = "SELECT file, name, dtype, shape, elements, bytes FROM tensors('many.safetensors')"
CONVERT = "SELECT tensor_write('out.safetensors', json_group_object(name, {})) FROM tensors('{}')"


@dataclass
class Case:
    title: str
    sql: str  # or a call of the command, or a Python program
    peer_job: str = ""
    peer_target: float = 0  # at least this many times faster
    baseline: str = ""  # a shell command, or SQL
    baseline_target: float = 0  # at most this many times as long
    memory_target: float = 0  # MiB
    cold_file: str = ""
    on_terminal: bool = False


def stats(source: str) -> str:
    return f"SELECT * FROM tensor_stats('{source}')"


MODELS = [
    Case("List 100,000 tensors, V2", LIST.format("tiny"), "list", 7),
    Case("List 90,000 tensors, safetensors", LIST.format("many.safetensors"), "list_safetensors", 2),
    Case("`sqlite-tensors ls` of 90,000 tensors", LS, baseline=LS_QUERY, baseline_target=2),
    Case("`sqlite-tensors ls --json`", f"{LS} --json", baseline=LS_QUERY, baseline_target=2),
    Case("`sqlite-tensors ls --csv`", f"{LS} --csv", baseline=LS_QUERY, baseline_target=2),
    Case("`sqlite-tensors ls` and the scan, both on a terminal", LS, baseline=LS_QUERY, baseline_target=2,
         on_terminal=True),
    Case("FULL JOIN, 100,000 by 100,000",
         "SELECT count(*) FROM tensors('tiny') a FULL JOIN tensors('tiny-tuned') b USING (name)"
         " WHERE a.shape IS NOT b.shape",
         baseline="SELECT count(*) FROM tensors('tiny') WHERE shape IS NOT name",
         baseline_target=6),
    Case("`data` of 1 GB, V2", "SELECT sum(length(data)) FROM tensors('v2')", "data_v2", 1),
    Case("`data` of 1 GB, V1", "SELECT sum(length(data)) FROM tensors('v1.ckpt')", "data_v1", 1),
    Case("`tensor_stats`, 1 GB V2", stats("v2"), "stats_v2", 12, f"cat {V2}", 1.25, 64),
    Case("`tensor_stats`, 1 GB V1", stats("v1.ckpt"), "stats_v1", 12, "cat v1.ckpt", 1.5, 64),
    Case("`tensor_diff`, two of 1 GB", "SELECT * FROM tensor_diff('v2', 'v2-tuned')", "diff", 7,
         f"cat {V2} {TUNED}", 1.25, 64),
    Case("`tensor_stats`, one 5 GiB tensor", stats("huge"),
         baseline="cat huge.data-00000-of-00001", memory_target=64),
    Case("`tensor_stats`, 100,000 tiny tensors", stats("tiny"), "stats_tiny"),
    Case("`tensor_stats`, 1 GB V2, cold cache", stats("v2"), baseline=f"cat {V2}", cold_file=V2),
    Case("`tensor_stats`, 0.5 GB bfloat16 safetensors", stats("bf16.safetensors"),
         "stats_exact", 25, "cat bf16.safetensors", 1.75, 64),
    Case("The same, against torch in float32", stats("bf16.safetensors"), "stats_safetensors"),
    Case("`tensor_stats`, the same tensors in a PyTorch zip", stats("bf16.pt"), "stats_pytorch", 1,
         "cat bf16.pt", memory_target=64),
    Case("`tensor_stats`, the same shapes in Q4_K GGUF", stats("q4_k.gguf"), "stats_gguf", 1,
         "cat q4_k.gguf", memory_target=64),
    Case("`tensor_stats`, 1 GB Orbax, in zstd", stats("orbax"), "stats_orbax", 2, memory_target=64),
    Case("Convert 1 GB, V2 to safetensors", CONVERT.format("ref", "v2"), "convert", 1,
         f"cp {V2} out.safetensors && sync out.safetensors", 1.5, 64),
    Case("Merge a rank-16 LoRA into 1 GB of bfloat16",
         "SELECT tensor_patch('out', 'llama', json_group_object(name, ref))"
         " FROM tensor_lora('llama', 'llama-lora')", "merge_lora", 2,
         "cp llama/model.safetensors out.safetensors && sync out.safetensors", 2, 128),
    Case("Transpose and write a 1 GiB matrix", CONVERT.format("tensor_transpose(ref)", "matrix"),
         memory_target=64),
]


def against_cat(title: str, sql: str, files: str, target: float, peer_job: str = "") -> Case:
    return Case(title, sql, peer_job, baseline=f"cat {files}", baseline_target=target, memory_target=64)


def of_dtype(title: str, file: str, target: float) -> list[Case]:
    name, other = file.split(".")[0], file.replace(".", "-tuned.")
    return [against_cat(f"`tensor_stats`, {title}", stats(file), file, target, f"stats_{name}"),
            against_cat(f"`tensor_diff`, {title}", f"SELECT * FROM tensor_diff('{file}', '{other}')",
                        f"{file} {other}", target, f"diff_{name}")]


def of_cast(source: str, dtype: str) -> Case:
    file = f"{source}.safetensors"
    sql = f"SELECT s.* FROM tensors('{file}') t, tensor_stats(tensor_cast(t.ref, '{dtype}')) s"
    return against_cat(f"Cast {source} to {dtype}", sql, file, 2, f"cast_{source}_{dtype}")


def of_mean(dtype: str, target: float) -> Case:
    first, second = f"{dtype}.safetensors", f"{dtype}-tuned.safetensors"
    sql = (f"SELECT s.* FROM tensors('{first}') a JOIN tensors('{second}') b USING (name),"
           " tensor_stats(tensor_mean(json_array(a.ref, b.ref))) s")
    return against_cat(f"`tensor_mean` of two, {dtype}", sql, f"{first} {second}", target, f"mean_{dtype}")


def of_soup(dtype: str) -> Case:
    first, second = f"{dtype}.safetensors", f"{dtype}-tuned.safetensors"
    sql = (f"SELECT s.* FROM tensors('{first}') a JOIN tensors('{second}') b USING (name),"
           " tensor_stats(tensor_add(tensor_mul(0.7, a.ref), tensor_mul(0.3, b.ref))) s")
    return Case(f"`tensor_stats` of `0.7 a + 0.3 b`, {dtype}", sql, f"soup_{dtype}", 2,
                f"cat {first} {second}", 1.5, 128)


def along_axis(title: str, source: str, file: str, ref: str, axis: int, peer_job: str = "") -> Case:
    sql = f"SELECT max(s.l2) FROM tensors('{source}') t, tensor_axis_stats({ref}, {axis}) s"
    return Case(f"`tensor_axis_stats`, {title}, axis {axis}", sql, peer_job, 2, f"cat {file}", 2.5, 128)


def of_matrix(title: str, shape: str, axis: int) -> Case:
    ref = f"tensor_reshape(t.ref, '{shape}')"
    return along_axis(title, "matrix", "matrix.data-00000-of-00001", ref, axis)


FLOATS = "float32.safetensors"
SYNCED_WRITE = "dd if=/dev/zero of=out.safetensors bs=256k count=512 conv=fsync status=none"
DTYPES = [
    *(case for dtype in ("bfloat16", "float16", "float64", "int32", "int64")
      for case in of_dtype(dtype, f"{dtype}.safetensors", 1.5)),
    *of_dtype("float32 with 1% NaN", "nans.safetensors", 1.5),
    *of_dtype("float32 near 1e-20", "small.safetensors", 1.5),
    *of_dtype("int8", "int8.safetensors", 3),
    *of_dtype("float8_e4m3fn", "float8_e4m3fn.safetensors", 3),
    *of_dtype("q8_0", "q8_0.gguf", 3),
    *of_dtype("q4_0", "q4_0.gguf", 4),
]
OPERATIONS = [
    against_cat("`tensor_stats`, transposed PyTorch views", stats("views.pt"), "views.pt", 1.5),
    against_cat("`tensor_check`, transposed PyTorch views", "SELECT * FROM tensor_check('views.pt')",
                "views.pt", 1.5),
    against_cat("`hash`", f"SELECT hash FROM tensors('{FLOATS}')", FLOATS, 1.5),
    *(of_cast("float32", dtype) for dtype in ("float16", "float8_e4m3fn", "bfloat16")),
    of_cast("bfloat16", "float32"),
    of_mean("float32", 1.5),
    of_mean("bfloat16", 2),
    against_cat("`tensor_stats` of `tensor_transpose`",
                f"SELECT s.* FROM tensors('{FLOATS}') t, tensor_stats(tensor_transpose(t.ref)) s", FLOATS, 3),
    # Statistics don't depend on the order, so they skip the transposition. A hash can't.
    against_cat("`hash` of `tensor_transpose`",
                f"SELECT h.hash FROM tensors('{FLOATS}') t, tensors(tensor_transpose(t.ref)) h",
                FLOATS, 0, "transpose"),
    against_cat("`tensor_histogram`", f"SELECT h.* FROM tensors('{FLOATS}') t, tensor_histogram(t.ref) h",
                FLOATS, 5, "histogram"),
    Case("Convert float32 to float16 safetensors", CONVERT.format("tensor_cast(ref, 'float16')", FLOATS),
         "convert_float16", 1.5, SYNCED_WRITE, memory_target=64),
]
ARITHMETIC = [
    of_soup("float32"),
    of_soup("bfloat16"),
    *(along_axis(dtype, f"{dtype}.safetensors", f"{dtype}.safetensors", "t.ref", axis, f"axis_{dtype}_{axis}")
      for dtype in ("float32", "bfloat16") for axis in (0, 1)),
    *(along_axis("transposed views", "views.pt", "views.pt", "t.ref", axis) for axis in (0, 1)),
    of_matrix("4 columns", "[-1, 4]", 1),
    of_matrix("3 axes", "[-1, 64, 128]", 1),
    # These have no target, since SQLite's own work on a million rows is a large part of them.
    *(replace(case, baseline_target=0) for case in (of_matrix("a million rows", "[1048576, -1]", 0),
                                                    of_matrix("a million columns", "[-1, 1048576]", 1))),
]


def of_distributed(title: str, folder: str, ranks: int, target: float) -> list[Case]:
    files = " ".join(f"{folder}/__{rank}_0.distcp" for rank in range(ranks))
    return [against_cat(f"`tensor_stats`, 1 GB distributed, {title}", stats(folder), files, target),
            Case(f"Convert 1 GB distributed, {title}, to safetensors", CONVERT.format("ref", folder),
                 f"convert_{folder}", 2, memory_target=64)]


DISTRIBUTED = [*of_distributed("8 ranks", "dcp", 8, 1.25), *of_distributed("by columns", "dcp-columns", 8, 0),
               *of_distributed("64 ranks", "dcp-64", 64, 0)]
KERAS = [Case(f"`tensor_stats`, 1 GB `{suffix}`", stats(f"keras{suffix}"), job, 2, f"cat keras{suffix}",
              1.25, 64) for suffix, job in ((".weights.h5", "stats_h5"), (".keras", "stats_keras"))]


def of_scheme(name: str) -> Case:
    sql = f"SELECT s.* FROM variables('schemes/{name}') v, tensor_stats(v.ref) s"
    return Case(f"`tensor_stats`, real values of {name}", sql, f"undo_{name}", 2,
                f"cat schemes/{name}/model.safetensors", memory_target=128)


SCHEMES = [*map(of_scheme, ("fp8-block", "fp8-channel", "int8-channel", "llm-int8", "int4", "nvfp4", "mxfp4",
                            "gptq", "gptq-act-order", "awq", "nf4", "nf4-double")),
           Case("`tensor_stats`, real values of PyTorch's qint8 by channel", stats("schemes/qint8.pt"),
                "undo_qint8", 2, "cat schemes/qint8.pt", memory_target=128)]


def in_python(*lines: str) -> str:
    return "\n".join(["import sqlite_tensors", "db = sqlite_tensors.connect()", *lines])


def of_arrays(refs_sql: str) -> str:
    return in_python(f"for [ref] in db.execute({refs_sql!r}).fetchall():",
                     "    sqlite_tensors.array(db, ref)")


PYTHON = [
    Case("Python: list 90,000 tensors",
         in_python(f"db.execute({LIST.format('many.safetensors')!r}).fetchall()"), "list_safetensors"),
    Case("Python: `tensor_stats`, 1 GB V2", in_python(f"db.execute({stats('v2')!r}).fetchall()"), "stats_v2",
         baseline=f"cat {V2}"),
    Case("Python: `array` of each tensor, 1 GB V2", of_arrays("SELECT ref FROM tensors('v2')"), "data_v2"),
    Case("Python: `array` of 10,000 of 100,000 tiny tensors",
         of_arrays("SELECT ref FROM tensors('tiny') LIMIT 10000")),
]
CASES = MODELS + PYTHON + KERAS + DISTRIBUTED + DTYPES + SCHEMES + OPERATIONS + ARITHMETIC
