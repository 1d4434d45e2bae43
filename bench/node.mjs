// Prints the seconds that each `true` took, through the package at argv[2] and through child_process, taking turns.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createRequire } from "node:module";
import { promisify } from "node:util";

const [library, rounds] = process.argv.slice(2);
const { Workspace } = createRequire(import.meta.url)(library);
const WARM_UP = 20;

const ws = new Workspace();
const bare = promisify(execFile);
const candidates = Object.entries({
  async tenure() {
    const { code, report } = await ws.run(["true"]);
    assert.ok(code === 0 && report.workspace === ws.name, "`true` failed, or its job had no record");
  },
  child_process: () => bare("true"),
});

const samples = { tenure: [], child_process: [] };
for (let round = -WARM_UP; round < Number(rounds); round++) {
  for (const [name, run] of candidates.reverse()) {
    const began = performance.now();
    await run();
    if (round >= 0) samples[name].push((performance.now() - began) / 1000);
  }
}
console.log(JSON.stringify(samples));
