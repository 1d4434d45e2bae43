"""A workspace that has never had a job, and may be a slip for another."""

import pytest

from support import Actor, Box
from support.mcp_client import Raw
from support.rpc import Served


def test_a_name_that_a_directory_with_jobs_has_gets_a_warning(box: Box) -> None:
    login = box.mkdir("trees/login")
    box.start("-- actor web", cwd=login)
    stopped = box.tenure("stop -w login --json")
    assert (stopped.json["outcome"], len(stopped.json["warnings"])) == ("empty", 1)
    assert f"write -w {login}" in stopped.json["warnings"][0] and f"write -w {login}" in stopped.err
    assert box.json("stop -w log")["warnings"] == []
    box.tenure("run -w login -- true")
    assert box.json("stop -w login")["warnings"] == []
    assert Actor("web").untouched


@pytest.mark.parametrize("command", ["stop", "stop --dry-run", "ls", "pause", "resume"])
def test_the_command_line_refuses_a_directory_inside_a_workspace(box: Box, command: str) -> None:
    box.start("-- actor web")
    box.mkdir("src")
    assert f"inside the workspace {box.dir};" in box.tenure(f"{command} -w ./src", code=1).complaint
    assert Actor("web").untouched


def test_a_program_can_use_a_fresh_directory_inside_a_workspace(box: Box) -> None:
    box.start("-- actor web")
    episode, server = str(box.mkdir("episode")), Served(box)
    assert Raw(box, f"-w {episode}").use("list").facts["jobs"] == []
    assert server.call("job/list", workspace=episode)["jobs"] == []
    assert server.call("workspace/pause", workspace=episode)["jobs"] == []
    stopped = server.call("workspace/stop", workspace=episode, keep_barrier=True)
    assert (stopped["success"], stopped["warnings"]) == (True, [])
    assert box.tenure("start --json -w ./episode -- true", code=1).error_code == "stopping"

    box.start("-w . -C episode -- actor inner")
    (warning,) = server.call("workspace/stop", workspace=episode)["warnings"]
    assert f"jobs of {box.dir} were started there" in warning
    assert Actor("web").untouched and Actor("inner").untouched
