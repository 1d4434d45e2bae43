import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { inspect } from "node:util";

import { actor, failure, open, sh, until } from "./support.mjs";

test("output is followed to the end, and can be taken up at a cursor", async () => {
  const job = await (await open()).start(sh("echo one; read line; echo $line >&2; exit 2"), { stdin: "pipe" });
  const chunks = [];
  for await (const chunk of job.output()) {
    if (chunks.push(chunk) === 1) await job.write("two\n");
  }
  assert.deepEqual(
    chunks.map(({ stream, data }) => [stream, `${data}`]),
    [
      ["stdout", "one\n"],
      ["stderr", "two\n"],
    ],
  );
  assert.equal(`${(await job.output({ after: chunks[0].cursor }).next()).value.data}`, "two\n");
  assert.deepEqual([await job.logs(), await job.logs({ lines: 1 })], ["one\ntwo\n", "two\n"]);
  assert.equal((await job.waitFor("exit")).code, 2);
});

test("output that left the log is counted, and logs does not wait for a flood", async () => {
  const job = await (await open()).start(["yes"], { logSize: "64K" });
  await until(async () => (await job.output().next()).value.droppedBytes > 0, "the log to overflow");
  assert.match(await job.logs({ plain: true }), /^[y\n]*$/);
  await job[Symbol.asyncDispose]();
  assert.equal((await job.info()).state, "ended");
});

test("giving up a wait leaves the job alone", async () => {
  const job = await (await open()).start(["actor", "server"]);
  const server = await actor("server");
  await assert.rejects(job.wait({ timeout: 50 }), failure("timeout"));
  await assert.rejects(job.wait({ signal: AbortSignal.timeout(50) }), { name: "AbortError" });
  await job.signal("SIGUSR1");
  await until(() => server.signals().length, "the signal");
  assert.deepEqual([server.signals(), (await job.info()).processes[0].pid], [["USR1"], server.pid]);
});

test("a service is ready on its port, and can be restarted", async () => {
  const ws = await open();
  const script =
    "require('http').createServer((_, out) => out.end(`${process.pid}`)).listen(process.env.PORT, '127.0.0.1')";
  const job = await ws.start([process.execPath, "-e", script], { name: "web", ready: "port", port: "auto" });
  const ask = async () => (await fetch(`http://127.0.0.1:${job.port}`, { headers: { connection: "close" } })).text();
  const first = await ask();
  assert.equal((await ws.job("web")).port, job.port);
  await job.restart();
  await job.waitFor("ready");
  assert.notEqual(await ask(), first);
  await assert.rejects(ws.start(["sleep", "100"], { ready: "log:up", readyTimeout: 100 }), failure("not_ready"));
  assert.equal((await ws.jobs()).length, 1);
});

test("an abort ends a job during its start or later", async () => {
  const ws = await open();
  const [early, late] = [new AbortController(), new AbortController()];
  await (await ws.start(["true"], { signal: late.signal })).wait();
  await until(() => getEventListeners(late.signal, "abort").length === 0, "the listener to be removed");
  const starting = ws.start(["actor", "slow"], {
    ready: "log:never",
    readyTimeout: "10m",
    owner: "none",
    signal: early.signal,
  });
  const slow = await actor("slow");
  early.abort();
  await assert.rejects(starting, { name: "AbortError" });
  assert.equal(slow.alive(), false);
  const job = await ws.start(["sleep", "100"], { signal: late.signal });
  late.abort();
  assert.equal((await job.wait()).cause, "stop");
});

test("a job that was reused is not ended by the workspace that reused it", async () => {
  const [first, second] = [await open("shared"), await open("shared")];
  const job = await first.start(["actor", "server"], { name: "web" });
  const server = await actor("server");
  assert.equal((await second.start(["actor", "server"], { name: "web", ifRunning: "reuse" })).id, job.id);
  await second.close();
  assert.deepEqual([(await job.info()).state, server.signals()], ["running", []]);
});

test("a terminal takes input, is resized and shows its screen", async () => {
  const job = await (await open()).start(["sh"], { pty: true, size: { columns: 60, rows: 10 } });
  await job.write("stty size\r");
  assert.match((await job.screen({ until: "10 60" })).text, /10 60/);
  await job.resize({ columns: 100, rows: 30 });
  await job.write("stty size\r");
  await job.screen({ until: "30 100" });
  await assert.rejects(job.screen({ until: "never", timeout: 50 }), failure("timeout"));
  await job.write("exit 5\r");
  assert.equal((await job.wait()).leader.code, 5);
});

test("a paste is bracketed, and Enter follows it", async () => {
  const reader = "stty raw -echo; printf '\\033[?2004hup '; head -c 16 | cat -v; sleep 100";
  const job = await (await open()).start(sh(reader), { pty: true });
  await job.screen({ until: "up" });
  await assert.rejects(job.write(Buffer.alloc(2 << 20), { paste: true }), failure("too_large"));
  await job.write("abc", { paste: true, enter: true });
  assert.equal((await job.screen({ until: "M$" })).text, "up ^[[200~abc^[[201~^M");
});

test("a workspace is paused and resumed", async () => {
  const ws = await open();
  const job = await ws.start(["sleep", "100"]);
  assert.deepEqual([await ws.pause(), (await job.info()).state], [[job.id], "paused"]);
  assert.deepEqual([await ws.resume(), (await job.info()).state], [[job.id], "running"]);
});

test("a shell expands the port, and takes only a string", async () => {
  const ws = await open();
  const job = await ws.start("echo $PORT", { shell: true, port: "auto" });
  await job.wait();
  assert.equal(await job.logs(), `${job.port}\n`);
  assert.equal((await ws.run("echo $0", { shell: "sh" })).stdout, "sh\n");
  await assert.rejects(ws.run("echo hi"), failure("usage", /add shell: true/));
  await assert.rejects(ws.start(["echo", "a b"], { shell: true }), failure("usage", /one string/));
});

test("a screen is awaited with a RegExp and its flags", async () => {
  const job = await (await open()).start(sh("echo one; echo A/42; sleep 100"), { pty: true });
  await job.screen({ until: /^a\/\d+$/gi, timeout: "10s" });
  await job.screen({ until: /one.A/s, timeout: "10s" });
  await assert.rejects(job.screen({ until: /a\/42/, timeout: 50 }), { code: "timeout", output: /A\/42/ });
  await assert.rejects(job.screen({ until: /one/y }), failure("usage", /flags/));
});

test("a start that is not ready shows the end of the log", async () => {
  const starting = (await open()).start(sh("echo no database; exit 2"), { ready: "log:never" });
  await assert.rejects(starting, { code: "not_ready", output: "no database\n" });
  assert.match(inspect(await starting.catch((error) => error)), /no database/);
});

test("following can end at the exit of the command, while its leftovers go on", async () => {
  const job = await (await open()).start(sh("actor daemon --detach; echo last; exit 3"), { leftovers: "wait" });
  let seen = "";
  for await (const { data } of job.follow({ untilExit: true })) seen += data;
  assert.deepEqual([seen, (await job.waitForExit()).code], ["last\n", 3]);
  await assert.rejects(job.waitForEnd({ timeout: 50 }), failure("timeout"));
  process.kill((await actor("daemon")).pid);
  assert.equal((await job.waitForEnd()).success, true);
});
