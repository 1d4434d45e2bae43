// A machine behind a command that runs `tenure serve --stdio`. The connection owns the jobs.

import { isFromOlder } from "./binary";
import type { Capture } from "./capture";
import { Connection } from "./connection";
import type { Call } from "./connection";
import { hasCode, TenureError } from "./errors";
import { Job } from "./job";
import type { OutputOptions } from "./job";
import type { Launch, Machine } from "./machine";
import { abortable, atMost, checkAborted, Deferred, ignore, onAbort, Pending } from "./promises";
import type { Methods, Report, Spec } from "./schema";

const CONNECT_MILLISECONDS = 60_000;
/** How long a close waits for an answer that should come at once. */
const CLOSE_MILLISECONDS = 10_000;

export class Remote implements Machine {
  readonly #endings = new Map<string, Deferred<void>>();
  /** The starts of runs. */
  readonly #running = new Pending();
  /** Runs whose jobs the connection owns. Each takes many requests, so it needs the connection after its job's end. */
  readonly #runs = new Pending();
  readonly #unownedRuns = new Pending();
  readonly #owned = new Set<string>();
  #stops: Pending | undefined;

  private constructor(private readonly connection: Connection) {
    // Later than the start's own continuation, when both came in one read.
    connection.onEnded = ({ job }) =>
      setImmediate(() => {
        this.#owned.delete(job);
        this.#endings.get(job)?.resolve();
      });
    void connection.gone.then(() => this.#endings.forEach((ending) => ending.resolve()));
  }

  static async connect(command: readonly string[], signal: AbortSignal | undefined): Promise<Remote> {
    checkAborted(signal);
    const connection = new Connection(command, false);
    const late = new Deferred<never>();
    const silence = new TenureError("timeout", `\`${command.join(" ")}\` did not answer in 60 s`);
    const timer = setTimeout(late.reject, CONNECT_MILLISECONDS, silence);
    try {
      await Promise.race([connection.initialize(signal), late.promise]);
      return new Remote(connection);
    } catch (error) {
      connection.kill();
      throw hasCode(error, "disconnected")
        ? new TenureError("bad_helper", `no server: ${error.message}`, error)
        : error;
    } finally {
      clearTimeout(timer);
    }
  }

  pin(job: string): () => void {
    return this.connection.pin(job);
  }

  readonly call: Call = (method, params, signal) =>
    this.connection.call(method, params, signal).catch((error: unknown) => {
      if (!(error instanceof TenureError && isFromOlder(error))) throw error;
      throw new TenureError("bad_helper", `the server's tenure is too old for this library (${error.message})`);
    });

  session<T>(body: (call: Call) => Promise<T>): Promise<T> {
    return body(this.call);
  }

  path(path: string): string {
    return path;
  }

  spawn(): never {
    throw new TenureError("unsupported", "a connected workspace has no ChildProcess to give; use run or start");
  }

  run(spec: Spec, input: Buffer | undefined, capture: Capture, signal: AbortSignal | undefined): Promise<Report> {
    const run = this.#run(spec, input, capture, signal);
    return (spec.owner === undefined ? this.#runs : this.#unownedRuns).add(run);
  }

  async #run(spec: Spec, input: Buffer | undefined, capture: Capture, signal?: AbortSignal): Promise<Report> {
    if (spec.leftovers === "keep") {
      throw new TenureError("unsupported", "a connected workspace has no report of a kept job to give; use start");
    }
    // Room for both streams, in a log that gives up its older half when it is full.
    const log_size = Math.max(4 << 20, 5 * capture.limit);
    const started = this.#start({ log_size, ...spec, ...(input && { stdin: "pipe" }) }, undefined);
    const job = new Job(this, (await this.#running.add(started)).job, null, null);
    // A command need not read its input, but one that cannot be given it would wait for ever.
    const unfed = new Deferred<never>();
    if (input) job.write(input, { eof: true }).catch((error) => hasCode(error, "not_running") || unfed.reject(error));
    let [after, hasGap] = [0, false];
    const take = async (options: OutputOptions): Promise<void> => {
      for await (const { stream, data, cursor, droppedBytes } of job.output({ after, ...options })) {
        // What follows a gap would pass for the continuation of what came before it.
        if ((hasGap ||= droppedBytes > 0)) return void (capture.truncated = true);
        capture.add(stream, data);
        after = cursor;
      }
    };
    const collect = async (): Promise<Report> => {
      // A spared process may keep the log open after the job's end.
      const ended = new AbortController();
      const following = take({ signal: ended.signal }).catch(ignore);
      const report = await job.wait().finally(() => ended.abort());
      await following;
      if (!hasGap) await take({ follow: false });
      return report;
    };
    try {
      return await abortable(Promise.race([collect(), unfed.promise]), signal);
    } catch (error) {
      await job.stop().catch(ignore);
      throw error;
    }
  }

  async start(spec: Spec, key: string | undefined, signal: AbortSignal | undefined): Promise<Launch> {
    const answer = this.#start(spec, key);
    // Only the answer says which job it is, and a job that was reused is not this call's to end.
    let stopped: Promise<unknown> | undefined;
    onAbort(signal, answer, () => {
      stopped = answer.then(async ({ job, reused }) => reused || (await this.call("job/stop", { job }))).catch(ignore);
    });
    try {
      const { job, port = null, reused } = await answer;
      const ending = this.#endings.get(job) ?? new Deferred<void>();
      if (signal) this.#endings.set(job, ending);
      return { job, port, reused, over: ending.promise.then(() => this.#endings.delete(job)) };
    } finally {
      if (stopped) await stopped.then(() => checkAborted(signal));
    }
  }

  admitted(): Promise<void> {
    return this.#running.settled();
  }

  /** With `isEmpty`, every job of the workspace has ended. */
  async close(isEmpty = false): Promise<boolean> {
    if (this.#runs.size > 0) {
      // The end of the connection would end the jobs too, but then nothing more could be read of them.
      const stops = (this.#stops = new Pending());
      this.#owned.forEach((job) => this.#stopForClose(job));
      await atMost(CLOSE_MILLISECONDS, this.#running.settled());
      await stops.settled();
      await atMost(CLOSE_MILLISECONDS, this.#runs.settled());
    }
    if (isEmpty) await atMost(CLOSE_MILLISECONDS, this.#unownedRuns.settled());
    return this.connection.close();
  }

  async #start(spec: Spec, key: string | undefined): Promise<Methods["job/start"]["result"]> {
    const started = await this.call("job/start", { spec, key });
    // A key may give a job that another connection owns.
    if (spec.owner === undefined && !started.reused && key === undefined) {
      this.#owned.add(started.job);
      this.#stopForClose(started.job);
    }
    return started;
  }

  /** A failure is for the server's exit code to tell. */
  #stopForClose(job: string): void {
    void this.#stops?.add(this.call("job/stop", { job }));
  }
}
