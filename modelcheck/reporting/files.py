"""Write a file whole, or not at all."""

import re
import shutil
import tempfile
from pathlib import Path

_HTML_SUFFIXES = (".html", ".htm", ".xhtml")
_HTML_START = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype\s+html|html)[\s>]", re.IGNORECASE)


def require_writable(path: Path) -> None:
    """Refuse a path that cannot become a report, or whose file must not be lost."""
    if path.is_dir():
        raise ValueError(f"{str(path)!r} is a folder. Name a file, such as report.html.")
    if not path.parent.is_dir():
        raise ValueError(
            f"There is no folder {str(path.parent)!r} for the report. Create it first."
        )
    if path.exists() and not path.is_file():
        raise ValueError(f"{str(path)!r} is not a regular file. Name one, such as report.html.")
    if path.exists() and not _is_html(path.resolve()):
        raise ValueError(
            f"{str(path)!r} exists and is not an HTML file, so a report will not overwrite it. "
            "Name another file, such as report.html."
        )


def _is_html(path: Path) -> bool:
    """Say whether a file starts as a page does, or is text that is named as one."""
    with path.open("rb") as file:
        start = file.read(4096)
    if path.suffix.lower() in _HTML_SUFFIXES:
        return b"\0" not in start
    # An empty file without a suffix is what `tempfile` hands out to be filled.
    return bool(_HTML_START.match(start)) or not (start or path.suffix)


def write_whole(path: Path, text: str) -> None:
    """Put ``text`` in ``path``. If that fails, an existing file stays as it was."""
    require_writable(path)
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".modelcheck-") as folder:
        draft = Path(folder, path.name)
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
