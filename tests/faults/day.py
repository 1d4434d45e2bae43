"""A seeded day's work with services, terminals and a server, in the middle of which the state directory has a mishap.

The seed fixes the steps and the mishaps. Where in a step a mishap strikes is also up to the scheduler.
"""

import json
import os
import signal
import threading
import time
from pathlib import Path
from random import Random
from typing import Any

from faults import mishaps
from faults.witness import Job, Witness
from support import Actor, Box, Process, settle, until
from support.rpc import Served, to_bytes

WORKSPACES = ("one", "two")
STEPS = 10
# What a stop waits out when it cannot reach a keeper.
DEADLINES = {"grace": "3s", "kill_wait": "2s"}
CHECKED = {"restart": "always", "restart_delay": "10ms", "health_interval": "40ms", "health_retries": 2}
KINDS: dict[str, dict[str, Any]] = {
    "plain": {},
    "port": CHECKED | {"port": "auto", "ready": "port", "health": "port"},
    "cmd": CHECKED | {"health": "cmd:true", "health_interval": "100ms", "health_retries": 5},
    "log": CHECKED
    | {
        "ready": "log:tick",
        "ready_timeout": "5s",
        "health": "log:tick",
        "health_interval": "300ms",
        "health_retries": 4,
    },
    "terminal": {"pty": True},
    "pipe": {"stdin": "pipe"},
    "foreground": {},
}
# It owns up to a silence for which its check may rightly fail.
TICKER = """
import sys, time
for _ in range(3000):
    before = time.monotonic()
    print("tick")
    time.sleep(0.05)
    if time.monotonic() - before > 0.6:
        open(sys.argv[1], "w")
"""


def script(job: Job) -> str:
    ticks = f"python3 -uc '{TICKER}' {job.name}.stalled &" if job.kind == "log" else ""
    port = "--port $PORT" if job.kind == "port" else ""
    return f"echo hello {job.name}; actor {job.name}-d --detach; {ticks} exec actor {job.name} {port}"


class Day:
    def __init__(self, box: Box, seed: int) -> None:
        self.box, self.random, self.witness = box, Random(seed), Witness()
        self.story: list[str] = []
        self.has_garbled = False
        self.fronts: list[tuple[Job, Process]] = []
        self.waits: list[int] = []
        self.served: list[Job] = []
        self.with_log: list[Job] = []
        mishaps.make_disk(box)
        self.server = Served(box)

    # Asking.

    def ask(self, words: str, method: str, **params: Any) -> tuple[bool, Any]:
        """Through the command line or the server. Gives whether it succeeded, and the answer or `{"error": ...}`."""
        if self.random.random() < 0.5:
            self.story.append(f"tenure {words}")
            result = self.box.tenure(f"{words} --json", code=None)
            assert result.code in (0, 1, 124, 125), f"exit code {result.code}: {result.err}"
            succeeded, answer = result.code == 0, result.json
        else:
            self.story.append(f"{method} {params}")
            reply = self.server.answer(self.server.send(method, **params))
            answer = reply.get("result") or {"error": reply.get("error", {}).get("data")}
            succeeded = "result" in reply and answer.get("success", True)
        self.story.append(f"    {json.dumps(answer)[:300]}")
        return succeeded, answer

    def ask_about(self, job: Job, words: str, method: str, **params: Any) -> Any:
        """None after an error."""
        succeeded, answer = self.ask(f"{words} {job.id}", method, job=job.id, **params)
        if answer.get("error"):
            self.witness.check_error(job, answer["error"]["code"])
        return answer if succeeded else None

    def pick(self, *kinds: str) -> Job | None:
        fitting = [job for job in self.witness.jobs if job.id and not job.is_doomed and job.kind in (kinds or KINDS)]
        return self.random.choice(fitting) if fitting else None

    # Steps.

    def start(self, kind: str | None = None) -> None:
        job = Job(f"j{len(self.witness.jobs)}", kind or self.random.choice(list(KINDS)), self.random.choice(WORKSPACES))
        self.witness.jobs.append(job)
        spec = KINDS[job.kind] | {"shell": script(job), "name": job.name, "workspace": job.workspace} | DEADLINES
        is_served = job.kind != "foreground" and self.random.random() < 0.4
        self.story.append(f"start {job.name}: {job.kind} in {job.workspace}{', served' * is_served}")
        if job.kind == "foreground":
            self.box.write("spec", json.dumps(spec | {"events": f"{job.name}.events", "report": f"{job.name}.report"}))
            self.fronts.append((job, front := self.box.launch("run --spec spec")))
            until(lambda: len(job.pids()) == 2 or not front.running, "the job to start, or to fail")
            answer = json.loads(self.box.await_file(f"{job.name}.events").splitlines()[0])
        elif is_served:
            answer = (reply := self.server.answer(self.server.send("job/start", spec=spec))).get("result", reply)
            self.served.append(job)
        else:
            self.box.write("spec", json.dumps(spec))
            answer = self.box.tenure("start --json --spec spec", code=None).json
        self.story.append(f"    {answer}")
        if "error" in answer:
            until(lambda: not job.living(), "a job whose start failed to end (a leak)")
            return
        until(lambda: len(job.pids()) >= 2, "the job that was said to have started")
        job.id = answer["job"]
        if job.kind != "foreground":
            self.with_log.append(job)
            if self.random.random() < 0.5:
                self.waits.append(self.server.send("job/wait", job=job.id))

    def stop_job(self) -> None:
        if job := self.pick():
            was_sure, job.is_doomed = job in self.witness.sure_to_run(), True
            succeeded, answer = self.ask(f"stop {job.id}", "job/stop", job=job.id)
            self.witness.check_stop([job], succeeded, answer)
            is_denied = was_sure and job.living() and answer.get("error", {}).get("code") == "no_such_job"
            assert not is_denied, f"lie: no_such_job, and {job.name} ({job.kind}) runs"

    def doom(self, workspace: str | None) -> list[Job]:
        covered = [job for job in self.witness.jobs if workspace in (None, job.workspace)]
        for job in covered:
            job.is_doomed = True
        return covered

    def stop_workspace(self) -> None:
        covered = self.doom(workspace := self.random.choice(WORKSPACES))
        self.witness.check_stop(covered, *self.ask(f"stop -w {workspace}", "workspace/stop", workspace=workspace))

    def stop_then(self) -> None:
        covered = self.doom(workspace := self.random.choice(WORKSPACES))
        self.story.append(f"tenure stop -w {workspace} --then")
        self.box.tenure(f"stop -w {workspace} --then ': > then'", code=None)
        if Path("then").exists():
            Path("then").unlink()
            self.witness.check_gone(covered, "--then was run")

    def ls(self) -> None:
        workspace = self.random.choice([None, *WORKSPACES])
        succeeded, answer = self.ask(f"ls -w {workspace}" if workspace else "ls", "job/list", workspace=workspace)
        if succeeded:
            self.witness.check_listing(workspace, answer)

    def logs(self) -> None:
        if (job := self.pick()) and job in self.with_log and (answer := self.ask_about(job, "logs", "job/read")):
            text = b"".join(to_bytes(chunk["data"]) for chunk in answer["chunks"])
            if not text and not answer["dropped_bytes"]:
                # The line may still be on its way to the log.
                answer = self.ask_about(job, "logs --wait 5s", "job/read", wait="5s") or answer | {"lost": True}
                text = b"".join(to_bytes(chunk["data"]) for chunk in answer["chunks"])
            self.witness.check_output(job, text, answer, is_garbled=self.has_garbled)

    def screen(self) -> None:
        if job := self.pick("terminal"):
            word = f"typed{len(self.story)}"
            reply = self.server.answer(self.server.send("job/write", job=job.id, data=f"{word}\n"))
            self.story.append(f"job/write to {job.name}: {reply}")
            if "error" in reply:
                self.witness.check_error(job, reply["error"]["data"]["code"])
            elif shown := self.ask_about(
                job, f"screen --until {word} --timeout 10s", "job/screen", until=word, timeout=10
            ):
                assert word in shown["text"], f"lie: {word} is not on the screen that was said to match"

    def restart(self) -> None:
        if job := self.pick("plain", "port", "terminal", "pipe"):
            before = job.pids()
            job.restarts += 1
            job.signals_allowed |= set(before)
            if self.ask_about(job, "restart", "job/restart"):
                assert not set(before) & set(job.living()), f"lie: {job.name} was restarted, and its old tree lives"
                until(lambda: len(job.pids()) >= len(before) + 2, "the generation that was said to have started")
            else:
                # It may yet happen, or have failed half way.
                job.is_doomed = True

    def kill_one(self) -> None:
        """Any one of tenure's processes may die, whatever has become of the state."""
        if (job := self.pick()) and not job.restarts:
            leader, job.is_doomed = Actor(job.name), True
            self.story.append(f"KILL to the keeper of {job.name}")
            os.kill(leader.keeper, signal.SIGKILL)
            until(lambda: not job.living(), "the guard to end the job (a leak)")

    def gc(self) -> None:
        self.story.append("tenure gc")
        self.box.tenure("gc", code=None)

    # The day.

    def strike(self, name: str, random: Random, delay: float) -> None:
        time.sleep(delay)
        self.has_garbled |= name == "garble"
        self.story.append(f"*** {name}: {mishaps.MISHAPS[name](random)}")

    def invite_strangers(self) -> None:
        """They have all that a job of the day has but its state directory."""
        twin, bystander = Job("twin", "plain", "one"), Job("bystander", "plain", "one")
        self.box.start("-w one --name j0 -c", script(twin), env={"TENURE_HOME": "/tmp/other"})
        self.box.spawn("sh -c", script(bystander), env={"TENURE_WORKSPACE": "one"})
        until(lambda: len(twin.pids() + bystander.pids()) == 4, "the strangers")
        self.witness.strangers += [twin, bystander]

    def run(self, mishap: str) -> None:
        self.invite_strangers()
        for kind in self.random.sample(list(KINDS), 3):
            self.start(kind)
        steps = [self.start] * 3 + [self.ls, self.logs, self.stop_job] * 2
        steps += [self.stop_workspace, self.stop_then, self.screen, self.screen, self.restart, self.kill_one, self.gc]
        plan = {self.random.randrange(3): mishap}
        plan.setdefault(self.random.randrange(2 * STEPS), self.random.choice(list(mishaps.MISHAPS)))
        for number in range(STEPS):
            striker = None
            if number in plan:
                arguments = plan[number], Random(self.random.random()), self.random.uniform(0, 0.02)
                (striker := threading.Thread(target=self.strike, args=arguments)).start()
            try:
                self.random.choice(steps)()
            finally:
                if striker:
                    striker.join()
                    settle(0.15)  # For a health check to go wrong.
            self.witness.check_no_wrong_kill()
        self.end()

    def end(self) -> None:
        witness = self.witness
        self.ls()
        self.story.append("the server's input ends")
        for job in self.served:
            job.is_doomed = True
        self.server.close()
        replies = [json.loads(line) for line in self.server.answers.read_to_end().splitlines()]
        late = {reply.get("id") for reply in replies}
        if self.server.process.wait().code == 0:
            witness.check_gone(self.served, "the server exited with 0")
        until(lambda: not any(job.living() for job in self.served), "the server's jobs to end (a leak)")
        for message in (
            self.server.received + replies + [self.server.answer(wait) for wait in self.waits if wait not in late]
        ):
            if report := (message.get("result") or message.get("params") or {}).get("report"):
                witness.check_report(report)
        witness.check_no_wrong_kill()

        mishaps.make_room()
        self.story.append("tenure stop --all, with room on the disk")
        result = self.box.tenure("stop --all --json", code=None)
        self.story.append(f"    {result.out[:600]}")
        witness.check_stop(self.doom(None), result.code == 0, result.json)
        if not self.has_garbled:
            witness.check_gone(witness.jobs, "nothing was garbled, so every job can be found")
        for job, front in self.fronts:
            if job.id and not job.living():
                front.wait()
                witness.check_report(self.box.report(f"{job.name}.report"))
        witness.check_no_wrong_kill()
