"""What a judge is shown of files: the text of each, and the images that go with the prompt."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from typing import Literal, get_args

from liftcheck import documents, limits
from liftcheck.checks import focus
from liftcheck.checks.base import Finding
from liftcheck.checks.focus import Judged
from liftcheck.checks.reasons import listed
from liftcheck.display.wording import count
from liftcheck.model.agent import Isolation
from liftcheck.model.content import File
from liftcheck.model.suite import CaseInput
from liftcheck.model.transcript import Files

_GIVEN_CHARACTERS = 40_000
# What the model APIs accept in one request.
_IMAGES, _IMAGE_BYTES = 20, 3 * limits.MIB
# Binary files whose content a statement is likely to be about.
_FOR_PEOPLE = (*documents.IMAGE_TYPES, ".epub", ".bmp", ".tiff", ".mp3", ".wav", ".mp4", ".zip")

# In the order in which they get the room for images.
_Role = Literal["asked about", "written", "given"]


class FileReader:
    """Reads each file of one trial once, for all of its statements."""

    def __init__(self, files: Files, isolation: Isolation, *, draws: bool) -> None:
        self.files, self.draws = files, draws
        self.read = cache(partial(documents.read, isolation=isolation))
        self.pages = cache(partial(documents.pages, among=files.present, isolation=isolation))


class Attachments:
    """The files that are shown for one statement. What it cannot show, it adds to `gaps`."""

    def __init__(self, rule: Judged, reader: FileReader, gaps: list[str]) -> None:
        self._rule, self._reader, self._files, self._gaps = rule, reader, reader.files, gaps
        self.damaged: list[str] = []
        self._pictured: list[tuple[_Role, File]] = []

    def given(self, agent_input: CaseInput) -> str:
        """Shows the case's own files while they are few, and any other that is asked about."""
        of_case = (*agent_input.fixtures, *agent_input.added_files)
        untouched = (f for f in self._files.untouched if f.path not in self._files.not_kept)
        by_path = {file.path: file for file in (*untouched, *of_case)}
        wanted = set(filter(self._is_named, by_path))
        offered = [f for f in of_case if not self._rule.focus and not documents.bulk_name(f.path)]
        are_few = sum(len(self._reader.read(file).text) for file in offered) <= _GIVEN_CHARACTERS
        changed = {file.path for file in self._files.changed}
        wanted |= {
            file.path
            for file in offered
            if are_few or file.path in changed or _names(agent_input.prompt, file.path)
        }
        parts = [f"--- {path}\n{self._text(by_path[path], 'given')}" for path in sorted(wanted)]
        if left_out := sorted(file.path for file in offered if file.path not in wanted):
            parts.append(f"--- not shown: {listed(left_out)}")
            unnamed = count(len(left_out), "file")
            self._gaps.append(f"{unnamed} that neither the statement nor the prompt names")
        return "\n\n".join(parts)

    def written(self) -> str:
        """Shows what the trial wrote. Generated bulk is only named, unless it is asked about."""
        files, parts = self._files, []
        written = {file.path: file for file in (*files.created, *files.changed)}
        if files.diff:
            diff, whole = self._diff()
            parts.append(diff)
            written = {path: file for path, file in written.items() if path in whole}
        created = {file.path for file in files.created}
        for path in sorted(written, key=lambda path: (path not in created, path)):
            heading = f"--- {path} ({'created' if path in created else 'changed'})"
            if self._bulk_name(path):
                continue
            if path in files.not_kept:
                self._gaps.append(path)
                parts.append(f"{heading}\n(too large to show)")
            else:
                role: _Role = "asked about" if self._is_named(path) else "written"
                parts.append(f"{heading}\n{self._text(written[path], role)}")
        for name, number in Counter(filter(None, map(self._bulk_name, sorted(written)))).items():
            what = count(number, "file") if name.endswith("/") else "generated"
            parts.append(f"--- {name} ({what}, not shown)")
        if not files.diff:
            parts += (f"--- {path} (deleted)" for path in sorted(files.deleted))
        return "\n\n".join(parts)

    def _diff(self) -> tuple[str, set[str]]:
        """Gives a coding task's diff, and the files of it that have to be shown whole instead.

        A diff is better where it can be read, as it tells which lines are the assistant's.
        """
        parts, whole = [], set()
        for path, part in self._files.diff_by_path().items():
            heading, has_lines, _ = part.partition("\n@@")
            is_readable = has_lines and not (documents.is_document(path) or self._bulk_name(path))
            parts.append(part if is_readable else heading.rstrip("\n") + "\n")
            if not is_readable or (documents.has_pages(path) and self._is_named(path)):
                whole.add(path)
        return "".join(parts), whole

    def first_unreadable(self) -> Finding | None:
        """What the statement comes to, if it names a written document that has no text."""
        for file in self._files.created + self._files.changed:
            is_named = documents.is_document(file.path) and self._is_named(file.path)
            is_read = is_named and file.path not in self._files.not_kept
            if finding := is_read and focus.unreadable(file, self._reader.read(file)):
                return finding
        return None

    def in_focus(self, file: File, title: str) -> str | Finding:
        """Shows the one file that the statement is about."""
        reading = self._reader.read(file)
        if reading.state == "binary" and not _can_attach(file):
            return Finding("error", f"{title} is neither text nor an image that a judge can take")
        return focus.unreadable(file, reading) or self._text(file, "asked about")

    def images(self) -> tuple[tuple[File, ...], str]:
        """Draws the shown files' pages. Gives the images, and a line on what each one shows."""
        images, captions = list[File](), []
        for role, file in sorted(self._pictured, key=lambda pair: get_args(_Role).index(pair[0])):
            name = f"{file.path}, as it was given" if role == "given" else file.path
            for number, page in enumerate(self._pages(file, _IMAGES - len(images)), start=1):
                # Renamed, since its own name could give the subject's away.
                numbered = f"image-{len(images) + 1}{documents.suffix(page.path)}"
                images.append(File(numbered, page.content))
                captions.append(f"{numbered}: {'' if page is file else f'page {number} of '}{name}")
        return tuple(images), "\n".join(captions)

    def _is_named(self, path: str) -> bool:
        return _names(self._rule.statement, path)

    def _bulk_name(self, path: str) -> str | None:
        name = documents.bulk_name(path)
        return None if name == path and self._is_named(path) else name

    def _text(self, file: File, role: _Role) -> str:
        """Gives the file's text, and notes it for `images` if it has a look."""
        reading = self._reader.read(file)
        if reading.state == "damaged":
            self.damaged.append(file.path)
            return "(a damaged file, which cannot be opened)"
        if _can_attach(file):
            self._pictured.append((role, file))
            return "(an image)"
        if reading.state == "unread":
            self._gaps.append(f"{file.path} ({reading.cause})")
            return "(not shown)"
        if documents.has_pages(file.path):
            self._pictured.append((role, file))
        elif reading.state == "binary":
            if documents.suffix(file.path) in _FOR_PEOPLE:
                self._gaps.append(file.path)
            return f"(binary, {len(file.content):,} bytes, not shown)"
        if reading.state == "partial":
            self._gaps.append(f"all the text of {file.path} ({reading.cause})")
        return reading.text

    def _pages(self, file: File, room: int) -> Sequence[File]:
        look = f"the look of {file.path}"
        if not self._reader.draws or not room:
            most = f"only {_IMAGES}" if self._reader.draws else "no"
            self._gaps.append(f"{look} (this judge takes {most} images)")
            return ()
        if _can_attach(file):
            return (file,)
        try:
            drawn = self._reader.pages(file)
        except documents.RenderError as error:
            self._gaps.append(f"{look} ({error})")
            return ()
        if drawn.page_count > len(pages := drawn.files[:room]):
            self._gaps.append(f"{look} after page {len(pages)}")
        return pages


def _can_attach(file: File) -> bool:
    is_image = documents.suffix(file.path) in documents.IMAGE_TYPES and file.is_binary
    return is_image and len(file.content) <= _IMAGE_BYTES


def _names(text: str, path: str) -> bool:
    """Whether the text names the file."""
    name = path.rpartition("/")[2]
    if "." not in name and name.islower():
        # By itself, a name such as `build` is likelier a word of the sentence.
        name = path if "/" in path else f"`{name}`"
    return name in text and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", text, re.A))
