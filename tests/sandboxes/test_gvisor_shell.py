"""The shell under gVisor."""

from sandboxes.inside_gvisor import only_there
from support import Actor, Box, alive
from support.mcp_client import Raw
from support.shell import Shell

pytestmark = only_there


def test_state_lasts_and_each_command_ends_alone(box: Box) -> None:
    shell = Shell(box)
    assert shell.run("trap 'echo bye' EXIT; cd /usr; x=1; f() { echo f; }; actor earlier & exit 3")["output"] == "bye\n"
    earlier = Actor("earlier")
    result = shell.run("y=2; actor daemon --detach; while :; do :; done", "--timeout 3s")
    assert (result["status"], alive(Actor("daemon").pid), earlier.signals) == ("timed_out", False, [])
    assert shell.ok("echo $x $y $PWD $(f) >&2") == "1 2 /usr f\n"
    assert shell.close()["outcome"] == "empty" and earlier.signals == ["TERM"]
    box.await_empty()


def test_a_command_that_waits_for_input_is_running_since_the_kernel_will_not_say(box: Box) -> None:
    shell = Shell(box)
    for kind in "pipe", "terminal":
        asked = shell.run("read name; echo got $name", f"--input {kind} --yield-after 500ms")
        assert asked["status"] == "running"
        box.tenure("send --enter", asked["job"], "Ada")
        result = shell.wait(asked["job"])
        assert result["code"] == 0 and result["output"].endswith("got Ada\n")


def test_the_run_tool_keeps_state(box: Box) -> None:
    client = Raw(box, "--allow-start")
    client.use("run", command="x=1")
    assert client.use("run", command="echo $x").output == "1\n"
