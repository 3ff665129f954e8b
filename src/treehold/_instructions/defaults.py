"""The defaults of the methods for instructions, which can be imported without the code behind those."""

DEFAULT_NAMES = ("AGENTS.md", "CLAUDE.md")
"""The default names of instruction files. In each directory, the first that exists is used."""
DEFAULT_BUDGET = 32 << 10
"""The default limit on one text for a model, in bytes."""
