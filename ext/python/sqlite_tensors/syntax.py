"""Patterns for the parts of SQL that the command looks at."""

NOT_CODE = r"'[^']*'|\"[^\"]*\"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?(?:\*/|\Z)"
PARAMETER = r"(?<![\w$])[:@$](\w+)"
