"""The smoke suite in f16, through the pytest plugin and the real tools, against its baseline."""

import pytest

from harness.backends.registry import DEFAULT_BACKENDS
from harness.frontend.catalogue import in_catalogue
from harness.system.files import shipped
from tests.emulator.tools import required_emulator


@pytest.mark.checks_flags
@pytest.mark.parametrize("backend", DEFAULT_BACKENDS)
def test_every_cell_executes_or_fails_as_recorded(inner_pytest, vulkan_device, backend):
    required_emulator()
    cells = [f"--numerics-backend={backend}", "--numerics-variant=f16", "--numerics-out=out"]
    run = inner_pytest(shipped("cases"), "-m", "smoke", "-p", "no:cacheprovider", *cells)
    outcomes = run.parseoutcomes()
    assert run.ret == 0
    assert outcomes["passed"] + outcomes.get("xfailed", 0) == len(in_catalogue("smoke"))
