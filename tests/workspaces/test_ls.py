"""`tenure ls`."""

import json
import os
import re
import resource

import pytest

from support import Actor, Box, Channel, Terminal, until
from support.recipes import make_repository

COLOURS = re.compile(r"\x1b\[[\d;]*m")


def on_terminal(box: Box, columns: int, **env: str) -> str:
    terminal = Terminal(columns)
    box.launch("ls", terminal=terminal, env=env)
    return terminal.read_to_end().replace("\r\n", "\n")


def test_nothing_to_list(box: Box) -> None:
    assert box.json("ls")["jobs"] == []
    box.tenure("ls")


def test_a_job_with_its_tree_and_ports(box: Box) -> None:
    box.bystander("stranger", "--port", 4000)
    script = "actor daemon --detach --port 4001; actor child --port 4002 & exec actor leader 'an argument'"
    job = box.start("-w shop --name web -c", script)
    leader, child, daemon = Actor("leader"), Actor("child"), Actor("daemon")
    (entry,) = box.jobs().values()
    heading = [entry[key] for key in ("job", "name", "workspace", "parent_job", "state")]
    assert heading == [job, "web", "shop", None, "running"]
    assert {p["pid"]: (p["name"], p["ppid"], p["ports"]) for p in entry["processes"]} == {
        leader.pid: ("leader", leader.keeper, []),
        child.pid: ("child", leader.pid, [4002]),
        daemon.pid: ("daemon", leader.keeper, [4001]),
    }
    assert ["actor", "leader", "an argument"] in [process["argv"] for process in entry["processes"]]
    text = box.tenure("ls").out
    assert all(word in text for word in ("shop", "web", job, "4001", "4002", str(child.pid)))
    assert "stranger" not in text


def test_only_listening_sockets_are_ports(box: Box) -> None:
    script = """
import os, socket
server = socket.create_server(("127.0.0.1", 4100))
client = socket.create_connection(("127.0.0.1", 4100))
for held in (server, client, accepted := server.accept()[0]):
    held.set_inheritable(True)
os.dup2(server.fileno(), 50)
os.execvp("actor", ["actor", "leader"])
"""
    job = box.start("python3 -c", script)
    Actor("leader")
    assert [process["ports"] for process in box.jobs()[job]["processes"]] == [[4100]]


def test_all_workspaces_unless_one_is_named(box: Box) -> None:
    one, two = box.start("-w one sleep 100"), box.start("-w two sleep 100")
    assert set(box.jobs(env={"TENURE_WORKSPACE": "one"})) == {one, two}
    assert set(box.jobs("-w two")) == {two}
    assert box.jobs("-w three") == {}


def test_a_foreground_job_is_listed_while_it_runs_and_then_only_with_all(box: Box) -> None:
    front = box.launch("run actor leader")
    leader = Actor("leader")
    (job,) = box.jobs()
    leader.quit()
    front.wait()
    assert box.jobs() == {}
    assert (box.jobs("--all")[job]["state"], box.jobs("--all")[job]["processes"]) == ("ended", [])


def test_a_job_that_is_being_stopped(box: Box) -> None:
    job = box.start("--grace 10m actor leader --deaf")
    Actor("leader")
    box.launch("stop", job)
    box.await_job_state(job, "stopping")


def test_a_member_that_hides_its_details_is_still_listed(box: Box) -> None:
    job = box.start("actor leader --private --port 4000")
    leader = Actor("leader")
    assert [(p["pid"], p["name"]) for p in box.jobs()[job]["processes"]] == [(leader.pid, "leader")]


def test_an_argument_that_is_not_utf8_is_base64(box: Box) -> None:
    job = box.start("actor leader", b"\xff")
    Actor("leader")
    assert box.jobs()[job]["processes"][0]["argv"] == ["actor", "leader", {"base64": "/w=="}]


@pytest.mark.parametrize("command", ["ls", "stop --all --dry-run", "stop --all", "sweep /tmp/work"])
def test_control_characters_never_reach_the_screen(box: Box, command: str) -> None:
    nasty = "\x1b]0;x\x07\r\x9b2J\u202e"
    os.symlink("/bin/sleep", "\x1b[2J\rsleep")
    box.start(
        "-w",
        f"w{nasty}",
        "--name",
        f"n{nasty}",
        "-c",
        '"./\x1b[2J\rsleep" 100 & exec actor leader "$A"',
        env={"A": nasty},
    )
    box.bystander("stray", nasty, cwd=box.mkdir(f"d{nasty}"))
    Actor("leader")
    result = box.tenure(command)
    assert result.out + result.err
    assert not set(result.out + result.err) & set("\x1b\x07\r\x9b\u202e")


@pytest.mark.parametrize("columns", [60, 80, 132])
def test_it_fits_the_terminal(box: Box, columns: int) -> None:
    job = box.start("--name web actor leader --chain 4 --port 4000", "long-argument-" * 40, cwd=box.mkdir("d" * 150))
    Actor("leader")
    text = COLOURS.sub("", on_terminal(box, columns))
    assert job in text
    assert "4000" in text
    assert max(map(len, text.splitlines())) <= columns


def test_no_color(box: Box) -> None:
    box.start("sleep 100")
    text = on_terminal(box, 80, NO_COLOR="1")
    assert "sleep" in text
    assert "\x1b" not in text


def test_a_reader_that_leaves_causes_no_complaint(box: Box) -> None:
    box.start("sleep 100")
    out = Channel.of("pipe")
    out.close()
    assert box.tenure("ls", stdout=out, code=None).err == ""


def test_more_jobs_than_descriptors(box: Box) -> None:
    jobs = {box.start("sleep 100") for _ in range(60)}
    assert set(box.jobs(limits={resource.RLIMIT_NOFILE: 32})) == jobs


def test_the_table_shows_a_member_of_nested_jobs_once_and_json_shows_it_in_each(box: Box) -> None:
    box.start("-w z tenure run -w y tenure run -w x -c", "actor child & exec actor leader")
    members = {Actor("child").pid, Actor("leader").pid}
    jobs = box.jobs().values()
    assert [members <= {member["pid"] for member in job["processes"]} for job in jobs] == [True] * 3
    assert [len(job["processes"]) for job in jobs] == [2, 4, 6]
    for words in ("ls", "ls -w z"):
        assert len([line for line in box.tenure(words).out.splitlines() if line.endswith("─ actor child")]) == 1


def test_json_that_repeats_nested_members_is_never_held_whole(box: Box) -> None:
    box.start("tenure run " * 14 + "sh -c 'actor leader; :'", *["x" * 100_000] * 4)
    Actor("leader")
    text = box.run("prlimit --data=41943040 tenure ls --json").out
    assert len(text) > 40 << 20
    jobs = json.loads(text)["jobs"]
    assert len(jobs) == 15
    assert all(word for job in jobs for member in job["processes"] for word in member["argv"])


def test_short_has_a_line_for_each_job_with_its_totals_and_its_workspaces(box: Box) -> None:
    web = box.start("-w one --name web -c", "actor child --port 4001 & exec actor web --port 4000 --fan 2")
    box.start("-w one --name db --port 4002 actor db")
    box.start("-w two --name queue actor queue")
    for name in ("child", "web", "db", "queue"):
        Actor(name)
    heading, one, first, second, two, third = box.tenure("ls --short").out.splitlines()
    assert heading.split() == ["JOB", "NAME", "STATE", "PROCS", "AGE", "CPU", "MEM", "PORTS", "COMMAND"]
    assert re.fullmatch(rf"{web} +web +running +4 +\S+ +\S+ +\d+[KM] +4000,4001 +/bin/sh -c actor child .*", first)
    assert "(4002)" in second and third.index("actor queue") == heading.index("COMMAND")
    assert re.fullmatch(r"one  2 jobs, 5 processes, \d+[KM]", one) and two.startswith("two  1 job, 1 process, ")
    total = sum(member["rss_bytes"] for job in box.jobs("-w one").values() for member in job["processes"])
    assert one.endswith(f" {total >> 20}M")
    assert len(box.jobs("--short")[web]["processes"]) == 4


@pytest.mark.parametrize("words", ["ls", "ls -w outer", "stop --all --dry-run"])
def test_a_nested_job_is_in_a_table_once_and_without_tenures_own_processes(box: Box, words: str) -> None:
    nested = "tenure start -w inner --restart always actor db; tenure run -w inner actor web --port 4000"
    job = box.start("-w outer --ready port -c", f"{nested} & tenure wait $TENURE_JOB & exec actor leader")
    pids = {str(Actor(name).pid) for name in ("db", "web", "leader")}
    until(lambda: any("wait" in member["argv"] for member in box.jobs()[job]["processes"]), "the waiter")
    members = box.jobs()[job]["processes"]
    assert {"tenure-keeper", "tenure-service"} <= {member["name"] for member in members}
    pids |= {str(member["pid"]) for member in members if "wait" in member["argv"]}
    shown = re.findall(r" (\d+) +[\d.]+s +[\d.]+s ", box.tenure(words).out)
    assert sorted(shown) == sorted(pids)
    assert "not listening" not in box.tenure(words).out


def test_a_nested_job_is_counted_once(box: Box) -> None:
    box.start("-c", "tenure run actor inner --fan 2 & exec actor outer")
    Actor("inner"), Actor("outer")
    assert "  2 jobs, 4 processes, " in box.tenure("ls --short").out


@pytest.mark.needs("git")
def test_tenures_own_git_calls_are_only_in_the_json(box: Box) -> None:
    make_repository(box)
    box.run("git worktree add --quiet --detach tree")
    box.tenure("run git --no-optional-locks status")
    box.tenure("worktree remove tree")
    assert sum(job["argv"][0] == "git" for job in box.jobs("--all").values()) > 1
    assert box.tenure("ls --all").out.count("git --no-optional-locks") == 1


@pytest.mark.parametrize("words", ["ls", "ls --short"])
def test_the_owner_has_a_column_if_any_job_has_one(box: Box, words: str) -> None:
    box.start("--name mine sleep 100")
    assert "OWNER" not in box.tenure(words).out
    box.start("--name its --label agent=codex --label conversation=0123456789abcdef sleep 100")
    text = box.tenure(words).out
    assert "OWNER" in text and re.search(r"its +running +codex 01234567 +\d", text)


def test_an_agents_command_is_shown_as_it_was_meant(box: Box) -> None:
    script = "PREAMBLE=" + "x" * 5000 + "; actor web; :"
    box.launch("wrap claude command --conversation 0123456789 --meant", "npm run\ndev", "--", "sh", "-c", script)
    Actor("web")
    long, short = (box.tenure(words).out for words in ("ls", "ls --short"))
    assert re.search(r"claude 01234567 .* npm run\\ndev\n.* sh -c …\n.*─ actor web\n", long)
    assert re.search(r"claude 01234567 +2 .* npm run\\ndev\n", short) and "PREAMBLE" not in long + short
    ((job, info),) = box.jobs().items()
    assert info["processes"][0]["argv"] == ["sh", "-c", script]
    assert "its output goes to claude" in box.tenure("logs", job).complaint
