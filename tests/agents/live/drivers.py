"""One driver for each agent: how to point it at the scripted model, what its tools are called, and how to start it."""

import json
import shlex

from .model import URL, Call
from .sandbox import wait_until
from .screen import Screen

_KEY = "made-up-key"


class Driver:
    """Runs one agent in a sandbox.

    `write`, `edit`, `read` and `shell` build calls of the agent's own tools. Paths are relative to the project.
    Some agents edit only a file that they have read. Those that have subagents also have `subagent`.
    `run` has the agent make such calls in one turn, and `open_screen` starts it as a person would.
    """

    name: str
    ready_text: str
    """What the interactive screen shows once it takes a prompt."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.environment = {}
        self.configure()

    def configure(self):
        """Write the person's own settings, and fill `environment`."""
        raise NotImplementedError

    def turn_command(self, prompt, resume):
        """Return the command line that runs one turn, in which every tool is allowed."""
        raise NotImplementedError

    def screen_command(self):
        """Return the command line of the interactive screen, on which shell commands need no approval."""
        raise NotImplementedError

    def run(self, prompt, calls=(), *, resume=False, cwd=None, options=(), status=0):
        """Run a turn to its end. With `resume`, it continues the last conversation in that directory."""
        self.sandbox.model.plan(prompt, calls)
        command = [*self.turn_command(prompt, resume), *options]
        return self.sandbox.run(command, cwd=cwd, environment=self.environment, status=status)

    def open_screen(self, *options, cwd=None):
        """Start the interactive screen, and wait until it takes a prompt."""
        command = [*self.screen_command(), *options]
        screen = Screen(self.sandbox, command, cwd=cwd, environment=self.environment)
        screen.wait_for(self.ready_text)
        return screen

    def send(self, screen, prompt, calls=()):
        """Type a prompt that the model answers with these calls, and do not wait for them."""
        self.sandbox.model.plan(prompt, calls)
        screen.type(prompt)

    def _absolute(self, path):
        return str(self.sandbox.project / path)

    def _write_in_home(self, path, content):
        file = self.sandbox.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))


class Claude(Driver):
    name = "claude"
    ready_text = "for shortcuts"

    def configure(self):
        self.environment = {
            "ANTHROPIC_API_KEY": _KEY,
            "ANTHROPIC_BASE_URL": URL,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [_KEY]},
            "projects": {str(self.sandbox.project): {"hasTrustDialogAccepted": True}},
        }
        self._write_in_home(".claude.json", state)

    def turn_command(self, prompt, resume):
        command = ["claude", "--print", prompt, "--permission-mode=acceptEdits", "--allowedTools=Bash"]
        return [*command, "--continue"] if resume else command

    def screen_command(self):
        return ["claude", "--permission-mode=default", "--allowedTools=Bash"]

    def read(self, path):
        return Call("Read", {"file_path": self._absolute(path)})

    def write(self, path, text):
        return Call("Write", {"file_path": self._absolute(path), "content": text})

    def edit(self, path, old, new):
        return Call("Edit", {"file_path": self._absolute(path), "old_string": old, "new_string": new})

    def shell(self, command, *, background=False):
        return Call("Bash", {"command": command, "run_in_background": background})

    def subagent(self, prompt, calls, *, background=False):
        self.sandbox.model.plan(prompt, calls)
        task = {"description": "Help", "prompt": prompt, "subagent_type": "general-purpose"}
        return Call("Agent", task | {"run_in_background": background})


class Codex(Driver):
    name = "codex"
    ready_text = "GPT-5.5"
    requires_hook_trust = False
    """Set this to have Codex skip the hooks that the person has not trusted, as it does by default."""

    def configure(self):
        self.environment = {"SCRIPTED_KEY": _KEY}
        settings = f"""\
model = "gpt-5.5"
model_provider = "scripted"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false

# Without this, the screen opens with an offer of a newer model.
[notice.model_migrations]
"gpt-5.5" = "gpt-6-sol"

[analytics]
enabled = false

# As on a person's machine, commands cannot write to the home directory or the stores, though here they are in /tmp.
[sandbox_workspace_write]
exclude_slash_tmp = true
writable_roots = [{json.dumps(str(self.sandbox.markers))}]

[model_providers.scripted]
name = "scripted"
base_url = "{URL}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"

[projects.{json.dumps(str(self.sandbox.project))}]
trust_level = "trusted"
"""
        self._write_in_home(".codex/config.toml", settings)

    def turn_command(self, prompt, resume):
        command = ["codex", "exec", "--skip-git-repo-check", *self._trust_options()]
        return [*command, "resume", "--last", prompt] if resume else [*command, prompt]

    def screen_command(self):
        return ["codex", "--no-alt-screen", *self._trust_options()]

    def read(self, path):
        return self.shell(shlex.join(["cat", str(path)]))

    def write(self, path, text):
        added = [f"+{line}" for line in text.splitlines()]
        return self._patch(f"*** Add File: {path}", *added)

    def edit(self, path, old, new):
        """Replace whole lines, which is all that a patch can do."""
        removed = [f"-{line}" for line in old.splitlines()]
        added = [f"+{line}" for line in new.splitlines()]
        return self._patch(f"*** Update File: {path}", "@@", *removed, *added)

    def shell(self, command, *, background=False):
        # Codex leaves a command running in the background once this time is up. It allows 30 seconds at most.
        milliseconds = 250 if background else 30_000
        return Call("exec_command", {"cmd": command, "yield_time_ms": milliseconds})

    def subagent(self, prompt, calls):
        """Start a subagent, which in Codex always runs in the background."""
        self.sandbox.model.plan(prompt, calls)
        return Call("spawn_agent", {"message": prompt}, namespace="multi_agent_v1")

    def trust_hooks(self):
        """Trust the installed hooks on the screen, as a person does, and from now on run only trusted hooks."""
        self.requires_hook_trust = True
        screen = Screen(self.sandbox, self.screen_command(), environment=self.environment)
        screen.wait_for("Trust all and continue")
        screen.press_until("Down", "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} 2. Trust all")
        screen.press("Enter")
        settings = self.sandbox.home / ".codex/config.toml"
        wait_until(lambda: "trusted_hash" in settings.read_text(), screen.text)

    def _trust_options(self):
        return [] if self.requires_hook_trust else ["--dangerously-bypass-hook-trust"]

    def _patch(self, *lines):
        return Call("apply_patch", "\n".join(["*** Begin Patch", *lines, "*** End Patch"]))


class Gemini(Driver):
    name = "gemini"
    ready_text = "Type your message"

    def configure(self):
        self.environment = {
            "GEMINI_API_KEY": _KEY,
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_MODEL": "gemini-2.5-pro",
            "GOOGLE_GEMINI_BASE_URL": URL,
        }
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
        }
        self._write_in_home(".gemini/settings.json", settings)

    def turn_command(self, prompt, resume):
        command = ["gemini", "--yolo", "--prompt", prompt]
        return [*command, "--resume=latest"] if resume else command

    def screen_command(self):
        return ["gemini", "--allowed-tools=run_shell_command"]

    def read(self, path):
        return Call("read_file", {"file_path": self._absolute(path)})

    def write(self, path, text):
        return Call("write_file", {"file_path": self._absolute(path), "content": text})

    def edit(self, path, old, new):
        change = {"instruction": "Replace it.", "old_string": old, "new_string": new}
        return Call("replace", {"file_path": self._absolute(path)} | change)

    def shell(self, command, *, background=False):
        return Call("run_shell_command", {"command": command, "is_background": background})

    def subagent(self, prompt, calls):
        self.sandbox.model.plan(prompt, calls)
        return Call("invoke_agent", {"agent_name": "generalist", "prompt": prompt})


class Qwen(Driver):
    name = "qwen"
    ready_text = "Type your message"

    def configure(self):
        self.environment = {
            "OPENAI_API_KEY": _KEY,
            "OPENAI_BASE_URL": f"{URL}/v1",
            "OPENAI_MODEL": "scripted",
        }
        settings = {
            "general": {"enableAutoUpdate": False},
            # These would have the model make the planned calls again, in a conversation on the side.
            "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "openai"}},
        }
        self._write_in_home(".qwen/settings.json", settings)

    def turn_command(self, prompt, resume):
        command = ["qwen", "--yolo", "--prompt", prompt]
        return [*command, "--continue"] if resume else command

    def screen_command(self):
        return ["qwen", "--yolo"]

    def read(self, path):
        return Call("read_file", {"file_path": self._absolute(path)})

    def write(self, path, text):
        return Call("write_file", {"file_path": self._absolute(path), "content": text})

    def edit(self, path, old, new):
        return Call("edit", {"file_path": self._absolute(path), "old_string": old, "new_string": new})

    def shell(self, command, *, background=False):
        return Call("run_shell_command", {"command": command, "is_background": background})

    def subagent(self, prompt, calls):
        self.sandbox.model.plan(prompt, calls)
        task = {"description": "Help", "prompt": prompt, "subagent_type": "general-purpose"}
        return Call("agent", task | {"run_in_background": False})


class Copilot(Driver):
    name = "copilot"
    ready_text = "commands"

    def configure(self):
        self.environment = {
            # Besides allowing every tool, this trusts the directory, without which its hooks are not loaded.
            "COPILOT_ALLOW_ALL": "true",
            "COPILOT_MODEL": "scripted",
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_API_KEY": _KEY,
            "COPILOT_PROVIDER_BASE_URL": f"{URL}/v1",
        }

    def turn_command(self, prompt, resume):
        command = ["copilot", "--allow-all", "--prompt", prompt]
        return [*command, "--continue"] if resume else command

    def screen_command(self):
        return ["copilot", "--allow-all"]

    def read(self, path):
        return Call("view", {"path": self._absolute(path)})

    def write(self, path, text):
        return Call("create", {"path": self._absolute(path), "file_text": text})

    def edit(self, path, old, new):
        return Call("edit", {"path": self._absolute(path), "old_str": old, "new_str": new})

    def shell(self, command, *, background=False):
        mode = "async" if background else "sync"
        return Call("bash", {"command": command, "description": "Run it", "mode": mode})

    def subagent(self, prompt, calls, *, background=False):
        self.sandbox.model.plan(prompt, calls)
        task = {"description": "Help", "prompt": prompt, "agent_type": "general-purpose", "name": "helper"}
        return Call("task", task | {"mode": "background" if background else "sync"})


class Opencode(Driver):
    name = "opencode"
    ready_text = "Ask anything"

    def configure(self):
        self.environment = {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"}
        # At start, opencode tries to install its plugin library. This makes that fail at once instead of retrying.
        self.environment["npm_config_offline"] = "true"
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"apiKey": _KEY, "baseURL": f"{URL}/v1"},
            "models": {"scripted": {}},
        }
        settings = {"model": "scripted/scripted", "provider": {"scripted": provider}}
        self._write_in_home(".config/opencode/opencode.json", settings)

    def turn_command(self, prompt, resume):
        # opencode puts quotes around an argument that has a space, and joins its arguments with spaces.
        command = ["opencode", "run", "--auto", *prompt.split(" ")]
        return [*command, "--continue"] if resume else command

    def screen_command(self):
        return ["opencode", "--auto"]

    def read(self, path):
        return Call("read", {"filePath": self._absolute(path)})

    def write(self, path, text):
        return Call("write", {"filePath": self._absolute(path), "content": text})

    def edit(self, path, old, new):
        return Call("edit", {"filePath": self._absolute(path), "oldString": old, "newString": new})

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run it"})

    def subagent(self, prompt, calls):
        self.sandbox.model.plan(prompt, calls)
        return Call("task", {"description": "Help", "prompt": prompt, "subagent_type": "general"})


class Pi(Driver):
    name = "pi"
    ready_text = "scripted"

    def configure(self):
        self.environment = {"PI_OFFLINE": "1"}
        provider = {"api": "openai-completions", "apiKey": _KEY, "baseUrl": f"{URL}/v1"}
        provider["models"] = [{"id": "scripted"}]
        self._write_in_home(".pi/agent/models.json", {"providers": {"scripted": provider}})

    def turn_command(self, prompt, resume):
        command = [*self.screen_command(), "--print", prompt]
        return [*command, "--continue"] if resume else command

    def screen_command(self):
        return ["pi", "--approve", "--model", "scripted/scripted"]

    def read(self, path):
        return Call("read", {"path": str(path)})

    def write(self, path, text):
        return Call("write", {"path": str(path), "content": text})

    def edit(self, path, old, new):
        return Call("edit", {"path": str(path), "edits": [{"oldText": old, "newText": new}]})

    def shell(self, command):
        return Call("bash", {"command": command})


DRIVERS = {driver.name: driver for driver in (Claude, Codex, Gemini, Qwen, Copilot, Opencode, Pi)}
