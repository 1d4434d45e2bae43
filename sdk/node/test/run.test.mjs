import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { getEventListeners } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { actor, failure, open, sh } from "./support.mjs";

test("it gives the status and both streams", async () => {
  const ws = await open();
  const { report, ...result } = await ws.run(sh("cat; echo é; echo err >&2; exit 3"));
  assert.deepEqual(result, {
    code: 3,
    signal: null,
    stdout: "é\n",
    stderr: "err\n",
    stdoutTail: "",
    stderrTail: "",
    stdoutOmitted: 0,
    stderrOmitted: 0,
    timedOut: false,
    truncated: false,
  });
  assert.deepEqual([report.workspace, report.outcome], [ws.name, "empty"]);
  const { code, signal } = await ws.run(sh("kill -HUP $$"));
  assert.deepEqual([code, signal], [null, "SIGHUP"]);
});

test("bytes arrive intact in input, output and arguments", async () => {
  const [ws, input, odd] = [await open(), randomBytes(3 << 20), Buffer.from([0xff, 0x0a, 0xfe])];
  assert.ok((await ws.run(["cat"], { input, encoding: "buffer" })).stdout.equals(input));
  assert.deepEqual((await ws.run(["printf", "%s", odd], { encoding: "buffer" })).stdout, odd);
  assert.equal((await ws.run(["true"], { input })).code, 0);
});

test("env replaces, extraEnv adds, and cwd moves", async () => {
  const [ws, show] = [await open(), ["/bin/sh", "-c", 'echo "$A,$HOME,$(pwd)"']];
  assert.equal((await ws.run(show, { env: { A: "1", HOME: undefined }, cwd: "/usr" })).stdout, "1,,/usr\n");
  assert.equal((await ws.run(show, { extraEnv: { A: "a=b" } })).stdout, `a=b,${process.env.HOME},${process.cwd()}\n`);
  assert.equal((await ws.jobs({ all: true })).length, 2);
});

test("a timeout is data, with the output so far", async () => {
  const ws = await open();
  const result = await ws.run(sh("echo begun; actor daemon --detach; sleep 100"), { timeout: 2000 });
  assert.deepEqual([result.timedOut, result.stdout, result.signal], [true, "begun\n", "SIGTERM"]);
  assert.equal((await actor("daemon")).alive(), false);
  const own = await ws.run(sh("exit 124"));
  assert.deepEqual([own.timedOut, own.code], [false, 124]);
});

test("a daemon that holds the pipes does not hold the call", async () => {
  const result = await (await open()).run(sh("actor daemon --detach; echo done"), { grace: "10m" });
  assert.deepEqual([result.stdout, result.report.ended.map(({ name }) => name)], ["done\n", ["daemon"]]);
});

test("output past the cap is cut and flagged, and the command goes on", async () => {
  const ws = await open();
  const cut = await ws.run(sh("head -c 1000000 /dev/zero; echo end >&2"), { maxBuffer: 1000 });
  assert.deepEqual([cut.stdout.length, cut.stderr, cut.truncated, cut.code], [1000, "end\n", true, 0]);
  assert.equal((await ws.run(sh("head -c 1000 /dev/zero"), { maxBuffer: 1000 })).truncated, false);
  const byDefault = await ws.run(sh("yes | head -c 17M"));
  assert.deepEqual([byDefault.stdout.length, byDefault.truncated], [16 << 20, true]);
});

test("an abort ends the job before the call is rejected", async () => {
  const [ws, controller] = [await open(), new AbortController()];
  const { signal } = controller;
  await ws.run(["true"], { signal });
  assert.deepEqual(getEventListeners(signal, "abort"), []);
  const running = ws.run(sh("actor daemon --detach --slow 200; exec actor leader"), { signal, grace: "10m" });
  const [daemon] = [await actor("daemon"), await actor("leader")];
  controller.abort("enough");
  await assert.rejects(running, { name: "AbortError", code: "ABORT_ERR", cause: "enough" });
  assert.equal(daemon.alive(), false);
  await assert.rejects(ws.run(["touch", "ran"], { signal }), { name: "AbortError" });
  assert.equal(existsSync("ran"), false);
});

test("a missing program is ENOENT", async () => {
  const ws = await open();
  for (const started of [() => ws.run(["absent", "a"]), () => ws.start(["absent", "a"])]) {
    await assert.rejects(started, {
      code: "ENOENT",
      errno: -2,
      syscall: "spawn absent",
      path: "absent",
      spawnargs: ["a"],
    });
    await assert.rejects(started, ({ cause }) => failure("not_found")(cause));
  }
  await assert.rejects(ws.run(["/etc/passwd"]), { code: "EACCES" });
});

test("bad input is refused by name, and nothing runs", async () => {
  const [ws, touch] = [await open(), ["touch", "ran"]];
  for (const [argv, options, code, message] of [
    ["touch ran", {}, "usage", /argv: expected an array/],
    [[], {}, "usage", /argv/],
    [[...touch, 1], {}, "usage", /argv: expected a string/],
    [[...touch, "a\0b"], {}, "usage", /NUL/],
    [touch, { timout: 1 }, "usage", /timout/],
    [touch, { owner: "none" }, "usage", /owner/],
    [touch, { timeout: -1 }, "usage", /timeout/],
    [touch, { timeout: NaN }, "usage", /timeout/],
    [touch, { timeout: "soon" }, "bad_spec", /timeout/],
    [touch, { pty: true, leftovers: "keep" }, "usage", /nothing can be kept/],
    [touch, { maxBuffer: Infinity }, "usage", /maxBuffer/],
    [touch, { maxBuffer: 1, maxOutput: 1 }, "usage", /give one/],
    [touch, { maxTail: 17 << 20 }, "usage", /maxTail/],
    [touch, { text: false, encoding: "utf8" }, "usage", /text/],
    [touch, { onOutput: "print" }, "usage", /onOutput/],
    [touch, { timeout: 0, timeLimit: 1 }, "usage", /timeout or timeLimit/],
    [touch, { encoding: "klingon" }, "usage", /encoding/],
    [touch, { cwd: "/nowhere" }, "bad_path", /nowhere/],
  ]) {
    await assert.rejects(ws.run(argv, options), failure(code, message));
  }
  await assert.rejects(ws.run([...touch, "x".repeat(17 << 20)]), /16 MiB/);
  assert.equal(existsSync("ran"), false);
  assert.equal((await ws.run(["true"], { linger: 1e-7 })).code, 0);
});

test("a command can have a terminal", async () => {
  const result = await (await open()).run(["stty", "size"], { pty: true, size: { columns: 100, rows: 30 } });
  assert.deepEqual([result.code, result.stdout], [0, "30 100\r\n"]);
});

test("a spared process does not hold the call", async () => {
  const result = await (await open()).run(sh("actor daemon --detach; echo done"), { spare: ["name:daemon"] });
  const daemon = await actor("daemon");
  assert.deepEqual([result.stdout, result.report.outcome, daemon.signals()], ["done\n", "spared", []]);
  process.kill(daemon.pid);
});

test("a limit is data, and a cgroup that cannot be had is an error", async () => {
  const ws = await open();
  const { report } = await ws.run(["greedy", "forks", "32"], { maxPids: 8, maxMemory: "1G", enforce: "poll" });
  assert.deepEqual([report.cause, report.limit, report.enforce], ["limit", "pids", "poll"]);
  const refused = ws.run(["true"], { maxCpus: 0.5, contain: "cgroup", cgroupParent: "/tmp" });
  await assert.rejects(refused, { code: "unsupported", message: /\/tmp: it is not a version 2 cgroup/ });
});

test("long output keeps its head and its tail, and counts the rest", async () => {
  const ws = await open();
  const whole = Array.from({ length: 200_000 }, (_, index) => `${index + 1}\n`).join("");
  const ends = ({ stdout, stdoutOmitted, stdoutTail, truncated }) => [stdout, stdoutOmitted, stdoutTail, truncated];
  // With a callback the library cuts, and without one a server does.
  for (const onOutput of [undefined, () => {}]) {
    const run = (script) => ws.run(sh(script), { maxOutput: 4, maxTail: 7, onOutput });
    const long = await run("seq 200000; printf 123456789012 >&2");
    assert.deepEqual(ends(long), ["1\n2\n", whole.length - 11, "200000\n", true]);
    assert.deepEqual([long.stderr, long.stderrOmitted, long.stderrTail], ["1234", 1, "6789012"]);
    assert.deepEqual(ends(await run("printf 12345678901")), ["12345678901", 0, "", false]);
  }
  const merged = await ws.run(sh("echo 1; echo 2 >&2; echo 3"), { mergeOutput: true, text: false });
  assert.deepEqual([merged.stdout, merged.stderr], [Buffer.from("1\n2\n3\n"), Buffer.alloc(0)]);
});

test("a callback gets all the output as it comes, in whole characters", async () => {
  const [ws, seen] = [await open(), { stdout: "", stderr: "" }];
  const onOutput = ({ stream, data }) => {
    seen[stream] += data;
    writeFileSync("heard", "");
  };
  const script = "printf 'a\\303'; until [ -e heard ]; do sleep 0.01; done; printf '\\251'; printf 'b\\303' >&2";
  const { stdout, stdoutOmitted } = await ws.run(sh(script), { onOutput, maxOutput: 1 });
  assert.deepEqual([seen, stdout, stdoutOmitted], [{ stdout: "aé", stderr: "b\ufffd" }, "a", 2]);
});

test("a callback that fails ends the job, and one that is stuck does not hold an abort", async () => {
  const [ws, aborter] = [await open(), new AbortController()];
  const mine = new Error("mine");
  const failing = ws.run(sh("actor daemon --detach; echo; sleep 100"), { onOutput: () => Promise.reject(mine) });
  await assert.rejects(failing, (error) => error === mine);
  assert.equal((await actor("daemon")).alive(), false);
  const onOutput = () => new Promise(() => aborter.abort());
  await assert.rejects(ws.run(["yes"], { onOutput, signal: aborter.signal }), { name: "AbortError" });
  assert.deepEqual(await ws.jobs(), []);
});

test("a slow callback holds the command back, and may use the workspace", async () => {
  const ws = await open();
  let [bytes, hadFinished] = [0, undefined];
  const onOutput = async ({ data }) => {
    if (bytes === 0) {
      await sleep(1500);
      hadFinished = existsSync("finished");
      await ws.run(["true"]);
    }
    bytes += data.length;
  };
  await ws.run(sh("yes 123456789012345 | head -c 12M; touch finished"), { onOutput, maxOutput: 0, text: false });
  assert.deepEqual([hadFinished, bytes], [false, 12 << 20]);
});

test("a time limit of 0 has run out, where a timeout of 0 is none", async () => {
  const ws = await open();
  for (const timeLimit of [0, "0s"]) assert.equal((await ws.run(["sleep", "100"], { timeLimit })).timedOut, true);
  assert.equal((await ws.run(["sleep", "0.1"], { timeout: 0 })).timedOut, false);
});

test("leftovers can be kept", async () => {
  const ws = await open();
  const { stdout, report } = await ws.run(sh("actor daemon --detach; echo done"), { leftovers: "keep" });
  const daemon = await actor("daemon");
  assert.deepEqual([stdout, report.outcome, report.success, daemon.alive()], ["done\n", "kept", true, true]);
  await ws.close();
  assert.equal(daemon.alive(), false);
});

test("a callback that fails after the exit still ends what was kept", async () => {
  const ws = await open();
  const onOutput = async () => {
    await (await ws.job("keeping")).waitForExit();
    // Time for the report to come first. If it is late, the job must end all the same.
    await ws.run(["sleep", "0.5"]);
    throw new Error("late");
  };
  const options = { name: "keeping", leftovers: "keep", onOutput };
  await assert.rejects(ws.run(sh("actor kept --detach; echo"), options), /late/);
  assert.equal((await actor("kept")).alive(), false);
});
