// A manager of git worktrees whose jobs outlive it, so that it can crash or be upgraded while they work.
//
//     node worktree-manager.mjs open REPOSITORY TREE PROVIDER...
//     node worktree-manager.mjs type TREE LINE
//     node worktree-manager.mjs remove TREE
//
// It keeps no state of its own: the worktree's directory is the workspace, and the jobs have names.

import { execFileSync } from "node:child_process";
import { resolve } from "node:path";

import { toBuffer, Workspace } from "tenure";

/** Makes the worktree with a provider and a terminal in it, and shows the provider's output. */
async function open(repository, tree, ...provider) {
  const cwd = resolve(tree);
  execFileSync("git", ["-C", repository, "worktree", "add", "--quiet", "--detach", cwd]);
  const ws = new Workspace(cwd);
  const job = await ws.start(provider, { name: "provider", cwd, owner: "none" });
  await ws.start(["sh"], { name: "terminal", cwd, owner: "none", pty: true });
  console.log(`opened ${tree}`);
  for await (const { data } of job.output()) process.stdout.write(data);
}

async function type(tree, line) {
  const terminal = await new Workspace(resolve(tree)).job("terminal");
  await terminal.write(`${line}\r`);
  console.log((await terminal.screen({ settle: "200ms" })).text.trimEnd());
}

/** Ends what the manager started, however that detached itself. Whatever else is in there is the user's. */
async function remove(tree) {
  const ws = new Workspace(resolve(tree));
  for (const job of await ws.jobs()) {
    const names = (await job.info()).processes.map(({ name }) => toBuffer(name));
    console.log(`found ${job.name}: ${names.join(" ")}`);
  }
  const { jobs, strays } = await ws.removeWorktree({ force: true, occupants: "leave" });
  for (const { name, outcome } of jobs) console.log(`ended ${name}: ${outcome}`);
  for (const { pid, name } of strays) console.log(`left ${toBuffer(name)} (pid ${pid})`);
  console.log(`removed ${tree}`);
}

const [command, ...args] = process.argv.slice(2);
const action = new Map(Object.entries({ open, type, remove })).get(command);
if (!action || args.length < action.length) {
  console.error("usage: worktree-manager.mjs open REPOSITORY TREE PROVIDER... | type TREE LINE | remove TREE");
  process.exit(2);
}
await action(...args);
