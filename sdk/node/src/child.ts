// The `ChildProcess` of `tenure run`, changed so that it describes the command and not tenure.

import type { ChildProcess, SpawnOptions as NodeSpawnOptions, StdioOptions } from "node:child_process";
import { constants } from "node:os";
import type { Stream } from "node:stream";

import { launchError } from "./binary";
import type { Call } from "./connection";
import { hasCode, spawnError, startError, TenureError } from "./errors";
import { directoryError, isSureToFail } from "./foresee";
import { explainRefusal } from "./front";
import type { Front, Stdio } from "./front";
import type { StopOptions, WaitOptions } from "./job";
import type { JobOptions } from "./options";
import { abortable, after, Deferred, ignore } from "./promises";
import { insist, isClean } from "./reports";
import type { Leader, Report, Spec } from "./schema";
import { fromSignal, refuseOthers, toBuffer, toSignal, toSpan, toTimeout } from "./values";
import type { TerminalSize } from "./values";

/** A job's options, and those of `child_process.spawn`. */
export type SpawnOptions = JobOptions & Omit<NodeSpawnOptions, keyof JobOptions>;

/** Those that Node itself acts on, and how the child is to behave. */
export interface NativeOptions extends Pick<
  NodeSpawnOptions,
  "stdio" | "detached" | "signal" | "serialization" | "windowsHide" | "windowsVerbatimArguments"
> {
  named?: { spawnfile: string; spawnargs: string[] };
  /** A failed start has no pid, and a bad `cwd` gives Node's error, which names the program. */
  isStandIn?: boolean;
  isResizable?: boolean;
  strict?: boolean;
}

/** What `ws.spawn` adds to a `ChildProcess`. */
export interface JobControls extends AsyncDisposable {
  /** The job's id, from the event `spawn` on. */
  readonly jobId: string | undefined;
  /** How the job ended. It is rejected if the command never ran, and need not be awaited. */
  readonly report: Promise<Report>;
  /** Ends the command and all that it started. It can be repeated. */
  stop(options?: StopOptions): Promise<Report>;
  /** Waits until the command itself has exited, and gives its status if that is known. */
  waitForExit(options?: WaitOptions): Promise<Leader | null>;
  /** Waits until the whole job has ended, also one that keeps its leftovers. */
  waitForEnd(options?: WaitOptions): Promise<Report>;
  /** For a command with `pty`. */
  resize(size: TerminalSize): Promise<void>;
}

export type JobProcess<Child extends ChildProcess = ChildProcess> = Child & JobControls;

/** The front cannot catch the first two to pass them on, and the third must not overtake the second. */
const BY_REQUEST = [constants.signals.SIGKILL, constants.signals.SIGSTOP, constants.signals.SIGCONT];

export function toStdio(given: StdioOptions | undefined): Stdio {
  const stdio = given || "pipe";
  return typeof stdio === "string" ? [stdio, stdio, stdio] : [stdio[0], stdio[1], stdio[2], ...stdio.slice(3)];
}

/** Takes over the events and the `kill` of the front's child. */
export class Adapter {
  readonly process: JobProcess;
  /** The job's id, or why there is none. */
  readonly begun = new Deferred<string>();

  readonly #report = new Deferred<Report>();
  readonly #argv: string[];
  readonly #emit: (event: string | symbol, ...args: unknown[]) => boolean;
  readonly #kill: (signal: number) => boolean;
  readonly #hasFront: boolean;
  #signals: Promise<unknown> = this.begun.promise;
  #id: string | undefined;
  #firstReport: Report | undefined;

  constructor(
    private readonly binary: string,
    private readonly spec: Spec,
    private readonly front: Front,
    private readonly call: Call,
    private readonly options: Pick<NativeOptions, "named" | "isStandIn" | "strict">,
  ) {
    const { child } = front;
    const words = (spec.argv ?? []).map((word) => toBuffer(word).toString());
    const { spawnfile = words[0] ?? "", spawnargs = words } = options.named ?? {};
    this.#argv = [spawnfile, ...spawnargs.slice(1)];
    this.#emit = child.emit.bind(child);
    this.#kill = child.kill.bind(child);
    this.#hasFront = child.pid !== undefined;
    const drained = this.#drained();
    const emit = (event: string | symbol, ...args: unknown[]): boolean => {
      if (event === "exit") {
        void this.#exit().then(() => drained.then(() => this.#close()));
      } else if (event === "error" && !this.#hasFront && (args[0] as Error).name !== "AbortError") {
        this.#fail(launchError(binary, args[0] as Error));
        void drained.then(() => this.#close());
      } else if (event === "error" && this.#id === undefined && (args[0] as Error).name === "AbortError") {
        // Node's comes after `spawn`, and not at all for a command that never ran.
        this.begun.promise.then(() => this.#tell(event, ...args), ignore);
      } else if (event !== "spawn" && event !== "close") {
        return this.#emit(event, ...args);
      }
      return true;
    };
    void front.expect(front.started).then((id) => {
      // Without a start, the exit has to be heard even of a child that was unref'd.
      if (id === undefined) return child.ref();
      this.begun.resolve((this.#id = id));
      Object.assign(child, { jobId: id });
      this.#tell("spawn");
    });
    this.process = Object.assign(child, {
      spawnfile,
      spawnargs,
      jobId: undefined,
      emit,
      kill: (signal?: NodeJS.Signals | number) => this.#signal(signal),
      report: this.#report.promise,
      stop: (options?: StopOptions) => this.#stop(options),
      waitForExit: (options?: WaitOptions) => this.#within(options, "exit", () => this.#waitForExit()),
      waitForEnd: (options?: WaitOptions) => this.#within(options, "end", (signal) => this.#waitForEnd(signal)),
      resize: (size: TerminalSize) => this.#resize(size),
      [Symbol.asyncDispose]: () => this.begun.promise.then(() => this.#stop().then(ignore), ignore),
    });
    if (options.isStandIn) this.#hidePidOfFailure();
  }

  /** Outside any promise, so that a listener that throws is an uncaught exception, as it is for Node's own events. */
  #tell(event: string, ...args: unknown[]): void {
    process.nextTick(() => this.#emit(event, ...args));
  }

  /** Node's own `close` would wait for the lease too, which a kept job holds on to. */
  #drained(): Promise<unknown> {
    const { child } = this.front;
    const streams = (child.stdio as (Stream | null | undefined)[] | undefined)?.slice(1) ?? [];
    const closed = streams.map((stream) => new Promise((resolve) => stream?.once("close", resolve) ?? resolve(null)));
    return Promise.all([...closed, child.connected && new Promise((resolve) => child.once("disconnect", resolve))]);
  }

  async #exit(): Promise<void> {
    const { front } = this;
    const { child } = front;
    const report = await front.expect(front.reported);
    if (report?.outcome !== "kept") front.release();

    if (front.failure ?? (!report && this.#id === undefined))
      return this.#fail(await explainRefusal(this.binary, front));
    if (report) {
      // `tenure run` says 124 here, where `child_process` gives the command's own status.
      if (report.leader && (report.cause === "timeout" || report.cause === "idle")) {
        Object.assign(child, { exitCode: report.leader.code, signalCode: fromSignal(report.leader.signal) });
      }
      this.begun.resolve(report.job);
      this.#report.resolve((this.#firstReport = report));
    } else {
      const why = `job ${this.#id} gave no report, because tenure's processes were killed; stop() ends what is left`;
      this.#report.reject(new TenureError("crashed", why));
    }
    this.#tell("exit", child.exitCode, child.signalCode);
  }

  #fail(cause: Error): void {
    const error = this.#asNodeSays(cause);
    const exitCode = error.errno ?? this.process.exitCode;
    // A binary that is not tenure may have exited with 0.
    Object.assign(this.process, { exitCode: exitCode === 0 ? 125 : exitCode });
    this.begun.reject(error);
    this.#report.reject(error);
    this.#tell("error", error);
  }

  #asNodeSays(cause: Error): NodeJS.ErrnoException {
    const code = this.options.isStandIn && hasCode(cause, "bad_path") && directoryError(this.spec);
    return code ? spawnError(code, this.#argv, cause) : startError(cause, this.#argv);
  }

  /** As in Node, a command that does not start has no pid. Files are looked at only if that is asked early. */
  #hidePidOfFailure(): void {
    const [{ pid }, { PATH }] = [this.process, process.env];
    const isFailure = (): boolean =>
      this.#id === undefined && (this.begun.isSettled ? !this.#firstReport : isSureToFail(this.spec, PATH));
    const set = (value: unknown): void => void Object.defineProperty(this.process, "pid", { value, writable: true });
    Object.defineProperty(this.process, "pid", { get: () => (isFailure() ? undefined : pid), set });
  }

  /** The first report. Waiting for it keeps the event loop alive. */
  #ended(): Promise<Report> {
    this.front.child.ref();
    return this.#report.promise;
  }

  async #within<T>(given: WaitOptions | undefined, what: string, wait: (over: AbortSignal) => Promise<T>): Promise<T> {
    const { timeout, signal, ...others } = given ?? {};
    refuseOthers(others);
    const [late, over] = [new Deferred<never>(), new AbortController()];
    const giveUp = (): void => late.reject(new TenureError("timeout", `${this.#argv[0]} did not ${what} in time`));
    const timer = timeout === undefined ? undefined : after(toTimeout(timeout), giveUp);
    try {
      return await abortable(Promise.race([wait(over.signal), late.promise]), signal);
    } finally {
      clearTimeout(timer);
      over.abort();
    }
  }

  async #waitForExit(): Promise<Leader | null> {
    await this.begun.promise;
    return (await this.front.expect(this.front.exited)) ?? (await this.#ended()).leader;
  }

  async #waitForEnd(signal: AbortSignal): Promise<Report> {
    const first = await this.#ended();
    return first.outcome === "kept" ? ((await this.call("job/wait", { job: first.job }, signal)).report as Report) : first;
  }

  async #resize(size: TerminalSize): Promise<void> {
    if (!this.spec.pty) throw new TenureError("unsupported", "the command has no terminal; spawn it with pty: true");
    await this.begun.promise;
    await this.front.resizer?.resize(size);
  }

  #close(): void {
    this.#tell("close", this.process.exitCode, this.process.signalCode);
  }

  /** Signals wait for the start: until then they would end the front, and never reach a command. */
  #signal(signal: NodeJS.Signals | number = "SIGTERM"): boolean {
    const number = typeof signal === "number" ? signal : constants.signals[signal.toUpperCase() as NodeJS.Signals];
    // Node's own probe, and its own error for a signal that does not exist.
    if (!Object.values(constants.signals).includes(number)) return this.#kill(signal as number);
    const { child } = this.front;
    if (!this.#hasFront || child.exitCode !== null || child.signalCode !== null) return false;
    const send = async (): Promise<unknown> => {
      if (!BY_REQUEST.includes(number)) return this.#kill(number);
      const job = await this.begun.promise;
      if (number !== constants.signals.SIGKILL) return this.call("job/signal", { job, signal: toSignal(number) });
      return this.call("job/stop", { job, grace: 0 }).catch(() => this.#kill(number));
    };
    this.#signals = this.#signals.then(send).catch(ignore);
    Object.assign(child, { killed: true });
    return true;
  }

  async #stop({ grace, strict = this.options.strict ?? false, ...others }: StopOptions = {}): Promise<Report> {
    refuseOthers(others);
    return insist(await this.#end(grace), strict);
  }

  async #end(grace: StopOptions["grace"]): Promise<Report> {
    const params = { grace: toSpan(grace, "grace"), job: await this.begun.promise };
    const early = this.#firstReport;
    if (early && isClean(early)) return early;
    this.front.child.ref();
    try {
      const [report] = (await this.call("job/stop", params)).jobs;
      if (report?.reason === "no_answer") return report;
      await this.#report.promise.catch(ignore);
      if (report) return report;
    } catch (error) {
      // The job's record was deleted, or no server can be started. The lease needs neither.
      if (early) throw error;
      this.front.disown();
    }
    return this.#report.promise;
  }
}
