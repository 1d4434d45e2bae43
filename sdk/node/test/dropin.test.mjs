// Each case goes through `child_process` too, and the two must agree.

import assert from "node:assert/strict";
import * as childProcess from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { createRequire, syncBuiltinESMExports } from "node:module";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { inspect } from "node:util";

import { spawn, Workspace } from "tenure";

import { actor, events, failure, sh } from "./support.mjs";

const workspace = new Workspace();
const inWorkspace = (...call) => workspace.spawn(...call);

/** All that a caller can see of a call. */
async function seen(start, call) {
  let child;
  try {
    child = start(...call);
  } catch (error) {
    return { thrown: { ...error, name: error.name, message: error.message, isTypeError: error instanceof TypeError } };
  }
  child.stdin?.on("error", () => {}).end();
  const [heard, stdout] = await Promise.all([events(child), child.stdout && text(child.stdout)]);
  const { exitCode, signalCode, spawnfile, spawnargs } = child;
  return { heard, stdout, exitCode, signalCode, spawnfile, spawnargs };
}

/** Gives what Node did with each. */
async function compare(calls, starts = [spawn, inWorkspace]) {
  const all = [];
  for (const call of calls) {
    const [expected, ...ours] = await Promise.all([childProcess.spawn, ...starts].map((start) => seen(start, call)));
    for (const one of ours) assert.deepEqual({ call: inspect(call), ...one }, { call: inspect(call), ...expected });
    all.push(expected);
  }
  return all;
}

test("it takes the arguments that child_process takes", async () => {
  mkdirSync("below");
  const variables = "env | grep -v ^TENURE_ | sort";
  const inherited = Object.assign(Object.create({ A: "inherited" }), { B: 1, C: null, D: undefined, E: "" });
  const results = await compare([
    ["echo", [1, 2.5, ""]],
    ["echo", [1, "$0"], { shell: true }],
    ["echo $0", { shell: "bash" }],
    [variables, { env: inherited, shell: true }],
    [variables, [], { env: {}, shell: true }],
    ["pwd", { cwd: "" }],
    ["pwd", null, { cwd: null, env: null, stdio: null, shell: null, timeout: null, killSignal: null, uid: null }],
    ["pwd", undefined, { cwd: pathToFileURL("below") }],
    ["pwd", { encoding: "utf8", maxBuffer: 1, silent: true, windowsHide: true, timeout: 0 }],
    ["id", { uid: process.getuid(), gid: process.getgid() }],
    ["echo", ["x"], { stdio: ["ignore"] }],
    ["echo", ["x"], { stdio: "overlapped", detached: true }],
  ]);
  const odd = await compare(
    [
      ["echo", [10n, true, null, undefined, ["a", "b"], { toString: () => "own" }]],
      ["echo", [1, null, "$0"], { shell: true }],
      ["pwd", { cwd: "below" }, { cwd: "/" }],
      ["pwd", Object.create({ cwd: "/", shell: "absent" })],
    ],
    [spawn],
  );
  for (const { exitCode } of [...results, ...odd]) assert.equal(exitCode, 0);
  assert.deepEqual([results[0].stdout, odd[0].stdout], ["1 2.5 \n", "10 true null undefined a,b own\n"]);
  assert.match(results[3].stdout, /^A=inherited$/m);
});

test("it throws what child_process throws, and nothing runs", async () => {
  const touch = (options) => ["touch", ["ran"], options];
  const calls = [
    [],
    [1],
    [""],
    [{}],
    ["tou\0ch"],
    ["touch", "ran"],
    ["touch", 1],
    ["touch", ["ran", "a\0"]],
    ...[null, 1, "options", []].map(touch),
    ...[
      { cwd: 1 },
      { cwd: "a\0" },
      { cwd: new URL("http://localhost/") },
      { env: { A: "a\0" } },
      { env: { "A\0": "a" } },
      { detached: 1 },
      { shell: 1 },
      { shell: "s\0h" },
      { argv0: 1 },
      { argv0: "a\0" },
      { uid: "root" },
      { gid: 2 ** 40 },
      { uid: 0 },
      { gid: 0 },
      { timeout: -1 },
      { timeout: "soon" },
      { timeout: {} },
      { timeout: Infinity },
      { signal: {} },
      { killSignal: "SIGNONE" },
      { killSignal: 0 },
      { killSignal: {} },
      { stdio: "none" },
      { stdio: 600 },
      { stdio: ["none"] },
      { stdio: ["ipc", "ipc"] },
      { serialization: "xml" },
      { windowsHide: 1 },
    ].map(touch),
  ];
  for (const [at, { thrown }] of (await compare(calls, [spawn])).entries()) assert.ok(thrown, inspect(calls[at]));
  assert.equal(existsSync("ran"), false);
});

test("in a workspace a refusal has the code that run would give", async () => {
  const touch = (options) => ["touch", ["ran"], options];
  const thrown = [{ cwd: 1 }, { timeout: -1 }, { timeout: Infinity }, { shell: 1 }, { uid: "root" }, { argv0: 1 }];
  for (const call of [[], [1], [{}], [[]], ["touch", "ran"], ["touch", ["ran", undefined]], ...thrown.map(touch)]) {
    assert.throws(() => inWorkspace(...call), failure("usage"), inspect(call));
  }
  for (const [code, ...call] of [
    ["ENOENT", ""],
    ["usage", "touch", ["ran", "a\0"]],
    ["usage", ...touch({ env: { A: "a\0" } })],
    ["bad_spec", ...touch({ timeout: "soon" })],
    ["bad_spec", ...touch({ killSignal: "SIGNONE" })],
  ]) {
    const [error] = await once(inWorkspace(...call), "error");
    assert.equal(error.code, code, inspect(call));
  }
  assert.equal(existsSync("ran"), false);
});

test("in a workspace it also takes some things that child_process does not", async () => {
  for (const [expected, ...call] of [
    ["a\n", "echo", ["a"], null],
    ["/\n", "pwd", {}, { cwd: "/" }],
    ["bash\n", "echo $0", Object.create({ shell: "bash" })],
    ["a\n", "echo", ["a"], { killSignal: 34 }],
  ]) {
    const { stdout, exitCode, thrown } = await seen(inWorkspace, call);
    assert.deepEqual([stdout, exitCode, thrown], [expected, 0, undefined]);
  }
});

test("it fails to start as child_process does", async () => {
  writeFileSync("plain", "");
  mkdirSync("closed", { mode: 0 });
  await compare([["absent", [1]], ["./plain"], ["/"], ["true", { shell: "absent" }], ["ls", { env: { PATH: "/no" } }]]);
  const results = await compare(
    ["absent", "closed"].map((cwd) => ["pwd", { cwd }]),
    [spawn],
  );
  assert.deepEqual(
    results.map(({ heard }) => heard[0][1].code),
    ["ENOENT", "EACCES"],
  );
});

test("a command that does not start has no pid", async () => {
  mkdirSync("below");
  writeFileSync("below/own", "#!/bin/sh\n", { mode: 0o755 });
  const pids = async (start, call) => {
    const child = start(...call);
    const early = typeof child.pid;
    await events(child);
    return [early, typeof child.pid];
  };
  for (const [expected, ...call] of [
    ["number", "true"],
    ["number", "./own", { cwd: "below" }],
    ["number", "own", { cwd: "below", env: { PATH: "/no:" } }],
    ["undefined", "own"],
    ["undefined", "./below"],
    ["undefined", "true", { cwd: "absent" }],
  ]) {
    for (const start of [childProcess.spawn, spawn]) assert.deepEqual(await pids(start, call), [expected, expected]);
  }
});

test("it is ended by a timeout and an abort as child_process is", async () => {
  const results = await compare(
    [
      { timeout: 100, killSignal: 9 },
      { timeout: 100, killSignal: "sigint" },
      { signal: AbortSignal.abort("why") },
      { signal: AbortSignal.abort(), killSignal: "SIGKILL" },
      { signal: AbortSignal.abort(), killSignal: "SIGHUP" },
    ].map((options) => ["sleep", [100], options]),
  );
  assert.deepEqual(
    results.map(({ signalCode }) => signalCode),
    ["SIGKILL", "SIGINT", "SIGTERM", "SIGKILL", "SIGHUP"],
  );
});

test("only the plain spawn passes over an unknown option, and it leaves no daemon", async () => {
  await compare([["true", { preferLocal: true }]], [spawn]);
  assert.throws(() => inWorkspace("true", { spaer: ["sessions"] }), failure("usage", /spaer/));
  const [program, ...args] = sh("actor daemon --detach");
  const child = spawn(program, args, { name: "mine" });
  await once(child, "close");
  assert.deepEqual([(await actor("daemon")).alive(), (await child.report).name], [false, "mine"]);
});

test("argv0 is what the program sees", async () => {
  const [{ stdout }] = await compare([
    ["cat", ["/proc/self/cmdline"], { argv0: "other name" }],
    ["echo $0", { argv0: "other", shell: true }],
    ["absent", ["a"], { argv0: "other" }],
  ]);
  assert.equal(stdout, "other name\0/proc/self/cmdline\0");
});

test("it can take the place of the spawn that other packages call", async () => {
  createRequire(import.meta.url)("node:child_process").spawn = spawn;
  syncBuiltinESMExports();
  const child = childProcess.spawn("sh", ["-c", "actor daemon --detach; exec actor leader"]);
  const members = [await actor("daemon"), await actor("leader")];
  assert.equal((await child.stop()).outcome, "empty");
  assert.ok(members.every((member) => !member.alive()));
});
