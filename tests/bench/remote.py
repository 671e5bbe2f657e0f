"""Time queries over a mock of the Hub on loopback, beside huggingface_hub, and print Markdown tables.

It uses the files that run.py has made. Exits with 1 if a target is missed.
"""

import argparse
import hashlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import quote, unquote

from cases import LIST, stats
from run import Bench
from server import Handler, Server

LATENCY, RATE = 0.03, 50e6
RUNS, PEER_RUNS = 5, 3
SHARDS, TENSORS_IN_SHARD = 163, 556
COMMIT = "c" * 40
# What is in each repository, from the benchmark's folder.
FORMATS = {"safetensors": ["bf16.safetensors"], "GGUF": ["q4_k.gguf"], "PyTorch": ["bf16.pt"],
           "PyTorch, distributed": ["dcp"], "TensorFlow V2": ["v2.index", "v2.data-00000-of-00001"],
           "TensorFlow V1": ["v1.ckpt"], "Keras, `.weights.h5`": ["keras.weights.h5"],
           "Keras, `.keras`": ["keras.keras"], "Orbax": ["orbax"]}


class Hub(Handler):
    """Large files are redirected to `localhost`, which stands for the CDN."""

    def route(self, path: str) -> None:
        top = self.server.folder  # type: ignore[attr-defined]
        if match := re.fullmatch(r"/api/models/(org/[^/]+)(?:/(revision|tree)/[^/]+/?(.*))?", path):
            self.reply(200, json.dumps(self.describe(top / match[1], match[2], unquote(match[3] or ""))))
        elif match := re.fullmatch(r"/(org/[^/]+)/resolve/[^/]+/(.+)", path):
            self.resolve(top / match[1] / unquote(match[2]), top)
        else:
            super().route(path)

    def describe(self, repository: Path, call: str, folder: str) -> object:
        if call != "tree":
            return {"id": f"org/{repository.name}", "sha": COMMIT}
        paths = (repository / folder).glob("**/*" if "recursive" in self.query else "*")
        return [{"type": "file" if path.is_file() else "directory", "size": path.stat().st_size,
                 "path": str(path.relative_to(repository)), "oid": hashlib.sha1(bytes(path)).hexdigest()}
                for path in sorted(paths)]

    def resolve(self, file: Path, top: Path) -> None:
        headers = {"X-Repo-Commit": COMMIT}
        if not file.is_file():
            self.reply(404, headers=headers | {"X-Error-Code": "EntryNotFound"})
            return
        if file.suffix == ".json":
            self.send_file(file, headers)
            return
        port = self.connection.getsockname()[1]
        self.reply(302, headers=headers | {
            "Location": f"http://localhost:{port}/{quote(str(file.relative_to(top)))}",
            "X-Linked-Etag": f'"{hashlib.sha256(bytes(file)).hexdigest()}"',
            "X-Linked-Size": str(file.stat().st_size)})


def make_shards(folder: Path) -> None:
    """About 90,000 tensors and 665 GB, in sparse files."""
    folder.mkdir(parents=True)
    shape, size, places = [1024, 7168], 1024 * 7168, {}
    for shard in range(SHARDS):
        file = f"model-{shard + 1:05}-of-{SHARDS:05}.safetensors"
        header = {f"model.layers.{shard}.mlp.experts.{i}.down_proj.weight":
                  {"dtype": "F8_E4M3", "shape": shape, "data_offsets": [i * size, (i + 1) * size]}
                  for i in range(TENSORS_IN_SHARD)}
        places |= dict.fromkeys(header, file)
        text = json.dumps(header, separators=(",", ":")).encode()
        (folder / file).write_bytes(len(text).to_bytes(8, "little") + text)
        os.truncate(folder / file, 8 + len(text) + TENSORS_IN_SHARD * size)
    index = {"metadata": {}, "weight_map": places}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))


def link(source: Path, target: Path) -> None:
    for file in [source] if source.is_file() else filter(Path.is_file, source.rglob("*")):
        place = target / file.relative_to(source)
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(file)


def time_peer(bench: Bench, job: str) -> float:
    with tempfile.TemporaryDirectory(dir=".") as home:
        unwanted = "TELEMETRY", "XET", "UPDATE_CHECK", "PROGRESS_BARS"
        settings = os.environ | {f"HF_HUB_DISABLE_{name}": "1" for name in unwanted} | {"HF_HOME": home}
        command = [bench.peers / "trainers/bin/python", "-B", Path(__file__).with_name("remote_peer.py"), job]
        return float(subprocess.check_output(command, env=settings, timeout=300))


def compare(bench: Bench, title: str, sql: str, job: str, target: float, memory_target: float) -> None:
    ours = statistics.median(bench.run(sql) for _ in range(RUNS))
    gain = statistics.median(time_peer(bench, job) for _ in range(PEER_RUNS)) / ours
    peak = bench.peak_mib(sql)
    print(f"| {title} | {ours * 1000:.0f} ms",
          bench.judged(title, f"{gain:.1f} × faster", target, lambda: gain >= target),
          bench.judged(title, f"{peak:.0f} MiB", memory_target, lambda: peak < memory_target) + " |",
          sep=" | ", flush=True)


def print_costs(bench: Bench, server: Server, data: Path) -> None:
    print("\n| Format | Size | Listing: requests | Bytes | Time | `tensor_stats` |")
    print("|---|---|---|---|---|---|")
    for number, (title, names) in enumerate(FORMATS.items()):
        repository = Path(f"org/format-{number}")
        for name in names:
            link(data / name, repository / name)
        size = sum(path.stat().st_size for path in repository.rglob("*") if path.is_file())
        source = f"hf://{repository}/{names[0]}"
        server.log.clear()
        seconds = bench.run(LIST.format(source))
        print(f"| {title} | {size / 1e9:.1f} GB | {len(server.log)} | {server.bytes_sent / 1e6:.2f} MB",
              f"| {seconds * 1000:.0f} ms | {size / 1e6 / bench.run(stats(source)):.0f} MB/s |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("extension", "peers", "data"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--no-peer", action="store_true", help="only the costs of each format")
    options = parser.parse_args()
    bench = Bench(options.extension, options.peers)
    with tempfile.TemporaryDirectory() as folder, Server(folder, Hub, LATENCY, RATE) as server:
        os.chdir(folder)
        path = os.environ["PATH"]
        os.environ.clear()  # of tokens and proxies
        os.environ.update(PATH=path, HOME=folder, HF_ENDPOINT=server.url)
        if not options.no_peer:
            make_shards(Path("org/sharded"))
            link(options.data / "bf16.safetensors", Path("org/big/model.safetensors"))
            print("\n| Query | Time | Against huggingface_hub | Peak memory |\n|---|---|---|---|")
            compare(bench, f"List {SHARDS} shards", LIST.format("hf://org/sharded"), "list", 2, 0)
            compare(bench, "`tensor_stats`, 0.5 GB, against its download", stats("hf://org/big"),
                    "download", 7, 192)
        print_costs(bench, server, options.data)
    return 1 if bench.misses else 0


if __name__ == "__main__":
    sys.exit(main())
