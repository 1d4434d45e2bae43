"""`tenure serve`: processes that tenure did not start."""

from support import Actor, Box, alive
from support.rpc import Served


def test_find_probe_and_stop(box: Box) -> None:
    gateway, neighbour, server = box.bystander("gateway", "--port", 8100), box.bystander(), Served(box)
    found = server.call("process/find", port=8100)
    assert {"version": 1, **found} == box.json("find --port 8100")
    token = found["processes"][0]["token"]
    assert server.call("process/probe", process=token, check="port:8100")["result"] == "healthy"
    stopped = server.call("process/stop", process=token, grace="10m")
    assert (stopped["outcome"], gateway.signals, neighbour.untouched) == ("empty", ["TERM"], True)
    assert server.call("process/probe", process=token, check="port:8100")["result"] == "gone"
    assert server.call("process/find", port=8100)["result"] == "absent"


def test_a_job_is_probed_for_its_own_listener(box: Box) -> None:
    box.bystander("squatter", "--port", 8100)
    server = Served(box)
    job = server.start("sleep 100")
    assert server.call("process/probe", job=job, check="port:8100")["result"] == "wrong_owner"
    assert server.fail("process/probe", check="port:8100")[0] == "usage"


def test_a_pid_is_no_token_and_no_selector_is_no_request(box: Box) -> None:
    bystander, server = box.bystander(), Served(box)
    code, message = server.fail("process/stop", process=bystander.pid)
    assert code == "usage" and "token" in message
    for method, params in [("process/find", {}), ("process/replace", {"ready": "port:8100"})]:
        code, message = server.fail(method, **params)
        assert code == "usage" and "a selector is needed" in message
    assert bystander.untouched


def test_replace(box: Box) -> None:
    box.spawn("sh -c", "for round in 1 2; do actor gateway --port 8100; done")
    old, server = Actor("gateway"), Served(box)
    spared = server.call("process/replace", port=8100, ready="port:8100", unless_healthy="1m")
    assert (spared["result"], old.untouched) == ("already_healthy", True)
    replaced = server.call("process/replace", port=8100, ready="port:8100")
    assert (replaced["result"], replaced["old"]["pid"], old.alive) == ("replaced", old.pid, False)
    assert alive(replaced["new"]["pid"])
