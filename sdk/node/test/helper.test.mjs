// What happens when the binary or the server is not as it should be.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { test } from "node:test";

import * as imported from "tenure";

import { actor, failure, SERVE, sh, until } from "./support.mjs";

const { Workspace } = imported;

async function everyWayFails(binary, message) {
  process.env.TENURE_BIN = binary;
  const [ws, check] = [new Workspace(), failure("bad_helper", message)];
  await assert.rejects(ws.run(["true"]), check);
  await assert.rejects(ws.start(["true"]), check);
  await assert.rejects(ws.stop(), check);
  check((await once(ws.spawn(["true"]), "error"))[0]);
}

test("import and require give the same things", () => {
  const required = createRequire(import.meta.url)("tenure");
  const names = ["Job", "Shell", "TenureError", "Workspace", "binaryPath", "spawn", "toBuffer"];
  assert.deepEqual(Object.keys(required).sort(), names);
  for (const name of Object.keys(required)) assert.equal(imported[name], required[name]);
});

test("a missing binary says so", async () => {
  await everyWayFails("/nowhere/tenure", /\/nowhere\/tenure: it is missing/);
  await everyWayFails("/etc/passwd", /EACCES/);
});

test("another program says so", () => everyWayFails("/bin/true", /\/bin\/true is not tenure/));

test("an older binary says so", async () => {
  const script = `#!/bin/sh
    case $1 in
      --version) echo tenure 0.0.1 ;;
      start) echo '{"version": 1, "error": {"code": "bad_spec", "message": "bad spec: unknown field \`events\`"}}'; exit 2 ;;
      *) echo "tenure: unrecognized subcommand" >&2; exit 2 ;;
    esac`;
  writeFileSync("old", script, { mode: 0o755 });
  await everyWayFails("./old", /tenure 0\.0\.1, which is too old/);
});

test("connect says why there is no server", async () => {
  for (const [command, message] of [
    [["absent"], /ENOENT/],
    [sh("echo no route >&2; exit 255"), /exit code 255\): no route/],
    [sh("echo Welcome; exec sleep 100"), /printed "Welcome"/],
    [["cat"], /not an answer/],
    [sh(`read line; echo '{"id": 1, "result": {"protocol": 2}}'; exec cat`), /protocol 2/],
  ]) {
    await assert.rejects(Workspace.connect(command), failure("bad_helper", message));
  }
  await assert.rejects(Workspace.connect(["sleep", "100"], { signal: AbortSignal.timeout(50) }), {
    name: "AbortError",
  });
});

test("a lost connection answers its waiters, and a new one finds the job", async () => {
  const command = sh(`echo $$ > server; exec ${SERVE.join(" ")}`);
  const first = await Workspace.connect(command, { workspace: "far" });
  const options = { owner: "none", name: "web", key: "once" };
  const job = await first.start(["actor", "web"], options);
  await first.start(["actor", "owned"]);
  const owned = await actor("owned");
  assert.throws(() => first.spawn(["true"]), failure("unsupported"));
  const waiting = job.wait();
  process.kill(Number(readFileSync("server", "utf8")), "SIGKILL");
  await assert.rejects(waiting, failure("disconnected", /SIGKILL/));
  await until(() => !owned.alive(), "the owned job to end");
  const second = await Workspace.connect(command, { workspace: "far" });
  assert.equal((await second.start(["actor", "web"], options)).id, job.id);
  assert.equal((await (await second.job("web")).stop()).outcome, "empty");
});

test("a local server that dies costs no job", async () => {
  const ws = new Workspace();
  const job = await ws.start(["actor", "web"]);
  const web = await actor("web");
  const waiting = job.wait();
  await job.info();
  const server = execFileSync("cat", [`/proc/${process.pid}/task/${process.pid}/children`], { encoding: "utf8" }).split(
    " ",
  )[0];
  assert.match(readFileSync(`/proc/${server}/cmdline`, "latin1"), /serve/);
  process.kill(Number(server), "SIGKILL");
  await assert.rejects(waiting, failure("disconnected"));
  assert.deepEqual([(await job.info()).state, web.signals()], ["running", []]);
});

test("with best effort a job runs with no state directory", async () => {
  process.env.TENURE_HOME = "/proc/none";
  const ws = new Workspace();
  await assert.rejects(ws.run(["true"]), failure("state_unusable", /state directory/));
  const { code, report } = await ws.run(sh("sleep 600 & exit 3"), { bestEffort: true });
  assert.deepEqual([code, report.outcome, report.workspace], [3, "empty", null]);
});
