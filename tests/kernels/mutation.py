"""Takes synchronization out of saved PTX, and tells what surrounds it on every path."""

import re
import subprocess
from collections import defaultdict

from driver import TENSORC

SYNCHRONIZATION = re.compile(
    r"(?<![\w.])(wgmma\.(?:fence|commit_group|wait_group)|fence\.proxy|bar\.warp|bar\.sync"
    r"|barrier\.cluster\.\w+|mbarrier\.(?:arrive\.expect_tx|arrive|try_wait)"
    r"|cp\.async\.(?:commit_group|bulk\.commit_group|bulk\.wait_group|wait_group|mbarrier)"
    r"|tcgen05\.(?:fence::\w+|wait::\w+|commit|dealloc))[^;]*;"
)


def without(ptx, sites):
    for site in reversed(sites):
        # A wait becomes a try that succeeds at once.
        tried = re.match(r"mbarrier\.try_wait\S*\s+([^,]+),", site[0])
        stand_in = f"setp.eq.u32 {tried[1]}, 0, 0;" if tried else ""
        ptx = ptx[: site.start()] + stand_in + ptx[site.end() :]
    return ptx


def is_caught(cases, ptx):
    """Whether the simulator, which must still load the PTX, reports a fault in running a case."""
    for case in cases:
        (case / "kernel.ptx").write_text(ptx)
        command = [TENSORC, "sim", case / "case.json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        report = done.stdout + done.stderr
        if done.returncode != 0 or "warning" in report:
            assert re.search(r"block \(|deadlock|warning", report), report
            return True
    return False


# Arithmetic is left out, and so are the local labels of a wait, which thus counts as one step.
STEP = re.compile(
    r"(?P<label>\$L\w+):|(?P<guard>@!?%?\w+\s+)?(?<![\w.%$])"
    r"(?P<text>\.entry|bra(?:\.uni)?\s+(?P<target>\$L\w+)|ret(?=;)"
    r"|(?:bar|barrier|mbarrier|fence|cp|wgmma|tcgen05|ldmatrix|stmatrix)\.[^;]*"
    r"|(?:ld|st|atom|red)[\w.]*\.(?:shared|global)[^;]*)"
)


class Flow:
    """The control flow between a module's barriers, fences and accesses to memory."""

    def __init__(self, ptx: str):
        steps = list(STEP.finditer(ptx))
        labels = {step["label"]: step.start() for step in steps if step["label"]}
        places = [step.start("label" if step["label"] else "text") for step in steps]
        self.texts: dict[int, str] = {}
        self.guarded: set[int] = set()
        self.later: dict[int, list[int]] = defaultdict(list)
        self.earlier: dict[int, list[int]] = defaultdict(list)
        for step, place, following in zip(steps, places, [*places[1:], None], strict=True):
            if step["guard"]:
                self.guarded.add(place)
            if step["target"]:
                self.connect(place, labels[step["target"]])
            elif step["text"]:
                self.texts[place] = step["text"]
            leaves = (step["target"] or step["text"] == "ret") and not step["guard"]
            if following is not None and not leaves:
                self.connect(place, following)

    def connect(self, source: int, destination: int) -> None:
        self.later[source].append(destination)
        self.earlier[destination].append(source)

    def matches(self, place: int, pattern: str) -> bool:
        return place in self.texts and bool(re.match(pattern, self.texts[place]))

    def walk(self, start: int, edges: dict[int, list[int]], goal: str = "$") -> set[int]:
        """What the paths from `start` pass before they meet `goal`. A guarded one may not run."""
        passed: set[int] = set()
        pending = list(edges[start])
        while pending:
            place = pending.pop()
            if place not in passed and (place in self.guarded or not self.matches(place, goal)):
                passed.add(place)
                pending += edges[place]
        return passed

    def always_meets(
        self, start: int, edges: dict[int, list[int]], goal: str, avoiding: str
    ) -> bool:
        """Whether each path meets `goal` before `avoiding`, and before an end of the kernel."""
        passed = self.walk(start, edges, goal)
        return not any(self.matches(place, rf"\.entry|ret|{avoiding}") for place in passed)
