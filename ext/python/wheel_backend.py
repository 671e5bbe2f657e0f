"""Builds the wheel: for pip, against this machine's libraries; as a script, carrying them along."""

import base64
import hashlib
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

from bundling import bundle_libraries

PACKAGE = Path(__file__).resolve().parent / "sqlite_tensors"
ROOT = PACKAGE.parents[2]
VERSION = re.findall(r"^VERSION := (.*)", (ROOT / "Makefile").read_text("utf-8"), re.M)[0]
INFO = f"sqlite_tensors-{VERSION}.dist-info"
TAG = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
METADATA = f"""Metadata-Version: 2.1
Name: sqlite-tensors
Version: {VERSION}
Summary: Model checkpoints as SQLite tables
Requires-Python: >=3.10
Provides-Extra: numpy
Requires-Dist: numpy; extra == "numpy"
Provides-Extra: dask
Requires-Dist: dask[distributed]; extra == "dask"
Requires-Dist: pandas; extra == "dask"
Description-Content-Type: text/markdown

"""


def record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(data)}\n"


def write_wheel(folder: Path, binaries: dict[str, bytes]) -> str:
    sources = [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.css"), PACKAGE / "py.typed"]
    contents = {str(path.relative_to(PACKAGE)): path.read_bytes() for path in sources} | binaries
    contents |= {f"sql/{path.name}": path.read_bytes() for path in ROOT.glob("sql/*.sql")}
    files = {f"sqlite_tensors/{name}": data for name, data in sorted(contents.items())} | {
        f"{INFO}/METADATA": METADATA.encode() + (ROOT / "README.md").read_bytes(),
        f"{INFO}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {TAG}\n".encode(),
        f"{INFO}/entry_points.txt": b"[console_scripts]\nsqlite-tensors = sqlite_tensors.cli:main\n"}
    record = "".join(record_line(*file) for file in files.items()) + f"{INFO}/RECORD,,\n"
    wheel = folder / f"sqlite_tensors-{VERSION}-{TAG}.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in (files | {f"{INFO}/RECORD": record.encode()}).items():
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
    return wheel.name


def build_wheel(wheel_directory: str, config_settings: object = None,
                metadata_directory: object = None) -> str:
    with tempfile.TemporaryDirectory() as build:
        subprocess.run(["make", "-s", f"-j{os.cpu_count()}", f"BUILD={build}", "CFLAGS=-O2"],
                       cwd=ROOT, check=True)
        [extension] = Path(build).glob("tensors.*")
        return write_wheel(Path(wheel_directory), {extension.name: extension.read_bytes()})


if __name__ == "__main__":
    built = Path(sys.argv[1])
    print(built.parent / write_wheel(built.parent, bundle_libraries(built)))
