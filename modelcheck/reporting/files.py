"""Write a file whole, or not at all."""

import shutil
import tempfile
from pathlib import Path


def require_writable(path: Path) -> None:
    """Refuse a path that cannot become a file."""
    if path.is_dir():
        raise ValueError(f"{str(path)!r} is a folder. Name a file, such as report.html.")
    if not path.parent.is_dir():
        raise ValueError(
            f"There is no folder {str(path.parent)!r} for the report. Create it first."
        )
    if path.exists() and not path.is_file():
        raise ValueError(f"{str(path)!r} is not a regular file. Name one, such as report.html.")


def write_whole(path: Path, text: str) -> None:
    """Put ``text`` in ``path``. If that fails, an existing file stays as it was."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".modelcheck-") as folder:
        draft = Path(folder, path.name)
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
