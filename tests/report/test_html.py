"""The page's pictures, read back from its markup, against the plan and outside formulas."""

import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from driver import ROOT, small, tiled
from driver import TILED_GEMM as GEMM

EXAMPLES = sorted((ROOT / "examples").rglob("*.tsr"))
TARGETS = ["sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_120a"]
LINEAR = tiled("linear")


def page(folder, *arguments):
    return ElementTree.fromstring(folder.tensorc("explain", *arguments, "--format", "html").stdout)


def having(node, name):
    return [each for each in node.iter() if name in each.get("class", "").split()]


def text(node):
    return "".join(node.itertext())


def card(node, name):
    (found,) = (each for each in having(node, "card") if name in each.get("class").split())
    return found


def boxes(launch, kind):
    """(name, start, size, rectangle) for each box of a map."""
    found = []
    for rectangle in having(card(launch, kind), "box"):
        name, size, start = re.fullmatch(r"(.*): (\S+) \w+ from (\S+)", text(rectangle)).groups()
        found.append((name, int(start.replace(",", "")), int(size.replace(",", "")), rectangle))
    return found


def lanes_of(launch):
    """{name: [(title, left, right)]}, for the lanes of the timeline."""
    lanes = {}
    for lane in filter(len, having(card(launch, "timeline"), "lane")):
        bars = [(bar, float(bar.get("x"))) for bar in lane.iter("rect")]
        lanes[lane[-1].text] = [
            (text(bar).split(":")[0], x, x + float(bar.get("width"))) for bar, x in bars
        ]
    return lanes


def span_of(bars, title):
    """From the first bar whose title starts and ends so, to the last."""
    start, _, end = title.partition("*")
    found = [bar for bar in bars if bar[0].startswith(start) and bar[0].endswith(end)]
    return found[0][1], found[-1][2]


def check_shared_map(launch, plan):
    drawn = boxes(launch, "shared")
    for buffer in plan["buffers"]:
        assert (buffer["name"], buffer["offset"], buffer["bytes"]) in [box[:3] for box in drawn]
    buffers = [box for box in drawn if box[0] not in ("mbarriers", "kept rows")]
    assert ("kept rows" in [box[0] for box in drawn]) == ("kept_rows" in plan)
    assert len(buffers) == sum(buffer["stages"] for buffer in plan["buffers"])
    row_ends = {}
    for _, start, size, rectangle in sorted(drawn, key=lambda box: box[1]):
        assert row_ends.get(rectangle.get("y"), 0) <= start <= plan["shared_bytes"] - size
        row_ends[rectangle.get("y")] = start + size
        assert float(rectangle.get("x")) == pytest.approx(
            1100 * start / plan["shared_bytes"], abs=2
        )


@pytest.mark.parametrize("target", TARGETS)
def test_each_example_on_every_other_target(folder, target):
    for file in EXAMPLES[TARGETS.index(target) % 2 :: 2]:
        flags = [file, "--target", target]
        document = json.loads(folder.tensorc("explain", *flags, "--format", "json").stdout)
        plans = [launch for kernel in document["kernels"] for launch in kernel["launches"]]
        root = page(folder, *flags)
        for launch, plan in zip(root.iter("article"), plans, strict=True):
            check_shared_map(launch, plan)
            assert len(having(launch, "journey")) == 2 * len(plan["products"])
            if plan["products"] and plan["loops"]:  # no role was left waiting
                assert "products in flight" in lanes_of(launch)
            assert having(card(launch, "occupancy"), "binding")
            assert not plan["products"] or "not a measurement" in text(card(launch, "model"))
            assert not re.search(r"\b(nan|inf|null)\b", ElementTree.tostring(launch, "unicode"))
        for node in root.iter():
            assert node.tag != "script" and "src" not in node.attrib
            assert node.get("href", "#").startswith("#")


@pytest.mark.parametrize(
    ("clauses", "target", "packed", "decoding_step"),
    [
        ("until: load", "sm_80", ["global memory"], 0),
        ("until: read", "sm_80", ["global memory", "shared memory"], 1),
        (
            "until: mma",
            "sm_89",
            ["global memory", "shared memory", "registers", "instruction"],
            None,
        ),
    ],
)
def test_an_operand_is_packed_until_its_boundary(folder, clauses, target, packed, decoding_step):
    (folder / "k.tsr").write_text(
        f"type Q<R> = Tensor<f8e4m3, [R, 256]> with ({clauses});\n"
        "kernel k<M, N>(x: Q<M>, w: Q<N>, y: mut Tensor<f32, [M, N]>) { y = x @ w.T; }"
    )
    journeys = having(page(folder, "k.tsr", "--target", target), "journey")
    assert len(journeys) == 2
    for journey in journeys:
        assert [station[0].text for station in having(journey, "packed")] == packed
        decodes = ["decodes to" in text(step) for step in having(journey, "step")]
        assert decodes == [step == decoding_step for step in range(3)]


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_100a"])
def test_a_stage_is_loaded_between_its_two_uses(folder, target):
    lanes = lanes_of(page(folder, GEMM, "--target", target, "-DSTAGES=2"))
    products = [span_of(lanes["products in flight"], f"a @ b*[k{n}]") for n in ("", "+2")]
    start, end = span_of(lanes["loads in flight"], "a, b*[k+2]")
    first_end = products[0][1] if target != "sm_80" else products[0][0]  # whose last run late
    assert first_end - 1 <= start < end <= products[1][0] + 1
    assert any(name.startswith("producer") for name in lanes) == (target != "sm_80")


def test_arithmetic_hides_behind_another_warpgroup_s_product(folder):
    flags = [*tiled("grouped_attention", "grid.i=256 grid.j=128"), "--target", "sm_100a"]
    lanes = lanes_of(page(folder, *flags))
    assert {"acquire k", "acquire v"} <= {bar[0] for bar in lanes["producer, 1 warp"]}
    start, end = span_of(lanes["consumer, group 0"], "max*[j+1]")
    assert any(start < left and right < end for _, left, right in lanes["products in flight"])
    assert start < span_of(lanes["consumer, group 1"], "max*[j+1]")[0] < end


def holders(figure):
    """{(row, column): lane}, for the elements that the picture shows."""
    found = {}
    for title in figure.find("svg").iter("title"):
        lane, *sides = re.fullmatch(r"lane (\d+): \w+ (\S+) \w+ (\S+)", title.text).groups()
        rows, columns = ([int(end) for end in side.split("–")] for side in sides)
        for row in range(rows[0], rows[-1] + 1):
            found |= {(row, column): int(lane) for column in range(columns[0], columns[-1] + 1)}
    return found


def test_lanes_are_those_of_the_instruction_set(folder):
    """For m16n8k16, four lanes share a row, and each has two neighbours of every eight."""
    source = GEMM.read_text().replace("K]>,", "K]> with (leaf: mma(ldmatrix)),")
    (folder / "k.tsr").write_text(source)
    left, right, _ = card(page(folder, "k.tsr"), "lanes").iter("figure")
    for figure in (left, right):
        shown = holders(figure)
        assert len(shown) == 16 * 16
        assert all(lane == 4 * (row % 8) + k % 8 // 2 for (row, k), lane in shown.items())


def test_a_descriptor_has_no_lanes(folder):
    figures = card(page(folder, GEMM, "--target", "sm_90a"), "lanes").iter("figure")
    assert ["No lane holds it" in text(figure) for figure in figures] == [True, True, False]


def test_tensor_memory(folder):
    flags = [*tiled("w4a16"), "--target", "sm_100a"]
    document = json.loads(folder.tensorc("explain", *flags, "--format", "json").stdout)
    memory = document["kernels"][0]["launches"][0]["tensor_memory"]
    root = page(folder, *flags)
    assert sorted(box[:3] for box in boxes(root, "tensor")) == sorted(
        (part["name"], part["first"] + copy * part["columns"], part["columns"])
        for part in memory["parts"]
        for copy in range(part["copies"])
    )
    assert limits(root)["tensor memory"] == 512 // memory["columns"]
    _, weights = having(root, "journey")
    stations = [station[0].text for station in having(weights, "station")]
    assert stations[2:] == ["registers", "tensor memory", "instruction"]


def limits(root):
    return {row[0][0].text: int(row[1].text) for row in having(root, "limit")}


def test_occupancy(folder):
    # Four stages of 16 KiB, and 1 KiB reserved; 128 threads, with 128 sums each.
    root = page(folder, *small("gemm"))
    assert limits(root) == {"shared memory": 2, "registers": 4, "threads": 16, "block slots": 32}
    assert "2 blocks, which is 8 of 64 warps. The limit is shared memory." in text(root)
    root = page(folder, GEMM, "--target", "sm_89", "-DSTAGES=2", "-DBN=64", "-DBK=32", "-DWARPS=4")
    assert limits(root) == {"shared memory": 4, "registers": 8, "threads": 12, "block slots": 24}
    assert "unless a thread takes over 128 registers" in text(root)
    steps = [[cell.text for cell in row][1:] for row in having(root, "steps")[0]]
    assert steps == [["128", "168", "255"], ["4", "3", "2"]]


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
def test_ptxas_gives_the_registers(folder):
    folder.tensorc("build", *LINEAR, "-o", "k.ptx")
    command = ["ptxas", "-v", "-arch=sm_80", "-e", "linear_fast", "k.ptx"]
    log = subprocess.run(command, cwd=folder.path, capture_output=True, text=True, check=True)
    registers = int(re.search(r"Used (\d+) registers", log.stderr)[1])
    root = page(folder, *LINEAR, "--assemble")
    assert f"{registers} a thread, from ptxas" in text(root) and "at most" not in text(root)
    assert limits(root)["registers"] == 65536 // (256 * (-(-registers // 8) * 8))


def points(root):
    """{label: (operations for a byte, ceiling)}"""
    rows = list(card(root, "model").iter("tr"))[1:]
    return {row[0].text[2:]: (float(row[1].text), float(row[2].text)) for row in rows}


def test_the_roofline_of_a_quantized_matmul(folder):
    n = k = 4096
    shown = points(page(folder, *LINEAR))
    for m in (1, 16, 256, 4096):
        intensity = 2 * m * n * k / (2 * m * k + n * k * (1 / 2 + 1 / 16) + 2 * m * n)
        expected = (intensity, min(312, 2.039 * intensity))
        assert shown[f"M={m}"] == pytest.approx(expected, rel=0.01)
    block = 2 * 128 * 256 * k / (2 * 128 * k + 256 * k * (1 / 2 + 1 / 16) + 2 * 128 * 256)
    assert shown["no cache"][0] == pytest.approx(block, rel=0.01)


def test_a_causal_loop_counts_half(folder):
    s, d = 1024, 64
    shown = points(page(folder, *tiled("attention"), f"-DS={s}"))
    keys_for_a_query = (s + 128) / 2
    intensity = 4 * s * keys_for_a_query * d / (4 * s * d * 2)
    assert shown["perfect cache"][0] == pytest.approx(intensity, rel=0.01)


def test_the_roof_is_the_instructions(folder):
    fp8 = ROOT / "examples/block_fp8.tsr"
    assert points(page(folder, fp8, "--target", "sm_89"))["M=4096"][1] == 733
    assert points(page(folder, fp8, "--target", "sm_86"))["M=4096"][1] == 150


def test_what_the_model_cannot_know_is_said(folder):
    root = page(folder, ROOT / "examples/paged_attention.tsr")
    assert list(points(root)) == ["no cache"] and "taken to be 1024" in text(root)
    assert "no place on one" in text(page(folder, GEMM, "-DM=0"))


def test_the_users_text_stays_text(folder):
    name, comment = "<b a='&'>\"\udcff.tsr", "// </code><script>\x01 é"
    source = GEMM.read_text().replace(".T;", f".T; {comment}")
    (folder / name).write_text(source.replace("STAGES) {", f"STAGES) {{ {comment}"))
    root = page(folder, name)
    assert root.find("head/title").text.startswith(name.replace("\udcff", "\ufffd"))
    for figure in ("timeline", "paths"):
        assert comment.replace("\x01", "\ufffd") in text(card(root, figure).find("h4"))


def test_a_file_is_written_only_after_success(folder):
    (folder / "bad.tsr").write_text("const A = B;")
    assert "E2001" in folder.refuses("explain", "bad.tsr", "--format", "html", "-o", "k.html")
    assert not (folder / "k.html").exists()
    (folder / "empty.tsr").write_text("")
    assert folder.tensorc("explain", "empty.tsr", "--format", "html", "-o", "k.html").stdout == ""
    assert "has no kernel" in (folder / "k.html").read_text()


def test_the_manual(folder):
    manual = (ROOT / "docs/explain.md").read_text()
    (folder / "examples").symlink_to(ROOT / "examples")
    for command in re.search(r"```sh\n(.*?)```", manual, re.DOTALL)[1].splitlines():
        folder.tensorc(*command.split()[1:])
    rows = [row.split(" | ") for row in re.findall(r"^\| (sm_.*)", manual, re.MULTILINE)]
    assert {row[0] for row in rows} == {*TARGETS, "sm_103a", "sm_121a"}
    for target, gpu, bandwidth, _, _, _, half, *_ in rows:
        verdict = text(card(page(folder, GEMM, "--target", target), "model"))
        assert f"{gpu}: {bandwidth} TB/s, and {half} tera-ops/s" in verdict
