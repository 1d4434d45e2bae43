"""What `tenure top` shows and what its keys do, read from a terminal job's screen."""

import re

from support import Actor, Box, settle, until


class Top:
    """It runs as a job of a workspace whose name sorts last."""

    def __init__(self, box: Box, flags: str = "-w .", size: str = "120x30") -> None:
        self.box = box
        self.job = box.start(f"-w zz --name top --pty --size {size} -- tenure top {flags}")
        self.expect("q quit")

    @property
    def text(self) -> str:
        return self.box.tenure("screen", self.job).out

    def expect(self, pattern: str) -> str:
        __tracebackhide__ = True
        return self.box.tenure("screen --timeout 20s", self.job, "--until", pattern).out

    def expect_gone(self, text: str) -> None:
        __tracebackhide__ = True
        until(lambda: text not in self.text, f"{text!r} to leave the screen")

    def press(self, *keys: str) -> None:
        self.box.tenure("send", self.job, *(f"--key={key}" for key in keys))


def test_workspaces_trees_ports_and_the_selected_log(box: Box) -> None:
    web = box.start("--name web -c", "echo booting; actor worker --detach; exec actor web --port 8123")
    box.start("-w other --name db -c", "printf '10%%\\r99%%\\ra\\tb\\n'; exec actor db")
    leader, worker = Actor("web"), Actor("worker")
    top = Top(box, flags="")
    text = top.expect(rf"> {web} +web +running +2 +\S+ +0% +\d+[KM] +8123 +/bin/sh -c echo booting")
    assert "3 jobs in 3 workspaces" in text and f" {worker.pid} " not in text
    assert f"\n{box.dir}  1 job, 2 processes, " in text and "\nother  1 job, 1 process, " in text
    top.press("t")
    text = top.expect(rf" {worker.pid} .* actor worker")
    assert re.search(rf" {leader.pid} .* 8123 +actor web", text) and re.search(rf" {worker.pid} .* actor worker", text)
    leader.speak()
    top.expect(rf"── web \({web}\) ─+\nbooting\nweb speaks\n")
    top.press("down")
    top.expect(r"── db .*\na       b\n")
    top.press("t")
    top.expect_gone(f" {worker.pid} ")
    top.press("q")
    box.tenure("wait", top.job)


def test_it_follows_jobs_that_come_and_go(box: Box) -> None:
    top = Top(box)
    top.expect("No jobs")
    box.start("-w other --name unseen -- actor unseen")
    box.start("--name first -c", "echo last words; exec actor first")
    box.start("--name second -- actor second")
    assert "unseen" not in top.expect(r"> \w+ +first +running.*\n.*second")
    Actor("first").quit()
    top.expect(r"> \w+ +first +ended .*exit code 0(?s:.*)last words")
    top.press("s")
    top.expect("has ended")
    top.press("j")
    top.expect_gone("first")
    box.crash(Actor("second"))
    top.expect("second +crashed")


def test_a_named_job_that_failed_stays_until_it_is_stopped(box: Box) -> None:
    box.start("--name web -- actor web")
    box.tenure("wait", box.start("--name early -c 'echo last words; exit 3'"), code=3)
    box.start("--name late -- actor late --code 4")
    top = Top(box)
    top.expect(r"> \w+ +web +running.*\n.*early +failed .*exit code 3")
    Actor("late").quit()
    text = top.expect(r"late +failed .*exit code 4")
    assert re.search(r"^tenure  3 jobs in \S+, 2 failed$", text, re.MULTILINE) and f"\n{box.dir}  3 jobs, " in text
    box.tenure("stop late")
    top.expect_gone("late")
    top.press("j")
    top.expect("last words")
    top.press("s")
    top.expect("y/n")
    top.press("y")
    top.expect(r"early \(\w+\): ended")
    top.press("k")
    top.expect_gone("early")
    assert Actor("web").untouched


def test_the_help_lists_the_keys_and_the_next_key_only_closes_it(box: Box) -> None:
    box.start("--name web -- actor web")
    top = Top(box)
    top.expect(r"\? help")
    top.press("?")
    assert "Stop the job; y confirms" in top.expect("any key to go back")
    top.press("s")
    assert "y/n" not in top.expect(r"web +running[\s\S]*q quit")


def test_a_stop_tells_of_a_hook_that_was_not_run(box: Box) -> None:
    box.start("--name lost --on-end true -- actor lost")
    box.crash(Actor("lost"))
    top = Top(box, size="250x30")
    top.press("s")
    top.expect("y/n")
    top.press("y")
    top.expect(r"recovered.*; the --on-end hook of job \w+ was not run")


def test_cpu_is_a_rate(box: Box) -> None:
    box.start("--name spin -c", "while [ ! -e enough ]; do :; done; exec actor rested")
    top = Top(box)
    top.expect(r"spin .* [1-9]\d*% ")
    box.write("enough", "")
    top.expect(r"spin .* 0% ")


def test_only_a_yes_to_the_question_stops_a_job(box: Box) -> None:
    job = box.start("--name web -- actor web")
    web, top = Actor("web"), Top(box)
    for answer in ("n", "\r", "\x1b", "\x1b[?1;2$y", "\x1by"):
        top.press("s")
        top.expect(rf"Stop web \({job}\)\? y/n")
        box.tenure("send", top.job, answer)
        top.expect("Nothing was done")
    top.press("j")
    top.expect("q quit")
    box.tenure("send", top.job, "easy")
    top.expect("Nothing was done")
    settle()
    assert web.untouched
    top.press("s")
    top.expect("y/n")
    top.press("y")
    top.expect(rf"web \({job}\): ended")
    assert web.signals == ["TERM"] and not web.alive


def test_a_yes_is_for_the_job_that_was_asked_about(box: Box) -> None:
    asked = box.start("--name web -- actor old")
    box.start("--name below -- actor below")
    old, below, top = Actor("old"), Actor("below"), Top(box)
    top.press("s")
    top.expect("y/n")
    old.quit()
    box.tenure("wait", asked)
    # With its record gone, its row goes too, and the selection moves.
    (box.state / "done" / asked).unlink()
    box.start("--name web -- actor new")
    new = Actor("new")
    top.expect(rf"> \w+ +below (?s:.*)actor new(?s:.*)Stop web \({asked}\)")
    top.press("y")
    top.expect(rf"web \({asked}\): ")
    assert below.untouched and new.untouched


def test_a_slow_stop_leaves_the_screen_alive(box: Box) -> None:
    slow = box.start("--name slow --grace 10m -- actor slow --deaf")
    box.start("--name web -- actor web")
    web, top = Actor("web"), Top(box)
    Actor("slow")
    top.press("s")
    top.expect("y/n")
    top.press("y")
    top.expect("slow +stopping")
    top.press("down", "r")
    top.expect("Restart web")
    top.press("y")
    top.expect("web +running #2")
    assert not web.alive
    top.press("q")
    box.tenure("wait", top.job)
    assert f"job {slow} was still stopping" in top.text


def test_it_says_when_it_is_inside_the_job_or_cannot_restart_it(box: Box) -> None:
    box.launch("run --name fore -- actor fore")
    fore, top = Actor("fore"), Top(box, flags="")
    top.press("r")
    top.expect("No log(?s:.*)cannot be restarted")
    top.press("end", "s")
    top.expect("This top runs inside it")
    assert fore.untouched


def test_the_list_scrolls_to_the_selection(box: Box) -> None:
    for number in range(6):
        box.start(f"--name job{number} -- actor job{number} --fan", 30 if number == 3 else 0)
    Actor("job3")
    top = Top(box, size="100x18")
    top.press("t")
    assert "job5" not in top.expect(r"showing 1 to 4")
    top.expect("6 jobs, 36 processes")
    top.press("end")
    assert "job0" not in top.expect(r"> \w+ +job5")
    top.press("up", "up")
    top.expect(r"> \w+ +job3")
    top.press("home", "l")
    top.expect(r"> \w+ +job0 .*\n── job0")


def test_the_first_screen_has_three_stacks_whole(box: Box) -> None:
    for workspace in ("one", "two", "three"):
        for number in range(5):
            box.start(f"-w {workspace} --name job{number} --label top=yes -- sleep 100")
    text = Top(box, "--label top=yes", "80x24").expect("── job0")
    assert text.count("5 jobs, 5 processes") == 3 and text.count(" running ") == 15


def test_owners_and_nested_jobs(box: Box) -> None:
    labels = "--label agent=claude --label conversation=0123456789"
    box.start(f"--name outer {labels} --ready port -c", "tenure run actor inner --port 8123 & exec actor outer")
    Actor("outer")
    top = Top(box)
    text = top.expect(r"outer +running +claude 01234567 +1 ")
    assert "OWNER" in text and "2 jobs, 2 processes" in text


def test_a_flood_shows_its_end(box: Box) -> None:
    box.start("--name flood --stdin pipe -c", "read go; seq 300000; exec actor done")
    top = Top(box)
    box.tenure("send flood --enter")
    top.expect(r"299999\n300000\n")
