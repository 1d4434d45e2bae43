"""What a command says on a terminal while it waits, and that it says nothing anywhere else."""

import pytest

from support import Actor, Box, Terminal, settle

ERASE = "\r\x1b[2K"

WAITS = {
    "wait web": "job web to end",
    "wait web --for exit": "job web to exit",
    "wait web --for port:4000": "job web to pass port:4000",
    "start --ready port:4000 --ready-timeout 10m sleep 100": "the job to pass --ready port:4000",
    "start --name web --if-running reuse --ready port:4000 true": "which has the name, to be ready",
    "start --name web --if-running replace true": "which has the name, to end",
    "restart web": "job web to end, and to be ready again",
    "stop web": "1 job to end  web (",
    "logs -f web": "job web to write something",
    "screen web --until never": "job web to show never",
    "probe web --timeout 10m --check 'cmd:sleep 100'": "an answer to cmd:sleep 100",
    "shell run 'sleep 100'": "the command to finish",
    "sweep --kill --grace 10m stray": "the processes in stray to end",
    "up": "db to be ready",
}


@pytest.mark.parametrize("words", WAITS)
def test_a_wait_says_what_it_is_for(box: Box, words: str) -> None:
    box.start("--name web --pty --grace 10m --stop-signal TERM actor web --deaf")
    Actor("web")
    box.bystander("stray", "--deaf", cwd=box.mkdir("stray"))
    box.write("tenure.toml", '[services.db]\nrun = "sleep 100"\nready = "port:4000"\n')
    terminal = Terminal(200)
    box.launch(words, terminal=terminal)
    assert "s, waiting for " in terminal.expect(WAITS[words])


def test_the_line_is_erased_before_the_result(box: Box) -> None:
    terminal = Terminal()
    start = box.launch("start --ready 'cmd:test -e go' sleep 100", terminal=terminal)
    terminal.expect("waiting for")
    box.write("go", "")
    assert start.wait().code == 0
    (job,) = box.jobs()
    assert terminal.read_to_end().endswith(f"{ERASE}{job}\r\n")


def test_nothing_is_said_to_a_file_to_a_dumb_terminal_or_from_the_background(box: Box) -> None:
    box.start("--name web actor web")
    web, dumb, lively, shell = Actor("web"), Terminal(), Terminal(), box.shell()
    piped = box.launch("wait web")
    box.launch("wait web", terminal=dumb, env={"TERM": "dumb"})
    shell.send("tenure wait web & echo $((6 * 7)); wait; echo $((7 * 7))!\n")
    shell.expect("42")
    box.launch("wait web", terminal=lively)
    lively.expect("waiting for")
    settle(1)
    web.quit()
    assert (piped.wait().err, dumb.read_to_end()) == ("", "")
    assert "waiting" not in shell.expect("49!")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--timeout 50ms", "timed out after 50ms (--timeout)"),
        ("--timeout 50ms --pty", "timed out after 50ms (--timeout)"),
        ("--idle-timeout 50ms", "timed out after 50ms without output (--idle-timeout)"),
    ],
)
def test_a_run_that_times_out_says_so_only_on_a_terminal(box: Box, flags: str, said: str) -> None:
    terminal = Terminal()
    run = box.launch(f"run {flags} sleep 100", terminal=terminal)
    assert f"tenure: {said}\r\n" in terminal.read_to_end() and run.wait().code == 124
    assert box.tenure(f"run {flags} sleep 100", code=124).err == ""


def test_a_command_that_exits_124_by_itself_has_not_timed_out(box: Box) -> None:
    terminal = Terminal()
    box.launch("run --timeout 10m -c 'exit 124'", terminal=terminal)
    assert terminal.read_to_end() == ""


@pytest.mark.parametrize("words", ["logs tests", "logs -t tests", "logs -f tests", "logs"])
def test_logs_of_a_job_that_has_none_says_why(box: Box, words: str) -> None:
    box.tenure("run --name tests echo passed")
    complaint = box.tenure(words).complaint
    assert "log" in complaint and "`tenure run`" in complaint and "`tenure start`" in complaint
    assert box.tenure(f"{words} --json").err == ""


def test_an_empty_log_is_explained_only_on_a_terminal(box: Box) -> None:
    box.start("--name quiet sleep 100")
    box.tenure("wait", box.start("--name over true"))
    for name, said in [("quiet", "job quiet has written nothing yet"), ("over", "job over wrote nothing")]:
        terminal = Terminal()
        box.launch("logs", name, terminal=terminal)
        assert terminal.read_to_end() == f"tenure: {said}\r\n"
        assert box.tenure("logs", name).err == ""
