// A machine behind a command that runs `tenure serve --stdio`. The connection owns the jobs.

import { isFromOlder } from "./binary";
import type { Capture } from "./capture";
import { Connection } from "./connection";
import type { Call } from "./connection";
import { hasCode, TenureError } from "./errors";
import { LoggedRuns } from "./logged";
import type { Launch, Machine } from "./machine";
import { checkAborted, Deferred, ignore, onAbort, Pending } from "./promises";
import type { Report, Spec, StackUp } from "./schema";
import { up } from "./stack";
import type { UpParams } from "./stack";
import { toBuffer, toPieces } from "./values";

const CONNECT_MILLISECONDS = 60_000;

export class Remote implements Machine {
  readonly #endings = new Map<string, Deferred<void>>();
  /** The starts of runs. */
  readonly #admitting = new Pending();
  /** Only for a server that is older than `job/run` and `request/cancel`. */
  readonly #logged: LoggedRuns | undefined;

  private constructor(
    private readonly connection: Connection,
    methods: string[],
  ) {
    if (!methods.includes("job/run")) this.#logged = new LoggedRuns(this.call);
    // Later than the start's own continuation, when both came in one read.
    connection.onEnded = ({ job }) =>
      setImmediate(() => {
        this.#logged?.forget(job);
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
      return new Remote(connection, await Promise.race([connection.initialize(signal), late.promise]));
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

  readonly call: Call = (method, params, signal) => this.connection.call(method, params, signal).catch(explain);

  session<T>(body: (call: Call) => Promise<T>): Promise<T> {
    return body(this.call);
  }

  path(path: string): string {
    return path;
  }

  spawn(): never {
    throw new TenureError("unsupported", "a connected workspace has no ChildProcess to give; use run or start");
  }

  async run(spec: Spec, input: Buffer | undefined, capture: Capture): Promise<Report> {
    if (this.#logged) return this.#logged.run(spec, input, capture);
    const { connection } = this;
    const cut = capture.wantsAll ? {} : { max_output: capture.maxOutput, max_tail: capture.maxTail };
    const started = new Deferred<void>();
    let stall: Promise<unknown> | undefined;
    const { id: request, answer } = connection.request(
      "job/run",
      { spec: input ? { ...spec, stdin: "pipe" } : spec, ...cut },
      {
        started: started.resolve,
        output: ({ stream, data }) => {
          const caughtUp = capture.add(stream, toBuffer(data));
          if (!caughtUp || caughtUp === stall) return;
          stall = caughtUp;
          void connection.stall(request, caughtUp);
        },
      },
    );
    void this.#admitting.add(Promise.race([started.promise, answer]));
    const feed = async (bytes: Buffer): Promise<void> => {
      for (const [data, eof] of toPieces(bytes)) await connection.assist("run/write", { request, data, eof });
    };
    // A command need not read its input, but one that cannot be given it would wait for ever.
    if (input) {
      feed(input).catch((error) => hasCode(error, "not_running", "shutting_down") || capture.givenUp.reject(error));
    }
    capture.givenUp.promise.catch(() => this.#cancel(request));
    const { report, stdout_omitted, stderr_omitted } = await answer.catch(explain);
    capture.omit("stdout", stdout_omitted);
    capture.omit("stderr", stderr_omitted);
    return report;
  }

  async start(spec: Spec, key: string | undefined, signal: AbortSignal | undefined): Promise<Launch> {
    const { id: request, answer } = this.connection.request("job/start", { spec, key });
    // Only the answer says which job it is, and a job that was reused is not this call's to end.
    let stopped: Promise<unknown> | undefined;
    onAbort(signal, answer, () => {
      if (!this.#logged) this.#cancel(request);
      stopped = answer.then(async ({ job, reused }) => reused || (await this.call("job/stop", { job }))).catch(ignore);
    });
    try {
      const { job, port = null, reused } = await answer.catch(explain);
      // A key may give a job that another connection owns.
      if (spec.owner === undefined && !reused && key === undefined) this.#logged?.own(job);
      const ending = this.#endings.get(job) ?? new Deferred<void>();
      if (signal) this.#endings.set(job, ending);
      return { job, port, reused, over: ending.promise.then(() => this.#endings.delete(job)) };
    } finally {
      if (stopped) await stopped.then(() => checkAborted(signal));
    }
  }

  up(params: UpParams, signal: AbortSignal | undefined): Promise<StackUp> {
    return up(this.connection, params, signal).catch(explain);
  }

  admitted(): Promise<void> {
    return this.#logged?.admitted() ?? this.#admitting.settled();
  }

  async close(): Promise<boolean> {
    await this.#logged?.finish();
    return this.connection.close();
  }

  abandon(): void {
    this.connection.abandon();
  }

  #cancel(request: number): void {
    this.connection.assist("request/cancel", { request }).catch(ignore);
  }
}

function explain(error: unknown): never {
  if (!(error instanceof TenureError && isFromOlder(error))) throw error;
  throw new TenureError("bad_helper", `the server's tenure is too old for this library (${error.message})`);
}
