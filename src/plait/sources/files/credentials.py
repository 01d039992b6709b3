"""Finds the key, region and endpoint for S3. It reads Amazon's variables and files only if the source asks for that.

Amazon's own libraries would go on to ask the machine's metadata service, so Plait reads those places itself.
"""

import configparser
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from plait import errors
from plait.sources.config import SourceConfig

OPTIONS = ("region", "endpoint", "session_token", "credentials", "profile")
_KEY_NAMES = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
_EXPORT = "`aws configure export-credentials --format env` prints the variables for any login."


@dataclass(frozen=True)
class Login:
    """A part that is not known is empty. Without a key, requests are anonymous."""

    region: str = ""
    endpoint: str = ""
    key: str = field(default="", repr=False)
    secret: str = field(default="", repr=False)
    token: str = field(default="", repr=False)


def login(config: SourceConfig, options: Mapping[str, str], key: str = "", secret: str = "") -> Login:
    """The login that the `OPTIONS` of a URL give, with the key and secret that it has itself."""
    given = Login(options.get("region", ""), options.get("endpoint", ""), key, secret, options.get("session_token", ""))
    if "credentials" not in options and "profile" not in options:
        return given
    if options.get("credentials", "environment") != "environment":
        raise config.wrong_url("has a value for credentials other than credentials=environment.")
    if key or given.token:
        raise config.wrong_url("has a key of its own, and also asks for one from the environment. Remove one of them.")
    name = options.get("profile") or _variable("AWS_PROFILE", "AWS_DEFAULT_PROFILE") or "default"
    profile = _profile(config, name)
    keys = [_variable(each.upper()) for each in _KEY_NAMES]
    if "profile" in options or not any(keys[:2]):
        # A profile's own key may serve only to assume its role.
        keys = [profile.get(each, "") if "role_arn" not in profile else "" for each in _KEY_NAMES]
        places = "" if "profile" in options else "in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
        fault = (
            f'finds no key {places}in the AWS profile "{name}". Plait assumes no role and runs no program. {_EXPORT}'
        )
    else:
        fault = "finds only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
    if not all(keys[:2]):
        raise config.error(errors.OperationalError, f'Source "{config.name}" {fault}')
    region = _variable("AWS_REGION", "AWS_DEFAULT_REGION") or profile.get("region", "")
    endpoint = _variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL") or _endpoint(config, profile)
    return Login(given.region or region, given.endpoint or endpoint, *keys)


def is_current(old: Login, config: SourceConfig, options: Mapping[str, str]) -> bool:
    """Temporary keys are renewed in their variables or files while a program runs."""
    if "credentials" not in options and "profile" not in options:
        return True
    try:
        return login(config, options) == old
    except errors.Error:
        return False


def _variable(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")


def _profile(config: SourceConfig, name: str) -> dict[str, str]:
    sections = [f"profile {name}", *[name] * (name == "default")]
    settings = {key: value for each in sections for key, value in _section(config, "config", each).items()}
    if keys := _section(config, "credentials", name):
        settings = {key: value for key, value in settings.items() if key not in _KEY_NAMES or _KEY_NAMES[0] not in keys}
    return settings | keys


def _endpoint(config: SourceConfig, profile: Mapping[str, str]) -> str:
    """A profile may name a section that gives each service an endpoint, as indented lines."""
    lines = _section(config, "config", f"services {profile.get('services')}").get("s3", "").splitlines()
    nested = {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in lines)}
    return nested.get("endpoint_url") or profile.get("endpoint_url", "")


def _section(config: SourceConfig, file: str, name: str) -> dict[str, str]:
    variable = "AWS_CONFIG_FILE" if file == "config" else "AWS_SHARED_CREDENTIALS_FILE"
    path = Path(_variable(variable) or f"~/.aws/{file}").expanduser()
    parser = configparser.RawConfigParser()
    try:
        parser.read(path, "utf-8-sig")
    except (configparser.Error, UnicodeDecodeError):
        # The parser's own message quotes a line, which may hold a secret.
        message = f'Source "{config.name}" cannot read {path}, which is not a valid AWS {file} file.'
        raise config.error(errors.OperationalError, message) from None
    return dict(parser[name]) if parser.has_section(name) else {}
