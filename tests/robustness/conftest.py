import sys

from driver import ROOT

sys.path += [str(ROOT / "bench"), str(ROOT / "tests" / "ship")]
