"""`leaks --kill`"""

import os
import signal
from pathlib import Path

import pytest

from support import Actor, Box, Process, Terminal, alive, await_gone
from support.leaks import GONE, orphan, trees, verdicts

PROMPT = "Enter for none: "


def test_tokens_end_their_whole_trees_and_nothing_else(box: Box) -> None:
    box.run("sh -c", "(setsid actor deaf --deaf & exec actor top) &", env=GONE)
    top, deaf = Actor("top"), Actor("deaf")
    other, left = orphan(box, "other"), orphan(box, "left", env=GONE)
    tokens = [trees(box, "--all")[name]["token"] for name in ("top", "other", "top")]
    first, second = box.json("leaks --grace 300ms --kill", *tokens)["trees"]
    assert (first["pid"], first["result"], second["result"]) == (top.pid, "ended", "ended")
    # On a busy machine the top may need longer than this grace too.
    last_signal = {one["name"]: one["signal"] for one in first["signalled"]}
    assert (set(last_signal), last_signal["deaf"]) == ({"top", "deaf"}, "KILL")
    assert not any(actor.alive for actor in (top, deaf, other))
    assert left.untouched


@pytest.mark.root
def test_a_token_does_not_name_the_next_process_with_its_pid(box: Box) -> None:
    first = orphan(box, "first", env=GONE)
    token = trees(box)["first"]["token"]
    first.quit()
    box.await_empty()
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(first.pid - 2))
    second = orphan(box, "second", env=GONE)
    assert second.pid == first.pid
    (answer,) = box.json("leaks --kill", token)["trees"]
    assert (answer["result"], answer["reason"], answer["signalled"]) == ("gone", "pid_reused", [])
    assert second.untouched


def test_a_tree_that_has_become_wanted_is_refused(box: Box) -> None:
    box.run("sh -c", "(actor first; actor claude; :) &", env=GONE)
    first = Actor("first")
    token = trees(box)["sh"]["token"]
    first.quit()
    agent = Actor("claude")
    said = box.tenure("leaks --kill", token, code=1).out
    assert said.startswith("refused: sh (pid ") and said.endswith("like tmux; nothing was signalled\n")
    assert agent.untouched


def test_a_token_from_find_does_not_make_a_leak(box: Box) -> None:
    bystander = box.bystander()
    token = box.tenure("find -q --pid", bystander.pid).out.strip()
    (answer,) = box.json("leaks --kill", token, code=1)["trees"]
    assert (answer["result"], answer["reason"]) == ("refused", "protected")
    assert bystander.untouched


def test_bad_input_ends_nothing(box: Box) -> None:
    leak = orphan(box, "leak", env=GONE)
    token = trees(box)["leak"]["token"]
    for bad in (token[:-1], leak.pid, "all"):
        assert (
            "expected a whole token, as `tenure leaks` prints it"
            in box.tenure("leaks --kill", token, bad, code=2).complaint
        )
    assert "only on a terminal" in box.tenure("leaks --kill", code=2).complaint
    assert box.tenure("leaks --kill --json", code=2).error_code == "usage"
    assert leak.untouched


def ask(box: Box, flags: str = "") -> tuple[Terminal, Process, str]:
    terminal = Terminal(columns=200)
    process = box.launch(f"leaks {flags} --kill", terminal=terminal, env={"NO_COLOR": "1"})
    return terminal, process, terminal.expect(PROMPT)


def test_the_prompt_ends_those_picked(box: Box) -> None:
    actors = [orphan(box, name, env=GONE) for name in ("one", "two", "three")]
    terminal, process, listing = ask(box)
    (number,) = [line.split(")")[0] for line in listing.splitlines() if "actor two" in line]
    terminal.send(f"{number} 4\n")
    assert '"4" is not `all` or a number from 1 to 3' in terminal.expect(PROMPT)
    assert all(actor.untouched for actor in actors)
    terminal.send(f"{number}\n")
    terminal.expect(f"ended: two (pid {actors[1].pid})")
    assert process.wait().code == 0
    assert [actor.untouched for actor in actors] == [True, False, True]


def test_all_means_the_leaks_that_were_shown(box: Box) -> None:
    shown, exits, other = orphan(box, "shown", env=GONE), orphan(box, "exits", env=GONE), orphan(box, "other")
    terminal, process, _ = ask(box, "--all")
    later = orphan(box, "later", env=GONE)
    os.kill(exits.pid, signal.SIGKILL)
    await_gone(exits.pid)
    terminal.send("all\n")
    terminal.expect(f"gone: pid {exits.pid} has exited")
    assert process.wait().code == 0
    assert (alive(shown.pid), other.untouched, later.untouched) == (False, True, True)


@pytest.mark.parametrize("answer", ["\n", "\x04", "all\x04\x04"], ids=["enter", "end of input", "half a line"])
def test_no_answer_ends_nothing(box: Box, answer: str) -> None:
    leak = orphan(box, "leak", env=GONE)
    terminal, process, _ = ask(box)
    terminal.send(answer)
    terminal.expect("Nothing was signalled.")
    assert (process.wait().code, leak.untouched) == (0, True)


def test_a_leak_that_a_live_agent_has_begun_to_use_is_ended_only_with_all(box: Box) -> None:
    agent = box.bystander("claude")
    box.run("sh -c", f"(actor idle; CLAUDE_PID={agent.pid} actor task; :) &", env=GONE)
    idle, token = Actor("idle"), trees(box)["sh"]["token"]
    terminal, process, _ = ask(box, "--all")
    idle.quit()
    task = Actor("task")
    terminal.send("all\n")
    assert process.wait().code == 1
    terminal.expect("may be wanted")
    assert box.json("leaks --kill", token, code=1)["trees"][0]["reason"] == "protected"
    assert (verdicts(box), task.untouched) == ({"sh": "used_by_agent"}, True)
    assert f"tenure leaks --all --kill {token}" in box.tenure("leaks --all").out
    box.tenure("leaks --all --kill", token)
    assert (task.alive, agent.untouched) == (False, True)
