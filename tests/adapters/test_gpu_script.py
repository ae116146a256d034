"""`scripts/gpu.sh` runs the parts that are named. A stand-in for Python notes each command."""

import os
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs bash")

SCRIPT = Path(__file__).parents[2] / "scripts" / "gpu.sh"


@pytest.fixture
def run(tmp_path):
    python = tmp_path / "python"
    python.write_text('#!/bin/sh\necho "python $*"\ncase "$*" in *bfloat16*) exit 1 ;; esac\n')
    python.chmod(0o755)
    changes = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "ICLBOUNDS_TEST_DEVICE": "cpu"}

    def script(*arguments):
        done = subprocess.run(
            [SCRIPT, *arguments], env=os.environ | changes, capture_output=True, text=True
        )
        commands = [line for line in done.stdout.splitlines() if line.startswith("python")]
        return done.returncode, commands, done.stderr

    return script


def test_a_part_runs_alone_with_its_options(run):
    command = "python -m benchmarks.gpu --part noise --device cpu --layers 2"
    assert run("noise", "--layers", "2") == (0, [command], "")


def test_all_parts_run_after_one_fails(run):
    status, commands, errors = run()
    assert (status, len(set(commands)), errors) == (1, 8, "gpu.sh: failed: zoo-bfloat16\n")


@pytest.mark.parametrize("name", ["zoo", "--depth", "speed study", ""])
def test_an_unknown_name_is_refused_before_anything_runs(run, name):
    status, commands, errors = run("agreement", name)
    assert (status, commands) == (2, [])
    assert f"no part or option '{name}'" in errors
    assert "zoo-float32" in errors
