"""The one way to read a file that an agent made: its text and its look.

Checks, the judge, the report and the review all come here.
"""

from liftcheck.documents.keys import with_masked_texts
from liftcheck.documents.kinds import (
    IMAGE_TYPES,
    bulk_name,
    has_pages,
    is_document,
    split_bulk,
    suffix,
)
from liftcheck.documents.reading import Reading, read
from liftcheck.documents.rendering import RenderError, pages

__all__ = [
    "IMAGE_TYPES",
    "Reading",
    "RenderError",
    "bulk_name",
    "has_pages",
    "is_document",
    "pages",
    "read",
    "split_bulk",
    "suffix",
    "with_masked_texts",
]
