"""Gathers the shared libraries that the extension needs, and their licences, from Debian's packages."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

RUNTIME = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")
COMPILED_IN = Path("/usr/include/xxhash.h")


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def licences(file: Path) -> dict[str, bytes]:
    package = run("dpkg", "--search", f"*/{file.parent.name}/{file.name}").split(":")[0]
    notice = Path("/usr/share/doc", package, "copyright").read_bytes()
    cited = re.findall(r"/usr/share/common-licenses/[\w.-]*\w", notice.decode())
    return {f"licences/{package}": notice} | {
        f"licences/{path.name}": path.read_bytes() for path in map(Path, cited)}


def bundle_libraries(extension: Path) -> dict[str, bytes]:
    """Each is renamed, so that it neither replaces nor is replaced by the process's own copy."""
    needed = {name: Path(path).resolve() for name, path in
              re.findall(r"(\S+) => (/\S+)", run("ldd", extension)) if not RUNTIME.match(name)}
    renamed = {name: name.replace("lib", "libtensors-", 1) for name in needed}
    renaming = [word for pair in renamed.items() for word in ("--replace-needed", *pair)]
    files = licences(COMPILED_IN)
    with tempfile.TemporaryDirectory() as folder:
        for name, original in {extension.name: extension, **needed}.items():
            copy = Path(shutil.copy(original, Path(folder, renamed.get(name, name))))
            run("strip", "--strip-debug", copy)
            for change in (renaming, ["--set-soname", copy.name], ["--set-rpath", "$ORIGIN"]):
                run("patchelf", *change, copy)
            files |= {copy.name: copy.read_bytes()} | (licences(original) if name in needed else {})
    return files
