"""Reads a skill, a plugin or an instruction file from one version of the user's files."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath

import msgspec

from liftcheck import limits
from liftcheck.diagnostics import Place, Problem, SuiteError, not_utf8, shown
from liftcheck.model.content import File
from liftcheck.model.subject import IMPORTED_PAGES, INSTRUCTION_FILES, Subject
from liftcheck.model.suite import Source, Suite
from liftcheck.subjects import flattening
from liftcheck.subjects.git import Git, repository_top
from liftcheck.subjects.tree import Tree, is_excluded, reads_as_result
from liftcheck.text import decode_lossy, decode_strict, frontmatter_fields, well_formed

MANIFESTS = (".claude-plugin/plugin.json", ".codex-plugin/plugin.json", "gemini-extension.json")
# The first of these that a folder has decides what kind of subject it is.
_MARKERS = (
    *(*MANIFESTS, "SKILL.md", "skills/*/SKILL.md", "hooks/hooks.json"),
    *(*INSTRUCTION_FILES, "*/SKILL.md"),
)
_PLUGIN_MARKER = re.compile(r"(skills/[^/]+/)?SKILL\.md|hooks/hooks\.json")
_PLUGIN_PARTS = (
    *("commands", "agents", "hooks", "output-styles", "monitors", "bin"),
    *(".mcp.json", ".lsp.json", "plugin.json"),
)
_REACHES_PLUGIN = re.compile(r"PLUGIN_ROOT|extensionPath|\.\./\.\./")
# Wider than any program's rule, so that each finds all the files that it would import.
MENTION = re.compile(r"(?<![\w@])@((?:[\w~./+-]|\\ )*[^\W_])")


def read_subject(suite: Suite, env: Mapping[str, str]) -> Subject | None:
    """Reads the working tree's subject, if that needs none of the user's code to run."""
    if suite.instructions is None:
        return read_files(suite, working_tree(suite, text_path(suite)), env)
    if suite.instructions.how == "file":
        return read_prompt_file(suite, suite.instructions, working_tree(suite, suite.root))
    return None


def read_skill(suite: Suite, env: Mapping[str, str]) -> Subject:
    """Reads the folder as a skill alone, even if it is a plugin too."""
    subject = read_subject(suite, env)
    assert subject is not None
    if not any(file.path == "SKILL.md" for file in subject.files):
        place = Place(shown(text_path(suite)))
        raise SuiteError([place.error("subject-missing", "SKILL.md cannot be read", "fix it")])
    return subject if subject.kind == "skill" else _of_folder(suite, "skill", subject.files)


def text_path(suite: Suite) -> Path:
    """Finds the subject's folder or file. A link at its last step stays, as it names the file."""
    if suite.instructions or suite.subject is None:
        return suite.root.resolve()
    path = suite.subject
    if path.name == "SKILL.md":
        path = path.parent
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def working_tree(suite: Suite, path: Path) -> Tree:
    """Finds the repository around `path`; without one, the suite's root or the path's folder."""
    folder = path.resolve() if path.is_dir() else path.parent
    if (top := repository_top(folder)) is None:
        root = suite.root.resolve()
        top = root if folder.is_relative_to(root) else folder
    return Tree(top, top, (top,))


def marker(path: Path) -> Path | None:
    """Finds the file that makes `path` a subject."""
    if not path.is_dir():
        return path if path.is_file() else None
    for pattern in _MARKERS:
        files = sorted(path.glob(pattern)) if "*" in pattern else [path / pattern]
        if main := next(filter(Path.is_file, files), None):
            return main
    return None


def is_version_of(old: Path, working: Path) -> bool:
    """Tells whether both are one kind of subject. AGENTS.md is no old version of a skill."""
    then, now = marker(old), marker(working)
    if then is None or now is None:
        return False
    # A folder of skills is no old version of one skill.
    if _is_shelved(then, old) and not _is_shelved(now, working):
        return False
    return old.is_file() or (then.name in INSTRUCTION_FILES) == (now.name in INSTRUCTION_FILES)


def _is_shelved(main: Path, folder: Path) -> bool:
    return main.name == "SKILL.md" and main.parent.parent == folder


def read_files(suite: Suite, tree: Tree, env: Mapping[str, str]) -> Subject | None:
    """Reads this version of the skill, plugin or instruction file that the suite names."""
    if suite.subject is None:
        return None
    working, place = text_path(suite), Place(shown(suite.subject))
    path = tree.at(working)
    if (main := marker(path)) is None:
        fault = "this is not a skill, plugin or instruction file" if path.exists() else "not found"
        hint = "give a folder with SKILL.md or .claude-plugin/plugin.json, or a file like AGENTS.md"
        raise SuiteError([place.error("subject-missing", fault, hint)])
    _require_inside(main, tree, place)
    # Only someone who types the path may reach outside; a link in the repository may not.
    if not suite.path.resolve().is_relative_to(working):
        home = working_tree(suite, suite.root)
        if suite.subject.is_relative_to(home.working):
            _require_inside(suite.subject, home, place)
    ignored = cache(lambda: _ignored(tree.working, working, env))

    def is_shared(_: str, file: Path) -> bool:
        return tree.is_old or ignored().isdisjoint((file, *file.parents))

    try:
        if main == path or main.name in INSTRUCTION_FILES:
            name = working.name if main == path else main.name
            return _with_imports(name, main, tree, suite, {}, is_shared)
        files = _folder(suite, tree, working, main, place, env)
    except OSError as error:
        message = f"{error.filename} cannot be read: {error.strerror}"
        raise SuiteError([place.error("unreadable", message, "fix or move it")]) from None
    subject = _of_folder(suite, "skill" if main == path / "SKILL.md" else "plugin", files)
    pages = pages_of(subject)
    for file in (*pages.main, *pages.named):
        if file.path.lower().endswith(".md"):
            _require_text(file, working / file.path, tree)
    return subject


def source_files(suite: Suite, subject: Subject) -> dict[str, Path]:
    """Maps the names that `with_contents` takes to the files of the working tree's subject.

    An instruction file comes with the pages that it imports. Text that code prints has none.
    """
    path = text_path(suite)
    if subject.kind in ("skill", "plugin"):
        return {file.path: path / file.path for file in subject.files}
    if subject.kind == "file":
        main = marker(path) or path
        folder, (_, *pages) = main.resolve().parent, subject.instruction_pages
        return {subject.name: main} | {page.path: (folder / page.path).resolve() for page in pages}
    if suite.instructions and suite.instructions.how == "file":
        tree = working_tree(suite, suite.root)
        return {subject.name: source_file(suite, suite.instructions, tree)}
    return {}


def with_contents(suite: Suite, subject: Subject, contents: Mapping[str, str]) -> Subject:
    """Builds the subject that would be read if these of its files were saved with new text."""
    if subject.kind == "prompt":
        return prompt(subject.name, well_formed(contents.get(subject.name, subject.text)))
    path, on_disk = text_path(suite), source_files(suite, subject)
    new = {on_disk[name]: _normalised(File(name, text.encode())) for name, text in contents.items()}
    if subject.kind == "file":
        main = on_disk[subject.name]
        texts = {file.resolve(): edit.content for file, edit in new.items()}
        held = {file.path for file in subject.files}
        tree = working_tree(suite, path)
        return _with_imports(subject.name, main, tree, suite, texts, lambda name, _: name in held)
    files = []
    for file in subject.files:
        edit = new.get(on_disk[file.path])
        if edit is None:
            files.append(file)
        elif not reads_as_result(Path(file.path), edit.content):
            files.append(File(file.path, edit.content, file.executable))
    return _of_folder(suite, subject.kind, tuple(files))


def with_files(suite: Suite, subject: Subject, files: Iterable[File]) -> Subject:
    """Builds a subject of the same kind that has these in place of `Subject.files`."""
    files = tuple(sorted(files, key=lambda file: PurePosixPath(file.path)))
    if subject.kind == "prompt":
        return prompt(subject.name, files[0].text)
    if subject.kind == "file":
        order = {file.path: index for index, file in enumerate(subject.files)}
        return _instruction_file(sorted(files, key=lambda file: order.get(file.path, len(order))))
    return _of_folder(suite, subject.kind, files)


def read_prompt_file(suite: Suite, source: Source, tree: Tree) -> Subject:
    file = source_file(suite, source, tree)
    read = _read(file, file.name, limits.SUBJECT_BYTES, source.place)
    _require_text(read, file, tree)
    return prompt(file.name, read.text)


def source_file(suite: Suite, source: Source, tree: Tree) -> Path:
    """Finds this version of the file that a source names. Raises SuiteError."""
    file = tree.at(Path(os.path.normpath(suite.root.resolve() / source.value)))
    tree.fetch(file)
    _require_inside(file, tree, source.place)
    if not file.is_file() or not os.access(file, os.R_OK):
        message = f'the file "{source.value}" does not exist, or cannot be read'
        hint = f"paths start from the folder that holds evals/, here {shown(suite.root)}"
        raise SuiteError([source.place.error("subject-missing", message, hint)])
    return file


def prompt(name: str, text: str) -> Subject:
    return Subject("prompt", name, text.replace("\r\n", "\n").strip())


def private_paths(suite: Suite) -> list[Path]:
    return [path.resolve() for path in (suite.path, *suite.private)]


def encoding_problem(file: File, shown_as: str) -> Problem | None:
    """Says why a file that is to be read as text is none."""
    try:
        decode_strict(file.content)
    except UnicodeDecodeError as error:
        return not_utf8(shown_as, error)
    if file.is_binary:
        message = "the file is not UTF-8 text: it holds the byte 0x00"
        return Place(shown_as).error("encoding", message, "save it with the encoding UTF-8")
    return None


def _require_text(file: File, path: Path, tree: Tree) -> None:
    # An old version cannot be mended, and to mend this is a change worth measuring.
    if not tree.is_old and (problem := encoding_problem(file, shown(path))):
        raise SuiteError([problem])


def _require_inside(file: Path, tree: Tree, place: Place) -> None:
    if not tree.holds(file):
        message = f"{file.name} leads outside the repository"
        hint = "liftcheck sends no file from outside it to a model; copy the file in"
        raise SuiteError([place.error("unreadable", message, hint)])


def _folder(
    suite: Suite, tree: Tree, working: Path, main: Path, place: Place, env: Mapping[str, str]
) -> tuple[File, ...]:
    """Reads the files of a skill's or a plugin's folder that may be shown to an agent."""
    folder = tree.at(working)
    working_main = working / main.relative_to(folder)
    left_out = set(private_paths(suite)) - {working_main}
    # A skill of one file is the usual kind, and has nothing to ask git about.
    if any(path != main and path.name != "evals" for path in folder.iterdir()):
        left_out |= _ignored(working, working_main, env)
    paths = list(tree.files(folder, left_out))
    real = folder.resolve()
    if not all(path.resolve().is_relative_to(real) for path in paths):
        # A link leads elsewhere in the repository, perhaps to what git ignores there.
        left_out |= _ignored(tree.working, working_main, env)
        paths = list(tree.files(folder, left_out))
    files = []
    room = limits.SUBJECT_BYTES
    for path in sorted({main, *paths}):
        name = decode_lossy(os.fsencode(path.relative_to(folder)))
        files.append(_read(path, name, room, place))
        room -= len(files[-1].content)
    return tuple(files)


def _ignored(folder: Path, main: Path, env: Mapping[str, str]) -> frozenset[Path]:
    """Lists what git ignores in a subject; nothing, where it ignores the subject itself."""
    ignored = Git(folder, env).ignored()
    return ignored if ignored.isdisjoint((main, *main.parents)) else frozenset()


def _read(path: Path, name: str, room: int, place: Place) -> File:
    status = path.stat()
    if status.st_size > room:
        message = f"with {name}, the subject is over {limits.SUBJECT_BYTES // limits.MIB} MiB"
        hint = "move large files out of it, or have git ignore them"
        raise SuiteError([place.error("too-large", message, hint)])
    return _normalised(File(name, path.read_bytes(), executable=bool(status.st_mode & 0o100)))


def _normalised(file: File) -> File:
    """Gives a Markdown page Unix line ends, and drops its byte order mark."""
    if not file.path.lower().endswith(".md") or encoding_problem(file, ""):
        return file
    # An agent does not find the frontmatter behind a byte order mark.
    return File(file.path, file.text.replace("\r\n", "\n").encode())


def _with_imports(
    name: str,
    main: Path,
    tree: Tree,
    suite: Suite,
    edited: Mapping[Path, bytes],
    is_shared: Callable[[str, Path], bool],
) -> Subject:
    """Reads an instruction file, and the files that it mentions as `@path`.

    One that is no page comes only if `is_shared` holds for its name and path, as it may be secret.
    """
    private = [tree.at(path) for path in private_paths(suite)]
    place, room = Place(shown(suite.subject or main)), limits.SUBJECT_BYTES
    main = main.resolve()
    waiting, searched = [(name, main)], set()
    files: dict[str, File] = {}
    for name, path in waiting:
        is_page = not files or name.endswith(IMPORTED_PAGES)
        if name in files or not (is_page or (path.stat().st_size < room and is_shared(name, path))):
            continue
        file = File(name, edited[path]) if path in edited else _read(path, name, room, place)
        room -= len(file.content)
        files[name] = File(name, file.text.replace("\r\n", "\n").encode()) if is_page else file
        if is_page and path not in searched:
            searched.add(path)
            _require_text(file, path, tree)
            waiting += (
                (imported, real)
                for imported, real in _imports(file, path, tree)
                if real != main and not any(map(real.is_relative_to, private))
            )
    return _instruction_file(files.values())


def _imports(page: File, path: Path, tree: Tree) -> Iterator[tuple[str, Path]]:
    """Yields the name and the real path of each file of the repository that the page mentions."""
    for mention in MENTION.findall(page.text):
        relative = mention.replace("\\ ", " ")
        if relative.startswith(("/", "~")):
            continue
        tree.fetch(path.parent / relative)
        real = Path(os.path.realpath(path.parent / relative))
        is_hidden = is_excluded(real.name) or ".git" in real.parts
        if not is_hidden and tree.holds(real) and os.path.isfile(real):  # noqa: PTH113 (a name may be too long)
            yield posixpath.normpath(posixpath.join(posixpath.dirname(page.path), relative)), real


def _instruction_file(files: Iterable[File]) -> Subject:
    main, *imported = files
    subject = Subject("file", main.path, "", (main, *imported))
    text = "\n".join(dict.fromkeys(page.text for page in subject.instruction_pages))
    return msgspec.structs.replace(subject, text=text.strip())


def _of_folder(suite: Suite, kind: str, files: tuple[File, ...]) -> Subject:
    """Builds a skill or a plugin from the files of its folder."""
    folder_name = text_path(suite).name
    text = flattening.flattened(_pages(kind, files, folder_name))
    if kind == "skill":
        name = skill_name(next(file.text for file in files if file.path == "SKILL.md"), folder_name)
        return Subject("skill", name, text, files, (name,))
    name, skills = str(_manifest(files).get("name") or folder_name), _skills(files, folder_name)
    # `claude plugin eval` loads any folder as a plugin, and its cases expect the prefix.
    is_plugin = _has_plugin_parts(files) or suite.format == "plugin-eval"
    own_names = bool(skills) and (_holds_skills_itself(files) or not is_plugin)
    return Subject("plugin", name, text, files, tuple(skills), own_names)


def _has_plugin_parts(files: tuple[File, ...]) -> bool:
    return any(
        file.path in MANIFESTS
        or file.path.partition("/")[0] in _PLUGIN_PARTS
        or (file.path.endswith("SKILL.md") and _REACHES_PLUGIN.search(file.text))
        for file in files
    )


def _holds_skills_itself(files: tuple[File, ...]) -> bool:
    """Tells whether skills lie right in the folder, as in `.claude/skills`."""
    return not any(file.path in MANIFESTS or _PLUGIN_MARKER.fullmatch(file.path) for file in files)


def pages_of(subject: Subject) -> flattening.Pages:
    """Lists the pages of a skill or a plugin that an agent is given, or is led to."""
    return _pages(subject.kind, subject.files, subject.name)


# Reading and each kind of check ask for the same subject's in turn.
@lru_cache(maxsize=2)
def _pages(kind: str, files: tuple[File, ...], folder_name: str) -> flattening.Pages:
    if kind == "skill":
        return flattening.of_skill(files)
    return flattening.of_plugin(files, list(_skills(files, folder_name).values()))


def _skills(files: tuple[File, ...], folder_name: str) -> dict[str, File]:
    extra = _manifest(files).get("skills")
    homes = ["skills", *map(str, extra if isinstance(extra, list) else [extra] if extra else [])]
    folders = {PurePosixPath(home) for home in (["."] if _holds_skills_itself(files) else homes)}
    return {
        skill_name(file.text, path.parent.name or folder_name): file
        for file in files
        if (path := PurePosixPath(file.path)).name == "SKILL.md"
        and (file.path == "SKILL.md" or not folders.isdisjoint(path.parents[:2]))
    }


def _manifest(files: Iterable[File]) -> dict[str, object]:
    for file in (file for file in files if file.path in MANIFESTS):
        # A manifest that does not parse is the agent's to refuse, in its own words.
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(file.text, type=dict[str, object])
    return {}


def skill_name(text: str, folder_name: str) -> str:
    """Reads a skill's name from its SKILL.md, falling back on its folder's."""
    field = frontmatter_fields(text).get("name")
    name = str(field).strip() if isinstance(field, str | int | float) else ""
    # Agents make a folder of the name.
    return name if name.isprintable() and "/" not in name and name.strip(".") else folder_name
