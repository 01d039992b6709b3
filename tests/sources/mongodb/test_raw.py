"""The reader of BSON finds what the driver's decoder finds."""

import datetime
import random

import bson
import pytest

from plait.sources.mongodb import raw

SCALARS = [
    None, True, -7, 2**40, 1.5, "", "k\0é", b"\0\1", bson.ObjectId(b"0123456789ab"), bson.Decimal128("-1.50"),
    datetime.datetime(1969, 1, 1), bson.Regex("a.", "i"), bson.Timestamp(1, 2), bson.MinKey(), bson.MaxKey(),
    bson.Code("f()"), bson.Code("f()", {"n": 1}),
]  # fmt: skip
KEYS = ["a", "b", "ab", "", "a much longer key", "é"]


def random_value(chance, depth):
    kind = chance.random() if depth else 1
    if kind < 0.2:
        return [random_value(chance, depth - 1) for _ in range(chance.choice([0, 1, 3, 12]))]
    return random_document(chance, depth - 1) if kind < 0.4 else chance.choice(SCALARS)


def random_document(chance, depth):
    keys = KEYS[:3] if chance.random() < 0.5 else chance.sample(KEYS, chance.randrange(len(KEYS)))
    return {key: random_value(chance, depth) for key in keys}


def check(values, wanted):
    assert [values.decoded(row) for row in range(len(values))] == wanted
    if any(isinstance(each, dict) for each in wanted):
        fields = values.fields()
        assert {name.decode() for name in fields.names()} == {k for e in wanted if isinstance(e, dict) for k in e}
        for key in KEYS:
            check(fields[key.encode()], [each.get(key) if isinstance(each, dict) else None for each in wanted])
    if any(isinstance(each, list) for each in wanted):
        lists = [each if isinstance(each, list) else [each] * (each is not None) for each in wanted]
        offsets, items = values.items()
        assert list(offsets[1:] - offsets[:-1]) == [len(each) for each in lists]
        check(items, [item for each in lists for item in each])


@pytest.mark.parametrize("count", [1, 30, 400])
def test_random_documents(count):
    chance = random.Random(count)
    batch = b"".join(bson.encode(random_document(chance, 2)) for _ in range(count))
    documents = raw.documents(batch)
    check(documents, bson.decode_all(batch))


@pytest.mark.parametrize("count", [1, 100])
def test_of_a_repeated_key_the_first_counts(count):
    document = bson.encode({"a": 1, "b": 2}).replace(b"b\0", b"a\0")
    documents = raw.documents(document * count)
    assert documents.fields()[b"a"].numbers("<i4").tolist() == [1] * count
