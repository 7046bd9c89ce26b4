import os
import sys
from pathlib import Path

import pytest

from qtquant.errors import FileError
from qtquant.files import check_destination, write_atomically


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/null")
def test_a_device_is_a_destination_though_its_folder_is_read_only(tmp_path, monkeypatch):
    # No folder is read-only to root, who may be running the tests.
    monkeypatch.setattr(os, "access", lambda *_: False)
    check_destination(Path(os.devnull))
    with pytest.raises(FileError, match="is read-only"):
        check_destination(tmp_path / "out.tflite")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count a name's characters, and not its bytes")
def test_a_name_that_the_system_refuses_is_a_file_error(tmp_path):
    with pytest.raises(FileError, match="cannot be written: File name too long"):
        write_atomically(tmp_path / ("é" * 200), b"")
