"""How each kind of server is initialised, run and stopped."""

import abc
import base64
import hashlib
import hmac
import os
import socket
import time
from dataclasses import dataclass
from pathlib import Path
from signal import Signals
from typing import Any, ClassVar

import pymongo

from testbed import account, locales
from testbed.certificates import Certificates
from testbed.login import HOST, Login
from testbed.programs import Program

# The settings of a server that is started with `tuned=True`. The benchmark prints them.
POSTGRESQL_TUNING = {
    "shared_buffers": "2GB",
    "work_mem": "64MB",
    "maintenance_work_mem": "512MB",
    "random_page_cost": "1.1",
}
MYSQL_TUNING = {"innodb_buffer_pool_size": "2G", "tmp_table_size": "64M", "max_heap_table_size": "64M"}
MONGODB_TUNING = {"wiredTigerCacheSizeGB": "2"}
# These make an untuned server quick to set up, log in to and delete. MySQL and MariaDB ignore each other's options.
_MYSQL_HASTE = [
    "--loose_innodb_flush_method=nosync",
    "--loose_debug_no_sync",
    "--loose_innodb_log_file_size=16M",
    "--loose_innodb_redo_log_capacity=16M",
    "--loose_auto_generate_certs=OFF",
    "--loose_sha256_password_auto_generate_rsa_keys=OFF",
]
_MONGODB_HASTE = [
    "--setParameter=diagnosticDataCollectionEnabled=false",
    "--setParameter=scramSHA256IterationCount=5000",
    "--wiredTigerEngineConfigString=log=(prealloc=false,file_max=10MB)",
]


@dataclass(frozen=True)
class Recipe(abc.ABC):
    """The command lines of a server whose files are in one folder."""

    program: Program
    folder: Path
    tls: Certificates | None
    tuned: bool

    stop_signal: ClassVar = Signals.SIGTERM
    crash_signal: ClassVar = Signals.SIGKILL

    @property
    def run_as(self) -> dict[str, Any]:
        return {}

    @property
    def environment(self) -> dict[str, str]:
        return {}

    @abc.abstractmethod
    def prepare(self, login: Login) -> None:
        """Write the files that the commands read."""

    @abc.abstractmethod
    def initialize(self, login: Login) -> list[str]:
        """The command that creates the data folder. It is empty if the server needs none."""

    @abc.abstractmethod
    def serve(self, login: Login) -> list[str]: ...

    def greet(self, login: Login) -> None:
        """Log in to the server, or raise if it is not ready."""
        login.connect().close()


class PostgreSQL(Recipe):
    stop_signal = Signals.SIGINT
    # SIGKILL would leave the backends answering, and the shared memory allocated.
    crash_signal = Signals.SIGQUIT

    @property
    def run_as(self) -> dict[str, Any]:
        return account.unprivileged()

    @property
    def environment(self) -> dict[str, str]:
        return {} if self._defaults_to_icu else {"LOCPATH": str(locales.english_folder())}

    @property
    def _defaults_to_icu(self) -> bool:
        return self.program.release >= (15,)

    def prepare(self, login: Login) -> None:
        (secret := self.folder / "secret").touch(mode=0o600)
        # Logins to PostgreSQL 12 fail with the cheap verifier.
        is_cheap = self.program.release >= (15,) and not self.tuned
        secret.write_text(_cheap_verifier(login.password) if is_cheap else login.password)
        account.hand_over(self.folder, secret)
        if self.tls:
            account.hand_over(self.tls.certificate, self.tls.key)
        if not account.can_enter(self.folder):
            raise PermissionError(
                f"PostgreSQL runs as the user nobody, who cannot enter {self.folder}. "
                "Choose a folder whose parents are open to other users."
            )

    def initialize(self, login: Login) -> list[str]:
        # ICU brings its own English collation, where the system may have no en_US locale.
        icu = ["--locale-provider=icu", "--icu-locale=en-US"]
        libc = [f"--lc-collate={locales.ENGLISH}", f"--lc-ctype={locales.ENGLISH}"]
        return [
            str(self.program.initializer),
            f"--pgdata={self.folder / 'data'}",
            f"--username={login.user}",
            f"--pwfile={self.folder / 'secret'}",
            f"--auth={'scram-sha-256' if self.program.release >= (10,) else 'md5'}",
            "--encoding=UTF8",
            "--locale=C",
            *(icu if self._defaults_to_icu else libc),
            "--nosync",
        ]

    def serve(self, login: Login) -> list[str]:
        settings: dict[str, object] = {
            "listen_addresses": HOST,
            "port": login.port,
            "unix_socket_directories": "",
            "max_connections": 200,
            "timezone": "America/St_Johns",
            "fsync": "off",
            "full_page_writes": "off",
        }
        if self.tls:
            settings |= {"ssl": "on", "ssl_cert_file": self.tls.certificate, "ssl_key_file": self.tls.key}
        if self.tuned:
            # Loading is quicker without the log that a standby needs.
            settings |= POSTGRESQL_TUNING | {"wal_level": "minimal", "max_wal_senders": 0}
        options = [f"--{name}={value}" for name, value in settings.items()]
        return [str(self.program.server), "-D", str(self.folder / "data"), *options]


def _cheap_verifier(password: str) -> str:
    """The password as PostgreSQL stores it for SCRAM.

    One round of hashing in place of 4,096 makes each login quicker.
    """
    salt = os.urandom(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    client, server = (hmac.digest(salted, name, "sha256") for name in (b"Client Key", b"Server Key"))
    parts = (base64.b64encode(each).decode() for each in (salt, hashlib.sha256(client).digest(), server))
    return "SCRAM-SHA-256$1:{}${}:{}".format(*parts)


class _MySQLFamily(Recipe):
    def prepare(self, login: Login) -> None:
        script = self.folder / "accounts.sql"
        script.touch(mode=0o600)
        script.write_text(
            f"CREATE USER IF NOT EXISTS '{login.user}'@'%' IDENTIFIED BY '{login.password}';\n"
            f"GRANT ALL ON *.* TO '{login.user}'@'%' WITH GRANT OPTION;\n"
            "DROP USER IF EXISTS 'root'@'localhost';\n"
        )
        (self.folder / "tmp").mkdir(exist_ok=True)

    def _files(self) -> list[str]:
        as_root = ["--user=root"] if account.unprivileged() else []
        folders = [f"--datadir={self.folder / 'data'}", f"--tmpdir={self.folder / 'tmp'}"]
        return ["--no-defaults", *folders, *as_root, *([] if self.tuned else _MYSQL_HASTE)]

    def _serve(self, login: Login, own: dict[str, object]) -> list[str]:
        settings = own | {
            "bind_address": HOST,
            "port": login.port,
            "socket": "",
            "pid_file": self.folder / "server.pid",
            "init_file": self.folder / "accounts.sql",
            "skip_name_resolve": "ON",
            "max_connections": 200,
            "character_set_server": "utf8mb4",
            "default_time_zone": "-03:30",
            "local_infile": "ON",
            "innodb_flush_log_at_trx_commit": 2,
            "innodb_doublewrite": "OFF",
        }
        if self.tls:
            settings |= {"ssl_ca": self.tls.authority, "ssl_cert": self.tls.certificate, "ssl_key": self.tls.key}
        if self.tuned:
            settings |= MYSQL_TUNING
        return [str(self.program.server), *self._files(), *(f"--{name}={value}" for name, value in settings.items())]


class MariaDB(_MySQLFamily):
    def initialize(self, login: Login) -> list[str]:
        return [str(self.program.initializer), *self._files(), "--skip-test-db", "--skip-name-resolve", "--force"]

    def serve(self, login: Login) -> list[str]:
        return self._serve(login, {} if self.tls else {"ssl": "OFF"})


class MySQL(_MySQLFamily):
    def initialize(self, login: Login) -> list[str]:
        spared = ["--innodb_doublewrite=OFF", "--innodb_flush_log_at_trx_commit=0", "--skip_log_bin"]
        return [str(self.program.initializer), *self._files(), "--initialize-insecure", *spared]

    def serve(self, login: Login) -> list[str]:
        # The X protocol would listen on a fixed port of every interface.
        own: dict[str, object] = {"loose_mysqlx": "OFF", "skip_log_bin": "ON"}
        # conda-forge's MySQL 5.7 does not find its messages by itself, and would say "Unknown error" to everything.
        if (messages := self.program.server.parents[1] / "share" / "mysql").is_dir():
            own["lc_messages_dir"] = messages
        return self._serve(login, own if self.tls else own | {"tls_version": "", "loose_ssl": "OFF"})


class MongoDB(Recipe):
    """A replica set of one member, since only a replica set has snapshots."""

    def prepare(self, login: Login) -> None:
        secrets = {"members.key": login.password}
        if self.tls:
            secrets["server-and-key.pem"] = self.tls.certificate.read_text() + self.tls.key.read_text()
        for name, text in secrets.items():
            (self.folder / name).touch(mode=0o600)
            (self.folder / name).write_text(text)

    def initialize(self, login: Login) -> list[str]:
        (self.folder / "data").mkdir()
        return []

    def serve(self, login: Login) -> list[str]:
        settings: dict[str, object] = {
            "bind_ip": HOST,
            "port": login.port,
            "dbpath": self.folder / "data",
            "replSet": "testbed",
            "keyFile": self.folder / "members.key",
            "oplogSize": 100,
            "wiredTigerCacheSizeGB": 0.25,
        }
        switches = ["--nounixsocket", "--quiet", "--setParameter=enableTestCommands=1"]
        if self.tls:
            settings |= {
                "tlsMode": "allowTLS",
                "tlsCertificateKeyFile": self.folder / "server-and-key.pem",
                "tlsCAFile": self.tls.authority,
            }
            switches.append("--tlsAllowConnectionsWithoutCertificates")
        if self.tuned:
            settings |= MONGODB_TUNING
        else:
            switches += _MONGODB_HASTE
        return [str(self.program.server), *switches, *(f"--{name}={value}" for name, value in settings.items())]

    def greet(self, login: Login) -> None:
        # Fail at once if the port is closed, since the driver would wait half a second before it tried again.
        socket.create_connection((HOST, login.port)).close()
        members = [{"_id": 0, "host": f"{HOST}:{login.port}"}]
        config = {"_id": "testbed", "version": 1, "members": members, "writeConcernMajorityJournalDefault": False}
        is_new = not (founded := self.folder / "founded").exists()
        with pymongo.MongoClient(HOST, login.port, directConnection=True) if is_new else login.connect() as client:
            if is_new:
                client.admin.command("replSetInitiate", config)
            elif "setName" not in client.admin.command("isMaster"):
                # The stored configuration of the replica set still names the port of an earlier start.
                client.admin.command("replSetReconfig", config, force=True)
            deadline = time.monotonic() + 60
            while not client.admin.command("isMaster")["ismaster"] and time.monotonic() < deadline:
                time.sleep(0.02)
            if is_new:
                client.admin.command("createUser", login.user, pwd=login.password, roles=["root"])
                founded.touch()
