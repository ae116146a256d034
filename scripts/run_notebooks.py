"""Runs notebooks and saves their outputs: python scripts/run_notebooks.py NOTEBOOK..."""

import os
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

# Progress bars and download notices would be saved as outputs.
os.environ |= {
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_VERBOSITY": "error",
    "PYTHONWARNINGS": "ignore:IProgress not found",
}

for file in map(Path, sys.argv[1:]):
    notebook, start = nbformat.read(file, 4), time.perf_counter()
    client = NotebookClient(notebook, timeout=None, record_timing=False, coalesce_streams=True)
    client.execute(cwd=file.parent)
    nbformat.write(notebook, file)
    print(f"{file}: {(time.perf_counter() - start) / 60:.1f} minutes")
