import pytest

from qtquant.wording import number_text


@pytest.mark.parametrize(("value", "text"), [(999.4, "999"), (999.7, "1,000"), (-999.7, "−1,000"), (0.01234, "0.0123")])
def test_a_number_has_three_digits_or_is_whole(value, text):
    assert number_text(value) == text
