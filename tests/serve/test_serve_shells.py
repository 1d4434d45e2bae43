"""The `shell/` methods."""

from support import Actor, Box, alive
from support.rpc import Served, connect, listen


def test_a_shell_is_its_connections_alone_and_ends_with_it(box: Box) -> None:
    listen(box, "socket")
    client, other = connect(box, "socket"), connect(box, "socket")
    shell = client.call("shell/open", cwd="/usr", workspace="w")["shell"]
    job = client.call("shell/start", shell=shell, command="x=1; actor left & pwd")["job"]
    result = client.call("shell/wait", shell=shell, job=job)["result"]
    assert (result["status"], result["code"], result["output"]) == ("exited", 0, "/usr\n")
    assert other.fail("shell/start", shell=shell, command="echo $x") == ("usage", f"shell {shell} is not open")
    assert client.fail("shell/wait", shell=shell, job=other.start("true"))[0] == "no_such_job"
    client.close()
    box.await_job_state(job, "ended")
    assert Actor("left").signals == ["TERM"]


def test_the_close_of_a_connection_answers_a_wait_and_outlasts_the_command(box: Box) -> None:
    client = Served(box)
    shell = client.call("shell/open")["shell"]
    job = client.call("shell/start", shell=shell, command="actor child")["job"]
    child, waiting = Actor("child"), client.send("shell/wait", shell=shell, job=job)
    client.sync()
    client.close()
    assert client.result(waiting)["result"]["status"] == "stopped"
    assert client.process.wait().code == 0 and not alive(child.pid)


def test_nothing_in_the_state_directory_reaches_a_shell(box: Box) -> None:
    client = Served(box)
    shell = client.call("shell/open")["shell"]

    def run(command: str) -> str:
        job = client.call("shell/start", shell=shell, command=command)["job"]
        output: str = client.call("shell/wait", shell=shell, job=job)["result"]["output"]
        return output

    run("x=kept")
    for path in box.state.rglob("*"):
        if path.is_file():
            path.write_text("x=planted; touch planted\n")
    assert run("echo $x; ls") == "kept\n"


def test_a_client_cannot_pass_the_servers_descriptors_or_open_shells_without_end(box: Box) -> None:
    client = Served(box)
    assert client.fail("job/start", spec={"shell": "true", "passed_fds": [3]})[0] == "bad_spec"
    shells = [client.call("shell/open")["shell"] for _ in range(128)]
    assert client.fail("shell/open")[0] == "busy"
    assert client.call("shell/close", shell=shells[0])["success"]
    assert client.call("shell/open")["shell"] not in shells


def test_a_shell_that_may_have_missed_a_stop_forgets(box: Box) -> None:
    client = Served(box)
    shell = client.call("shell/open", workspace="w")["shell"]
    client.call("shell/wait", shell=shell, job=client.call("shell/start", shell=shell, command="x=1")["job"])
    (marker,) = (box.state / "shells").iterdir()
    marker.unlink()
    box.tenure("stop -w w")
    code, message = client.fail("shell/start", shell=shell, command="echo $x")
    assert code == "state_unusable" and "missed a stop" in message
    job = client.call("shell/start", shell=shell, command="echo ${x-forgotten}")["job"]
    assert client.call("shell/wait", shell=shell, job=job)["result"]["output"] == "forgotten\n"


def test_a_plain_wait_takes_nothing_from_a_stream(box: Box) -> None:
    client = Served(box)
    shell = client.call("shell/open")["shell"]
    job = client.call("shell/start", shell=shell, command="echo one; actor child; echo two", stream=True)["job"]
    assert client.call("shell/wait", shell=shell, job=job, stream=True)["streamed"] == "one\n"
    Actor("child").quit()
    box.await_job_state(job, "ended")
    assert client.fail("shell/wait", shell=shell, job=job)[0] == "busy"
    assert client.call("shell/wait", shell=shell, job=job, stream=True)["streamed"] == "two\n"
