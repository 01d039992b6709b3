"""The key for S3 comes from Amazon's variables and files only if the URL asks for that."""

import os

import pytest

import plait
from plait.sources.config import SourceConfig
from plait.sources.files.credentials import login


@pytest.fixture
def ask(s3, bucket, connect, monkeypatch, tmp_path):
    """`ask(options, **variables)` reads a bucket. Amazon's two files are in the test's folder."""
    for name in [name for name in os.environ if name.startswith("AWS_") and name != "AWS_EC2_METADATA_DISABLED"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    name = bucket({"t.csv": "n\n1\n"})

    def ask(options, **variables):
        for variable, value in variables.items():
            monkeypatch.setenv(f"AWS_{variable}", value)
        connection = connect(f"s3://{name}?endpoint=http://127.0.0.1:{s3.port}&{options}")
        assert connection.execute("FROM s.t").fetchall() == [(1,)]
        return connection

    return ask


def keys(key, secret):
    return f"aws_access_key_id = {key}\naws_secret_access_key = {secret}\n"


def test_the_environment_is_read_only_on_request(s3, ask):
    ask("credentials=environment", ACCESS_KEY_ID=s3.key, SECRET_ACCESS_KEY=s3.secret, REGION="us-east-1")
    with pytest.raises(plait.OperationalError, match="failed"):
        ask("region=us-east-1")


def test_variables_come_before_a_profile_unless_the_url_names_it(s3, ask, put):
    put({"credentials": f"[default]\n{keys(s3.key, s3.secret)}[wrong]\n{keys(s3.key, 'hunter2')}"})
    put({"config": f"[default]\nregion = a\n[profile work]\nregion = b\n{keys(s3.key, s3.secret)}"})
    ask("credentials=environment")
    ask("credentials=environment", PROFILE="work")
    ask("credentials=environment&region=c", PROFILE="wrong", ACCESS_KEY_ID=s3.key, SECRET_ACCESS_KEY=s3.secret)
    ask("profile=work", SECRET_ACCESS_KEY="hunter2")


def test_the_endpoint_may_come_from_there_too(s3, ask, put, monkeypatch):
    """Only the settings are looked at, as a request without the endpoint would go to Amazon."""
    put(
        {
            "config": f"[default]\nendpoint_url = a\n{keys(1, 2)}[profile p]\nservices = x\n{keys(1, 2)}"
            "[services x]\ns3 =\n  endpoint_url = b\n"
        }
    )
    config = SourceConfig("s", "")
    assert [login(config, {"profile": name}).endpoint for name in ("default", "p")] == ["a", "b"]
    monkeypatch.setenv("AWS_ENDPOINT_URL", "c")
    assert [login(config, {"profile": "p", **own}).endpoint for own in ({}, {"endpoint": "d"})] == ["c", "d"]


def test_a_renewed_key_is_used(s3, ask, put):
    put({"credentials": f"[default]\n{keys(s3.key, s3.secret)}"})
    connection = ask("credentials=environment&region=r")
    put({"credentials": f"[default]\n{keys(s3.key, 'hunter2')}"})
    with pytest.raises(plait.OperationalError, match=r"SIGNATURE|ACCESS"):
        connection.execute("FROM s.t")


@pytest.mark.parametrize(
    ("options", "file", "words"),
    [
        ("credentials=environment", "", "finds no key in AWS_ACCESS_KEY_ID"),
        ("profile=p", f"[p]\nrole_arn = x\n{keys('k', 'hunter2')}", "assumes no role"),
        ("profile=p", "aws_secret_access_key = hunter2", "not a valid AWS credentials file"),
        ("profile=p", f"[p]\n{keys('k', 'hunter2')}", "must give the region"),
        ("profile=p&region=r", f"[p]\n{keys('k', 'hunter2')}", "failed"),
        ("profile=p&session_token=hunter2", "", "Remove one"),
        ("credentials=hunter2", "", "credentials=environment"),
    ],
)
def test_a_failure_is_named_and_shows_no_secret(ask, put, options, file, words):
    put({"credentials": file})
    with pytest.raises(plait.DatabaseError, match=words) as caught:
        ask(options)
    assert "hunter2" not in str(caught.value)
