// runner.mjs local | remote SERVER...: takes the contract's steps through the Node package, a JSON line each way.

import { createInterface } from "node:readline";

import { TenureError, Workspace } from "tenure";

const [place, ...server] = process.argv.slice(2);
let workspace, job, token, pending;

const camelCase = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const encode = (data) => (typeof data === "string" ? data : data.toString("base64"));
const status = (leader) => ({ code: leader?.code ?? null, signal: leader?.signal ?? null });
const summary = ({ cause, outcome, success, leader }) => ({ cause, outcome, success, ...status(leader) });

function toOptions(fields) {
  const isSpan = (name) => ["time_limit", "grace", "timeout"].includes(name);
  const convert = ([name, value]) => [camelCase(name), isSpan(name) ? value * 1000 : value];
  return Object.fromEntries(Object.entries(fields).map(convert));
}

async function run({ command, input, on_output, text = false, ...fields }, signal) {
  const chunks = { stdout: [], stderr: [] };
  const result = await workspace.run(command, {
    ...toOptions(fields),
    text,
    signal,
    input: input === undefined ? undefined : Buffer.from(input, "base64"),
    onOutput: on_output ? ({ stream, data }) => chunks[stream].push(data) : undefined,
  });
  const whole = (parts) => (text ? parts.join("") : encode(Buffer.concat(parts)));
  return {
    stdout: encode(result.stdout),
    stderr: encode(result.stderr),
    stdout_tail: encode(result.stdoutTail),
    stderr_tail: encode(result.stderrTail),
    stdout_omitted: result.stdoutOmitted,
    stderr_omitted: result.stderrOmitted,
    truncated: result.truncated,
    timed_out: result.timedOut,
    report: summary(result.report),
    seen: on_output ? { stdout: whole(chunks.stdout), stderr: whole(chunks.stderr) } : undefined,
  };
}

const steps = {
  async open({ name, ...fields }) {
    const options = toOptions(fields);
    if (place === "local") workspace = new Workspace(name, options);
    else workspace = await Workspace.connect(server, { workspace: name, ...options });
  },
  close: () => workspace.close(),
  run,
  async start({ command, ...fields }, signal) {
    job = await workspace.start(command, { ...toOptions(fields), signal });
  },
  join: () => pending.answer,
  async cancel() {
    pending.aborter.abort();
    await pending.answer;
  },
  wait_for_exit: async () => status(await job.waitForExit()),
  wait_for_end: async () => summary(await job.waitForEnd()),
  stop: async () => summary(await job.stop()),
  async follow(fields) {
    const chunks = [];
    for await (const chunk of job.follow(toOptions(fields))) chunks.push(chunk);
    const dropped_bytes = chunks.reduce((sum, { droppedBytes }) => sum + droppedBytes, 0);
    return { data: encode(Buffer.concat(chunks.map(({ data }) => data))), dropped_bytes };
  },
  pause: async () => ({ jobs: (await workspace.pause()).length }),
  resume: async () => ({ jobs: (await workspace.resume()).length }),
  stop_workspace: async () => void (await workspace.stop()),
  async find(fields) {
    const { result, processes } = await workspace.find(toOptions(fields));
    token = processes[0]?.token;
    return { result, pids: processes.map(({ pid }) => pid) };
  },
  probe: async ({ check }) => ({ result: (await workspace.probe({ process: token, check })).result }),
  replace: async (fields) => ({ result: (await workspace.replace(toOptions(fields))).result }),
};

async function perform(op, fields, signal) {
  try {
    return (await steps[op](fields, signal)) ?? {};
  } catch (error) {
    if (error.name === "AbortError") return { error: "cancelled" };
    // A program that cannot be run has Node's error, with tenure's as its cause.
    const own = [error, error.cause].find((one) => one instanceof TenureError);
    if (!own) throw error;
    return { error: own.code };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const { op, pending: isPending, ...fields } = JSON.parse(line);
  const aborter = new AbortController();
  const answer = perform(op, fields, aborter.signal);
  if (isPending) pending = { aborter, answer };
  console.log(JSON.stringify(isPending ? {} : await answer));
}
