import pytest

from plait.cluster.redaction import without_address
from plait.sources.config import SourceConfig


@pytest.mark.parametrize(
    ("url", "message", "expected"),
    [
        ("mysql://db1:3306/s", 'source "db1" at db1:3306: Refused.', 'source "db1": Refused.'),
        ("postgresql://a:1,b:2/s", 'source "s" at a:1, b:2: Refused.', 'source "s": Refused.'),
        ("postgresql:///s?host=db1&port=6543", "no route to db1, port 6543", "no route to ***, port ***"),
        ("postgresql:///s", "failed to resolve host 'db1'", "failed to resolve host '***'"),
        ("postgresql://db1/s", 'server at "db1" (10.0.0.7) or (fe80::1)', 'server at "***" (***) or (***)'),
        ("mongodb://db1/s", "was lost: member-2.lan:27017: timed out", "was lost: timed out"),
        ("postgresql://db1/s", "It timed out after 10 seconds.", "It timed out after 10 seconds."),
    ],
)
def test_only_the_address_is_taken_out(url, message, expected):
    assert without_address(message, SourceConfig("s", url).address()) == expected
