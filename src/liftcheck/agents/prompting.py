"""Puts a task into words, for agents that have no way of their own to load a subject."""

import itertools
import json

from liftcheck.model.agent import Task
from liftcheck.model.content import File
from liftcheck.model.subject import Subject, Tool
from liftcheck.model.transcript import Message
from liftcheck.system.workspace import Workspace

_OTHER_SKILLS = "These skills are installed. Follow one only where it fits the task."


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def instructions(task: Task, workspace: Workspace, point_to_skill: bool) -> str | None:
    """Words the subject, its siblings and the tools for an agent that takes only text."""
    text = None
    if task.subject:
        text = _point_to(task.subject, workspace) if point_to_skill else task.subject.text
    if task.siblings:
        others = _point_to_siblings(task, workspace) if point_to_skill else siblings(task)
        text = paragraphs(others, text)
    if task.toolset:
        text = paragraphs(text, task.toolset.instructions, listed(task.toolset.tools))
    return (
        paragraphs(text, task.agent_input.system_suffix) if task.agent_input.system_suffix else text
    )


def siblings(task: Task) -> str | None:
    """Words the other skills. They go before the subject, so that both arms start alike."""
    pages = [
        f'<skill name="{skill.name}">\n{skill.text.strip()}\n</skill>' for skill in task.siblings
    ]
    return paragraphs(_OTHER_SKILLS, *pages) if pages else None


def spoken(message: Message) -> str:
    """Words a turn: the tool calls that it made, and then its text."""
    calls = (
        f"[called {call.name} with {_json(call.arguments)}; "
        f"{'error' if call.failed else 'result'}: {call.result or ''}]"
        for call in message.calls
    )
    return "\n".join(filter(None, (*calls, message.text)))


def thread(history: tuple[Message, ...], prompt: str) -> str:
    if not history:
        return prompt
    turns = (f"{turn.role.title()}: {spoken(turn).rstrip()}" for turn in history)
    return paragraphs("The conversation so far:", *turns, "Reply to this message:", prompt)


def _point_to(subject: Subject, workspace: Workspace) -> str:
    name = subject.name if subject.kind == "file" else "instructions.md"
    is_folder = subject.kind in ("skill", "plugin")
    files = subject.files if is_folder else (File(name, subject.text.encode()),)
    folder = _unused("skill", workspace)
    workspace.place(files, folder)
    paths = [file.path for file in files]
    skills = [path for path in paths if path.rpartition("/")[2].lower() == "skill.md"]
    entries = [path for path in skills if "/" not in path] or skills or paths
    named = " and ".join(f"{folder}/{path}" for path in entries)
    return f"Read {named} in the current folder, and follow the instructions there."


def _point_to_siblings(task: Task, workspace: Workspace) -> str:
    folder = _unused("other-skills", workspace)
    for skill in task.siblings:
        workspace.place(skill.files, f"{folder}/{skill.name}")
    pages = (f"- {folder}/{skill.name}/SKILL.md" for skill in task.siblings)
    return "\n".join((f"{_OTHER_SKILLS} They are in the current folder:", *pages))


def _unused(folder: str, workspace: Workspace) -> str:
    names = itertools.chain([folder], (f"{folder}-{number}" for number in itertools.count(2)))
    return next(name for name in names if not (workspace.folder / name).exists())


def listed(tools: tuple[Tool, ...]) -> str:
    described = (
        f"Tool {tool.name}: {tool.description}\nArguments: {_json(tool.input_schema)}"
        for tool in tools
    )
    return paragraphs(*described)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
