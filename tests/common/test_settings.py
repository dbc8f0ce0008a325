import pytest

from fedslice.common.errors import UserError
from fedslice.common.settings import parse_assignments, read_yaml


@pytest.mark.parametrize(
    ("text", "value"),
    [("050", 50), ("09", 9), ("1e-3", 0.001), ("1:30", "1:30"), ("2024-13-45", "2024-13-45")],
)
def test_a_value_means_what_it_says_in_a_file_and_in_an_option(tmp_path, text, value):
    (tmp_path / "settings.yaml").write_text(f"key: {text}")
    assert read_yaml(tmp_path / "settings.yaml") == {"key": value}
    assert parse_assignments([f"key={text}"]) == {"key": value}


@pytest.mark.parametrize("text", ["!!int many", "!!bool maybe", "{a: 1, a: 2}", "[" * 5000])
def test_a_value_that_cannot_be_read_is_the_users_mistake(text):
    with pytest.raises(UserError, match="cannot read the value"):
        parse_assignments([f"key={text}"])
