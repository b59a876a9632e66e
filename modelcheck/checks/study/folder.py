"""The folder from which an interrupted study resumes: its description, and a file for each set."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

_DESCRIPTION = "study.json"
_DRAFT = ".draft-"


@dataclass(frozen=True)
class Record:
    """What became of one data set, whose ``data`` are observed, the model's or the generator's.

    ``failures`` holds a stage (``"simulation"``, ``"fit"`` or a check's name) and a reason.
    """

    data: str
    number: int
    pvalues: dict[str, float]
    failures: dict[str, str]
    divergences: int = 0


class Folder:
    """A study's folder. Each file is written whole or not at all."""

    def __init__(self, path: Any) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"folder must be a path, not {type(path).__name__}.")
        self._path = Path(path)
        self._name = f"folder={str(path)!r}"
        self.description: dict[str, Any] | None = None
        if self._path.exists() and not self._path.is_dir():
            raise ValueError(f"{self._name} is a file. Name a folder.")
        with suppress(FileNotFoundError, ValueError):
            found = json.loads((self._path / _DESCRIPTION).read_text(encoding="utf-8"))
            self.description = found if isinstance(found, dict) and "random_seed" in found else None
        if self.description is None and any(self._path.glob("[!.]*")):
            raise ValueError(f"{self._name} holds files, but no study. Name a new or empty folder.")

    def claim(self, description: dict[str, Any]) -> None:
        """Start the study here, or make sure that it is the one that was started."""
        if self.description is None:
            self._path.mkdir(parents=True, exist_ok=True)
            self._write(_DESCRIPTION, description)
        elif changed := [key for key, x in description.items() if self.description.get(key) != x]:
            raise ValueError(
                f"{self._name} holds a different study: its {', '.join(changed)} differ(s). "
                "Repeat the call that started it, or name a new folder."
            )

    def read(self, data: str, number: int) -> Record | None:
        """Return a finished data set's record. A damaged one is as good as none."""
        with suppress(FileNotFoundError, TypeError, ValueError):
            text = (self._path / f"{data}-{number}.json").read_text(encoding="utf-8")
            return Record(**json.loads(text))
        return None

    def save(self, record: Record) -> None:
        """Keep a finished data set's record."""
        self._write(f"{record.data}-{record.number}.json", asdict(record))

    def _write(self, name: str, content: dict[str, Any]) -> None:
        draft = self._path / f"{_DRAFT}{uuid4().hex}"
        draft.write_text(json.dumps(content), encoding="utf-8")
        draft.replace(self._path / name)
