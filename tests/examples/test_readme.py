"""The README's code is the code that works, and its demo can fail."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest
from driver import PRELOAD, ROOT, TENSORC, Folder

README = (ROOT / "README.md").read_text()


def blocks(language, page=README):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


@pytest.fixture
def examples(tmp_path):
    return shutil.copytree(ROOT / "examples", tmp_path / "examples")


@pytest.mark.parametrize(
    ("page", "name"),
    [
        ("README.md", "build/tensorc"),
        ("docs/targets.md", "tensorc"),
        ("docs/standard.md", "tensorc"),
        ("docs/models.md", "tensorc"),
    ],
)
def test_commands_run(examples, page, name):
    lines = "".join(blocks("sh", (ROOT / page).read_text())).replace("\\\n", "").splitlines()
    commands = [shlex.split(line, comments=True) for line in lines if "tensorc" in line]
    assert commands
    for program, *arguments in commands:
        assert program == name
        Folder(examples.parent).tensorc(*arguments)


def test_the_kernel_is_the_example():
    _header, kernel = (ROOT / "examples" / "linear.tsr").read_text().split("\n\n", 1)
    assert blocks("tsr")[0] == kernel


def test_the_format_serves_that_kernel(tmp_path):
    kernel, format = blocks("tsr")
    (tmp_path / "k.tsr").write_text(format + re.sub("w: .*", "w: Tensor<Fives, [N, K]>,", kernel))
    report = Folder(tmp_path).tensorc("run", "k.tsr", "--random", "--verify", "--stats").stdout
    assert re.search(r"tensor instructions: [1-9]", report)


def test_the_links_are_the_pages():
    pages = {f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")}
    assert set(re.findall(r"\]\((docs/[^)#]+\.md)", README)) == pages


def test_every_link_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")]
    for page in pages:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            linked = page.parent / path if path else page
            assert linked.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                anchors = {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
                assert anchor in anchors, f"{page.name} links to {path}#{anchor}"


@pytest.mark.parametrize(
    ("file", "complaint"),
    [
        ("ct_nvfp4.safetensors", "tensorc exited with 1"),
        ("ct_nvfp4.expected.safetensors", "1 of 24,576 weights differ"),
    ],
)
def test_the_demo_notices_one_wrong_weight(examples, file, complaint):
    path = examples / "data" / file
    data = bytearray(path.read_bytes())
    data[-1] ^= 0x44
    path.write_bytes(data)
    command = [sys.executable, examples / "demo.py", TENSORC]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert complaint in done.stderr


@pytest.mark.parametrize(
    ("device", "ran"),
    [("sm_90a", ["on the GPU"]), ("sm_80", ["in the simulator", "on the GPU, compiled for it"])],
)
def test_the_demo_takes_a_gpu(only_the_stand_in, monkeypatch, device, ran):
    for name, value in {**PRELOAD, "TENSORC_DEVICES": device}.items():
        monkeypatch.setenv(name, value)
    command = [sys.executable, ROOT / "examples/demo.py", TENSORC]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.findall(r"== The layer (.*), with an NVFP4", report) == ran
