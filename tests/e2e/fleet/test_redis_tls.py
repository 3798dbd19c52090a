"""rediss://, to a real Redis."""

import random

import pytest

from harness.daemon import wait_for
from harness.fleet import Authority, Redis, free_port
from harness.modules import AMD_SAXPY
from harness.publishing import publish, published
from harness.shared_cache import BARE, PATIENT, causes, metric

pytestmark = pytest.mark.daemon


@pytest.fixture
def authority(folder):
    return Authority(folder)


@pytest.fixture
def redis(folder, authority):
    """It also listens on 127.0.0.2, for which its certificate is not."""
    certificate, key = authority.issue("redis")
    port = free_port()
    tls = ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key]
    tls += ["--tls-ca-cert-file", authority.certificate, "--tls-auth-clients", "no"]
    with Redis(folder, *tls, "--bind", "127.0.0.1", "127.0.0.2") as server:
        server.tls_port = port
        yield server


@pytest.fixture
def replica(start, redis):
    names = iter("abcdef")

    def start_replica(*flags, host="localhost", **options):
        url = ["--shared-cache", f"rediss://{host}:{redis.tls_port}"]
        return start(*redis.flags(), *url, *PATIENT, *BARE, *flags, name=next(names), **options)

    return start_replica


def test_entries_of_any_size_travel_by_the_named_ca_or_the_systems(
    replica, redis, authority, folder
):
    (folder / "saved.pem").write_text("\ufeff" + authority.certificate.read_text(), newline="\r\n")
    first = replica("--shared-cache-ca-file", folder / "saved.pem")
    second = replica(host="127.0.0.1", environment={"SSL_CERT_FILE": str(authority.certificate)})
    made, large = first(AMD_SAXPY, "gfx942"), random.Random(1).randbytes(5 << 19)
    assert publish(first.api(), large, key=1) == "OK"
    wait_for(lambda: len(redis.names()) == 4)
    hit = second(AMD_SAXPY, "gfx942")
    assert hit.cached and hit.bytes == made.bytes
    assert published(second.api(), key=1) == large


def test_a_server_that_cannot_prove_its_name_gets_no_password(replica, redis, authority, folder):
    redis.ask("CONFIG", "RESETSTAT")
    stranger = Authority(folder, "stranger").certificate
    for compiler, cause in [
        (replica(), "unable to get local issuer|self-signed"),
        (replica("--shared-cache-ca-file", stranger), "unable to get local issuer|self-signed"),
        (replica("--shared-cache-ca-file", authority.certificate, host="127.0.0.2"), "mismatch"),
    ]:
        told = wait_for(lambda compiler=compiler: causes(compiler))
        assert "certificate is not accepted" in told
        assert any(words in told for words in cause.split("|"))
        assert metric(compiler, "shared_cache_up") == 0
    assert compiler(AMD_SAXPY, "gfx942").status == 0
    # That one is the question's own.
    assert b"cmdstat_auth:calls=1," in redis.ask("INFO", "commandstats")


def test_a_client_certificate_is_shown_and_can_be_replaced(replica, redis, authority, folder):
    redis.ask("CONFIG", "SET", "tls-auth-clients", "yes")
    certificate, key = Authority(folder, "stranger").issue("client")
    files = ["--shared-cache-cert-file", certificate, "--shared-cache-key-file", key]
    compiler = replica("--shared-cache-ca-file", authority.certificate, *files)
    assert metric(compiler, "shared_cache_up") == 0
    for new, old in zip(authority.issue("client"), (certificate, key), strict=True):
        new.replace(old)
    wait_for(lambda: metric(compiler, "shared_cache_up") == 1)
    wait_for(lambda: compiler(AMD_SAXPY, "gfx942").cached)


def test_broken_files_stop_the_start_and_are_named(replica, authority, folder):
    (certificate, key), (_, other_key) = authority.issue("one"), authority.issue("two")
    for files, words in [
        ({"ca": folder / "absent"}, r"cannot read .*absent \(--shared-cache-ca-file\)"),
        ({"ca": key}, "holds no PEM certificate"),
        ({"key": key}, "needs --shared-cache-cert-file"),
        ({"cert": certificate}, "holds no PEM private key"),
        ({"cert": certificate, "key": other_key}, "does not fit the certificate"),
    ]:
        with pytest.raises(RuntimeError, match=words):
            replica(*(f"--shared-cache-{kind}-file={file}" for kind, file in files.items()))
