"""Signatures, hosts and settings, through a program that makes no request."""

import subprocess
from pathlib import Path

import pytest

from support import BUILD

EXAMPLE_KEY = {"AWS_ACCESS_KEY_ID": "AKIAIOSFODNN7EXAMPLE",
               "AWS_SECRET_ACCESS_KEY": "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"}
MAY_24_2013 = "1369353600"


@pytest.fixture
def rules(db, tmp_path):
    def run(*words, **variables):
        done = subprocess.run([BUILD / "bucket_rules", *words], env={"HOME": str(tmp_path)} | variables,
                              capture_output=True, text=True)
        assert done.returncode == bool(done.stderr)
        return done.stdout + done.stderr

    Path(".aws").mkdir()
    return run


@pytest.fixture
def signer(rules):
    """The key's ID, the day and the region that sign a request; or the error."""
    return lambda **variables: rules("s3", "b", "k", MAY_24_2013, "host", "/", "", **variables)


@pytest.mark.parametrize("query, signature", [
    ("lifecycle=", "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543"),
    ("max-keys=2&prefix=J", "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7")])
def test_the_signatures_in_the_s3_reference(rules, query, signature):
    assert rules("s3", "b", "k", MAY_24_2013, "examplebucket.s3.amazonaws.com", "/", query,
                 **EXAMPLE_KEY) == (
        "AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request, "
        f"SignedHeaders=host;x-amz-content-sha256;x-amz-date, Signature={signature}\n")


@pytest.mark.parametrize("scheme, bucket, variables, base", [
    ("s3", "runs", {}, "https://runs.s3.us-east-1.amazonaws.com"),
    ("s3", "runs", {"AWS_DEFAULT_REGION": "eu-west-1"}, "https://runs.s3.eu-west-1.amazonaws.com"),
    ("s3", "runs", {"AWS_REGION": "cn-north-1", "AWS_DEFAULT_REGION": "eu-west-1"},
     "https://runs.s3.cn-north-1.amazonaws.com.cn"),
    ("s3", "my.runs", {}, "https://s3.us-east-1.amazonaws.com/my.runs"),
    ("s3", "Old_Runs", {}, "https://s3.us-east-1.amazonaws.com/Old_Runs"),
    ("s3", "runs", {"AWS_ENDPOINT_URL": "http://one:9/"}, "http://one:9/runs"),
    ("s3", "runs", {"AWS_ENDPOINT_URL": "http://one", "AWS_ENDPOINT_URL_S3": "https://two/s3"},
     "https://two/s3/runs"),
    ("gs", "runs", {"AWS_ENDPOINT_URL": "http://one"}, "https://storage.googleapis.com/runs"),
    ("gs", "runs", {"STORAGE_EMULATOR_HOST": "one:9"}, "http://one:9/runs"),
    ("gs", "runs", {"STORAGE_EMULATOR_HOST": "https://one"}, "https://one/runs")])
def test_hosts(rules, scheme, bucket, variables, base):
    root = base if base.endswith(bucket) else base + "/"
    assert rules(scheme, bucket, "a b/c+=é~", **variables).split() == [
        base + "/a%20b/c%2B%3D%C3%A9~",
        root + "?delimiter=%2F&encoding-type=url&list-type=2&prefix=a%20b%2Fc%2B%3D%C3%A9~"]


@pytest.mark.parametrize("variables, words", [
    ({"AWS_REGION": "example.org/"}, "not the name of a region"),
    ({"AWS_ENDPOINT_URL": "ftp://one"}, "must be like https://host"),
    ({"AWS_ENDPOINT_URL": "http://"}, "must be like https://host"),
    ({"AWS_ENDPOINT_URL": "http://me:hidden@one"}, "must be like https://host"),
    ({"AWS_SECRET_ACCESS_KEY": "hidden"}, "only one of AWS_ACCESS_KEY_ID and"),
    (EXAMPLE_KEY | {"AWS_SESSION_TOKEN": "hidden\r\nX: y"}, "the session token holds"),
    ({"AWS_PROFILE": "nobody"}, "AWS_PROFILE names 'nobody'"),
    ({"AWS_CONFIG_FILE": "/dev/zero"}, "/dev/zero: it has more than")])
def test_bad_settings(rules, variables, words):
    message = rules("s3", "b", "k", **variables)
    assert words in message and "hidden" not in message


def test_profiles(rules, signer):
    Path(".aws/credentials").write_text(
        "\ufeff[default]\r\nAWS_ACCESS_KEY_ID=first\r\n; comment\r\naws_secret_access_key : a=b\r\n"
        "[work]\n  aws_access_key_id = second\n  aws_secret_access_key = s\n"
        f"  aws_session_token = {'t' * 2000}")
    Path(".aws/config").write_text(
        "[default]\ns3 =\n  region = nested\nregion = eu-west-1\n"
        "[work]\nregion = not-a-profile\n"
        "[profile work]\naws_access_key_id = shadowed\nregion = eu-west-2\nendpoint_url = http://one\n"
        '[profile "my own"]\naws_access_key_id = third\naws_secret_access_key = s\nservices = own\n'
        "endpoint_url = http://one\n"
        "[services own]\nsqs =\n  endpoint_url = http://other\ns3 =\n  endpoint_url = http://two\n")
    assert "=first/20130524/eu-west-1/" in signer()
    assert signer() == signer(AWS_ACCESS_KEY_ID="first", AWS_SECRET_ACCESS_KEY="a=b")
    assert "=second/20130524/eu-west-2/" in signer(AWS_PROFILE="work")
    assert signer(AWS_PROFILE="work") == signer(AWS_ACCESS_KEY_ID="second", AWS_SECRET_ACCESS_KEY="s",
                                                AWS_SESSION_TOKEN="t" * 2000, AWS_REGION="eu-west-2")
    assert "=third/20130524/us-east-1/" in signer(AWS_PROFILE="my own")
    assert "EXAMPLE/20130524/eu-west-2/" in signer(AWS_PROFILE="work", **EXAMPLE_KEY)
    assert rules("s3", "b", "k", AWS_PROFILE="work").startswith("http://one/b/k")
    assert rules("s3", "b", "k", AWS_PROFILE="my own").startswith("http://two/b/k")
    Path(".aws").rename("moved")
    assert "=first/20130524/eu-west-1/" in signer(AWS_SHARED_CREDENTIALS_FILE="~/moved/credentials",
                                                  AWS_CONFIG_FILE="moved/config")


@pytest.mark.parametrize("setting, need", [
    ("sso_session = company", "SSO"), ("sso_start_url = x", "SSO"), ("role_arn = x", "a role"),
    ("credential_process = touch ran", "a program")])
def test_a_profile_that_needs_more_is_explained_and_nothing_is_run(signer, setting, need):
    Path(".aws/config").write_text(f"[profile work]\n{setting}\n")
    assert f"'work' needs {need} " in signer(AWS_PROFILE="work")
    assert "EXAMPLE/" in signer(AWS_PROFILE="work", **EXAMPLE_KEY)
    assert not Path("ran").exists()
