"""--help, the man page and the completions."""

import re
import shlex
import shutil
import subprocess

import pytest


def commands(folder):
    names = re.findall(r"^  (\w+)  ", folder.tensorc("--help").stdout, re.M)
    assert len(names) >= 10
    return {name: folder.tensorc(name, "--help").stdout for name in names}


def output(folder, *command):
    if not shutil.which(command[0]):
        pytest.skip(f"there is no {command[0]}")
    done = subprocess.run(command, cwd=folder.path, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_each_command_has_examples_that_parse(folder):
    for name, text in commands(folder).items():
        examples = text.split("Examples:\n")[1].splitlines()
        assert examples
        for example in examples:
            assert folder.tensorc(*shlex.split(example)[1:], "--help").stdout == text, name


def test_the_man_page_says_what_help_does(folder):
    folder.tensorc("generate", "man", "-o", "tensorc.1")
    page = output(folder, "groff", "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=200n", "tensorc.1")
    words = " ".join(page.split())
    for text in commands(folder).values():
        for line in re.findall(r"^  (?!--help)(.*)", text, re.M):
            assert " ".join(line.split()) in words


def complete_in_bash(folder, line):
    words = re.findall(r"=|[^ =]+", line) + [""] * line.endswith(" ")
    script = (
        f"source ./script; COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}\n"
        f"COMP_LINE='{line}'; COMP_POINT={len(line)}; _tensorc; echo \"${{COMPREPLY[@]}}\""
    )
    return output(folder, "bash", "-c", script).split()


def complete_in_fish(folder, line):
    lines = output(folder, "fish", "--no-config", "-c", f"source ./script; complete -C '{line}'")
    return [line.split("\t")[0] for line in lines.splitlines()]


# zsh completes only in a terminal. There, each match is put on the line and the line is printed.
ZSH_SETUP = """\
PS1=; autoload compinit; compinit -Du; source ./script
all() { _main_complete; compstate[insert]=all; }; zle -C all complete-word all; bindkey '^I' all
tensorc() { print -r -- "$@" > matches; exit; }
"""
ZSH_DRIVER = (
    'zmodload zsh/zpty; zpty z zsh -fi; zpty -w z "source ./setup"; zpty -w z "$1"; zpty -r z'
)


def complete_in_zsh(folder, line):
    (folder / "setup").write_text(ZSH_SETUP)
    output(folder, "zsh", "-fc", ZSH_DRIVER + "; true", "-", f"{line}\t")
    return (folder / "matches").read_text().split()[line.count(" ") - 1 :]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("tensorc b", "bench build"),
        ("tensorc build --emit m", "manifest mlir"),
        ("tensorc check --format s", "sarif"),
        ("tensorc run --target sm_10", "sm_100a sm_100f sm_103a"),
        ("tensorc run --ver", "--verify"),
        ("tensorc check lin", "linear.tsr"),
        ("tensorc generate z", "zsh"),
    ],
)
def test_completions(folder, shell, line, expected):
    folder.tensorc("generate", shell, "-o", "script")
    assert sorted(globals()[f"complete_in_{shell}"](folder, line)) == expected.split()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("tensorc build --target=sm_80,sm_9", "sm_80,sm_90a"),
        ("tensorc linear.tsr --emit=h", "header"),
        ("tensorc run --in x=sca", "scale.tsr"),
    ],
)
def test_bash_completes_inside_a_word(folder, line, expected):
    folder.tensorc("generate", "bash", "-o", "script")
    assert complete_in_bash(folder, line) == [expected]
