import pytest

from edgeguard_runtime.sources.labels import is_normal


@pytest.mark.parametrize(
    "label", ["BENIGN", "benign", " Normal ", "normal.", "0", "0.0", "False", "Normal Traffic"]
)
def test_normal(label):
    assert is_normal(label)


@pytest.mark.parametrize("label", ["DrDoS_LDAP", "1", "abnormal", ""])
def test_anything_else_is_not_normal(label):
    assert not is_normal(label)
