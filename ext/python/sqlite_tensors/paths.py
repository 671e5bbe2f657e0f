"""Paths and URLs as they are typed."""

import argparse
import os
import re


def without_secrets(typed: str) -> str:
    """As it may be shown: a URL loses its user, password and query."""
    typed = re.sub(r"(?is)(https?://[^?]*\?).+", r"\1...", typed)
    return re.sub(r"(?is)(https?://).*@", r"\1...@", typed)


def target_path(typed: str) -> str:
    """A local path to write to."""
    path = typed.removeprefix("file://")
    if not path:
        raise argparse.ArgumentTypeError("it is empty")
    if re.match(r"[a-zA-Z][a-zA-Z0-9+.-]*://", path):
        raise argparse.ArgumentTypeError("it is a URL, and only local files are written")
    return os.path.expanduser(path)
