"""The parts of SQL that the command looks at."""

import re

NOT_CODE = r"'[^']*'|\"[^\"]*\"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?(?:\*/|\Z)"
PARAMETER = r"(?<![\w$])[:@$](\w+)"


def words_of(sql: str) -> set[str]:
    """Its names and keywords, in small letters."""
    code = re.sub(NOT_CODE, lambda part: part[0] if part[0][0] in '"`[' else " ", sql, flags=re.S)
    return set(re.findall(r"\w+", code.lower()))
