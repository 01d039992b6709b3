"""`python -m hunt`: starts the servers, and hunts."""

import contextlib
import sys

from hunt import campaign, options
from testbed import servers
from testbed.login import Login
from testbed.programs import ALL_KINDS


def main() -> int:
    chosen = options.parse()
    with contextlib.ExitStack() as running:
        try:
            started = [running.enter_context(servers.start(kind)) for kind in ALL_KINDS if kind in chosen.kinds]
        except servers.Unavailable as error:
            sys.exit(f"{error} Or leave it out of --kinds.")
        # Unlike a server, its login can be handed to another process.
        logins = {each.kind: Login(each.kind, each.port, each.user, each.password) for each in started}
        return 0 if campaign.run(chosen, logins) else 1


if __name__ == "__main__":
    sys.exit(main())
