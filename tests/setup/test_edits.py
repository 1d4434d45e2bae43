"""What `setup` does to settings files, and what `--undo` leaves. No agent is installed."""

import json
import shutil
from pathlib import Path
from typing import Any

import pytest
import tomllib

from support import Actor, Box
from support.isolation import BIN
from support.recipes import RELEASED_PREFIX, install, make_repository
from support.settings import COPY, PREFIX, put, snapshot

CLAUDE = """{
    "permissions": { "allow": ["Bash(npm test:*)"], "deny": ["Bash(rm:*)"] },
    "env": {"EDITOR": "vi"},
    "model": "caf\\u00e9",
    "cleanupPeriodDays": 1.50e1
}"""
CODEX = """# Mine.
tools.web_search = true
model = 'o3'  # the best
tools.view_image = false

[mcp_servers.docs] # for reading
command = 'npx'  # from npm
args = [
  # no questions
  "-y",
  "docs-server",  # pinned
]

[profiles.fast]
model = "mini"

[mcp_servers."no args"]
command="server"

[mcp_servers.remote]
url = "http://127.0.0.1:1/mcp"
# The end.
"""
FILES = {"claude": (".claude/settings.json", CLAUDE), "codex": (".codex/config.toml", CODEX)}
FIXTURES = Path(__file__).parents[1] / "fixtures/setup-v1"
LEDGER = ".local/share/tenure/setup.json"
STORED = {path.name: path.read_text() for path in FIXTURES.glob("*")}

either_agent = pytest.mark.parametrize("agent", FILES)


def settings(box: Box, agent: str, mode: int = 0o644) -> Path:
    name, text = FILES[agent]
    return put(box, box.home / name, text, mode)


def servers(path: Path) -> Any:
    return tomllib.loads(path.read_text())["mcp_servers"]


def held(box: Box, *argv: str) -> dict[str, Any]:
    return {"command": str(box.home / COPY), "args": ["wrap", "codex", "server", "--", *argv]}


def test_claude_code_gets_a_prefix_and_a_server_and_nothing_else(box: Box) -> None:
    path = settings(box, "claude")
    answer = box.json("setup claude")
    expected = json.loads(CLAUDE)
    expected["env"]["CLAUDE_CODE_SHELL_PREFIX"] = str(box.home / PREFIX)
    assert list(json.loads(path.read_text()).items()) == list(expected.items())
    assert [line for line in CLAUDE.splitlines() if line not in path.read_text()] == ['    "env": {"EDITOR": "vi"},']
    own = {"command": str(box.home / COPY), "args": ["mcp"]}
    assert json.loads((box.home / ".claude.json").read_text()) == {"mcpServers": {"tenure": own}}
    assert [change["action"] for change in answer["changes"]] == ["edit", "create", "create", "create"]
    assert "sandbox" in answer["not_covered"][0]


def test_codex_gets_its_servers_wrapped_with_comments_and_order_kept(box: Box) -> None:
    path = settings(box, "codex")
    said = box.tenure("setup codex").out
    found = servers(path)
    assert (found["docs"], found["no args"]) == (held(box, "npx", "-y", "docs-server"), held(box, "server"))
    assert found["remote"] == {"url": "http://127.0.0.1:1/mcp"}
    assert found["tenure"]["args"] == held(box, str(box.home / COPY), "mcp")["args"]
    kept = [line for line in CODEX.splitlines() if line and not line.startswith(("command", "args"))]
    assert [line for line in path.read_text().splitlines() if line in kept] == kept
    assert "# from npm" in path.read_text()
    assert "Not covered:\n  commands" in said


@either_agent
@pytest.mark.parametrize("form", ["plain", "windows", "empty", "absent"])
def test_twice_changes_nothing_and_undo_restores_every_byte(box: Box, agent: str, form: str) -> None:
    name, text = FILES[agent]
    forms = {"plain": text, "windows": "\ufeff" + text.replace("\n", "\r\n"), "empty": ""}
    if form in forms:
        put(box, box.home / name, forms[form], 0o640)
    before = snapshot(box.home, box.dir)
    box.tenure(f"setup {agent}")
    written = (box.home / name).read_bytes()
    if form == "windows":
        assert written.startswith(b"\xef\xbb\xbf") and written.count(b"\n") == written.count(b"\r\n")
    assert (box.home / name).stat().st_mode & 0o777 == (0o640 if form in forms else 0o600)
    assert box.json(f"setup {agent}")["changes"] == []
    assert (box.home / name).read_bytes() == written
    box.tenure(f"setup {agent} --undo")
    assert snapshot(box.home, box.dir) == before
    assert "is not set up" in box.tenure(f"setup {agent} --undo").out


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers = { a = { command = "x", args = [] } }',
        'mcp_servers.a.command = "x"\nmodel = "m"\n[tui]\n',
        '[mcp_servers]\na = { command = "x" } # short\n',
        '[mcp_servers.a.env]\nK = """\n[mcp_servers.b]\n"""\n[mcp_servers.a]\ncommand = "x"',
    ],
    ids=["inline", "dotted", "mixed", "late heading"],
)
def test_every_way_to_write_a_toml_table(box: Box, text: str) -> None:
    path = put(box, box.home / ".codex/config.toml", text)
    box.tenure("setup codex")
    assert sorted(servers(path)) == ["a", "tenure"]
    assert servers(path)["a"]["args"] == held(box, "x")["args"]
    path.write_text("# Since.\n" + path.read_text())
    box.tenure("setup codex --undo")
    assert tomllib.loads(path.read_text()) == tomllib.loads(text)


@either_agent
@pytest.mark.needs("patch")
def test_a_dry_run_writes_nothing_and_its_diff_is_what_setup_does(box: Box, agent: str) -> None:
    path = settings(box, agent)
    before = snapshot(box.home)
    diff = box.json(f"setup {agent} --dry-run")["changes"][0]["diff"]
    assert diff in box.tenure(f"setup {agent} --dry-run").out
    assert snapshot(box.home) == before
    box.run("patch --output patched", path, box.write("diff", diff))
    box.tenure(f"setup {agent}")
    assert Path("patched").read_bytes() == path.read_bytes()
    assert f"would remove {box.home / COPY}" in box.tenure(f"setup {agent} --undo --dry-run").out
    assert (Path("patched").read_bytes(), (box.home / COPY).exists()) == (path.read_bytes(), True)


def test_a_diff_cannot_drive_the_terminal(box: Box) -> None:
    put(box, box.home / ".claude/settings.json", '{"a": "\x9b2J"\n}')
    said = box.tenure("setup claude --dry-run").out
    assert "2J" in said and "\x9b" not in said


def test_undo_keeps_what_the_user_has_done_since(box: Box) -> None:
    claude, codex = settings(box, "claude"), settings(box, "codex")
    box.tenure("setup claude")
    box.tenure("setup codex")
    claude.write_text(claude.read_text().replace('"vi"', '"nano"'))
    state = box.home / ".claude.json"
    state.write_text(json.dumps(json.loads(state.read_text()) | {"numStartups": 3}))
    added = '\n[mcp_servers.new]\ncommand = "new" # later\n'
    codex.write_text(codex.read_text().replace("docs-server", "docs-server@2") + added)
    box.tenure("setup codex")
    assert servers(codex)["new"] == held(box, "new")

    box.tenure("setup claude --undo")
    assert json.loads(claude.read_text()) == json.loads(CLAUDE.replace('"vi"', '"nano"'))
    assert json.loads(state.read_text()) == {"numStartups": 3}
    assert (box.home / COPY).exists(), "Codex still needs it"
    box.tenure("setup codex --undo")
    assert codex.read_text() == CODEX.replace("docs-server", "docs-server@2").replace("'npx'", '"npx"') + added
    assert not (box.home / ".local").exists()


def test_a_comment_in_a_file_that_setup_made_keeps_that_file(box: Box) -> None:
    box.tenure("setup codex")
    path = box.home / ".codex/config.toml"
    path.write_text("# Mine.\n" + path.read_text() + "# Also mine.\n")
    box.tenure("setup codex --undo")
    assert path.read_text().split() == ["#", "Mine.", "#", "Also", "mine."]


@either_agent
def test_a_link_stays_a_link(box: Box, agent: str) -> None:
    name, text = FILES[agent]
    target = put(box, box.dir / "dotfiles/settings", text, 0o600)
    box.mkdir((box.home / name).parent)
    (box.home / name).symlink_to("../../work/dotfiles/settings")
    before = snapshot(box.home, box.dir)
    assert "on any other that shares it" in box.tenure(f"setup {agent}").out
    assert (box.home / name).is_symlink() and "tenure" in target.read_text()
    box.tenure(f"setup {agent} --undo")
    assert snapshot(box.home, box.dir) == before


@pytest.mark.parametrize(
    ("agent", "name", "text", "why"),
    [
        ("claude", ".claude/settings.json", '{"a": 1\n "b": 2}', "cannot be parsed"),
        ("claude", ".claude/settings.json", "{ // Claude Code ignores this file.\n}", "only plain JSON"),
        ("claude", ".claude/settings.json", "[]", "expected a JSON object"),
        ("claude", ".claude/settings.json", '{"env": "x"}', "env is not a table"),
        ("claude", ".claude/settings.json", '{"env": {}, "env": {}}', "twice"),
        ("claude", ".claude/settings.json", '{"sandbox": {"filesystem": {"denyRead": ["~/"]}}}', "allowRead"),
        ("claude", ".claude.json", '{"mcpServers": ', "cannot be parsed"),
        ("claude", ".claude.json", "[" * 100_000, "cannot be parsed"),
        ("codex", ".codex/config.toml", "a = 1\nb = \n", "on line 2"),
        ("codex", ".codex/config.toml", b"a = '\xe9'", "not UTF-8"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_is_named_and_nothing_is_changed(box: Box, agent: str, name: str, text: str, why: str) -> None:
    settings(box, agent)
    path = put(box, box.home / name, text)
    before = snapshot(box.home)
    complaint = box.tenure(f"setup {agent}", code=1).complaint
    assert f"{path} is left alone" in complaint and why in complaint
    assert snapshot(box.home) == before


@pytest.mark.parametrize("locked", [".claude.json", ".claude"])
def test_if_one_file_cannot_be_written_none_is(box: Box, locked: str) -> None:
    settings(box, "claude")
    put(box, box.home / ".claude.json", "{}")
    (box.home / locked).chmod(0o555)
    before = snapshot(box.home)
    assert "cannot be written" in box.tenure("setup claude", code=1).complaint
    assert snapshot(box.home) == before


@either_agent
def test_allow_start_is_added_only_when_asked_for_and_then_stays(box: Box, agent: str) -> None:
    path = box.home / (".claude.json" if agent == "claude" else ".codex/config.toml")
    box.tenure(f"setup {agent}")
    assert "--allow-start" not in path.read_text()
    assert "outside its sandbox" in box.tenure(f"setup {agent} --allow-start").out
    assert "outside its sandbox" in box.tenure(f"setup {agent}").out
    assert path.read_text().count("--allow-start") == 1
    box.tenure(f"setup {agent} --undo")
    assert snapshot(box.home) == {}


def test_the_users_own_tenure_entries_stay(box: Box) -> None:
    text = '[mcp_servers.tenure]\ncommand = "tenure"\nargs = ["mcp", "-w", "w"]\n'
    text += '[mcp_servers.old]\ncommand = "tenure"\nargs = ["run", "--", "server"]\n'
    path = put(box, box.home / ".codex/config.toml", text)
    notes = "".join(box.json("setup codex --allow-start")["notes"])
    assert "none is added" in notes and "old has your own" in notes
    assert servers(path) == {
        "tenure": held(box, "tenure", "mcp", "-w", "w"),
        "old": tomllib.loads(text)["mcp_servers"]["old"],
    }
    (box.home / LEDGER).unlink()
    box.tenure("setup codex --undo")
    assert path.read_text() == text


@pytest.mark.parametrize("place", ["settings", "environment", "recipe"])
def test_a_prefix_that_the_user_has_runs_inside_the_job(box: Box, place: str) -> None:
    install(
        box, "mine", RELEASED_PREFIX if place == "recipe" else 'echo "mine in ${TENURE_JOB:+a job}"; exec sh -c "$1"'
    )
    own = {"CLAUDE_CODE_SHELL_PREFIX": "mine"}
    before = {"env": {} if place == "environment" else own}
    path = put(box, box.home / ".claude/settings.json", before)
    box.tenure("setup claude", env=own if place == "environment" else {})
    variables = json.loads(path.read_text())["env"]
    said = box.run(variables["CLAUDE_CODE_SHELL_PREFIX"], "echo ran", env=variables).out
    assert said == ("ran\n" if place == "recipe" else "mine in a job\nran\n")
    assert len(box.jobs("--all")) == 1
    path.write_text(path.read_text() + "\n")
    box.tenure("setup claude --undo")
    assert json.loads(path.read_text()) == before


@pytest.mark.needs("git")
def test_a_projects_shared_files_work_for_a_teammate_without_tenure(box: Box) -> None:
    make_repository(box)
    shared = put(box, box.dir / ".claude/settings.json", {"model": "m"})
    server = '[mcp_servers.a]\ncommand = "sh"\nargs = ["-c", \'echo "$0" ${TENURE_JOB:+held}\', "it\'s $x"]\n'
    config = put(box, box.dir / ".codex/config.toml", server)
    inner = box.mkdir("src")
    before = snapshot(box.home, box.dir)
    for agent in FILES:
        assert box.json(f"setup {agent} --project", cwd=inner)["project"] == str(box.dir)
    assert (shared.read_bytes(), str(box.home) in config.read_text()) == (b'{\n  "model": "m"\n}\n', False)
    assert PREFIX in (box.dir / ".claude/settings.local.json").read_text()
    assert "settings.local.json" not in box.run("git status --short --untracked-files").out
    entry = servers(config)["a"]
    assert box.run(entry["command"], *entry["args"]).out == "it's $x held\n"
    assert box.run(entry["command"], *entry["args"], env={"HOME": str(inner)}).out == "it's $x\n"
    for agent in FILES:
        box.tenure(f"setup {agent} --project --undo")
    assert snapshot(box.home, box.dir) == before


@pytest.mark.needs("git")
def test_personal_settings_that_git_tracks_are_left_alone(box: Box) -> None:
    make_repository(box)
    put(box, box.dir / ".claude/settings.local.json", "{}")
    box.run("git add .claude")
    assert "git tracks it" in box.tenure("setup claude --project", code=1).complaint
    assert snapshot(box.home) == {}


def test_two_setups_in_one_file_are_undone_apart(box: Box) -> None:
    path = put(box, box.home / ".claude.json", '{"numStartups":1}')
    before = snapshot(box.home, box.dir)
    box.tenure("setup claude")
    box.tenure("setup claude --project")
    box.tenure("setup claude --undo")
    assert list(json.loads(path.read_text())) == ["numStartups", "projects"]
    assert (box.home / PREFIX).exists()
    box.tenure("setup claude --project --undo")
    assert snapshot(box.home, box.dir) == before


def test_the_agents_own_variables_move_their_files(box: Box) -> None:
    box.env |= {"CLAUDE_CONFIG_DIR": str(box.dir / "a"), "CODEX_HOME": str(box.dir / "b")}
    for agent in FILES:
        box.tenure(f"setup {agent}")
    assert sorted(map(str, Path().glob("*/*"))) == ["a/.claude.json", "a/settings.json", "b/config.toml"]


@pytest.mark.parametrize(("agent", "variable"), [("claude", "CLAUDE_CONFIG_DIR"), ("codex", "CODEX_HOME")])
def test_undo_leaves_the_copy_to_a_second_account(box: Box, agent: str, variable: str) -> None:
    second = {variable: str(box.dir / "second")}
    box.tenure(f"setup {agent}", env=second)
    needed = snapshot(box.home / ".local/share/tenure/bin", box.home / ".local/share/tenure/shells")
    box.tenure(f"setup {agent}")
    assert f"stays, as {box.dir}/second/" in box.tenure(f"setup {agent} --undo").out
    assert snapshot(box.home / ".local/share/tenure/bin", box.home / ".local/share/tenure/shells") == needed
    box.tenure(f"setup {agent} --undo", env=second)
    assert snapshot(box.home, box.dir) == {}


@pytest.mark.parametrize("indent", [None, 2])
def test_no_secret_is_copied_or_printed(box: Box, indent: int | None) -> None:
    state = put(box, box.home / ".claude.json", json.dumps({"a": 1, "primaryApiKey": "sk-SECRET"}, indent=indent))
    put(box, box.home / ".claude/settings.json", json.dumps({"env": {"TOKEN": "SECRET"}}, indent=indent))
    put(box, box.home / ".codex/config.toml", '[mcp_servers.a]\ncommand = "x"\nargs = ["--key", "SECRET"]\n')
    before = state.read_bytes()
    for words in ("setup claude", "setup codex", "setup", "setup claude --undo"):
        assert "SECRET" not in box.tenure(words).out + (box.home / LEDGER).read_text()
    assert state.read_bytes() == before


def test_nothing_is_copied_from_a_file_that_is_too_hard_to_compare(box: Box) -> None:
    """Adding to a list of projects that is on one line puts each on its own."""
    before = {"projects": {f"/p/{n}": {"h": ["some words here"] * 5, "key": "SECRET"} for n in range(3000)}}
    path = put(box, box.home / ".claude.json", json.dumps(before))
    for flags in ("", "--project", "--undo"):
        box.tenure(f"setup claude {flags}")
        assert "SECRET" not in (box.home / LEDGER).read_text()
    box.tenure("setup claude --project --undo")
    assert json.loads(path.read_text()) == before


def test_what_the_user_has_made_of_tenures_entry_stays(box: Box) -> None:
    box.tenure("setup claude")
    path, copy = box.home / ".claude.json", str(box.home / COPY)
    mine = {"command": copy, "args": ["mcp", "-w", "other"]}
    put(box, path, {"mcpServers": {"tenure": {"command": copy, "args": ["mcp", "-w", "narrow"]}, "mine": mine}})
    assert box.json("setup claude")["changes"] == []
    box.tenure("setup claude --allow-start")
    args = json.loads(path.read_text())["mcpServers"]["tenure"]["args"]
    assert args == ["mcp", "-w", "narrow", "--allow-start", "--owner", "none"]
    box.tenure("setup claude --undo")
    assert (json.loads(path.read_text()), Path(copy).exists()) == ({"mcpServers": {"mine": mine}}, True)


@pytest.mark.parametrize(
    ("agent", "name", "text"),
    [
        ("codex", ".codex/config.toml", '[mcp_servers.a]\ncommand = "x"\nargs = [ # off\n  # "--debug",\n]\n'),
        ("gemini", ".gemini/settings.json", '{"mcpServers": {"a": {"command": "x", "args": [\n  // "-d"\n]}}}\n'),
    ],
    ids=["toml", "json"],
)
def test_undo_keeps_arguments_that_are_commented_out(box: Box, agent: str, name: str, text: str) -> None:
    path = put(box, box.home / name, text)
    box.tenure(f"setup {agent}")
    path.write_text(path.read_text() + "\n")
    box.tenure(f"setup {agent} --undo")
    assert "".join(path.read_text().split()) == "".join(text.split())


def test_undo_leaves_the_copy_to_an_agent_that_is_running(box: Box) -> None:
    box.tenure("setup claude")
    server = box.spawn(str(box.home / PREFIX), "actor server")
    Actor("server")
    assert "run this again" in box.tenure("setup claude --undo").out
    assert not (box.home / ".claude").exists()
    assert box.run(str(box.home / PREFIX), "echo ran").out == "ran\n"
    server.terminate()
    box.await_empty()
    box.tenure("setup claude --undo")
    assert snapshot(box.home) == {}


def test_setups_at_the_same_time_take_turns(box: Box) -> None:
    runs = [box.launch(f"setup {agent}") for agent in [*FILES, *FILES]]
    assert [run.wait().code for run in runs] == [0] * 4
    for agent in FILES:
        box.tenure(f"setup {agent} --undo")
    assert snapshot(box.home) == {}


def test_what_the_first_format_wrote_is_undone(box: Box) -> None:
    path = put(box, box.home / ".codex/config.toml", STORED["config.toml"])
    put(box, box.home / LEDGER, STORED["setup.json"])
    box.tenure("setup codex --undo")
    assert path.read_text() == "[mcp_servers.a]\ncommand = 'server'\n"


def test_the_bare_form_and_doctor_follow_a_setup_through_its_life(box: Box) -> None:
    def check() -> Any:
        (found,) = [check for check in box.json("doctor")["checks"] if check["name"] in FILES]
        (setup,) = next(agent for agent in box.json("setup")["agents"] if agent["agent"] == "codex")["setups"]
        assert setup["problem"] == (None if found["ok"] else found["detail"])
        return found["ok"] or f"{found['detail']}: {found['advice']}"

    install(box, "codex", "true")
    path = settings(box, "codex")
    lines = [" ".join(line.split()) for line in box.tenure("setup").out.splitlines()]
    assert lines[:2] == ["claude not installed not set up", "codex installed not set up: run `tenure setup codex`"]
    older = Path(shutil.copy(BIN / "tenure", box.dir))
    older.write_bytes(older.read_bytes() + b"older")
    box.run("./tenure setup codex")
    assert "is not this version of tenure: run `tenure setup codex` again" in check()
    box.tenure("setup codex")
    assert check() is True
    path.write_text(path.read_text() + '[mcp_servers.new]\ncommand = "new"\n')
    assert "not all of it is covered" in check()
    (box.home / COPY).unlink()
    assert "is missing" in check()


def test_flags_that_make_no_sense(box: Box) -> None:
    assert "claude, codex" in box.tenure("setup cursor", code=2).complaint
    assert "AGENT" in box.tenure("setup --undo", code=2).complaint
    assert "cannot be used with" in box.tenure("setup claude --undo --allow-start", code=2).complaint
    assert "not a project" in box.tenure("setup claude --project", cwd=box.home, code=2).complaint
    assert "HOME" in box.tenure("setup claude", env={"HOME": None}, code=1).complaint
    assert snapshot(box.home) == {}


def test_undo_names_a_project_that_stays_set_up(box: Box) -> None:
    box.tenure("setup codex --project")
    said = box.tenure("setup codex --undo").out
    assert f"it stays set up for {box.dir}: to undo that, run this there with --project" in said
    assert "stays set up" not in box.tenure("setup codex --project --undo").out
