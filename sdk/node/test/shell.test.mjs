import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { actor, failure, open } from "./support.mjs";

test("state lasts, also while the shell idles, and a failure is a result", async () => {
  const ws = await open();
  const shell = ws.shell({ cwd: "test", env: { PATH: process.env.PATH, GIVEN: "yes" } });
  const { job, ...result } = await shell.run("set -e; cd ..; x=1; echo out; echo $GIVEN$HOME >&2; exit 3");
  const rest = { omittedBytes: 0, cwd: process.cwd(), leftRunning: [], warnings: [] };
  assert.deepEqual(result, { status: "exited", code: 3, output: "out\nyes\n", ...rest });
  assert.equal((await job.wait()).outcome, "empty");
  // Longer than the local server stays for nothing.
  await sleep(1200);
  assert.equal((await shell.run("false; echo $x")).output, "1\n");
  await ws.stop();
  assert.equal((await shell.run("echo ${x-forgotten}")).output, "forgotten\n");
  await assert.rejects(shell.run("true", { timeOut: 1 }), failure("usage", /timeOut/));
  await assert.rejects(ws.shell({ cwd: "missing" }).run("true"), failure("bad_path", /missing/));
  await ws.close();
  await assert.rejects(shell.run("true"), failure("usage", /closed/));
});

test("a timeout or an abort ends only its own command, and a close ends the rest", async () => {
  const ws = await open("named");
  const shell = ws.shell();
  const { leftRunning } = await shell.run("actor earlier &");
  const earlier = await actor("earlier");
  assert.equal(leftRunning[0].pid, earlier.pid);
  assert.equal((await shell.run("while :; do :; done", { timeout: 100 })).status, "timed_out");

  const controller = new AbortController();
  const running = shell.run("x=kept; actor daemon --detach; sleep 600", { signal: controller.signal });
  const daemon = await actor("daemon");
  controller.abort();
  await assert.rejects(running, { name: "AbortError" });
  assert.deepEqual([daemon.alive(), earlier.signals()], [false, []]);
  assert.equal((await shell.run("echo $x")).output, "kept\n");
  await ws.close();
  assert.equal(earlier.alive(), false);
});

test("it streams all of the output, yields, and asks for input", async () => {
  const ws = await open();
  const shell = ws.shell();
  let streamed = "";
  const cut = await shell.run("seq 100000", { maxOutput: 100, onOutput: async (text) => (streamed += text) });
  assert.equal(streamed, Array.from({ length: 100000 }, (_, at) => `${at + 1}\n`).join(""));
  assert.ok(cut.output.startsWith("1\n2\n") && cut.output.endsWith("100000\n") && cut.omittedBytes > 500_000);
  const endless = await shell.run("yes", { yieldAfter: 100, onOutput() {} });
  assert.equal(endless.status, "running");
  await endless.job.stop();

  const asked = await shell.run("read -p 'Name? ' name; actor child; echo got $name", { input: "terminal" });
  assert.deepEqual([asked.status, asked.output.trim()], ["needs_input", "Name?"]);
  await asked.job.write("Ada\r");
  const child = await actor("child");
  await assert.rejects(shell.wait(asked.job, { signal: AbortSignal.timeout(20) }), { name: "AbortError" });
  process.kill(child.pid, "SIGKILL");
  assert.match((await shell.wait(asked.job)).output, /Ada\n[^]*got Ada\n$/);
  await ws.close();
});
