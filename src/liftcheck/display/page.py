"""One HTML file that holds its own styles and scripts, and may load nothing else."""

import base64
import hashlib
from functools import cache

import msgspec
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from liftcheck.display.wording import visible

_SCRIPT_ESCAPES = str.maketrans({"<": r"\u003c", ">": r"\u003e", "&": r"\u0026"})


def render(package: str, template: str, *, connects: bool = False, **values: object) -> str:
    """Fills a template from the package's `assets`, and inlines every style and script there.

    With `connects`, the page may talk to the server that it came from.
    """
    environment = _environment(package)
    style, script = _joined(package, ".css"), _joined(package, ".js")
    policy = [
        "default-src 'none'",
        f"style-src {_allowance(style)}",
        f"script-src {_allowance(script)}",
        "img-src data:",
        "base-uri 'none'",
        "form-action 'none'",
        *(["connect-src 'self'"] if connects else []),
    ]
    return environment.get_template(template).render(
        style=Markup(style), script=Markup(script), policy="; ".join(policy), **values
    )


def embedded_json(value: object) -> Markup:
    """The value as JSON for a script element, which no text in it can end."""
    return Markup(msgspec.json.encode(value).decode().translate(_SCRIPT_ESCAPES))


def _loaders(package: str) -> list[PackageLoader]:
    return [PackageLoader(name, "assets") for name in (__package__, package)]


@cache
def _environment(package: str) -> Environment:
    return Environment(
        loader=ChoiceLoader(_loaders(package)),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _shown(value: object) -> object:
    return visible(value) if type(value) is str else value


def _joined(package: str, suffix: str) -> str:
    """All assets with this suffix as one text: the shared ones, then the package's own by name."""
    return "\n".join(
        loader.get_source(_environment(package), name)[0]
        for loader in _loaders(package)
        for name in loader.list_templates()
        if name.endswith(suffix)
    )


def _allowance(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
