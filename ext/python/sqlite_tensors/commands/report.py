"""Writes a report, whole or not at all, and never over anything but an earlier report."""

import argparse
import os
import sqlite3
from pathlib import Path

from ..paths import target_path
from ..report.markup import OPENING
from ..report.pages import make_report
from ..report.sections import verdict
from ..terminal import printable, readable_size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a checkpoint, or a run")
    parser.add_argument("other", nargs="?", metavar="OTHER", help="a checkpoint to compare with the first")
    parser.add_argument("-o", "--output", required=True, type=target_path, metavar="FILE.html",
                        help="the page to write")


def is_replaceable(target: Path) -> bool:
    if target.is_symlink() or not target.is_file():
        return False
    with target.open("rb") as file:
        return file.read(len(OPENING)) in (OPENING.encode(), b"")


def check_target(target: Path) -> None:
    # Even a new file could hide a checkpoint, if it had a checkpoint's name.
    if target.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{target}: a report's name must end in .html")
    if not target.parent.is_dir():
        raise ValueError(f"{target.parent}: no such folder")
    if os.path.lexists(target) and not is_replaceable(target):
        raise ValueError(f"{target} exists and is not a report. Remove it, or choose another name")


def write_whole(target: Path, data: bytes) -> None:
    temporary = target.with_name(f".report-{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        # Reading the checkpoints may have taken long.
        check_target(target)
        temporary.replace(target)
    except OSError as error:
        raise OSError(f"{target}: {error.strerror}") from error
    finally:
        temporary.unlink(missing_ok=True)


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    target = Path(options.output)
    check_target(target)
    report = make_report(connection, options.source, options.other)
    data = report.page.encode()
    write_whole(target, data)
    print(f"Wrote {printable(str(target))}, {readable_size(len(data))}. {verdict(report.findings)}.")
    return 0
