"""Any command as an agent: the prompt goes to stdin and the reply comes from stdout."""

import re
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path

from liftcheck import limits
from liftcheck.agents import Agent, Conversation, identity, prompting, refuse_effort
from liftcheck.agents.command_line import CommandLine, parse_command
from liftcheck.model.agent import Abilities, AgentIdentity, AgentSpec, Task
from liftcheck.model.subject import OldCode
from liftcheck.model.transcript import Message, Outcome, Transcript, TrialError
from liftcheck.system import environment
from liftcheck.system.process import Finished
from liftcheck.system.workspace import Workspace
from liftcheck.text import encode_lossy

# A shell's status for a command that SIGPIPE ended.
_BROKEN_PIPE = 141
_NOT_STARTED = re.compile(rb"not found|no such file|permission denied|is a directory", re.I)


class CommandAgent(Agent):
    def __init__(self, spec: AgentSpec) -> None:
        refuse_effort(spec, "a command", "put the command's own flag for it in --cmd")
        self._spec = spec
        command = spec.command or ""
        self._line = line = parse_command(command, Path(spec.folder or "").absolute(), spec.env)
        variables = identity.named_variables(command, line.scripts(), spec.env)
        paths = [*line.files.values(), *line.folders()]
        program = identity.program(spec, paths)
        version = identity.version(spec, program, paths, command, variables)
        self.identity = AgentIdentity(command, spec.model, version)
        self.abilities = Abilities(
            frozenset({"files"}),
            program=program,
            command_files=tuple(map(str, line.files.values())),
            sees_subject_files=spec.point_to_skill,
        )

    def open(self, task: Task, workspace: Workspace) -> AbstractAsyncContextManager[Conversation]:
        line = self._line.for_trial(task.agent_input.fixtures, workspace.checkout)
        return nullcontext(_CommandConversation(line, self._spec, task, workspace))


class _CommandConversation(Conversation):
    """Starts the command again for each message, with the conversation so far."""

    def __init__(
        self, line: CommandLine, spec: AgentSpec, task: Task, workspace: Workspace
    ) -> None:
        self._is_pipeline = "|" in (spec.command or "")
        self._workspace = workspace
        self._instructions = prompting.instructions(task, workspace, spec.point_to_skill)
        self._history = task.agent_input.history
        self._env = workspace.environment()
        if spec.model:
            self._env["LIFTCHECK_MODEL"] = spec.model
        self._argv = line.argv
        is_unconfined = workspace.isolation.confinement == "off"
        self._readable = [] if is_unconfined else list(line.readable(workspace.isolation))
        if task.code:
            self._run_from(task.code)

    def _run_from(self, code: OldCode) -> None:
        """Has the command's paths, and Python's imports, lead into the old version."""
        inside = re.compile(rf"(?<![\w./-]){re.escape(code.working)}(?![\w.-])")
        self._argv = [inside.sub(lambda _: code.folder, word) for word in self._argv]
        self._readable += (Path(code.folder), environment.IMPORT_REDIRECTION)
        # In a coding task, imports lead to the trial's own copy.
        if not self._workspace.checkout:
            trees = Path(code.working), Path(code.folder)
            self._env |= environment.redirected_imports(*trees, self._env)

    async def send(self, text: str) -> Outcome:
        workspace = self._workspace
        prompt = prompting.paragraphs(self._instructions, prompting.thread(self._history, text))
        try:
            finished = await workspace.run(
                self._argv,
                stdin=encode_lossy(prompt),
                env=self._env,
                readable=self._readable,
                trust="own" if workspace.task.bare else "command",
            )
        except OSError as error:
            if Path(error.filename or "").name != Path(self._argv[0]).name:
                raise
            return TrialError("setup", f"cannot start {error.filename}: {error.strerror}")
        if finished.failure and (failure := self._error(finished)):
            return failure
        reply = finished.text
        self._history += (Message("user", text), Message("assistant", reply))
        return Transcript(reply)

    def _error(self, finished: Finished) -> TrialError | None:
        if finished.flooded:
            size = limits.REPLY_BYTES // limits.MIB
            return TrialError(
                "agent", f"the command {finished.failure} (the limit for a reply is {size} MiB)"
            )
        if finished.code == _BROKEN_PIPE and self._is_pipeline:
            return None  # A filter such as `head` had read enough.
        missing = finished.code in (126, 127) and _NOT_STARTED.search(finished.stderr)
        return TrialError("setup" if missing else "agent", f"the command {finished.failure}")


create = CommandAgent
