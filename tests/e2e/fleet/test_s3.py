"""The shared cache in a bucket, on a real SeaweedFS."""

import concurrent.futures
import http.server
import random
import threading

import pytest

from harness.daemon import wait_for
from harness.fleet import Authority, free_port
from harness.modules import AMD_SAXPY, kernel
from harness.publishing import publish, published
from harness.relay import Relay
from harness.s3 import KEYS
from harness.shared_cache import BARE, PATIENT, causes, errors, metric
from harness.split_modules import EVERY_KERNEL, many

pytestmark = pytest.mark.daemon

# Each of these must be escaped in a path, a query or XML, and the same way in the signature.
PREFIX = "team a/ci=1+1,<é>&%20"


@pytest.fixture
def replica(start, s3, bucket, folder):
    """Starts a daemon with no tier but the bucket. `variables` are without their AWS_."""
    names = iter("abcdefghijklmnop")

    def start_replica(*flags, key="writer", **variables):
        own = {f"AWS_{name.upper()}": str(value) for name, value in variables.items()}
        shared = ["--shared-cache", f"s3://{bucket}/{PREFIX}/"]
        shared += ["--shared-cache-secret-file", folder / "secret"]
        environment = s3.environment(key) | own
        return start(*shared, *PATIENT, *BARE, *flags, name=next(names), environment=environment)

    return start_replica


def objects(s3, bucket, count):
    return wait_for(lambda: len(found := s3.objects(bucket)) == count and found)


def test_one_replicas_compile_is_anothers_hit_and_the_bucket_learns_nothing(replica, s3, bucket):
    first, second = replica(), replica()
    made = first(kernel("gfx942", name="secret_kernel"), "gfx942")
    (path,) = objects(s3, bucket, 1)
    hit = second(kernel("gfx942", name="secret_kernel"), "gfx942")
    assert (made.cached, hit.cached, hit.bytes) == (False, True, made.bytes)
    assert (
        metric(second, 'cache_hits_total{tier="shared"}') == metric(second, "shared_cache_up") == 1
    )
    stored = s3.ask("GET", path)
    assert made.key not in path and b"secret_kernel" not in stored and b"passmill" not in stored

    s3.ask("PUT", path, stored[:-1])
    assert not second(kernel("gfx942", name="secret_kernel"), "gfx942").cached
    assert errors(second, "corrupt") == 1
    wait_for(lambda: second(kernel("gfx942", name="secret_kernel"), "gfx942").cached)


def test_a_large_entry_travels_and_an_object_beyond_the_limit_is_not_read(replica, s3, bucket):
    large, first = random.Random(1).randbytes(66 << 20), replica()
    assert publish(first.api(), large, key=1) == "OK"
    objects(s3, bucket, 1)
    assert published(first.api(), key=1) == large
    modest = replica("--max-output-size=1M")
    assert published(modest.api(), key=1) is None
    assert (errors(modest, "corrupt"), metric(modest, "shared_cache_up")) == (1, 1)


def test_the_parts_of_a_module_are_looked_up_in_parallel(replica, s3, bucket):
    module = many("gfx942", count=12)
    assert replica()(module, "gfx942", EVERY_KERNEL).was_split
    objects(s3, bucket, 14)
    with Relay(s3.port) as relay:
        second = replica(endpoint_url_s3=f"http://127.0.0.1:{relay.port}")
        relay.hold(b"GET /", after=1)
        compiling = second.begin(module + "; edited", "gfx942", EVERY_KERNEL)
        wait_for(lambda: len(relay.held) == 12)
        relay.release()
        assert second.finish(compiling).compiled_kernels == []


def test_evicting_and_clearing_remove_only_this_fleets_objects(replica, s3, bucket, folder):
    (folder / "other").write_text("the secret of another fleet")
    ours, theirs = replica(), replica("--shared-cache-secret-file", folder / "other")
    s3.ask("PUT", f"{bucket}/a-neighbour", b"mine")
    theirs(AMD_SAXPY, "gfx942")
    others = objects(s3, bucket, 2).keys()
    made = ours(AMD_SAXPY, "gfx942")
    assert not made.cached
    assert publish(ours.api(), b"entry", key=1) == "OK"
    entries = objects(s3, bucket, 4).keys() - others
    assert ours.daemon.run("cache", "evict", made.key).stdout == "evicted\n"
    assert len(entries & s3.objects(bucket).keys()) == 1
    assert ours.daemon.run("cache", "clear").returncode == 0
    assert not entries & s3.objects(bucket).keys() and others <= s3.objects(bucket).keys()
    assert theirs(AMD_SAXPY, "gfx942").cached


@pytest.mark.full
def test_clearing_goes_through_every_page_of_the_listing(replica, s3, bucket):
    compiler = replica()
    api = compiler.api()
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        codes = threads.map(lambda number: publish(api, b"entry", key=number), range(1100))
        assert set(codes) == {"OK"}
    wait_for(lambda: metric(compiler, "shared_cache_unwritten_bytes") == 0)
    assert len(entries := objects(s3, bucket, 1000)) == 1000 and errors(compiler, "dropped") == 0
    assert compiler.daemon.run("cache", "clear").returncode == 0
    left = s3.objects(bucket)
    assert len(left) < 5 and not left.keys() & entries.keys()


def test_an_entry_expires_unless_it_is_used(replica, s3, bucket):
    brief, lasting = (replica("--shared-cache-ttl", seconds).api() for seconds in (1, 20))
    assert publish(lasting, b"used", key=1) == "OK"
    ((used, written),) = objects(s3, bucket, 1).items()
    assert publish(lasting, b"unused", key=2) == "OK"
    before = objects(s3, bucket, 2)
    # Its age passes a tenth of 20 s, and the other's 1 s.
    wait_for(lambda: published(lasting, key=1) == b"used" and s3.objects(bucket)[used] > written)
    assert published(brief, key=2) is None
    assert published(lasting, key=1) == b"used"
    assert sum(before[path] != time for path, time in s3.objects(bucket).items()) == 1


def test_a_profiles_files_say_where_and_who_and_rotated_keys_are_used(replica, s3, bucket, folder):
    def write_keys(secret):
        text = (
            f"[default]\naws_access_key_id=nobody\n[farm]\naws_access_key_id = writer \n{secret}\n"
        )
        (folder / "credentials").write_text("\ufeff" + text, newline="\r\n")

    (folder / "config").write_text(
        f"[default]\nendpoint_url = http://127.0.0.1:{s3.port}\n\n"
        f"[profile farm]\nregion = eu-west-1 # near\nendpoint_url = https://localhost:{s3.tls_port}/\n"
        f"ca_bundle = {s3.authority.certificate}\n"
    )
    write_keys("aws_secret_access_key = outdated")
    files = {"config_file": folder / "config", "shared_credentials_file": folder / "credentials"}
    compiler = replica(key=None, endpoint_url="", profile="farm", **files)
    assert "SignatureDoesNotMatch" in wait_for(lambda: causes(compiler))
    assert compiler.daemon.events("shared cache fault")[0]["server"].startswith("https://localhost")
    assert compiler(AMD_SAXPY, "gfx942").status == 0
    write_keys(f"AWS_SECRET_ACCESS_KEY = {KEYS['writer']}")
    objects(s3, bucket, 1)
    wait_for(lambda: compiler(AMD_SAXPY, "gfx942").cached)


def test_what_is_wrong_is_in_the_log_and_the_metrics_while_compiles_go_on(replica, s3, folder):
    secure = f"https://127.0.0.1:{s3.tls_port}"
    stranger = Authority(folder, "stranger").certificate
    for compiler, cause in [
        (replica("--shared-cache", "s3://no-such-bucket", key="admin"), "NoSuchBucket"),
        (replica(access_key_id="nobody"), "InvalidAccessKeyId"),
        (replica(secret_access_key="mistyped-s3cret"), "SignatureDoesNotMatch"),
        (replica(endpoint_url=secure, ca_bundle=stranger), "certificate"),
        (replica(endpoint_url=f"http://127.0.0.1:{free_port()}"), "connect"),
    ]:
        assert compiler(AMD_SAXPY, "gfx942").status == 0
        assert cause in wait_for(lambda compiler=compiler: causes(compiler))
        assert metric(compiler, "shared_cache_up") == 0 < errors(compiler, "unreachable")
        assert "s3cret" not in compiler.daemon.log_file.read_text()
    assert "shared cache" in compiler.daemon.run("cache", "clear").stderr


def test_the_password_of_a_mistyped_proxy_is_not_logged(start, s3, bucket, folder):
    # libcurl takes this name for loopback, but the daemon does not, and so uses the proxy.
    environment = s3.environment() | {
        "AWS_ENDPOINT_URL": f"http://s3.localhost:{s3.port}",
        "http_proxy": f"http://user:pr0xy/s3cret@127.0.0.1:{s3.port}",
    }
    flags = ["--shared-cache", f"s3://{bucket}", "--shared-cache-secret-file", folder / "secret"]
    compiler = start(*flags, *PATIENT, environment=environment)
    assert "proxy" in wait_for(lambda: causes(compiler))
    assert "s3cret" not in compiler.daemon.log_file.read_text()


def test_a_key_that_may_only_read_gets_hits_and_is_not_up(replica, s3, bucket):
    replica()(AMD_SAXPY, "gfx942")
    objects(s3, bucket, 1)
    reader = replica(key="reader")
    assert reader(kernel("gfx942"), "gfx942").status == 0
    assert "s3:PutObject" in wait_for(lambda: causes(reader))
    assert (metric(reader, "shared_cache_up"), metric(reader, "shared_cache_readable")) == (0, 1)
    assert reader(AMD_SAXPY, "gfx942").cached


def test_a_session_token_is_signed_and_a_wrong_region_is_named(replica):
    """SeaweedFS takes any region, so a stand-in answers as S3 does: here, after one failure."""
    requests = []

    class Elsewhere(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.headers)
            self.send_response(503 if len(requests) == 1 else 301)
            self.send_header("x-amz-bucket-region", "eu-north-1")
            self.end_headers()
            self.wfile.write(
                b"<Error><Code>PermanentRedirect</Code><Message>t0ken</Message></Error>"
            )

    with http.server.HTTPServer(("127.0.0.1", 0), Elsewhere) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        compiler = replica(endpoint_url=endpoint, default_region="us-west-2", session_token="t0ken")
        told = wait_for(lambda: causes(compiler))
        server.shutdown()
    assert told == "HTTP 301 PermanentRedirect: ... (set AWS_REGION to eu-north-1, not us-west-2)"
    assert requests[0]["x-amz-security-token"] == "t0ken"
    assert "/us-west-2/s3/" in requests[0]["authorization"]
    assert ";x-amz-security-token" in requests[0]["authorization"]


def test_it_does_not_start_without_keys_or_with_a_setting_that_cannot_work(replica, s3, folder):
    secure = f"https://127.0.0.1:{s3.tls_port}"
    for flags, variables, words in [
        ([], {"key": None}, "no credentials for S3: set AWS_ACCESS_KEY_ID"),
        ([], {"secret_access_key": ""}, "go together"),
        ([], {"profile": "mistyped"}, "AWS_PROFILE names 'mistyped'"),
        ([], {"endpoint_url": f"127.0.0.1:{s3.port}"}, "AWS_ENDPOINT_URL takes https://HOST"),
        ([], {"region": "eu west"}, "AWS_REGION takes a region"),
        ([], {"session_token": "a\nb"}, "white space"),
        ([], {"endpoint_url": secure, "ca_bundle": folder / "absent"}, "absent .AWS_CA_BUNDLE"),
        (["--shared-cache=s3://key:SECRET@bucket"], {}, "takes s3://BUCKET"),
        (["--shared-cache-secret-file=/dev/null"], {}, "secret-file"),
    ]:
        with pytest.raises(RuntimeError, match=words) as refused:
            replica(*flags, **variables)
        assert "SECRET@" not in str(refused.value)


def test_redis_in_front_is_refilled_from_the_bucket_and_may_fail(replica, s3, bucket, redis):
    both = f"s3://{bucket}/a,b, redis://127.0.0.1:{redis.port}"
    compiler = replica(*redis.flags(), "--shared-cache", both)
    made = compiler(AMD_SAXPY, "gfx942")
    (path,), names = objects(s3, bucket, 1), wait_for(redis.names)
    assert path.startswith(f"{bucket}/a%2Cb/")
    redis.ask("FLUSHALL")
    assert compiler(AMD_SAXPY, "gfx942").cached
    assert wait_for(redis.names) == names
    assert compiler.daemon.run("cache", "evict", made.key).stdout == "evicted\n"
    assert names[0] not in redis.names() and path not in s3.objects(bucket)
    redis.kill()
    wait_for(lambda: compiler(AMD_SAXPY, "gfx942").cached)
    assert metric(compiler, "shared_cache_up") == 0
