"""With the options that ctest gives the sanitizers, each kind of mistake fails the run."""

import os
import subprocess
from pathlib import Path

import pytest
from driver import ROOT, TENSORC

PLANTED = Path(TENSORC).parent / "tests" / "planted" / "planted"


def outcome(folder, mistake):
    """The program's status, then the status and the output of the search for reports."""
    names = ["ASAN_OPTIONS", "UBSAN_OPTIONS"]
    elsewhere = {name: f"{os.environ[name]}:log_path='{folder}/report'" for name in names}
    with (folder / "messages").open("w") as messages:  # where GCC's UBSan always reports
        status = subprocess.call([PLANTED, mistake], env=os.environ | elsewhere, stderr=messages)
    search = ["sh", ROOT / "tests" / "no_reports.sh", folder]
    done = subprocess.run(search, capture_output=True, text=True, check=False)
    return status, done.returncode, done.stdout


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("overrun", "heap-buffer-overflow"),
        ("overflow", "signed integer overflow"),
        ("leak", "detected memory leaks"),
    ],
)
def test_a_mistake_is_reported(tmp_path, mistake, words):
    status, verdict, printed = outcome(tmp_path, mistake)
    assert (status, verdict) == (86, 1) and words in printed


def test_a_sound_program_is_not(tmp_path):
    assert outcome(tmp_path, "none") == (0, 0, "")
