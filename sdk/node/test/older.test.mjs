// A server from before `job/run` and `success`. tests/released has the real one; here today's is made to pass for it.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Workspace } from "tenure";

import { actor, failure, sh } from "./support.mjs";

function connect(edits = "", workspace = undefined) {
  const older = `-e 's|"job/run"|"job/other"|' -e '/"containment"/s/"success":true,\\?//g' -e 's/,}/}/g'`;
  return Workspace.connect(sh(`tenure serve --stdio | sed -u ${older} ${edits}`), { workspace });
}

test("a run goes through the log, with input, a callback and a tail", async () => {
  const ws = await connect();
  let seen = "";
  const options = { input: "123456789", maxOutput: 2, maxTail: 3, onOutput: ({ data }) => (seen += data) };
  const { stdout, stdoutOmitted, stdoutTail, report } = await ws.run(["cat"], options);
  assert.deepEqual([stdout, stdoutOmitted, stdoutTail, seen, report.success], ["12", 4, "789", "123456789", true]);
  await assert.rejects(ws.run(["true"], { leftovers: "keep" }), failure("unsupported", /too old/));
});

test("a run never joins what lies on both sides of a gap in the log", async () => {
  // A reader that has fallen behind is a matter of luck, so the second read is made to say so.
  const ws = await connect(`-e '/"data":"one/w seen' -e '/"data":"two/s/"dropped_bytes":0/"dropped_bytes":9/'`);
  const result = await ws.run(sh("echo one; until [ -s seen ]; do sleep 0.01; done; echo two"), { maxTail: 100 });
  const { stdout, stdoutOmitted, stdoutTail, truncated } = result;
  assert.deepEqual([stdout, stdoutOmitted, stdoutTail, truncated], ["one\n", 9, "two\n", true]);
});

test("a run is aborted, and one that is open at the close gets its result", async () => {
  const [ws, aborter] = [await connect("", "named"), new AbortController()];
  const aborted = ws.run(["actor", "first"], { signal: aborter.signal });
  const running = ws.run(sh("trap 'echo last; exit 3' TERM; actor second & wait"));
  const [first] = [await actor("first"), await actor("second")];
  aborter.abort();
  await assert.rejects(aborted, { name: "AbortError" });
  assert.equal(first.alive(), false);
  const [{ code, stdout }] = await Promise.all([running, ws.close()]);
  assert.deepEqual([code, stdout], [3, "last\n"]);
});
