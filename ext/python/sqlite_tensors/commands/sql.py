"""Any statements."""

import argparse
import sqlite3
import sys

from ..output import add_styles
from ..script import run_script, setting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", nargs="?", metavar="SQL", help="default: standard input")
    add_styles(parser)
    parser.add_argument("--set", action="append", type=setting, default=[], dest="settings",
                        metavar="NAME=VALUE", help="the value of :NAME, a number if it looks like one")


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    run_script(connection, sys.stdin.read() if options.script is None else options.script, options)
    return 0
