"""The parts of SQL that the command looks at."""

import re

NOT_CODE = r"'[^']*'|\"[^\"]*\"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?(?:\*/|\Z)"
PARAMETER = r"(?<![\w$])[:@$](\w+)"


def words_of(sql: str) -> set[str]:
    """Its names and keywords, in small letters."""
    code = re.sub(NOT_CODE, lambda part: part[0] if part[0][0] in '"`[' else " ", sql, flags=re.S)
    return set(re.findall(r"\w+", code.lower()))


def texts_compared_with(column: str, sql: str) -> list[str]:
    """As in `column = 'a'` and `column IN ('a', 'b')`."""
    text = r"'[^']*'(?!'|\s*(?:\|\||COLLATE\b))"
    comparison = rf"\b{column}\s*(?P<test>(?:==?|IS)\s*{text}|IN\s*\(\s*{text}(?:\s*,\s*{text})*)"
    found = re.finditer(f"{NOT_CODE}|{comparison}", sql, re.S | re.I)
    return [value for part in found for value in re.findall(r"'([^']*)'", part["test"] or "")]
