"""Finds keys in an agent's documents, whose bytes hold their text compressed."""

import asyncio

from msgspec.structs import replace

from liftcheck.documents import kinds, reading
from liftcheck.masking import Masker
from liftcheck.model.agent import Isolation
from liftcheck.model.content import File
from liftcheck.model.transcript import Files


async def with_masked_texts(files: Files, masker: Masker, isolation: Isolation) -> Files:
    """Gives each written document that holds a key its masked text, while the keys are known."""

    async def checked(file: File) -> File:
        if not kinds.is_document(file.path) or kinds.bulk_name(file.path):
            return file
        text = (await asyncio.to_thread(reading.read, file, isolation)).text
        masked = masker.mask(text)
        return file if masked == text else replace(file, masked_text=masked)

    created = [await checked(file) for file in files.created]
    changed = [await checked(file) for file in files.changed]
    return replace(files, created=tuple(created), changed=tuple(changed))
