import base64
import hashlib
import zipfile

import pytest

from harness.iree import releases

TOOL, CONTENT = "iree/_runtime_libs/iree-run-module", b"the whole tool"


def write_wheel(directory, name, files):
    about = f"{name}-9.9.0.dist-info"
    files = files | {
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 9.9.0\n".encode(),
        f"{about}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = ""
    with zipfile.ZipFile(directory / f"{name}-9.9.0-py3-none-any.whl", "w") as wheel:
        for path, data in files.items():
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            record += f"{path},sha256={digest},{len(data)}\n"
            wheel.writestr(path, data)
        wheel.writestr(f"{about}/RECORD", f"{record}{about}/RECORD,,\n")


@pytest.mark.parametrize("damage", [CONTENT[:-1], CONTENT.upper(), None])
def test_a_damaged_release_is_fetched_again(tmp_path, monkeypatch, capsys, damage):
    write_wheel(tmp_path, "iree_base_compiler", {})
    write_wheel(tmp_path, "iree_base_runtime", {TOOL: CONTENT})
    monkeypatch.setenv("NUMERICS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    tool = releases.fetch("9.9") / TOOL
    tool.touch()
    releases.fetch("9.9")
    assert capsys.readouterr().err.count("Fetching") == 1

    tool.write_bytes(damage) if damage else tool.unlink()
    assert (releases.fetch("9.9") / TOOL).read_bytes() == CONTENT
