import assert from "node:assert/strict";
import { ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { Workspace } from "tenure";

import { actor, events, failure, sh, until } from "./support.mjs";

test("it is a ChildProcess with direct stdio", async () => {
  const child = new Workspace().spawn("sh", ["-c", "cat; echo err >&2; echo extra >&3; ls /proc/$$/fd; exit 3"], {
    stdio: ["pipe", "pipe", "pipe", "pipe"],
  });
  assert.ok(child instanceof ChildProcess);
  assert.equal(child.stdio.length, 4);
  const seen = events(child);
  child.stdin.end("in\n");
  assert.deepEqual(await Promise.all(child.stdio.slice(1).map((stream) => text(stream))), [
    "in\n0\n1\n2\n3\n",
    "err\n",
    "extra\n",
  ]);
  assert.deepEqual(await seen, [["spawn"], ["exit", 3, null], ["close", 3, null]]);
  assert.equal((await child.report).outcome, "empty");
});

test("its events are those of child_process", async () => {
  writeFileSync("plain", "");
  const ws = new Workspace();
  for (const [command, args, options] of [
    ["no-such-program", ["a"], {}],
    ["./plain", [], {}],
    ["sh", ["-c", "exit 127"], {}],
    ["sh", ["-c", "kill -USR2 $$"], { stdio: "ignore" }],
    ["exit", ["4"], { shell: true }],
    ["sleep", ["100"], { timeout: 300 }],
    ["sleep", ["100"], { timeout: 300, killSignal: "SIGHUP" }],
  ]) {
    const [ours, theirs] = [ws.spawn(command, args, options), spawn(command, args, options)];
    const [seen, expected] = await Promise.all([events(ours), events(theirs)]);
    assert.deepEqual(seen, expected);
    assert.deepEqual(
      [ours.exitCode, ours.signalCode, ours.spawnargs],
      [theirs.exitCode, theirs.signalCode, theirs.spawnargs],
    );
  }
});

test("a start that fails rejects the report with the stable code", async () => {
  const ws = new Workspace();
  for (const [options, code, message] of [
    [{ cwd: "/nowhere" }, "bad_path", /\/nowhere/],
    [{ grace: "soon" }, "bad_spec", /grace/],
    [{ name: "" }, "usage", /name is empty/],
  ]) {
    const child = ws.spawn(["touch", "ran"], options);
    const [[error]] = await Promise.all([once(child, "error"), assert.rejects(child.report, failure(code, message))]);
    assert.equal(error.code, code);
  }
  assert.throws(() => readFileSync("ran"), { code: "ENOENT" });
  assert.throws(() => ws.spawn("true", [], { uid: 1 }), failure("usage", /uid/));
});

test("stop ends the whole job and can be repeated", async () => {
  const child = new Workspace().spawn(sh("actor daemon --detach; exec actor leader"), { grace: "10m" });
  const [daemon] = [await actor("daemon"), await actor("leader")];
  const report = await child.stop();
  assert.deepEqual(
    [report.cause, report.outcome, report.ended_total, child.signalCode],
    ["stop", "empty", 1, "SIGTERM"],
  );
  assert.deepEqual([daemon.alive(), daemon.signals()], [false, ["TERM"]]);
  assert.deepEqual(await child.stop(), await child.report);
  assert.equal(child.kill(), false);
});

test("stop works when the record of the job is gone", async () => {
  const child = new Workspace().spawn(["actor", "leader"]);
  const leader = await actor("leader");
  rmSync(process.env.TENURE_HOME, { recursive: true });
  assert.equal((await child.stop()).outcome, "empty");
  assert.equal(leader.alive(), false);
});

test("kill reaches the command, and SIGKILL waits for no grace", async () => {
  const child = new Workspace().spawn(sh("actor daemon --detach --deaf; exec actor leader --deaf"), { grace: "10m" });
  const [daemon, leader] = [await actor("daemon"), await actor("leader")];
  const isStopped = () => /\) T /.test(readFileSync(`/proc/${leader.pid}/stat`, "latin1"));
  child.kill("SIGUSR1");
  await until(() => leader.signals().includes("USR1"), "USR1");
  child.kill("SIGSTOP");
  await until(isStopped, "the stop");
  child.kill("SIGCONT");
  await until(() => !isStopped(), "the leader to go on");
  child.kill("SIGKILL");
  assert.deepEqual(await once(child, "exit"), [null, "SIGKILL"]);
  assert.deepEqual([daemon.alive(), daemon.signals()], [false, []]);
});

test("a kill, a stop or an abort straight after spawn is not lost", async () => {
  const [ws, controller] = [new Workspace(), new AbortController()];
  const children = [{}, {}, { signal: controller.signal }].map((options) => ws.spawn(["sleep", "100"], options));
  const aborted = once(children[2], "error");
  children[0].kill();
  children[1].stop();
  controller.abort();
  assert.equal((await aborted)[0].name, "AbortError");
  for (const child of children) assert.equal((await child.report).leader.signal, "TERM");
  const last = ws.spawn(["sleep", "100"]);
  assert.equal((await ws.stop()).jobs.length, 1);
  assert.equal((await last.report).cause, "stop");
});

test("a kept job closes, and lives until it is stopped", async () => {
  const child = new Workspace().spawn(sh("actor daemon --detach"), { leftovers: "keep" });
  assert.deepEqual(await once(child, "close"), [0, null]);
  const daemon = await actor("daemon");
  assert.deepEqual([(await child.report).outcome, daemon.alive(), daemon.signals()], ["kept", true, []]);
  assert.equal((await child.stop()).outcome, "empty");
  assert.equal(daemon.alive(), false);
});

test("files and the ipc channel reach the command, also with its own environment", async () => {
  const file = openSync("out", "w");
  const script = "console.log(process.env.A, process.env.HOME); process.once('message', (n) => process.send(n + 1))";
  const child = new Workspace().spawn(process.execPath, ["-e", script], {
    stdio: ["ignore", file, file, "ipc"],
    env: { A: "1" },
  });
  closeSync(file);
  child.send(1);
  assert.equal((await once(child, "message"))[0], 2);
  await once(child, "close");
  assert.equal(readFileSync("out", "utf8"), "1 undefined\n");
});

test("a front that is killed from outside still ends its job before exit", async () => {
  const child = new Workspace().spawn(sh("actor daemon --detach; exec actor leader"));
  const [daemon] = [await actor("daemon"), await actor("leader")];
  process.kill(child.pid, "SIGKILL");
  await once(child, "exit");
  assert.deepEqual([daemon.alive(), (await child.report).outcome], [false, "empty"]);
});

test("the children of the host keep their statuses", async () => {
  const own = spawn("sh", ["-c", "read line; exit 7"]);
  const handlers = () => /SigCgt.*/.exec(readFileSync("/proc/self/status", "latin1"))[0];
  const before = handlers();
  const ws = new Workspace();
  const quick = Array.from({ length: 20 }, (_, code) => once(spawn("sh", ["-c", `exit ${code}`]), "exit"));
  ws.spawn(["sleep", "100"]);
  await Promise.all(Array.from({ length: 10 }, () => ws.run(["true"])));
  await ws[Symbol.asyncDispose]();
  assert.deepEqual(
    (await Promise.all(quick)).map(([code]) => code),
    [...Array(20).keys()],
  );
  assert.equal(handlers(), before);
  own.stdin.end("\n");
  assert.deepEqual(await once(own, "exit"), [7, null]);
});

test("a stop is waited for even when the child was unreferenced", async () => {
  const ws = new Workspace("named");
  const [one, other] = [1, 2].map(() => ws.spawn(["sleep", "100"], { stdio: "ignore" }));
  one.unref();
  other.unref();
  assert.equal((await one.stop()).outcome, "empty");
  await ws.close();
  // The lease is closed and a stop is asked for, and either may come first.
  assert.match((await other.report).cause, /^(owner|stop)$/);
});

test("it has the id of its job, and tells the exit of the command from the end of the job", async () => {
  const ws = new Workspace();
  for (const leftovers of ["wait", "keep"]) {
    const child = ws.spawn(sh(`actor ${leftovers} --detach; exit 3`), { leftovers });
    await once(child, "spawn");
    assert.equal((await ws.job(child.jobId)).id, child.jobId);
    const [daemon, ending] = [await actor(leftovers), child.waitForEnd()];
    assert.deepEqual([(await child.waitForExit()).code, daemon.alive()], [3, true]);
    await assert.rejects(child.waitForEnd({ timeout: 50 }), failure("timeout", /sh did not end/));
    await assert.rejects(child.waitForEnd({ signal: AbortSignal.abort() }), { name: "AbortError" });
    if (leftovers === "keep") await child.report;
    process.kill(daemon.pid);
    const { job, outcome } = await ending;
    assert.deepEqual([job, outcome], [child.jobId, "empty"]);
  }
  const missing = ws.spawn("absent").on("error", () => {});
  await assert.rejects(missing.waitForExit(), { code: "ENOENT" });
});

test("its terminal is resized", async () => {
  const ws = new Workspace();
  const child = ws.spawn(sh("stty -echo size; read line; stty size"), { pty: true, size: { columns: 60, rows: 10 } });
  assert.match(`${(await once(child.stdout, "data"))[0]}`, /^10 60/);
  const rest = text(child.stdout);
  await assert.rejects(child.resize({ columns: 0, rows: 30 }), failure("usage", /size/));
  await child.resize({ columns: 100, rows: 30 });
  child.stdin.write("\n");
  assert.match(await rest, /30 100/);
  await assert.rejects(child.resize({ columns: 80, rows: 24 }), failure("not_running"));
  await assert.rejects(ws.spawn("true").resize({ columns: 80, rows: 24 }), failure("unsupported", /pty: true/));
});
