"""LibreOffice and Chromium: where they are, and how each is told to convert a file."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from liftcheck.documents import kinds
from liftcheck.model.content import File
from liftcheck.system import sandbox

_MAC_FOLDERS = [
    f"/Applications/{name}.app/Contents/MacOS" for name in ("LibreOffice", "Google Chrome")
]
_SETTING = (
    '<item oor:path="/org.openoffice.Office.{}"><prop oor:name="{}"><value>{}</value></prop></item>'
)
_OFFICE_SETTINGS = (
    ("Common/Security/Scripting", "DisableMacrosExecution", "true"),
    ("Common/Security/Scripting", "DisableActiveContent", "true"),
    ("Common/Security/Scripting", "BlockUntrustedRefererLinks", "true"),
    # 0 is "always": libraries save a 0, or nothing, for a formula's value.
    ("Calc/Formula/Load", "OOXMLRecalcMode", "0"),
)
_WHOLE_SHEETS = 'pdf:calc_pdf_Export:{"SinglePageSheets":{"type":"boolean","value":"true"}}'
# Printing gives the whole of a long page, where a screenshot gives its top.
_LIKE_A_SCREEN = (
    b"<style>@page{size:1280px 900px;margin:0}*{print-color-adjust:exact!important}</style>"
)
_SVG_PAGE = b'<body style="margin:0"><img src="image.svg" style="width:100%;height:99vh">'
_BROWSER_FLAGS = (
    # Its own sandbox cannot start inside ours.
    *("--headless", "--no-sandbox", "--no-zygote", "--disable-gpu", "--disable-dev-shm-usage"),
    *("--no-first-run", "--disable-background-networking", "--disable-component-update"),
    *("--disable-crash-reporter", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"),
    *("--allow-file-access-from-files", "--virtual-time-budget=3000", "--no-pdf-header-footer"),
)


class Converter(NamedTuple):
    name: str
    converts: str
    commands: tuple[str, ...]

    def path(self, env: Mapping[str, str]) -> str | None:
        search = os.pathsep.join([env.get("PATH", os.defpath), *_MAC_FOLDERS])
        return next(filter(None, (shutil.which(name, path=search) for name in self.commands)), None)

    def problem(self, env: Mapping[str, str]) -> str | None:
        """Why it cannot be used here, with the remedy."""
        if self.path(env) is None:
            return f"{self.name} is missing; install it"
        working = sandbox.find(False, env)
        # LibreOffice insists on a socket in /tmp, which Landlock cannot make private.
        if working is None or (working.name, self.name) == ("Landlock", "LibreOffice"):
            return f"{self.name} cannot be confined here; install bubblewrap"
        return None


LIBREOFFICE = Converter("LibreOffice", "Office files", ("soffice", "libreoffice"))
CHROMIUM = Converter(
    "Chromium", "HTML and SVG", ("chromium", "google-chrome", "chromium-browser", "Google Chrome")
)


def converter_of(path: str) -> Converter | None:
    suffix = kinds.suffix(path)
    return LIBREOFFICE if suffix in kinds.OFFICE else CHROMIUM if suffix in kinds.WEB else None


def office_job(file: File, wanted: str, folder: Path) -> tuple[list[File], list[str]]:
    """The files and the arguments with which LibreOffice writes `made` with the wanted suffix."""
    suffix = kinds.suffix(file.path)
    items = "".join(_SETTING.format(*setting) for setting in _OFFICE_SETTINGS)
    settings = f'<oor:items xmlns:oor="http://openoffice.org/2001/registry">{items}</oor:items>'
    files = [
        File(f"given/made{suffix}", file.content),
        File("profile/user/registrymodifications.xcu", settings.encode()),
    ]
    is_workbook = kinds.NEWER_FORMAT.get(suffix, suffix) in kinds.WORKBOOKS
    target = _WHOLE_SHEETS if is_workbook and wanted == ".pdf" else wanted.removeprefix(".")
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    flags = (profile, f"-env:OSL_SOCKET_PATH={folder}", "--headless", "--norestore")
    return files, [*flags, "--convert-to", target, files[0].path]


def browser_job(file: File, beside: tuple[File, ...], folder: Path) -> tuple[list[File], list[str]]:
    """The files and the arguments with which Chromium writes `made.pdf`."""
    files = [File(f"given/{other.path}", other.content) for other in beside]
    page = File(f"given/{file.path}", file.content + _LIKE_A_SCREEN)
    if kinds.suffix(file.path) == ".svg":
        files = [File("image.svg", file.content)]
        page = File("svg.html", _SVG_PAGE + _LIKE_A_SCREEN)
    places = (f"--user-data-dir={folder}/profile", f"--print-to-pdf={folder}/made.pdf")
    return [*files, page], [*_BROWSER_FLAGS, *places, (folder / page.path).as_uri()]
