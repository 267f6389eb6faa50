"""The files in a judge's material: the text of each, and the images that go with the prompt."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Literal, get_args

from liftcheck import documents, limits
from liftcheck.model.agent import Isolation
from liftcheck.model.content import File

# What the model APIs accept in one request.
_IMAGES, _IMAGE_BYTES = 20, 3 * limits.MIB
# Binary files whose content a statement is likely to be about.
_FOR_PEOPLE = (*documents.IMAGE_TYPES, ".epub", ".bmp", ".tiff", ".mp3", ".wav", ".mp4", ".zip")

# In the order in which they get the room for images.
Role = Literal["asked about", "written", "given"]


def can_attach(file: File) -> bool:
    is_image = documents.suffix(file.path) in documents.IMAGE_TYPES and file.is_binary
    return is_image and len(file.content) <= _IMAGE_BYTES


class FileReader:
    """Reads each file of one trial once, for all of its statements."""

    def __init__(self, present: Sequence[File], isolation: Isolation, *, draws: bool) -> None:
        self.read = cache(partial(documents.read, isolation=isolation))
        self.pages = cache(partial(documents.pages, among=present, isolation=isolation))
        self.draws = draws


class Attachments:
    """The files that are shown for one statement. What it cannot show, it adds to `gaps`."""

    def __init__(self, reader: FileReader, gaps: list[str], damaged: list[str]) -> None:
        self.reader, self.gaps, self._damaged = reader, gaps, damaged
        self._pictured: list[tuple[Role, File]] = []

    def text(self, file: File, role: Role) -> str:
        """Gives the file's text, and notes it for `images` if it has a look."""
        reading = self.reader.read(file)
        if reading.state == "damaged":
            self._damaged.append(file.path)
            return "(a damaged file, which cannot be opened)"
        if can_attach(file):
            self._pictured.append((role, file))
            return "(an image)"
        if reading.state == "unread":
            self.gaps.append(f"{file.path} ({reading.cause})")
            return "(not shown)"
        if documents.has_pages(file.path):
            self._pictured.append((role, file))
        elif reading.state == "binary":
            if documents.suffix(file.path) in _FOR_PEOPLE:
                self.gaps.append(file.path)
            return f"(binary, {len(file.content):,} bytes, not shown)"
        if reading.state == "partial":
            self.gaps.append(f"all the text of {file.path} ({reading.cause})")
        return reading.text

    def images(self) -> tuple[tuple[File, ...], str]:
        """Draws the files' pages. Gives the images, and a line on what each one shows."""
        images, captions = list[File](), []
        for role, file in sorted(self._pictured, key=lambda pair: get_args(Role).index(pair[0])):
            name = f"{file.path}, as it was given" if role == "given" else file.path
            for number, page in enumerate(self._pages(file, _IMAGES - len(images)), start=1):
                # Renamed, since its own name could give the subject's away.
                numbered = f"image-{len(images) + 1}{documents.suffix(page.path)}"
                images.append(File(numbered, page.content))
                captions.append(f"{numbered}: {'' if page is file else f'page {number} of '}{name}")
        return tuple(images), "\n".join(captions)

    def _pages(self, file: File, room: int) -> Sequence[File]:
        look = f"the look of {file.path}"
        if not self.reader.draws or not room:
            most = f"only {_IMAGES}" if self.reader.draws else "no"
            self.gaps.append(f"{look} (this judge takes {most} images)")
            return ()
        if can_attach(file):
            return (file,)
        try:
            drawn = self.reader.pages(file)
        except documents.RenderError as error:
            self.gaps.append(f"{look} ({error})")
            return ()
        if drawn.page_count > len(pages := drawn.files[:room]):
            self.gaps.append(f"{look} after page {len(pages)}")
        return pages
