import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { test } from "node:test";

import { actor, alive, failure, open, sh, until } from "./support.mjs";

test("a stop ends its jobs and not those of a sibling", async () => {
  const [ws, sibling] = [await open(), await open()];
  const job = await ws.start(["actor", "ours"], { name: "web" });
  await sibling.start(["actor", "theirs"], { name: "web" });
  const [ours, theirs] = [await actor("ours"), await actor("theirs")];
  await assert.rejects(ws.start(["true"], { name: "web" }), failure("name_taken"));
  assert.deepEqual(
    (await ws.jobs()).map(({ id, name }) => [id, name]),
    [[job.id, "web"]],
  );
  const stopped = await ws.stop();
  assert.deepEqual([stopped.success, stopped.jobs.map((report) => report.job)], [true, [job.id]]);
  assert.deepEqual([ours.alive(), theirs.alive(), theirs.signals()], [false, true, []]);
  assert.deepEqual(await ws.jobs(), []);
  assert.equal((await (await ws.job("web")).wait()).cause, "stop");
  await assert.rejects(ws.job("other"), failure("no_such_job"));
});

test("stopped refuses starts until its body is over", async () => {
  const ws = await open();
  await ws.start(["actor", "server"]);
  const server = await actor("server");
  const value = await ws.stopped(async ({ jobs }) => {
    assert.deepEqual([jobs.length, server.alive()], [1, false]);
    // Longer than an idle server is kept.
    await new Promise((resolve) => setTimeout(resolve, 1500));
    await assert.rejects(ws.run(["true"]), failure("stopping"));
    return "value";
  });
  assert.equal(value, "value");
  await assert.rejects(
    ws.stopped(() => Promise.reject(new Error("mine"))),
    /mine/,
  );
  assert.equal((await ws.run(["true"])).code, 0);
});

test("no start that is under way slips past a stop", async () => {
  // A local start then arrives after the stop has found the workspace empty.
  writeFileSync("slow", '#!/bin/sh\n[ "$1" != start ] || sleep 1\nexec tenure "$@"', { mode: 0o755 });
  process.env.TENURE_BIN = "./slow";
  const ws = await open();
  const starts = Array.from({ length: 8 }, (_, odd) =>
    ws.start(["sleep", "100"], odd % 2 ? { ready: "log:never" } : {}),
  );
  const settled = Promise.allSettled(starts);
  assert.equal((await ws.stop()).success, true);
  await settled;
  assert.deepEqual(await ws.jobs(), []);
});

test("leaving a named workspace ends only the jobs that the object owns", async () => {
  const other = await open("shared");
  await other.start(["actor", "foreign"]);
  for (const [round, leave] of ["close", Symbol.asyncDispose].entries()) {
    const ws = await open("shared");
    await ws.start(["actor", `owned${round}`]);
    const job = await ws.start(["actor", `free${round}`], { owner: "none", name: `free${round}` });
    const [owned, ...rest] = await Promise.all([`owned${round}`, `free${round}`, "foreign"].map(actor));
    await ws[leave]();
    assert.equal(owned.alive(), false);
    for (const left of rest) assert.deepEqual([left.alive(), left.signals()], [true, []]);
    await assert.rejects(ws.run(["true"]), failure("usage", /closed/));
    assert.equal((await other.job(`free${round}`)).id, job.id);
  }
  assert.equal((await other.stop()).jobs.length, 3);
});

test("leaving an unnamed workspace ends all its jobs", async () => {
  for (const [round, leave] of ["close", Symbol.asyncDispose].entries()) {
    const ws = await open();
    await ws.start(["actor", `free${round}`], { owner: "none" });
    const free = await actor(`free${round}`);
    await ws[leave]();
    assert.equal(free.alive(), false);
  }
});

test("a run that is open at the close gets its result, and ends beside the other jobs", async () => {
  for (const [round, name] of ["named", undefined].entries()) {
    const ws = await open(name);
    await ws.start(["actor", `deaf${round}`, "--deaf"], { grace: "10m" });
    const deaf = await actor(`deaf${round}`);
    const running = ws.run(sh(`trap 'echo last; exit 3' TERM; echo first; actor member${round} & wait`));
    // Here, the command is not started until the event loop has handed it over.
    if (process.env.MACHINE === "local") await actor(`member${round}`);
    // This holds up the event loop, so the close begins before anything has been heard of the job.
    execFileSync("timeout", ["15", ...sh(`until grep -q member${round} /tmp/journal; do sleep 0.01; done`)]);
    const closing = ws.close();
    const { code, stdout, truncated } = await running;
    assert.deepEqual([code, stdout, truncated], [3, "first\nlast\n", false]);
    await until(() => deaf.signals().includes("TERM"), "the other job's TERM");
    process.kill(deaf.pid, "SIGKILL");
    await closing;
  }
});

test("close can be a listener", async () => {
  const ws = await open();
  await ws.start(["actor", "held"]);
  const held = await actor("held");
  await Promise.resolve("SIGINT").then(ws.close.bind(ws));
  assert.equal(held.alive(), false);
});

test("leaving a workspace says so if a job may be left", async () => {
  // A survivor takes root to make, so the real server's verdicts are turned round.
  const doubter = `[ $1 = serve ] || exec tenure "$@"; tenure "$@" | sed -u 's/"success":true/"success":false/g'; exit 1`;
  writeFileSync("doubter", `#!/bin/sh\n${doubter}\n`, { mode: 0o755 });
  process.env.TENURE_BIN = "./doubter";
  for (const name of ["named", undefined]) {
    const ws = await open(name, ["./doubter", "serve", "--stdio"]);
    await ws.start(["sleep", "100"]);
    await assert.rejects(ws.close(), failure("not_stopped", /may/));
  }
});

test("a job that was reused ends neither on an abort nor when it is disposed of", async () => {
  const [first, second] = [await open("shared"), await open("shared")];
  await first.start(["actor", "web"], { name: "web" });
  const [web, aborter] = [await actor("web"), new AbortController()];
  const reused = await second.start(["true"], { name: "web", ifRunning: "reuse", signal: aborter.signal });
  aborter.abort();
  await reused[Symbol.asyncDispose]();
  await assert.rejects(reused.wait({ timeout: 500 }), failure("timeout"));
  await second.close();
  assert.deepEqual([web.alive(), web.signals()], [true, []]);
});

test("a copy of the environment does not carry the workspace of the host into a job", async () => {
  const [ws, env] = [await open("inner"), { ...process.env, TENURE_WORKSPACE: "outer" }];
  assert.equal((await ws.run(["printenv", "TENURE_WORKSPACE"], { env })).stdout, "inner\n");
});

test("waits that were given up do not use up the connection", async () => {
  const job = await (await open()).start(["sleep", "100"]);
  for (let count = 0; count < 4200; count++) {
    const aborter = new AbortController();
    const waiting = job.wait({ signal: aborter.signal });
    aborter.abort();
    await assert.rejects(waiting, { name: "AbortError" });
  }
  const waiting = job.wait();
  assert.deepEqual(await job.stop(), await waiting);
});

test("it lists strays and removes a worktree", async () => {
  execFileSync("sh", [
    "-c",
    "git init -q repo && cd repo && git -c user.name=a -c user.email=a@a commit -q --allow-empty -m a && git worktree add -q ../tree",
  ]);
  const ws = await open("./tree");
  await ws.start(["actor", "member"], { cwd: "tree" });
  spawn("actor", ["user"], { cwd: "tree", stdio: "ignore" }).unref();
  const [member, user] = [await actor("member"), await actor("user")];
  assert.deepEqual(
    (await ws.strays()).strays.map(({ pid, cwd }) => [pid, cwd]),
    [[user.pid, realpathSync("tree")]],
  );
  await assert.rejects(ws.removeWorktree(), failure("occupied"));
  await assert.rejects(ws.removeWorktree(""), failure("usage"));
  assert.equal(member.alive(), true);
  const removal = await ws.removeWorktree({ occupants: "leave" });
  assert.deepEqual([removal.jobs.length, existsSync("tree"), member.alive(), user.signals()], [1, false, false, []]);
  process.kill(user.pid);
});

test("a name that was meant as a directory is caught by a stop, but not by disposing", async () => {
  mkdirSync("build");
  const ws = await open("build");
  await assert.rejects(ws.stopped(assert.fail), failure("no_such_workspace", /\.\/build/));
  await assert.rejects(ws.strays(), failure("usage", /give a directory/));
  await ws[Symbol.asyncDispose]();
});

test("with strict, a stop that is not proved throws", async () => {
  // A survivor takes root to make, so the real server's verdicts are turned round.
  const doubter = `[ $1 = serve ] || exec tenure "$@"; tenure "$@" | sed -u 's/"success":true/"success":false/g'`;
  writeFileSync("doubter", `#!/bin/sh\n${doubter}\n`, { mode: 0o755 });
  process.env.TENURE_BIN = "./doubter";
  const stops = [
    async (ws, options) => (await ws.start(["sleep", "100"])).stop(options),
    (ws, options) => ws.stop(options),
    ...(process.env.MACHINE === "local" ? [(ws, options) => ws.spawn(["sleep", "100"]).stop(options)] : []),
  ];
  const server = ["./doubter", "serve", "--stdio"];
  const [usual, strict] = [await open("a", server), await open("b", server, { strict: true })];
  const isUnproved = (error) => failure("not_stopped", /may/)(error) && error.cause.success === false;
  for (const stop of stops) {
    assert.equal((await stop(usual)).success, false);
    assert.equal((await stop(strict, { strict: false })).success, false);
    await assert.rejects(stop(usual, { strict: true }), isUnproved);
    await assert.rejects(stop(strict), isUnproved);
  }
  if (process.env.MACHINE !== "local") await assert.rejects(strict.run(["true"]), isUnproved);
  delete process.env.TENURE_BIN;
  const honest = await open("c", undefined, { strict: true });
  for (const stop of stops) assert.equal((await stop(honest)).success, true);
});

test("a close gives up on a server that has hung, and the jobs still end", async (context) => {
  writeFileSync("noted", '#!/bin/sh\n[ $1 != serve ] || echo $$ > server\nexec tenure "$@"', { mode: 0o755 });
  process.env.TENURE_BIN = "./noted";
  const hang = async (name, options) => {
    const ws = await open(name === "named" ? name : undefined, ["./noted", "serve", "--stdio"]);
    const job = await ws.start(["actor", name], options);
    await job.info();
    const [member, server] = [await actor(name), Number(readFileSync("server", "utf8"))];
    process.kill(server, "SIGSTOP");
    const waiting = assert.rejects(job.wait(), failure("disconnected", /did not close in time/));
    return [ws, () => waiting.then(() => until(() => !member.alive() && !alive(server), "the job and its server"))];
  };
  const [named, namedEnded] = await hang("named");
  await assert.rejects(named.close({ timeout: "soon" }), failure("usage", /timeout/));
  await assert.rejects(named.close({ timeout: 100 }), failure("not_stopped", /did not close in 0.1 s/));
  await namedEnded();

  const [unique, uniqueEnded] = await hang("unique", { grace: "1m30s" });
  const real = setTimeout;
  context.mock.method(globalThis, "setTimeout", (action, delay) => real(action, delay === 112_000 ? 100 : delay));
  const closing = unique.close();
  await assert.rejects(closing, failure("not_stopped", /did not close in 112 s/));
  await uniqueEnded();
});

test("a workspace can give every job a session, so that it can be paused", async () => {
  const ws = await open(undefined, undefined, { newSession: true });
  const running = ws.run(["actor", "leader"]);
  await actor("leader");
  assert.equal((await ws.pause()).length, 1);
  await ws.close();
  assert.equal((await running).report.success, true);
});

test("labels are given and listed", async () => {
  const ws = await open();
  const job = await ws.start(["actor", "labelled"], { label: { team: "red" } });
  assert.deepEqual((await job.info()).labels, { team: "red" });
  await ws.stop();
});
