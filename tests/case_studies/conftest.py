import pickle
from types import SimpleNamespace

import nbformat
import pytest

from case_studies import run
from case_studies.settings import REDUCED_VARIABLE


@pytest.fixture
def variables(tmp_path):
    """Return a function that runs a notebook and brings back the named variables."""

    def of(notebook_name, names):
        notebook, path = run.read(notebook_name), tmp_path / "variables.pickle"
        wanted = f"{{name: globals()[name] for name in {names.split()}}}"
        export = f"import pickle\nwith open({str(path)!r}, 'wb') as f: pickle.dump({wanted}, f)"
        notebook.cells.append(nbformat.v4.new_code_cell(export))
        run.execute(notebook, **{REDUCED_VARIABLE: "1", "CASE_STUDIES_PAPER_DATA": ""})
        return SimpleNamespace(**pickle.loads(path.read_bytes()))

    return of
