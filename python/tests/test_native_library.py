"""Checks that the extension can share a process with other native libraries."""

import shutil
import subprocess
import sys

import pytest
from surmisedb import _native


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("readelf"), reason="needs readelf on Linux")
def test_extension_uses_no_static_thread_local_storage() -> None:
    section = subprocess.run(["readelf", "--dynamic", _native.__file__], capture_output=True, text=True).stdout
    assert "NEEDED" in section and "STATIC_TLS" not in section
