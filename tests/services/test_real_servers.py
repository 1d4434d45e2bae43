"""Real servers, started as their own manuals say, behind each kind of wrapper and with no special flag."""

import glob
import http.client
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import Box, processes, until
from support.services import await_leader, contents, end_of
from support.wrappers import WRAPPERS, wrapped

pytestmark = pytest.mark.parametrize("wrapper", WRAPPERS)
POSTGRES = max(glob.glob("/usr/lib/postgresql/*/bin"), default="/usr/bin")

NGINX = """
pid nginx.pid;
error_log stderr notice;
events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:4100; root .; location /word { return 200 WORD; } }
}
"""
TASKS = """
import os, time, celery
app = celery.Celery(broker="redis://127.0.0.1:4101")
@app.task
def work():
    print(file=open("began", "w"), flush=True)
    while not os.path.exists("go"): time.sleep(0.01)
    print(file=open("done", "w"), flush=True)
"""


def get(path: str) -> http.client.HTTPResponse:
    connection = http.client.HTTPConnection("127.0.0.1", 4100, timeout=20)
    connection.request("GET", path)
    return connection.getresponse()


def pid_in(name: str) -> int:
    return int(until(lambda: contents(name).split(), f"a pid in {name}")[0])


def await_log(box: Box, job: str, pattern: str) -> None:
    box.tenure("wait --timeout 15s", job, "--for", f"log:{pattern}")


@pytest.mark.needs("nginx")
@pytest.mark.parametrize("daemon", ["off", "on"])
def test_nginx_reloads_at_hup_and_finishes_a_download_at_quit(box: Box, wrapper: str, daemon: str) -> None:
    size = 64 << 20
    os.truncate(box.write("large", ""), size)
    box.write("nginx.conf", NGINX.replace("WORD", "old"))
    command = f"nginx -e stderr -p {box.dir} -c nginx.conf -g 'daemon {daemon};'"
    job = box.start(
        "--ready http://localhost:4100/word --stop-signal QUIT --grace 10m", *wrapped(box, wrapper, command)
    )
    if daemon == "on":
        await_leader(box, job, pid_in("nginx.pid"))

    box.write("nginx.conf", NGINX.replace("WORD", "new"))
    box.tenure("signal", job, "HUP")
    until(lambda: get("/word").read() == b"new", "nginx to reload")

    download = get("/large")
    stop = box.launch("stop", job)
    await_log(box, job, r"signal 3 \(SIGQUIT\) received")
    assert len(download.read()) == size
    assert stop.wait().code == 0
    assert "SIGTERM" not in box.tenure("logs", job).err


@pytest.mark.needs(f"{POSTGRES}/initdb")
@pytest.mark.parametrize("launcher", ["postgres", "pg_ctl start"])
def test_postgres_gets_its_fast_shutdown_with_a_client_connected(box: Box, wrapper: str, launcher: str) -> None:
    # Postgres refuses a user that has no name. The mount is in this test's own namespace.
    box.write("passwd", f"dba:x:{box.user.uid}:{box.user.gid}::/tmp/home:/bin/sh\n")
    subprocess.run(["mount", "--bind", "passwd", "/etc/passwd"], check=True)
    box.run(f"{POSTGRES}/initdb --no-sync --no-instructions --auth trust --wal-segsize 1 data")
    env = {"PATH": f"{POSTGRES}:{box.env['PATH']}", "PGDATA": "data", "PGHOST": "127.0.0.1", "PGPORT": "4100"}
    with open("data/postgresql.conf", "a") as settings:
        settings.write("unix_socket_directories = ''\nlisten_addresses = '127.0.0.1'\nfsync = off\n")
    flags = "--ready cmd:pg_isready --stop-signal INT --grace 10m"
    job = box.start(flags, *wrapped(box, wrapper, launcher), env=env)
    if launcher != "postgres":
        await_leader(box, job, pid_in("data/postmaster.pid"))

    # TERM would wait for this client to leave.
    client = box.spawn("psql postgres -c '\\! echo >connected' -c 'select pg_sleep(80)'", env=env)
    box.await_file("connected")
    assert box.json("stop", job)["outcome"] == "empty"
    logs = box.tenure("logs", job)
    assert "received fast shutdown request" in logs.out + logs.err
    assert "database system is shut down" in logs.out + logs.err
    assert client.wait().code != 0


@pytest.mark.needs("redis-server")
def test_redis_as_a_daemon_is_restarted_after_a_crash_and_saves_at_a_stop(box: Box, wrapper: str) -> None:
    command = "redis-server --bind 127.0.0.1 --port 4100 --daemonize yes --pidfile redis.pid --save '3600 1'"
    job = box.start("--ready port:4100 --restart on-failure --restart-delay 10ms", *wrapped(box, wrapper, command))
    first = pid_in("redis.pid")
    await_leader(box, job, first)
    os.kill(first, signal.SIGKILL)
    until(lambda: pid_in("redis.pid") != first, "a second Redis")
    second = pid_in("redis.pid")
    await_leader(box, job, second)

    assert box.run("redis-cli -p 4100 set key value").out == "OK\n"
    report = box.json("stop", job)["jobs"][0]
    assert report["leader"] == {"pid": second, "code": 0, "signal": None}
    assert b"value" in Path("dump.rdb").read_bytes()


@pytest.mark.needs("gunicorn")
def test_gunicorns_new_master_goes_on_after_an_upgrade(box: Box, wrapper: str) -> None:
    box.write("app.py", "import os\ndef app(_, start):\n    start('200 OK', [])\n    return [b'%d' % os.getppid()]")
    command = "gunicorn --bind 127.0.0.1:4100 --pid gunicorn.pid app:app"
    job = box.start("--ready http://localhost:4100/", *wrapped(box, wrapper, command))
    old = pid_in("gunicorn.pid")
    box.tenure("signal", job, "USR2")
    new = pid_in("gunicorn.pid.2")
    until(lambda: processes.children(new), "the new master's worker")
    box.tenure("signal", job, "TERM")
    await_leader(box, job, new)
    assert int(get("/").read()) == new
    assert not processes.alive(old)
    assert box.json("stop", job)["jobs"][0]["successors"] == [{"pid": new, "name": "python3"}]


@pytest.mark.needs("celery", "redis-server")
def test_celery_finishes_its_task(box: Box, wrapper: str) -> None:
    box.write("tasks.py", TASKS)
    box.start("-w broker --ready port:4101 redis-server --bind 127.0.0.1 --port 4101 --save ''")
    command = "celery -A tasks worker --concurrency 1 --without-mingle --without-gossip --loglevel info"
    job = box.start("--grace 10m -e PYTHONUNBUFFERED=1", *wrapped(box, wrapper, command))
    box.run("/usr/bin/python3 -c 'import tasks; tasks.work.delay()'")
    box.await_file("began")
    stop = box.launch("stop", job)
    await_log(box, job, "Warm shutdown")
    box.write("go", "")
    assert stop.wait().code == 0
    assert contents("done") == "\n"
    assert end_of(box, job)["outcome"] == "empty"
