import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { test } from "node:test";

import { actor, failure, open } from "./support.mjs";

const STACK = `
[env]
DB_URL = "db://localhost:\${DB_PORT}/\${WHO}"

[services.db]
run = "exec actor db --port $PORT"
port = "auto"
ready = "port"

[services.api]
run = "exec actor api --port $PORT"
port = "auto"
ready = "port"
needs = ["db"]
`;

function project(text = STACK) {
  mkdirSync("shop");
  writeFileSync("shop/tenure.toml", text);
  writeFileSync("shop/.env", "WHO=file\n");
  return `${process.cwd()}/shop`;
}

const actions = ({ entries }) => entries.map(({ name, action }) => `${name} ${action}`);

test("up converges, and down stops dependents first", async () => {
  const ws = await open(project());
  const { env, ports } = await ws.env();
  assert.equal(env.DB_URL, `db://localhost:${ports.db}/file`);
  assert.equal((await ws.env({ extraEnv: { WHO: "extra" } })).env.DB_URL, `db://localhost:${ports.db}/extra`);
  process.env.WHO = "host";
  assert.equal((await ws.env()).env.WHO, process.env.MACHINE === "local" ? "host" : "file");
  assert.deepEqual(await ws.jobs(), []);

  assert.deepEqual(actions(await ws.up({ names: ["db"] })), ["db started"]);
  const up = await ws.up();
  assert.deepEqual([actions(up), up.ports], [["db unchanged", "api started"], ports]);
  const { success, jobs } = await ws.down({ grace: "10m" });
  assert.deepEqual([success, jobs.map(({ name }) => name)], [true, ["api", "db"]]);
  await ws.close();
});

test("a close ends what up started, unless it has no owner", async () => {
  const directory = project();
  const ws = await open(directory);
  await ws.up({ names: ["db"], owner: "none" });
  await ws.up();
  const [db, api] = [await actor("db"), await actor("api")];
  await ws.close();
  assert.deepEqual([db.alive(), api.alive()], [true, false]);
  await assert.rejects(ws.up(), failure("usage", /closed/));
  const later = await open(directory);
  await later.down();
  assert.equal(db.alive(), false);
  await later.close();
});

test("a stack does not keep the program alive, and ends with it", async () => {
  const ws = await open(project());
  assert.deepEqual(actions(await ws.up()), ["db started", "api started"]);
});

test("an abort stops what up had started", async () => {
  const ws = await open(project(STACK.replace("api --port $PORT", "api")));
  const controller = new AbortController();
  const up = assert.rejects(ws.up({ signal: controller.signal }), { name: "AbortError" });
  const [db, api] = [await actor("db"), await actor("api")];
  controller.abort();
  await up;
  assert.deepEqual([db.alive(), api.alive()], [false, false]);
  await ws.close();
});

test("failures name their cause", async () => {
  const ws = await open(project('[tasks.migrate]\nrun = "echo no such table; exit 3"\n'));
  await assert.rejects(
    ws.up({ names: ["migrate"] }),
    (error) => failure("not_ready", /migrate/)(error) && error.output.includes("no such table"),
  );
  writeFileSync("shop/bad.toml", '[services.a]\nrun = "true"\nneeds = ["b"]\n');
  await assert.rejects(ws.up({ file: "bad.toml" }), failure("bad_spec", /bad.toml:3/));
  await assert.rejects(ws.down({ name: "api" }), failure("usage", /name is unknown/));
  await assert.rejects(ws.down({ names: "api" }), failure("usage", /array/));
  const named = await open("shop");
  await assert.rejects(named.up(), failure("usage", /directory/));
  await Promise.all([ws.close(), named.close()]);
});
