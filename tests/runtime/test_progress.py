"""The progress bar in a real notebook kernel."""

import nbformat
from nbclient import NotebookClient

WORK = "blocks.run_blocks(lambda task, rng: task, [1, 2, 3], seed=0, progressbar=True);"


def test_a_notebook_gets_a_bar_only_for_slow_work_and_keeps_no_trace_of_it():
    sources = [
        f"from modelcheck.runtime import blocks, progress\nprogress.NOTEBOOK_DELAY = 1e9\n{WORK}",
        f"progress.NOTEBOOK_DELAY = 0\n{WORK}",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    quick, slow = NotebookClient(notebook).execute().cells
    assert quick.outputs == []
    assert [(output.output_type, output.data) for output in slow.outputs] == [
        ("display_data", {"text/plain": ""})
    ]
