import pytest

from edgeguard.readers import read_table
from edgeguard_runtime.sources.table import read_csv


@pytest.fixture(params=[read_csv, read_table])
def reader(request):
    return request.param


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
