"""Fuzz each parser, starting from the fixtures and from the inputs that once broke it."""

import argparse
import io
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import ocdbt_builder

HERE = Path(__file__).resolve().parent
FIXTURES = HERE.parent / "fixtures"
SEEDS = {
    "table": ["v2/*.index", "v1/*"],
    "v1": ["v1/*", "tf1/old.ckpt"],
    "v2": ["v2/*.index", "keras2/first.index", "keras3/tuned/*.index", "tf1/*.index"],
    "graphs": ["graphdef/*.pb", "tensorproto/*", "tf1/old.ckpt.meta", "savedmodel/*/saved_model.pb"],
    "prototext": ["graphdef/*.pbtxt", "savedmodel/*/*.pbtxt"],
    "pickle": ["pytorch/*.pt", "pickles/*.pt"],
    "plain-pickle": ["pickles/*.pkl"],
    "distributed": [],
    "gguf": ["gguf/*"],
    "npy": [],
    "safetensors": ["safetensors/**/*.safetensors", "schemes/*/*.safetensors",
                    "safetensors/*/*.json"],
    "hdf5": ["hdf5/*.h5", "hdf5/spoilt/*"],
    "keras": [],
    "onnx": ["onnx/*.onnx", "onnx/*.pb"],
    "ocdbt": [],
    "zarr": [],
    "flax": ["flax/*.msgpack", "flax/run/*"],
    "tflite": ["tflite/*.tflite"],
    "refs": [],
    "bucket": [],
    "hub": [],
    "response": [],
}
BUCKET_TEXTS = [
    b"<ListBucketResult><Contents><Key>a+%20b</Key><Size>1</Size><ETag>&#34;e&#34;</ETag><LastModified>"
    b"2024-01-02T03:04:05.000Z</LastModified></Contents><CommonPrefixes><Prefix>c/</Prefix></CommonPrefixes>"
    b"<IsTruncated>true</IsTruncated><NextContinuationToken>t</NextContinuationToken>"
    b"<EncodingType>url</EncodingType></ListBucketResult>",
    b"<Error><Code>SlowDown</Code><Message>Wait.</Message><Region>eu-west-1</Region></Error>",
    b'[services "own"]\n# comment\ns3 =\n  endpoint_url = http://host\n']
STORED = ["whole(int4-zeros.pt,fc.weight,float32,[12,64])",
          "at(partitioned,weights,float32,[6,7])", "at(dtypes,strings,string,[2,2])",
          "at(views.pt,permuted,float32,[6,4,5])", "cast(at(quantized.gguf,q4_k,q4_k,[3,256]),float16)"]
OPERATIONS = ["transpose({0},[1,0])", "slice(transpose({0}),[1:,...,-1])",
              "transpose(reshape({0},[2,-1]))", "concat({0},{0},-1)", "mean({0},{0})",
              "cast({0},float8_e4m3fn)", "cast({0},int64)", "add({0},mul(0.5,sub({0},{0})))",
              "div(-1e3,sub({0},slice({0},[0])))", "nan_to_num({0},-Infinity)", "take({0},([1,-1,0]),-1)",
              "set({0},[1:,0],7)", "set({0},[0],literal((2),int8,[1]))",
              "mul({0},literal(([[[true]],[[0.5]]]),float16))", "matmul({0},transpose({0}))",
              "div({0},norm({0},0))"]


def plain_arrays() -> Iterator[dict[bytes, bytes]]:
    """The keys of each of Orbax's arrays of plain files, as if it were named `w`."""
    for pattern in ("orbax/*/params.*/.zarray", "orbax/*/params.*/zarr.json"):
        for folder in (path.parent for path in sorted(FIXTURES.glob(pattern))):
            yield {f"w/{path.relative_to(folder)}".encode(): path.read_bytes()
                   for path in sorted(folder.rglob("*")) if path.is_file()}


def orbax_seeds(target: str) -> Iterator[bytes]:
    """In the order of the files that fuzz.c writes."""
    record = (FIXTURES / "orbax/processes/_METADATA").read_bytes().replace(b"true", b"false")
    for keys in plain_arrays():
        if target == "ocdbt":
            files = list(ocdbt_builder.files_of(keys).values())
        else:
            dotted = keys.pop(b"w/zarr.json", b"").replace(b'"default"', b'"v2"')
            files = [record, keys.pop(b"w/.zarray", b""), dotted, *list(keys.values())[:2]]
        yield b"<file>".join(files)


def made_seeds(target: str) -> Iterator[bytes]:
    if target in ("ocdbt", "zarr"):
        yield from orbax_seeds(target)
    if target == "bucket":
        yield from BUCKET_TEXTS
    if target == "hub":
        yield (b'[{"type": "file", "path": "m.bin", "size": 7, "oid": "a1", "lfs": {"size": 7}}]<file>'
               b'[{"type": "file", "path": "a/b/c", "size": 0, "oid": "b2"}, {"type": "directory", '
               b'"path": "a/d"}]<file>[{"type": "link", "path": "a/d/e"}]')
    if target == "refs":
        yield from (f"tensor:{operation.format(stored)}".encode()
                    for operation in OPERATIONS for stored in STORED)
    if target == "response":
        yield (b'Content-Range: bytes 0-9/20\r\nETag: W/"a"\r\nRateLimit: "a";r=0;t=9\r\nRetry-After: 1\r\n'
               b"Location: https://a:b@[::1]:80/c?d=e#f\r\n<file><Code>No key at /a?b=c</Code><file>key\n")
    if target == "distributed":
        for index in sorted(FIXTURES.glob("distributed/**/.metadata")):
            yield index.read_bytes() + b"<file>" + index.with_name("__0_0.distcp").read_bytes()
    if target == "keras":
        for index in ('{"/layers/dense/vars": ["shard.h5"]}', '{"m/head/kernel:0": "shard.h5"}'):
            for shard in sorted([*FIXTURES.glob("hdf5/run/*"), *FIXTURES.glob("hdf5/pretrained/*.h5")]):
                yield f'{{"weight_map": {index}}}<file>'.encode() + shard.read_bytes()
    if target == "plain-pickle":
        value = {np.str_("k"): np.ones((2, 3), ">f2", "F"), 0.5: np.array([np.ones(1), None], object)}
        yield from (pickle.dumps(value, protocol) for protocol in range(6))
    arrays = [np.ones((2, 3, 2), ">c8", "F"), np.array(["text"]), np.zeros(2, "f2,i1")]
    for array in arrays if target == "npy" else []:
        for save in (np.save, np.savez, np.savez_compressed):
            file = io.BytesIO()
            save(file, array)  # type: ignore[operator]
            yield file.getvalue()


def seeds(target: str) -> Iterator[bytes]:
    for path in (path for pattern in SEEDS[target] for path in sorted(FIXTURES.glob(pattern))):
        shards = sorted(path.parent.glob(path.stem + ".data-*")) if target == "v2" else []
        yield b"".join(file.read_bytes() for file in [path, *shards[:1]])
    yield from made_seeds(target)
    yield from (path.read_bytes() for path in sorted(HERE.glob(f"findings/{target}-*")))


def fuzz(program: Path, target: str, limits: list[str]) -> bool:
    corpus = program.parent / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds(target)):
        (corpus / f"seed-{number}").write_bytes(seed)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        shutil.copytree(FIXTURES / "savedmodel/mirrored/variables", f"{folder}/variables")
        for file in [*FIXTURES.glob("v2/*"), *FIXTURES.glob("distributed/layouts/*.distcp"),
                     FIXTURES / "pytorch/views.pt", FIXTURES / "schemes/int4-zeros.pt",
                     FIXTURES / "gguf/quantized.gguf", FIXTURES / "onnx/external.weights"]:
            shutil.copy(file, folder)
        done = subprocess.run(
            [str(program), str(corpus), *limits, "-rss_limit_mb=2048", "-malloc_limit_mb=1024",
             "-timeout=10", "-max_len=40000", f"-artifact_prefix={program.parent}/{target}-"],
            cwd=folder, env=os.environ | {"FUZZ_TARGET": target}, stderr=subprocess.PIPE,
            text=True, errors="replace")
    summary = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", done.stderr)
    print(f"{target}: {int(summary[1]):,} inputs, {summary[2]} edges" if summary and not done.returncode
          else f"{target}: FAILED\n{done.stderr[-5000:]}", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=lambda text: Path(text).resolve())
    parser.add_argument("targets", nargs="*", default=list(SEEDS))
    parser.add_argument("--seconds", type=int, default=300, help="for each target")
    parser.add_argument("--seed", type=int, default=0, help="0 picks one")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    limits = [f"-max_total_time={options.seconds}", f"-seed={options.seed}"]
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = list(pool.map(lambda name: fuzz(options.program, name, limits), options.targets))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
