"""Takes synchronization out of saved PTX, to see that the simulator notices."""

import re
import subprocess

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
