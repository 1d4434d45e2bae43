"""What `setup` writes for Gemini CLI and OpenCode, run as they would run it. Neither is installed."""

import json
import shutil
from pathlib import Path
from typing import Any

import pytest

from support import Box
from support.recipes import install, make_repository
from support.settings import COPY, put, snapshot

SAYS = 'echo "$0" ${TENURE_JOB:+held}'


def user_file(box: Box, name: str = "opencode.json") -> Path:
    return box.home / ".config/opencode" / name


def read(path: Path) -> Any:
    return json.loads(path.read_text())


def local(*command: str) -> dict[str, Any]:
    return {"type": "local", "command": list(command)}


@pytest.mark.parametrize("flags", ["", "--project"])
@pytest.mark.parametrize("agent", ["gemini", "opencode"])
def test_with_no_settings_it_is_repeatable_and_undone(box: Box, agent: str, flags: str) -> None:
    before = snapshot(box.home, box.dir)
    box.tenure(f"setup {agent} {flags}")
    assert box.json(f"setup {agent} {flags}", env={"SHELL": "/bin/bash"})["changes"] == []
    box.tenure(f"setup {agent} {flags} --undo")
    assert snapshot(box.home, box.dir) == before


def test_geminis_servers_start_where_tenure_is_missing(box: Box) -> None:
    """As in the container of `gemini --sandbox`."""
    elsewhere = {"GEMINI_CLI_HOME": str(box.dir)}
    settings = {"mcpServers": {"mine": {"command": "sh", "args": ["-c", SAYS, "it's"]}}, "mcp": {"allowed": ["mine"]}}
    file = put(box, box.dir / ".gemini/settings.json", settings)
    assert "mcp.allowed does not list tenure" in box.tenure("setup gemini", env=elsewhere).out
    assert read(file)["mcp"] == settings["mcp"]
    server = read(file)["mcpServers"]["mine"]
    assert box.run(server["command"], *server["args"]).out == "it's held\n"
    (box.home / COPY).unlink()
    assert box.run(server["command"], *server["args"]).out == "it's\n"


@pytest.mark.parametrize(
    ("setting", "login_shell", "real"),
    [
        (None, "/bin/sh", "/bin/sh"),
        (None, None, "/usr/bin/bash"),
        (None, "/tmp/home/bin/fish", "/usr/bin/bash"),
        ("", "/bin/sh", "/bin/sh"),
        ("dash", "/bin/sh", "/usr/bin/dash"),
        ("/tmp/work/100% café/sh", "/bin/bash", "/tmp/work/100% café/sh"),
        ("/no/such/zsh", "/bin/sh", "/usr/bin/bash"),
    ],
)
def test_opencode_keeps_its_shell(box: Box, setting: str | None, login_shell: str | None, real: str) -> None:
    install(box, "fish", "echo fish")
    (box.mkdir("100% café") / "sh").symlink_to("/bin/sh")
    settings = {} if setting is None else {"shell": setting}
    file, env = put(box, user_file(box), {"model": "mine", **settings}), {"SHELL": login_shell}
    box.tenure("setup opencode", env=env)
    link = Path(read(file)["shell"])
    assert link.name == Path(real).name
    assert box.run("", link, "-c", SAYS, env=env).out == f"{real} held\n"

    shutil.rmtree(box.home / ".local")  # the settings alone say what to put back
    box.tenure("setup opencode --undo")
    assert {key: value for key, value in read(file).items() if value != {}} == {"model": "mine", **settings}


def test_a_typed_command_is_held_and_the_users_terminal_is_not(box: Box) -> None:
    box.env["SHELL"] = "/bin/bash"
    box.tenure("setup opencode")
    link, typed = read(user_file(box))["shell"], '/tmp/bin/actor "typed" --detach'
    box.run(link, "-l", "-c", f'\n  cd -- "$1"\n  eval {json.dumps(typed)}\n  ', "opencode", box.dir)
    assert [job["agent"]["command"] for job in box.jobs().values()] == [typed]
    with box.write("keys", f"{SAYS}\n").open() as keys:
        assert box.run(link, "-l", stdin=keys.fileno()).out == "/bin/bash\n"


def test_a_project_inherits_the_users_shell_and_names_no_home(box: Box) -> None:
    make_repository(box)
    put(box, user_file(box), {"shell": "/bin/dash"})
    box.tenure("setup opencode")
    box.tenure("setup opencode --project")
    file = box.dir / "opencode.json"
    assert str(box.home) not in file.read_text()
    assert read(file)["permission"] == {"tenure_*": "ask"}
    assert box.run(read(file)["shell"].replace("{env:HOME}", str(box.home)), "-c", SAYS).out == "/bin/dash held\n"
    box.tenure("setup opencode --project --undo")
    assert not file.exists()


@pytest.mark.parametrize("setting", ["{env:MY_SHELL}", "/" + "x" * 300])
def test_a_shell_that_no_link_can_stand_for_is_left(box: Box, setting: str) -> None:
    file = put(box, user_file(box), {"shell": setting})
    assert "commands, as the shell setting" in box.json("setup opencode")["not_covered"][0]
    assert read(file)["shell"] == setting


def test_each_of_opencodes_files_is_covered(box: Box) -> None:
    server = local("sh", "-c", SAYS, "server")
    old = put(box, user_file(box, "config.json"), {"shell": "dash", "mcp": {"a": server, "b": local("opencode", "x")}})
    new = put(box, user_file(box, "opencode.jsonc"), {"mcp": {"a": {"enabled": True}, "servers": {"c": server}}})
    before = snapshot(box.home)
    assert "the MCP server b" in box.json("setup opencode")["not_covered"][1]
    for entry in (read(old)["mcp"]["a"], read(new)["mcp"]["servers"]["c"]):
        assert box.run("", *entry["command"]).out == "server held\n"
    assert read(old)["mcp"]["b"] == local("opencode", "x")
    assert ("shell" in read(new), "tenure" in read(new)["mcp"]) == (False, True)
    box.tenure("setup opencode --undo")
    assert snapshot(box.home) == before


@pytest.mark.parametrize(
    ("settings", "is_added"),
    [
        ({"permission": {"bash": "ask"}}, True),
        ({"permission": {"*": "allow", "bash": "ask"}}, True),
        ({"permission": {"*": "deny"}}, False),
        ({"permission": {"t*": "deny"}}, False),
        ({"permission": {"tenure_*": "ask"}}, False),
        ({"permission": {"tenure_*": "allow"}}, False),
        ({"permission": "deny"}, False),
        ({"tools": {"tenure*": False}}, False),
    ],
)
def test_the_rule_for_tenures_tools_overrides_none_of_the_users(box: Box, settings: Any, is_added: bool) -> None:
    file = put(box, user_file(box), settings)
    box.tenure("setup opencode")
    expected = settings["permission"] | {"tenure_*": "ask"} if is_added else settings.get("permission")
    assert json.dumps(read(file).get("permission")) == json.dumps(expected), "in this order"
    box.tenure("setup opencode --undo")
    assert read(file) == settings


@pytest.mark.parametrize("rule", ["*_stop", "tenure_stop"])
def test_a_rule_for_some_of_the_tools_does_not_leave_the_others_unasked(box: Box, rule: str) -> None:
    file = put(box, user_file(box), {"permission": (rules := {"bash": "ask", rule: "deny"})})
    assert f"your rule {rule}" in "".join(box.json("setup opencode --allow-start")["not_covered"])
    assert (read(file)["permission"], "mcp" in read(file)) == (rules, False)
    put(box, file, {"permission": {"tenure_*": "ask", **rules}})
    box.tenure("setup opencode --allow-start")
    assert (list(read(file)["permission"]), list(read(file)["mcp"])) == (["tenure_*", *rules], ["tenure"])
