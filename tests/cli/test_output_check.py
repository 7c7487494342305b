"""A reproducer's check.py objects where the verdict does."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from harness.core.bundle import Bundle, Facts
from harness.core.expected import Expected
from harness.pipeline.judging import judge_bundle
from harness.repro.checking import with_output_check


def test_a_region_whose_elements_are_wrong_only_together(numerics):
    here, rng = Path.cwd(), np.random.default_rng(0)
    reference = rng.uniform(1.1, 1.9, (64, 1024))
    right, wrong = reference.astype("f2"), reference.astype("f2")
    wrong[5] += np.float16(6 * 2**-10)
    Bundle.write(here, "", [], [Expected("output 0", reference, right)], Facts(), None)
    bundle = Bundle.open(here)
    (message,) = judge_bundle(bundle, [wrong]).messages
    assert message.startswith("RMS error at index 5 of axis 0")
    assert with_output_check([], bundle, [wrong], here)[-1] == ["python3", "check.py"]
    for output, status in ((right, 0), (np.nextafter(right, 2), 0), (wrong, 1)):
        np.save("output_0.npy", output)
        with pytest.raises(SystemExit, match=str(status)):
            runpy.run_path("check.py")
