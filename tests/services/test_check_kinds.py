"""`https://`, `NAME.localhost`, `unix:`, `cmd:` beside another job, and costly `log:` patterns."""

from pathlib import Path

import pytest

from support import Actor, Box, settle
from support.foreign import gateway, gateway_command
from support.rpc import Served
from support.services import contents, end_of, info

NGINX = """
daemon off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:8443 ssl default_server; ssl_protocols VERSION; ssl_reject_handshake on; }
    server {
        listen 127.0.0.1:8443 ssl; listen unix:web.sock; server_name app.localhost;
        ssl_certificate cert.pem; ssl_certificate_key key.pem;
        location / { return 200 up; }
        location /ill { return 503; }
    }
}
"""
UNIX_SERVER = """
import socket, sys, time
listener = socket.socket(socket.AF_UNIX)
listener.bind(sys.argv[1].replace("@", "\\0"))
print("bound", flush=True)
if sys.argv[2:] != ["deaf"]:
    listener.listen()
    print("listening", flush=True)
    listener.accept()
    open("connected", "w")
time.sleep(100)
"""


def make_certificate(box: Box, key: str) -> None:
    box.run(f"openssl req -x509 -newkey {key} -nodes -subj /CN=elsewhere.invalid -keyout key.pem -out cert.pem")


@pytest.mark.needs("nginx", "openssl")
@pytest.mark.parametrize(("version", "key"), [("TLSv1.2", "rsa:2048"), ("TLSv1.3", "ed25519")])
def test_nginx_over_tls_is_asked_by_name_and_its_certificate_is_not_checked(box: Box, version: str, key: str) -> None:
    make_certificate(box, key)
    box.write("nginx.conf", NGINX.replace("VERSION", version))
    job = box.start("--port 8443 --ready https://app.localhost/ nginx -p . -c nginx.conf -e stderr")
    for check, detail in [
        ("https://App.localhost:8443/ill", "HTTP status 503"),
        ("https://other.localhost/", "TLS failed: received fatal alert: UnrecognisedName"),
        ("http://app.localhost/", "HTTP status 400"),
    ]:
        assert box.tenure("probe --json", job, "--check", check, code=1).json["detail"] == detail
    box.tenure("wait --for unix:web.sock", job)


@pytest.mark.needs("node", "openssl")
def test_node_over_tls_and_a_job_that_is_not_its_owner(box: Box) -> None:
    make_certificate(box, "ec -pkeyopt ec_paramgen_curve:P-256")
    files = "{key: fs.readFileSync('key.pem'), cert: fs.readFileSync('cert.pem')}"
    answer = "(_, r) => { fs.appendFileSync('asked', 'x'); r.write('a'); r.end('b') }"
    box.start("--ready https://[::1]:8443/ -- node -e", f"https.createServer({files}, {answer}).listen(8443, '::1')")
    assert box.tenure("start --json --ready https://localhost:8443/ actor web", code=1).error_code == "wrong_owner"
    assert contents("asked") == "x"


def test_tls_to_a_server_that_is_plain_or_silent_says_so(box: Box) -> None:
    plain = "import socket; s = socket.create_server(('127.0.0.1', 8080))\n"
    plain += "c = s.accept()[0]; c.send(b'HTTP/1.1 400'); s.accept()"
    job = box.start("--port 8080 --ready port -- python3 -c", plain)
    assert "TLS failed" in box.tenure("probe --json --check https://localhost/", job, code=1).json["detail"]
    job = box.start("--port 8081 --ready port actor web --port 8081")
    assert (
        box.tenure("probe --json --timeout 200ms --check https://localhost/", job, code=1).json["reason"] == "timeout"
    )


def test_a_name_below_localhost_is_both_loopback_addresses(box: Box) -> None:
    box.start("--ready http://a.b.localhost:8080/ -c", f"{gateway_command(box)} web --host ::1")
    assert "wrong_owner" in box.tenure("start --ready http://a.localhost:8080/ actor web", code=1).err


@pytest.mark.parametrize(
    ("bound", "check", "under"),
    [
        ("a b.sock", "a b.sock", ""),
        ("s", "/tmp/work/link/s", ""),
        ("/tmp/work/sub/s", "s", ""),
        ("@name", "@name", ""),
        ("s", "s", "unshare -Urn"),
        ("/tmp/work/sub/s", "../link/s", "unshare -Urn"),
    ],
)
def test_a_unix_socket_passes_with_no_connection(box: Box, bound: str, check: str, under: str) -> None:
    Path("link").symlink_to(box.mkdir("sub"))
    job = box.start("-C sub --ready", f"unix:{check}", "--", *under.split(), "python3", "-c", UNIX_SERVER, bound)
    assert box.json("probe", job, "--check", f"unix:{check}")["detail"] == "listening on the socket"
    assert not Path("sub/connected").exists()


def test_a_unix_socket_must_be_listened_on_now_and_by_a_member(box: Box) -> None:
    def reason(job: str) -> str:
        return str(box.tenure("probe --json --check unix:s", job, code=None).json["reason"])

    deaf = box.start("--ready log:bound -- python3 -c", UNIX_SERVER, "s", "deaf")
    assert reason(deaf) == "not_listening"
    Path("s").unlink()
    first = box.start("--ready unix:s -- python3 -c", UNIX_SERVER, "s")
    Path("s").unlink()
    assert (reason(first), info(box, first)["lost_listener"]) == ("not_listening", "unix:/tmp/work/s")
    second = box.start("--ready unix:s -- python3 -c", UNIX_SERVER, "s")
    assert reason(first) == "wrong_owner"
    error = box.tenure("start --json --ready unix:s actor web", code=1).json["error"]
    assert error["code"] == "wrong_owner"
    assert f"python3 (pid {info(box, second)['processes'][0]['pid']})" in error["message"]
    box.tenure("stop", second)
    assert (Path("s").is_socket(), reason(first)) == (True, "not_listening")


@pytest.mark.parametrize("command", ["actor web", "false"])
def test_a_command_check_is_not_run_against_another_jobs_server(box: Box, command: str) -> None:
    box.start("-w other --ready port actor rival --port 8080")
    error = box.tenure("start --json --port 8080 --ready 'cmd:touch asked' -c", command, code=1).json["error"]
    assert error["code"] == "wrong_owner"
    assert f"rival (pid {Actor('rival').pid})" in error["message"]
    job = box.start("--port 8080 actor late")
    assert box.tenure("probe --json --check 'cmd:touch asked'", job, code=1).json["result"] == "wrong_owner"
    assert (Path("asked").exists(), Actor("rival").untouched) == (False, True)


def test_a_command_check_does_not_pass_on_a_rival_that_came_meanwhile(box: Box) -> None:
    starter = box.launch("start --json --port 8080 --ready 'cmd:actor check' actor web")
    check = Actor("check")
    box.start("-w other --ready port actor rival --port 8080")
    check.quit()
    assert starter.wait().error_code == "wrong_owner"


def test_a_command_check_passes_on_a_port_that_a_daemon_publishes(box: Box) -> None:
    gateway(box, "daemon")
    box.start("-w docker --ready port actor docker-proxy --port 8081")
    for port in (8080, 8081):
        job = box.start(f"--port {port} --ready cmd:true actor client")
        assert "lost_listener" not in info(box, job)


def test_a_log_check_on_an_empty_log_points_at_buffering_and_the_advice_works(box: Box) -> None:
    server = ("--", "python3", "-c", "import time; print('up'); time.sleep(100)")
    err = box.tenure("start --ready log:up --ready-timeout 500ms", *server, code=1).err
    assert all(advice in err for advice in ("may be buffered", "--pty", "PYTHONUNBUFFERED=1"))
    silent = box.start("", *server)
    assert "may be buffered" in box.tenure("wait --for log:up --timeout 50ms", silent, code=124).err
    assert "may be buffered" in Served(box).fail("job/wait", job=silent, timeout="50ms", **{"for": "log:up"})[1]
    box.start("--ready log:up --pty", *server)
    job = box.start("--ready log:up -e PYTHONUNBUFFERED=1", *server)
    assert "has no match" in box.tenure("wait --for log:down --timeout 50ms", job, code=124).err


RANDOM_LINE = "head -c 300000 /dev/urandom | base64 -w0"
# No automaton of a sensible size knows this, so every byte costs thousands of steps, and the log many minutes.
COSTLY = "log:[A-Z].{9000}done-"


def test_a_long_repetition_is_found_at_the_end_of_a_long_log(box: Box) -> None:
    job = box.start("--ready log:.{1000}done- -c", f"{RANDOM_LINE}; {RANDOM_LINE}; echo done-; exec actor web")
    box.tenure("wait --for log:.{1000}done-", job)


def test_a_costly_pattern_keeps_every_timeout_and_stalls_nobody(box: Box) -> None:
    script = f"{RANDOM_LINE}; exec actor web"
    job, server = box.start("-c", script), Served(box)
    Actor("web")
    assert "searched in time" in box.tenure("wait --timeout 100ms --for", COSTLY, job, code=124).err
    assert box.tenure("probe --json --timeout 100ms --check", COSTLY, job, code=None).json["result"] == "unknown"
    server.send("job/wait", job=job, **{"for": COSTLY})
    assert server.fail("job/wait", job=job, timeout="100ms", **{"for": COSTLY})[0] == "timeout"
    server.sync()
    wide = box.start("--pty --size 1000x200 -c", "head -c 140000 /dev/urandom | base64 -w999; exec actor drawn")
    Actor("drawn")
    until = "(?s)" + COSTLY.removeprefix("log:")
    assert box.tenure("screen --json --timeout 200ms --until", until, wide, code=1).error_code == "timeout"
    server.close()
    assert "searched in time" in box.tenure("start --ready-timeout 1s --ready", COSTLY, "-c", script, code=1).err


def test_a_costly_health_check_is_no_failure_and_delays_no_stop(box: Box) -> None:
    checks = f"--ready port --health {COSTLY} --health-interval 10ms --health-retries 1"
    job = box.start(f"{checks} -c", f"{RANDOM_LINE}; exec actor web --port 8080")
    settle()
    assert Actor("web").untouched
    box.tenure("stop", job)
    assert end_of(box, job)["cause"] == "stop"
