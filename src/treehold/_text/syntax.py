"""Checking whether a file is valid JSON, TOML or Python, by the standard library's parsers."""

import json
import os
import sys
import tomllib
import warnings

_LANGUAGES = {".json": "JSON", ".ipynb": "JSON", ".toml": "TOML", ".py": "Python", ".pyi": "Python"}
MAX_SIZES = {"JSON": 32 << 20, "TOML": 1 << 20, "Python": 1 << 20}
"""The size of the largest file that is checked in each language. A file of that size takes about a second."""
_FILE_NAME = "<treehold syntax check>"


def language_of(path: str) -> str | None:
    """Return the language that a file's name implies, if it is one that can be checked."""
    return _LANGUAGES.get(os.path.splitext(path)[1].lower())


def find_syntax_error(language: str, data: bytes) -> str | None:
    """Return the first syntax error in a file, in words, or None if it has none. No code in it is run."""
    try:
        if language == "JSON":
            json.loads(data, parse_int=str)  # Python would refuse to convert a very long number.
        elif language == "TOML":
            tomllib.loads(data.decode("utf-8-sig"))
        else:
            # `catch_warnings` is not safe among threads, and this filter matches nobody else's warnings.
            warnings.filterwarnings("ignore", module=_FILE_NAME)
            compile(data, _FILE_NAME, "exec", dont_inherit=True)
    except json.JSONDecodeError as error:
        return f"not valid JSON: {error.msg} (at line {error.lineno}, column {error.colno})"
    except SyntaxError as error:
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        where = f" (at line {error.lineno})" if error.lineno else ""
        return f"not valid Python {version}: {error.msg}{where}"
    except ValueError as error:
        return f"not valid {language}: {error}"
    except (RecursionError, MemoryError):  # Python's parser raises the second when its stack is full.
        return f"nested too deeply to be parsed as {language}"
    return None
