"""Time the extension beside cat, cp and the formats' own libraries, and print Markdown tables.

Exits with 1 if a target is missed. docs/performance.md gives the method.
"""

import argparse
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

RUNS = 9
PEERS = {"tensorflow": "tensorflow_peer.py", "torch": "torch_peer.py"}
V2, TUNED = "v2.data-00000-of-00001", "v2-tuned.data-00000-of-00001"
CONVERT = "SELECT tensor_write('out.safetensors', json_group_object(name, {})) FROM tensors('{}')"


@dataclass
class Case:
    title: str
    sql: str
    peer_job: str = ""
    peer_target: float = 0  # at least this many times faster
    baseline: str = ""  # a shell command, or SQL
    baseline_target: float = 0  # at most this many times as long
    memory_target: float = 0  # MiB
    cold_file: str = ""


def stats(source: str) -> str:
    return f"SELECT * FROM tensor_stats('{source}')"


CASES = [
    Case("List 100,000 tensors", "SELECT name, dtype, shape FROM tensors('tiny')", "list", 5),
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
    Case("Convert 1 GB, V2 to safetensors", CONVERT.format("ref", "v2"), "convert", 1,
         f"cp {V2} out.safetensors && sync out.safetensors", 1.5, 128),
    Case("Transpose and write a 1 GiB matrix", CONVERT.format("tensor_transpose(ref)", "matrix"),
         memory_target=128),
]


class Bench:
    def __init__(self, extension: Path, peers: Path) -> None:
        self.extension, self.peers = extension, peers
        self.misses: list[str] = []

    def command(self, text: str) -> list[str]:
        if text.startswith("SELECT"):
            return ["sqlite3", "-bail", ":memory:", f".load '{self.extension}'", text]
        return ["sh", "-c", text] if "&&" in text else text.split()

    def peer(self, name: str, action: str) -> str:
        script = Path(__file__).with_name(PEERS[name])
        done = subprocess.run([self.peers / name / "bin/python", script, action, "."],
                              capture_output=True, text=True, timeout=1800)
        if done.returncode:
            sys.exit(done.stderr)
        return done.stdout

    def make_files(self) -> None:
        for name in PEERS:
            self.peer(name, "make")
        self.run("SELECT tensor_write('huge', json_object('huge', tensor_concat(json_array("
                 "ref, ref, ref, ref, ref), 0)), '{\"overwrite\": true}') FROM tensors('matrix')")
        os.sync()

    def run(self, text: str, cold_file: str = "") -> float:
        Path("out.safetensors").unlink(missing_ok=True)
        if cold_file:
            with open(cold_file, "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        start = time.perf_counter()
        subprocess.run(self.command(text), stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    def peak_mib(self, sql: str) -> float:
        Path("out.safetensors").unlink(missing_ok=True)
        done = subprocess.run(["time", "-f", "%M", *self.command(sql)], stdout=subprocess.DEVNULL,
                              stderr=subprocess.PIPE, check=True)
        return int(done.stderr) / 1024

    def judged(self, title: str, text: str, target: float, is_met: Callable[[], bool]) -> str:
        if not target:
            return text
        if not is_met():
            self.misses.append(title)
        return f"{text} ({'target' if is_met() else 'MISSED'} {target:g})"

    def row(self, case: Case, peer_times: dict[str, float]) -> list[str]:
        commands = [text for text in (case.sql, case.baseline) if text]
        rounds = [[self.run(text, case.cold_file) for text in commands] for _ in range(RUNS + 1)]
        ours, *others = (statistics.median(times) for times in zip(*rounds[1:]))
        baseline = peer = ""
        if others:
            ratio, word = ours / others[0], case.baseline.split()[0].replace("SELECT", "scan")
            baseline = self.judged(case.title, f"{ratio:.2f} × {word}", case.baseline_target,
                                   lambda: ratio <= case.baseline_target)
        if case.peer_job in peer_times:
            gain = peer_times[case.peer_job] / ours
            peer = self.judged(case.title, f"{gain:.1f} × faster", case.peer_target,
                               lambda: gain >= case.peer_target)
        peak = self.peak_mib(case.sql)
        return [case.title, f"{ours * 1000:.0f} ms", baseline, peer,
                self.judged(case.title, f"{peak:.0f} MiB", case.memory_target,
                            lambda: peak < case.memory_target)]

    def bytes_read_to_list_100_gb(self) -> int:
        size = 10**9
        header = json.dumps({f"w{i}": {"dtype": "U8", "shape": [size],
                                       "data_offsets": [i * size, (i + 1) * size]}
                             for i in range(100)}).encode()
        with open("sparse.safetensors", "wb") as file:
            file.write(len(header).to_bytes(8, "little") + header)
            file.truncate(file.tell() + 100 * size)
        db = sqlite3.connect(":memory:")
        db.enable_load_extension(True)
        db.load_extension(str(self.extension))
        before = int(Path("/proc/self/io").read_text().split()[1])
        db.execute("SELECT * FROM tensors('sparse.safetensors')").fetchall()
        read = int(Path("/proc/self/io").read_text().split()[1]) - before
        os.remove("sparse.safetensors")
        return read


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("extension", "peers", "data"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--only", default="", help="cases with this in their title, with no peers")
    options = parser.parse_args()
    options.data.mkdir(parents=True, exist_ok=True)
    os.chdir(options.data)
    bench = Bench(options.extension, options.peers)
    if not Path("huge.index").exists():
        bench.make_files()
    peer_times: dict[str, float] = {}
    for name in [] if options.only else PEERS:
        peer_times |= json.loads(bench.peer(name, "time"))
    print("| Query | Time | Against the baseline | Against the library | Peak memory |")
    print("|---|---|---|---|---|")
    for case in (case for case in CASES if options.only in case.title):
        print("|", " | ".join(bench.row(case, peer_times)), "|", flush=True)
    print(f"\nListing a 100 GB file reads {bench.bytes_read_to_list_100_gb():,} bytes.")
    return 1 if bench.misses else 0


if __name__ == "__main__":
    sys.exit(main())
