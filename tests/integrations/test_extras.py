import importlib
import subprocess
import sys

import pytest

LIBRARIES = {
    "pydantic_ai": "pydantic_ai",
    "deepagents": "deepagents",
    "openai_agents": "agents",
    "anthropic": "anthropic",
    "claude_agent_sdk": "claude_agent_sdk",
    "fsspec": "fsspec",
}


def test_the_base_install_imports_no_framework(root):
    code = """
import sys, treehold, treehold.integrations, treehold.tools, treehold._cli.main
with treehold.Workspace.open(".") as ws:
    assert not treehold.tools.Toolbox(ws).call("workspace_search", {"pattern": "a"}).is_error
print(*sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=root, check=True, capture_output=True, text=True)
    loaded = set(done.stdout.split())
    assert "treehold.tools" in loaded
    assert not loaded & {*LIBRARIES.values(), "mcp", "openai", "pydantic", "anyio"}


@pytest.mark.parametrize(("adapter", "library"), LIBRARIES.items())
def test_a_missing_extra_says_what_to_install(monkeypatch, adapter, library):
    for name in [library, *(each for each in sys.modules if each.startswith(f"{library}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, f"treehold.integrations.{adapter}", raising=False)
    with pytest.raises(ImportError, match=rf"pip install '\.\[{adapter.replace('_', '-')}\]'"):
        importlib.import_module(f"treehold.integrations.{adapter}")
