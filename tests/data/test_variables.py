import pytest

from tastemaker.errors import UserError
from tastemaker.variables import with_variables


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("mysql://shop:${X}@db/shop", "mysql://shop:a%2Fb%40@db/shop"),
        ("redis://db?password=${X}", "redis://db?password=a%2Fb%40"),
        ("${X}/day=${X}/me@home.csv", "a/b@/day=a/b@/me@home.csv"),
        ("s3://logs/day=${X}", "s3://logs/day=a/b@"),
    ],
)
def test_a_value_is_encoded_only_in_a_login_or_an_option(monkeypatch, given, expected):
    monkeypatch.setenv("X", "a/b@")
    assert with_variables(given) == expected


def test_an_unset_variable_is_named(monkeypatch):
    monkeypatch.delenv("X", raising=False)
    with pytest.raises(UserError, match=r"uses \$\{X\}"):
        with_variables("${X}")
