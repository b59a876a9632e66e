"""Rerun the case studies, and store each notebook with its outputs.

python -m case_studies.run                    # all of them
python -m case_studies.run 1_newcomb 3_digits
"""

import argparse
import os
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from case_studies.settings import REDUCED, REDUCED_VARIABLE

FOLDER = Path(__file__).parent
NAMES = sorted(path.stem for path in FOLDER.glob("*.ipynb"))


def read(name: str) -> nbformat.NotebookNode:
    """Return a notebook as it is stored."""
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


def execute(notebook: nbformat.NotebookNode, **variables: str) -> None:
    """Run every cell in a fresh kernel, with these further environment variables."""
    NotebookClient(
        notebook,
        record_timing=False,
        coalesce_streams=True,
        store_widget_state=False,
        resources={"metadata": {"path": FOLDER}},
    ).execute(env=os.environ | variables)
    # A progress bar leaves a blank output, and only where the work happened to be slow.
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [out for out in cell.outputs if out.get("data") != {"text/plain": ""}]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", choices=NAMES, metavar="name", help=", ".join(NAMES))
    for name in parser.parse_args().names or NAMES:
        start, notebook = time.perf_counter(), read(name)
        execute(notebook)
        # The prose describes the full size, so reduced outputs must not replace the stored ones.
        if not REDUCED:
            nbformat.write(notebook, FOLDER / f"{name}.ipynb")
        outcome = f"not stored, since {REDUCED_VARIABLE}=1" if REDUCED else "stored"
        print(f"{name}: {time.perf_counter() - start:.0f} s, {outcome}", flush=True)


if __name__ == "__main__":
    main()
