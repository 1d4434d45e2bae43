// A host with a job of every kind. With `stay` it prints a line and stays; otherwise it runs out of things to do.

import { isMainThread, parentPort, Worker } from "node:worker_threads";

import { actor, open, sh } from "./support.mjs";

async function startJobs() {
  const ws = await open("host");
  await ws.start(sh("actor started --detach; sleep 100"));
  await ws.start(["actor", "terminal"], { pty: true, stopSignal: "TERM" });
  await ws.start(["actor", "free"], { owner: "none" });
  await ws.jobs();
  if (process.env.MACHINE === "connected") return;
  await ws.run(sh("actor kept --detach"), { leftovers: "keep" });
  ws.spawn(sh("actor spawned --detach; sleep 100"), { stdio: "ignore" }).unref();
  await actor("spawned");
}

if (process.argv[2] === "worker") {
  const worker = new Worker(new URL(import.meta.url));
  worker.once("message", () => worker.terminate());
} else {
  await startJobs();
  await Promise.all(["started", "terminal", "free"].map(actor));
  if (!isMainThread) parentPort.postMessage("ready");
}
if (process.argv[2] !== undefined) {
  console.log("ready");
  setTimeout(() => {}, 100_000);
}
