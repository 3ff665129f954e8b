"""Tools for a model: their definitions, and calls that never raise and never exceed their budget.

Start with `Toolbox`.
"""

from treehold.tools._results import Image, ToolResult
from treehold.tools._toolbox import Toolbox

__all__ = ["Image", "ToolResult", "Toolbox"]
