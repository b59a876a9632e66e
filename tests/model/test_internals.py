"""What is assumed of PyMC and PyTensor holds, and is assumed in one place."""

import re
from pathlib import Path

from pytensor.graph import Op as PyTensorOp

import modelcheck
from modelcheck.model import internals


def descendants(kind):
    return {kind}.union(*map(descendants, kind.__subclasses__()))


def test_every_operation_name_is_one_of_pytensors():
    assert set(internals.Op) <= {kind.__name__ for kind in descendants(PyTensorOp)}


def test_no_other_file_imports_from_inside_pymc():
    files = Path(modelcheck.__file__).parent.rglob("*.py")
    inside = [file.name for file in files if re.search(r"(from|import) pymc\.", file.read_text())]
    assert inside == ["internals.py"]
