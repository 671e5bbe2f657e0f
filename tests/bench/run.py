"""Time the extension beside cat, cp and the formats' own libraries, and print Markdown tables.

Exits with 1 if a target is missed. docs/performance.md gives the method.
"""

import argparse
import compileall
import json
import os
import pty
import re
import shutil
import sqlite3
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cases import CASES, Case
from workload import remove_outputs

RUNS = 9
PACKAGE = Path(__file__).resolve().parents[2] / "ext/python/sqlite_tensors"
# Each script, the peer that runs it, and the last file that it makes.
SCRIPTS = [("tensorflow_peer.py", "tensorflow", "matrix.index"), ("torch_peer.py", "torch", "q4_k.gguf"),
           ("orbax_peer.py", "jax", "orbax/_METADATA"),
           ("distributed_peer.py", "torch", "dcp-64/.metadata"),
           ("keras_peer.py", "tensorflow", "keras.keras"),
           ("lora_peer.py", "trainers", "llama-lora/adapter_config.json"),
           ("schemes_peer.py", "torch", "schemes/qint8.pt"),
           ("dtypes_peer.py", "torch", "many.safetensors")]


def run_on_terminal(command: list[str]) -> None:
    ours, theirs = pty.openpty()
    child = subprocess.Popen(command, stdout=theirs)
    os.close(theirs)
    # Reading fails once the child has left.
    with suppress(OSError):
        while os.read(ours, 1 << 16):
            pass
    os.close(ours)
    if child.wait():
        raise subprocess.CalledProcessError(child.returncode, command)


class Bench:
    def __init__(self, extension: Path, peers: Path) -> None:
        self.extension, self.peers = extension, peers
        self.misses: list[str] = []

    def command(self, text: str) -> list[str]:
        if text.startswith("SELECT"):
            return ["sqlite3", "-bail", ":memory:", f".load '{self.extension}'", text]
        if text.startswith("sqlite-tensors"):
            return [sys.executable, "-m", "sqlite_tensors", *text.split()[1:]]
        if text.startswith("import"):
            return [sys.executable, "-c", text]
        return ["sh", "-c", text] if "&&" in text else text.split()

    def peer(self, script: str, name: str, action: str) -> str:
        path = Path(__file__).with_name(script)
        done = subprocess.run([self.peers / name / "bin/python", "-B", path, action, "."],
                              capture_output=True, text=True, timeout=1800)
        if done.returncode:
            sys.exit(done.stderr)
        return done.stdout

    def lay_out_package(self) -> None:
        """As pip does, and in the working folder, where `python -m` finds it."""
        shutil.rmtree("sqlite_tensors", ignore_errors=True)
        shutil.copytree(PACKAGE, "sqlite_tensors")
        shutil.copy(self.extension.with_suffix(".so"), "sqlite_tensors")
        compileall.compile_dir("sqlite_tensors", quiet=1)

    def make_files(self) -> None:
        for script, name, last_file in SCRIPTS:
            if not Path(last_file).exists():
                self.peer(script, name, "make")
        if not Path("huge.index").exists():
            self.run("SELECT tensor_write('huge', json_object('huge', tensor_concat(json_array("
                     "ref, ref, ref, ref, ref), 0))) FROM tensors('matrix')")
        os.sync()

    def run(self, text: str, cold_file: str = "", on_terminal: bool = False) -> float:
        remove_outputs()
        if cold_file:
            with open(cold_file, "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        start = time.perf_counter()
        if on_terminal:
            run_on_terminal(self.command(text))
        else:
            subprocess.run(self.command(text), stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    def peak_mib(self, sql: str) -> float:
        remove_outputs()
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
        rounds = [[self.run(text, case.cold_file, case.on_terminal) for text in commands]
                  for _ in range(RUNS + 1)]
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
    parser.add_argument("--only", default="", help="cases whose titles match this, with no peers")
    options = parser.parse_args()
    options.data.mkdir(parents=True, exist_ok=True)
    os.chdir(options.data)
    bench = Bench(options.extension, options.peers)
    bench.lay_out_package()
    bench.make_files()
    peer_times: dict[str, float] = {}
    for script, name, _ in [] if options.only else SCRIPTS:
        peer_times |= json.loads(bench.peer(script, name, "time"))
    print("| Query | Time | Against the baseline | Against the library | Peak memory |")
    print("|---|---|---|---|---|")
    for case in (case for case in CASES if re.search(options.only, case.title)):
        print("|", " | ".join(bench.row(case, peer_times)), "|", flush=True)
    print(f"\nListing a 100 GB file reads {bench.bytes_read_to_list_100_gb():,} bytes.")
    return 1 if bench.misses else 0


if __name__ == "__main__":
    sys.exit(main())
