from bench import integration


def test_each_schema_gets_one_subquery():
    *_, line = integration.lines([3])
    schemas, *seconds, fetches = line.split()
    assert (schemas, len(seconds), fetches) == ("3", 4, "3")
