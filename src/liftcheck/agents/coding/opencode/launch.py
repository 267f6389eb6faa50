"""Starts OpenCode with a home of its own that holds the arm and nothing else."""

from pathlib import Path

from liftcheck.agents.coding import grants
from liftcheck.agents.coding.portable import PortableLaunch
from liftcheck.model.content import Json

TOOLS = {
    "bash": "Bash",
    "webfetch": "WebFetch",
    "websearch": "WebSearch",
    "read": "Read",
    "write": "Write",
    "edit": "Edit",
    "apply_patch": "Edit",
    "glob": "Glob",
    "grep": "Grep",
    "task": "Agent",
    "todowrite": "TodoWrite",
    "skill": "Skill",
}
_INHERITED = r"OPENCODE(_CONFIG\w*|_PERMISSION|_DB|_PID|_AUTO_SHARE)?|XDG_\w+_HOME"
_SWITCHED_OFF = (
    *("PROJECT_CONFIG", "EXTERNAL_SKILLS", "CLAUDE_CODE"),
    *("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD"),
)
# The trial's own time-out is the one that counts.
_TOOL_MILLISECONDS = 3_600_000


class OpenCodeLaunch(PortableLaunch):
    title = "OpenCode"

    @property
    def config(self) -> Path:
        return self.empty_home() / ".config/opencode"

    @property
    def data(self) -> Path:
        return self.empty_home() / ".local/share/opencode"

    def stage(self) -> None:
        self.drop_variables(_INHERITED)
        self.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in _SWITCHED_OFF}
        self.env["HOME"] = str(self.empty_home())
        if self.grants.whole("WebSearch"):
            self.env["OPENCODE_ENABLE_EXA"] = "1"
        self.link_login(self.data)
        self.stage_subject()
        self.cannot_load("the plugin's hooks", (hook.event for hook in self.parts.hooks()))
        self.cannot_load("an extension's context file", self.parts.context_files())
        if text := self.instruction_file():
            self.write(self.config / "AGENTS.md", text)
        config = self.account.settings | self._settings()
        if additions := self.system_additions():
            file = self.write(self.scratch / "instructions.md", "\n\n".join(additions))
            config["instructions"] = [str(file)]
        self.write(self.config / "opencode.json", config)
        # In a new home, OpenCode would download its library for plugins on every trial.
        self.write(self.config / ".npmrc", "offline=true\n")

    def command(self) -> list[str]:
        return [
            # Without a title, OpenCode pays a model to think of one.
            *("opencode", "run", "--format", "json", "--pure", "--title", "Task"),
            *([f"--model={self.model}"] if self.model else []),
            *(["--session", self.session_id] if self.session_id else []),
        ]

    def accepts_model(self, model: str) -> bool:
        return "/" in model

    def _settings(self) -> Json:
        served = {
            name: {"type": "local", "command": command, "timeout": _TOOL_MILLISECONDS}
            for name, command in self.served.items()
        }
        real = {name: _server(entry) for name, entry in self.real_servers().items()}
        agents = {}
        for agent in self.subagents():
            # In a file, so that OpenCode does not expand an `{env:...}` in the text.
            file = self.write(self.scratch / "agents" / f"{agent.name}.md", agent.body)
            agents[agent.name] = {"mode": "subagent", **agent.fields, "prompt": f"{{file:{file}}}"}
        return {
            "skills": {"paths": [str(self.root / "skills")] if self.parts.plugin else []},
            "mcp": served | real,
            "agent": agents,
            "permission": self._permissions(),
            "experimental": {"continue_loop_on_deny": True},
            "snapshot": False,
            "share": "disabled",
            "formatter": False,
            "lsp": False,
        }

    def _permissions(self) -> Json:
        """The last rule that fits decides. Unanswered, `ask` offers a tool but denies it."""
        folders = (self.root, self.temporary, *self.added_folders())
        rules: Json = {
            "external_directory": {"*": "deny", **{f"{folder}/*": "allow" for folder in folders}}
        }
        for tool, name in TOOLS.items():
            if name in self.withheld:
                rules[tool] = "deny"
            elif name in grants.GATED:
                rules[tool] = "allow" if self.grants.whole(name) else "ask"
        if rules["bash"] == "ask":
            granted = {f"{prefix} *": "allow" for prefix in self.grants.command_prefixes()}
            rules["bash"] = {"*": "ask", **granted}
        for server in self.real_servers():
            rules[f"{server}_*"] = "ask"
            rules |= {f"{server}_{tool}": "allow" for tool in self.grants.server_tools(server)}
        return rules


def _server(entry: Json) -> Json:
    if "url" in entry:
        return {"type": "remote", "url": entry["url"], "headers": entry.get("headers", {})}
    command = [entry.get("command", ""), *entry.get("args", ())]
    return {"type": "local", "command": command, "environment": entry.get("env", {})}
