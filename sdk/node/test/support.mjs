// tests/sdk/test_node.py runs each test in a PID namespace of its own, with `tenure` and `actor` on the PATH.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import { TenureError, Workspace } from "tenure";

export const SERVE = ["tenure", "serve", "--stdio"];

/** The kind of workspace that the harness asks for. */
export function open(name, server = SERVE, options = {}) {
  if (process.env.MACHINE !== "connected") return new Workspace(name, options);
  return Workspace.connect(server, { workspace: name, ...options });
}

export const sh = (script) => ["sh", "-c", script];

export async function until(condition, what) {
  for (const deadline = Date.now() + 15_000; Date.now() < deadline; await sleep(5)) {
    const value = await condition();
    if (value) return value;
  }
  assert.fail(`waited too long for ${what}`);
}

export function alive(pid) {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, "latin1"));
  } catch {
    return false;
  }
}

/** A process of tests/fixtures/actor.c, once it is ready. */
export async function actor(name) {
  const entries = () =>
    readFileSync("/tmp/journal", "utf8")
      .split("\n")
      .slice(0, -1)
      .map((line) => line.split(" "))
      .filter(([who]) => who === name);
  const pid = Number(await until(() => entries()[0]?.[1], `actor ${name}`));
  return {
    pid,
    alive: () => alive(pid),
    signals: () => entries().flatMap(([, , , event]) => (/^[A-Z]/.test(event) && event !== "CONT" ? [event] : [])),
  };
}

/** For `assert.rejects` and `assert.throws`. */
export function failure(code, message = /./) {
  return (error) => {
    assert.ok(error instanceof TenureError, error);
    assert.equal(error.code, code, error.message);
    assert.match(error.message, message);
    return true;
  };
}

/** The events of a child up to `close`, with what came with them. */
export function events(child) {
  const seen = [];
  return new Promise((resolve) => {
    for (const name of ["spawn", "error", "exit", "close"]) {
      child.on(name, (...args) =>
        seen.push([name, ...args.map((arg) => (arg instanceof Error ? { ...arg, message: arg.message } : arg))]),
      );
    }
    child.on("close", () => resolve(seen));
  });
}
