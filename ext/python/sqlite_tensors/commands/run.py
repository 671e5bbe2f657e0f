"""The recipes that come with the package, by name."""

import argparse
import difflib
import re
import sqlite3
from itertools import takewhile
from pathlib import Path

from ..listing import is_for_people
from ..output import Table, add_styles, print_aligned
from ..script import parameters_of, run_script, setting
from ..terminal import print_wrapped
from ..workload import RECIPES

FOLDER = Path(__file__).parents[1] / "sql"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", nargs="?", metavar="RECIPE", help="default: list them")
    parser.add_argument("settings", nargs="*", type=setting, default=[], metavar="NAME=VALUE",
                        help="the recipe's parameters")
    parser.add_argument("-h", "--help", action="store_true", help="show this help, or explain the recipe")
    add_styles(parser)
    parser.set_defaults(print_help=parser.print_help)


def recipes() -> dict[str, str]:
    """Those with commands of SQLite's shell, such as the demo, are left out."""
    scripts = {path.stem: path.read_text("utf-8") for path in sorted(FOLDER.glob("*.sql"))}
    return {name: script for name, script in scripts.items() if not re.search(r"^\.\w", script, re.M)}


def usage(script: str) -> str:
    parameters = sorted(parameters_of(script).items(), key=lambda pair: (not pair[1], pair[0]))
    return " ".join(f"{name}=" if is_needed else f"[{name}=]" for name, is_needed in parameters)


def explanation(script: str) -> str:
    """Its opening comment."""
    comment = takewhile(lambda line: line.startswith("--"), script.splitlines())
    return " ".join(line.removeprefix("--").strip() for line in comment)


def purpose(script: str) -> str:
    """The first sentence of its explanation."""
    return re.split(r"(?<=\.) ", explanation(script))[0]


def list_recipes(options: argparse.Namespace) -> None:
    rows = [(name, usage(script), purpose(script)) for name, script in recipes().items()]
    if not is_for_people(options):
        (options.show or print_aligned)(Table(["recipe", "parameters", "purpose"], [*rows]))
        return
    for name, parameters, sentence in rows:
        print_wrapped(f"{name} {parameters}")
        print_wrapped(sentence, indent="    ")


def run(connection: sqlite3.Connection, options: argparse.Namespace) -> int:
    if options.recipe is None and options.help:
        options.print_help()
        return 0
    if options.recipe is None:
        list_recipes(options)
        return 0
    scripts = recipes()
    name = options.recipe.removesuffix(".sql").replace("-", "_")
    if name not in scripts:
        close = difflib.get_close_matches(name, scripts, n=1)
        hint = f"did you mean {close[0]}?" if close else "`run` alone lists them"
        raise ValueError(f"there is no recipe '{options.recipe}'; {hint}")
    if options.help:
        print_wrapped(f"{name} {usage(scripts[name])}")
        print_wrapped(explanation(scripts[name]), indent="    ")
    else:
        run_script(connection, scripts[name], options, RECIPES.get(name))
    return 0
