"""HTML. Any `str` that goes into a tag is escaped; only `Html`, which `tag` makes, goes in as it is."""

import base64
import hashlib
import html
import math
import re
from collections.abc import Iterable
from pathlib import Path

from ..terminal import printable

# Every page starts so, which tells a report from any other file.
OPENING = ('<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
           '<meta name="generator" content="sqlite-tensors">')
LONGEST_NAME = 120
LONGEST_TEXT = 500


class Html(str):
    pass


Content = str | Iterable["Content"] | None


def clip(text: str, length: int = LONGEST_NAME) -> str:
    """Text from a file as it is shown, with the middle cut out if it is long."""
    text = printable(text)
    return text if len(text) <= length else f"{text[:length // 3]}…{text[-(length * 2 // 3):]}"


def render(content: Content) -> str:
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return html.escape(clip(content, LONGEST_TEXT), quote=False)
    return "".join(map(render, content or ()))


def tag(selector: str, *content: Content, **attributes: str | float) -> Html:
    """`tag("p.note.small", "Hello", id="a")` has the classes `note` and `small`."""
    name, *classes = selector.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    written = "".join(f' {key}="{html.escape(str(value))}"' for key, value in attributes.items())
    return Html(f"<{name}{written}>{render(content)}</{name}>")


def section(title: str, explanation: Content, *content: Content) -> Html:
    return tag("section", tag("h2", title), tag("p.note", explanation) if explanation else None, content)


def number(value: float | None) -> str:
    if value is None:
        return ""
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    text = f"{value:.1e}" if 0 < abs(value) < 0.001 else f"{value:.3g}"
    return re.sub(r"(?:\.0)?e\+?(-?)0*", r"e\1", text).replace("-", "−")


def ratio(value: float | None) -> str:
    """A relative change: as a percentage, unless it is many times the whole."""
    if value is None:
        return ""
    return f"{number(value * 100)}%" if value < 9.995 else f"{number(value)}×"


def document(title: str, *body: Content) -> str:
    """The policy allows this one stylesheet, and so no script and no request."""
    style = Path(__file__).with_name("style.css").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    return (f'{OPENING}\n<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f'{tag("title", title)}\n<style>{style}</style></head>\n'
            f'{tag("body", tag("main", body))}</html>\n')
