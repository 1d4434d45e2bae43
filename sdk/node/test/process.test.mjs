import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { test } from "node:test";

import { actor, failure, open } from "./support.mjs";

test("a process is found, probed, replaced and stopped", async () => {
  const ws = await open();
  const parent = spawn("sh", ["-c", "for n in 1 2; do actor gateway$n --port 8080; done"], { stdio: "ignore" });
  const first = await actor("gateway1");
  const { result, processes } = await ws.find({ argvContains: "gateway", parent: parent.pid, exe: "actor" });
  assert.deepEqual([result, processes.map(({ pid }) => pid)], ["found", [first.pid]]);
  const probe = (check) => ws.probe({ process: processes[0].token, check, timeout: "10s" });
  assert.deepEqual(
    [(await probe("port:8080")).result, (await probe("port:8081")).reason],
    ["healthy", "not_listening"],
  );

  const gateway = { port: 8080, ready: "port:8080" };
  assert.equal((await ws.replace({ ...gateway, unlessHealthy: "10s" })).result, "already_healthy");
  await assert.rejects(ws.replace({ ...gateway, parnet: 1 }), failure("usage", /parnet/));
  for (const pid of [NaN, null]) await assert.rejects(ws.replace({ ...gateway, pid }), failure("usage", /pid/));
  assert.deepEqual(first.signals(), []);
  const replaced = await ws.replace(gateway);
  const second = await actor("gateway2");
  assert.deepEqual([replaced.result, replaced.old.pid, replaced.new.pid], ["replaced", first.pid, second.pid]);
  assert.equal((await probe("port:8080")).result, "gone");

  assert.deepEqual([(await ws.stopProcess(replaced.new.token)).outcome, second.alive()], ["empty", false]);
  assert.equal((await ws.find({ port: 8080 })).result, "absent");
});

test("a job is probed", async () => {
  const job = await (await open()).start(["actor", "web", "--port", "8080"], { ready: "port:8080" });
  assert.deepEqual([(await job.probe("port")).result, (await job.probe("log:up")).reason], ["healthy", "not_in_log"]);
});
