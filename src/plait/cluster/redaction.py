"""Takes the address of a source's server out of a message that is bound for a client."""

import re

from plait.sources.config import Address

_OPTIONS = ("host", "hostaddr", "port", "unix-socket")
_FOUND = (
    r"\d{1,3}(?:\.\d{1,3}){3}",
    r"[0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7}",
    r"[a-z][\w.-]*(?=:\d)",
    r"""(?<=host ['"])[^'"]+""",
)
"""What a driver may have found for itself: in DNS, in the environment, or among the members of a replica set."""


def without_address(message: str, address: Address) -> str:
    words = [word for host in address.hosts for word in host]
    words += [word for option in _OPTIONS for word in address.options.get(option, "").split(",")]
    known = map(re.escape, sorted(filter(None, words), key=len, reverse=True))
    place = rf'(?<![\w.])(?<!ource ")(?:{"|".join([*known, *_FOUND])})(?::\d+)?(?!\w)'
    # Where it stands by itself, the sentence reads better without it.
    message = re.sub(rf" at {place}(?:, {place})*(?=: )|(?<=: ){place}: ", "", message)
    return re.sub(place, "***", message)
