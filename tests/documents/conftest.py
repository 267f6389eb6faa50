from support.browser import browser, visit  # noqa: F401
from support.documents import no_converters, own_cache  # noqa: F401
from support.workers import kept_workers  # noqa: F401
