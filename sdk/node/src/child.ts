// The `ChildProcess` of `tenure run`, made to tell of the command and not of tenure.

import type { ChildProcess, SpawnOptions as NodeSpawnOptions, StdioOptions } from "node:child_process";
import { constants } from "node:os";
import type { Stream } from "node:stream";

import { launchError } from "./binary";
import type { Call } from "./connection";
import { startError, TenureError } from "./errors";
import { explainRefusal } from "./front";
import type { Front, Stdio } from "./front";
import type { StopOptions } from "./job";
import type { JobOptions } from "./options";
import { Deferred, ignore } from "./promises";
import type { Report, Spec } from "./schema";
import { fromSignal, isClean, refuseOthers, toBuffer, toSignal, toSpan } from "./values";

/** A job's options, and those of `child_process.spawn` but for `argv0`, `uid` and `gid`. */
export type SpawnOptions = JobOptions & NativeOptions & Pick<NodeSpawnOptions, "shell" | "killSignal">;

/** Those that Node itself acts on. */
export type NativeOptions = Pick<
  NodeSpawnOptions,
  "stdio" | "detached" | "signal" | "serialization" | "windowsHide" | "windowsVerbatimArguments"
>;

/** What `ws.spawn` adds to a `ChildProcess`. */
export interface JobControls extends AsyncDisposable {
  /** How the job ended. It is rejected if the command never ran, and need not be awaited. */
  readonly report: Promise<Report>;
  /** Ends the command and all that it started. It can be repeated. */
  stop(options?: StopOptions): Promise<Report>;
}

export type JobProcess<Child extends ChildProcess = ChildProcess> = Child & JobControls;

/** The front cannot catch the first two to pass them on, and the third must not overtake the second. */
const BY_REQUEST = [constants.signals.SIGKILL, constants.signals.SIGSTOP, constants.signals.SIGCONT];

export function toStdio(stdio: StdioOptions = "pipe"): Stdio {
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
  #signals: Promise<unknown> = this.begun.promise;
  #id: string | undefined;
  #firstReport: Report | undefined;

  constructor(
    private readonly binary: string,
    spec: Spec,
    private readonly front: Front,
    private readonly call: Call,
  ) {
    const { child } = front;
    this.#argv = (spec.argv ?? []).map((word) => toBuffer(word).toString());
    this.#emit = child.emit.bind(child);
    this.#kill = child.kill.bind(child);
    const drained = this.#drained();
    const emit = (event: string | symbol, ...args: unknown[]): boolean => {
      if (event === "exit") {
        void this.#exit().then(() => drained.then(() => this.#close()));
      } else if (event === "error" && child.pid === undefined && (args[0] as Error).name !== "AbortError") {
        this.#fail(launchError(binary, args[0] as Error));
        void drained.then(() => this.#close());
      } else if (event !== "spawn" && event !== "close") {
        return this.#emit(event, ...args);
      }
      return true;
    };
    void front.expect(front.started).then((id) => {
      // Without a start, the exit has to be heard even of a child that was unref'd.
      if (id === undefined) return child.ref();
      this.begun.resolve((this.#id = id));
      this.#tell("spawn");
    });
    this.process = Object.assign(child, {
      spawnfile: this.#argv[0],
      spawnargs: this.#argv,
      emit,
      kill: (signal?: NodeJS.Signals | number) => this.#signal(signal),
      report: this.#report.promise,
      stop: (options?: StopOptions) => this.#stop(options),
      [Symbol.asyncDispose]: () => this.begun.promise.then(() => this.#stop().then(ignore), ignore),
    });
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

    if (front.failure ?? (!report && this.#id === undefined)) return this.#fail(await explainRefusal(this.binary, front));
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
    const error = startError(cause, this.#argv);
    const exitCode = error.errno ?? this.process.exitCode;
    // A binary that is not tenure may have exited with 0.
    Object.assign(this.process, { exitCode: exitCode === 0 ? 125 : exitCode });
    this.begun.reject(error);
    this.#report.reject(error);
    this.#tell("error", error);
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
    if (child.pid === undefined || child.exitCode !== null || child.signalCode !== null) return false;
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

  async #stop({ grace, ...others }: StopOptions = {}): Promise<Report> {
    refuseOthers(others);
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
