// Running jobs on this machine. They are started by the binary itself, and tied to this process. Everything else goes
// to a server that holds no job, so it is started for a request, and closed when it has been idle for a while. It also
// stays while a handle needs a finished job's record to be kept. A stack's jobs belong to a second server, which stays
// until the close.

import { isAbsolute } from "node:path";

import { helperError, isFromOlder, launchError, thrownBySpawn } from "./binary";
import type { Capture } from "./capture";
import { Adapter, toStdio } from "./child";
import type { JobProcess, NativeOptions } from "./child";
import { Connection } from "./connection";
import type { Call } from "./connection";
import { hasCode, TenureError } from "./errors";
import { Front, startAnswer } from "./front";
import type { Launch, Machine } from "./machine";
import { atMost, checkAborted, ignore, onAbort, Pending } from "./promises";
import { isClean } from "./reports";
import type { Report, Spec, StackUp } from "./schema";
import { up } from "./stack";
import type { UpParams } from "./stack";

const IDLE_MILLISECONDS = 1000;
/** All output was written before the job ended. This is for a pipe that a process outside the job has been given. */
const DRAIN_MILLISECONDS = 250;

export class Local implements Machine {
  readonly #leases = new Set<Front>();
  readonly #spawning = new Pending();
  readonly #sessions = new Pending();
  #server: Connection | undefined;
  #stackOwner: Connection | undefined;
  #pins = 0;
  #isClosed = false;
  #idle: NodeJS.Timeout | undefined;

  constructor(private readonly binary: string) {}

  readonly call: Call = (method, params, signal) => this.session((call) => call(method, params, signal));

  async session<T>(body: (call: Call) => Promise<T>): Promise<T> {
    clearTimeout(this.#idle);
    const server = (this.#server = this.#connect(this.#server));
    const call: Call = (method, params, signal) =>
      server.call(method, params, signal).catch(async (error: unknown) => {
        throw await this.#explain(error);
      });
    try {
      return await this.#sessions.add(body(call));
    } finally {
      if (this.#sessions.size === 0) this.#dismissLater();
    }
  }

  pin(job: string): () => void {
    if (this.#isClosed) return ignore;
    try {
      const unpin = (this.#server = this.#connect(this.#server)).pin(job);
      this.#pins++;
      return () => {
        unpin();
        if (--this.#pins === 0 && this.#sessions.size === 0) this.#dismissLater();
      };
    } catch {
      return ignore;
    }
  }

  #dismissLater(): void {
    clearTimeout(this.#idle);
    const dismiss = (): void => {
      if (this.#pins === 0 || this.#isClosed) this.#server?.hangUp();
    };
    this.#idle = setTimeout(dismiss, IDLE_MILLISECONDS).unref();
  }

  /** Not `resolve`: it would drop the part before a `..`, which may be a link. An empty path stays an error. */
  path(path: string): string {
    return path === "" || isAbsolute(path) ? path : `${process.cwd()}/${path}`;
  }

  spawn(spec: Spec, options: NativeOptions): JobProcess {
    return this.#adapt(spec, options).process;
  }

  async run(spec: Spec, input: Buffer | undefined, capture: Capture): Promise<Report> {
    const child = this.spawn(spec, { stdio: [input ? "pipe" : "ignore", "pipe", "pipe"] });
    const closed = new Promise((resolve) => child.on("error", ignore).on("close", resolve));
    child.stdin?.on("error", ignore).end(input);
    let isOver = false;
    for (const name of ["stdout", "stderr"] as const) {
      child[name]?.on("data", (data: Buffer) => {
        const caughtUp = capture.add(name, data);
        if (!caughtUp || isOver) return;
        child[name]?.pause();
        void caughtUp.then(() => child[name]?.resume());
      });
    }
    let stopped: Promise<Report | undefined> | undefined;
    capture.givenUp.promise.catch(() => void (stopped = child.stop().catch(() => undefined)));
    try {
      const report = await child.report;
      isOver = true;
      child.stdout?.resume();
      child.stderr?.resume();
      await atMost(DRAIN_MILLISECONDS, closed);
      return (await stopped) ?? report;
    } finally {
      for (const stream of [child.stdin, child.stdout, child.stderr]) stream?.destroy();
      await stopped;
    }
  }

  async start(spec: Spec, key: string | undefined, signal: AbortSignal | undefined): Promise<Launch> {
    if (key !== undefined) throw new TenureError("usage", "key: only for a workspace made with connect; leave it out");
    const front = new Front(this.binary, ["start", "--json"], spec, ["ignore", "pipe", "ignore"], { detached: true });
    if (spec.owner === undefined) this.#lease(front);
    const answer = startAnswer(this.binary, front.child);
    // By the event, which only a job that we started sends. The answer may name one that was reused.
    let stopped: Promise<unknown> | undefined;
    onAbort(signal, answer, () => {
      const started = Promise.race([front.started.promise, answer.then(ignore)]);
      stopped = started.then(async (job) => job && (await this.call("job/stop", { job }))).catch(() => front.disown());
    });
    try {
      const { job, port = null, reused = false } = await answer;
      return { job, port, reused, over: front.released.promise };
    } catch (error) {
      front.release();
      throw error;
    } finally {
      if (stopped) await stopped.then(() => checkAborted(signal));
    }
  }

  up(params: UpParams, signal: AbortSignal | undefined): Promise<StackUp> {
    const owner = (this.#stackOwner = this.#connect(this.#stackOwner));
    return up(owner, params, signal).catch(async (error: unknown) => {
      throw await this.#explain(error);
    });
  }

  admitted(): Promise<void> {
    return this.#spawning.settled();
  }

  async close(): Promise<boolean> {
    this.#isClosed = true;
    await this.admitted();
    const disowned = [...this.#leases].map((front) => this.#disown(front));
    const ended = await Promise.all([...disowned, this.#stackOwner?.close() ?? Promise.resolve(true)]);
    // Calls that are still open keep the server, until it is idle.
    if (this.#sessions.size === 0) await this.#server?.close();
    return ended.every(Boolean);
  }

  abandon(): void {
    this.#isClosed = true;
    this.#leases.forEach((front) => front.release());
    this.#server?.abandon();
    this.#stackOwner?.abandon();
  }

  #adapt(spec: Spec, { stdio: given, named, isStandIn, strict, ...options }: NativeOptions): Adapter {
    const stdio = toStdio(given);
    if (spec.env_clear && stdio.includes("ipc")) {
      // Node tells the front of the channel through the environment that the spec replaces.
      const mode = options.serialization ?? "json";
      const channel = { NODE_CHANNEL_FD: String(stdio.indexOf("ipc")), NODE_CHANNEL_SERIALIZATION_MODE: mode };
      spec = { ...spec, env: { ...(spec.env as Record<string, string>), ...channel } };
    }
    const front = new Front(this.binary, ["run"], spec, stdio, options);
    const adapter = new Adapter(this.binary, spec, front, this.call, { named, isStandIn, strict });
    this.#lease(front);
    void this.#spawning.add(adapter.begun.promise);
    return adapter;
  }

  #lease(front: Front): void {
    this.#leases.add(front);
    void front.released.promise.then(() => this.#leases.delete(front));
  }

  /** False if its job may be left. */
  async #disown(front: Front): Promise<boolean> {
    front.disown();
    const job = await front.expect(front.started);
    // A keeper with survivors never lets go of the lease, but a stop has a deadline.
    const stopped = job && (await this.call("job/stop", { job }).catch(ignore));
    const report = job && !stopped ? await front.expect(front.reported) : undefined;
    await atMost(DRAIN_MILLISECONDS, front.released.promise);
    front.release();
    return stopped ? stopped.success : !job || (report !== undefined && isClean(report));
  }

  #connect(known: Connection | undefined): Connection {
    if (known && !known.failure) return known;
    try {
      return new Connection([this.binary, "serve", "--stdio"], true);
    } catch (error) {
      throw thrownBySpawn(this.binary, error);
    }
  }

  async #explain(error: unknown): Promise<unknown> {
    if (!(error instanceof TenureError)) return error;
    if (error.cause instanceof Error) return launchError(this.binary, error.cause);
    // A server of ours does not leave by itself before it has answered.
    const isNoServer = hasCode(error, "disconnected") && /\(exit code [02]\)/.test(error.message);
    return isNoServer || isFromOlder(error) ? helperError(this.binary, error.message) : error;
  }
}
