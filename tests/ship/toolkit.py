"""The C compilers and NVIDIA's files, for the tests that have them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from driver import STAND_IN

CUDA_HEADER = Path(os.environ.get("CUDA_HEADER", "/usr/local/cuda/include/cuda.h"))
PTXAS = shutil.which("ptxas", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
TARGETS = ["sm_80", "sm_86", "sm_89", "sm_90a", "sm_100f", "sm_100a", "sm_103a"]
TARGETS += ["sm_120f", "sm_120a", "sm_121a"]

needs_cuda_h = pytest.mark.skipif(not CUDA_HEADER.exists(), reason="there is no cuda.h")
needs_ptxas = pytest.mark.skipif(not PTXAS, reason="there is no ptxas")

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Wconversion", "-Wshadow", "-Wcast-qual", "-Werror"]
LANGUAGES = {"c": ["-std=c99"], "c++": ["-x", "c++", "-std=c++11"]}
# For code that runs, where undefined behaviour always stops a test. A sanitized stand-in needs the
# runtime of the compiler that built it.
CHECKING_CC = os.environ.get(
    "SANITIZER_CC", "cc -fsanitize=undefined -fsanitize-undefined-trap-on-error"
)


def call(folder, *command, status=0, **environment):
    done = subprocess.run(
        list(map(str, command)),
        cwd=folder.path,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def compile_c(folder, *arguments, compiler="cc", language="c", status=0):
    options = [*LANGUAGES[language], *STRICT, "-I.", "-isystem", CUDA_HEADER.parent]
    return call(folder, *compiler.split(), *options, *arguments, status=status)


def build_program(folder, source, *options, language="c"):
    libraries = [f"-L{STAND_IN}", "-lcuda", "-lm", *["-lstdc++"] * (language == "c++")]
    arguments = [*options, source, *libraries, "-o", "program"]
    compile_c(folder, *arguments, compiler=CHECKING_CC, language=language)


def run_program(folder, *arguments, devices="sm_90a", status=0):
    environment = {"LD_LIBRARY_PATH": str(STAND_IN), "TENSORC_DEVICES": devices}
    return call(folder, "./program", *arguments, status=status, **environment)
