// `tenure run` or `tenure start` as a child, with two sockets after the caller's own stdio: one carries the spec, and
// the other brings the job's events back, and ends the job when it closes. A third may carry a terminal's sizes.

import type { ChildProcess, SpawnOptions, StdioOptions } from "node:child_process";
import type { Socket } from "node:net";
import { text } from "node:stream/consumers";

import { helperError, isFromOlder, launchError, thrownBySpawn } from "./binary";
import { TenureError } from "./errors";
import type { ErrorCode } from "./errors";
import { parseObject, readMessages } from "./lines";
import { spawnInNode } from "./native";
import { atMost, Deferred, ignore } from "./promises";
import { addSuccess } from "./reports";
import { Resizer } from "./resizer";
import type { Leader, Report, Spec } from "./schema";

const MAX_SPEC_BYTES = 16 << 20;

export type Stdio = Exclude<StdioOptions, string>;

type FrontOptions = SpawnOptions & { isResizable?: boolean };

interface Failure {
  code: ErrorCode;
  message: string;
  output?: string;
}

interface Started {
  job: string;
  port?: number | null;
  reused?: boolean;
}

type Event =
  | { event: "started"; job: string }
  | { event: "exited"; leader: Leader }
  | { event: "failed"; error: Failure }
  | { event: "ended"; job: string; report: Report };

export class Front {
  readonly child: ChildProcess;
  /** The job's id, once the command has been executed. */
  readonly started = new Deferred<string>();
  /** How the command itself ended. */
  readonly exited = new Deferred<Leader | null>();
  /** The first report. Under `leftovers: "keep"` the job goes on after it. */
  readonly reported = new Deferred<Report>();
  /** No tenure process has the lease any more, or we have no more use for it. */
  readonly released = new Deferred<void>();
  /** Why the command never ran, if tenure said so. */
  failure: TenureError | undefined;
  readonly resizer: Resizer | undefined;

  readonly #lease: Socket | undefined;
  #waiting = 0;

  constructor(binary: string, command: string[], spec: Spec, stdio: Stdio, given: FrontOptions = {}) {
    const { isResizable, ...options } = given;
    const [specFd, leaseFd] = [stdio.length, stdio.length + 1];
    // The pid covers a lease that another process has come to hold, and the lease a worker thread that ends.
    const owner = spec.owner ?? [`fd:${leaseFd}`, `pid:${process.pid}`];
    const resizes = isResizable ? `fd:${leaseFd + 1}` : undefined;
    const json = JSON.stringify({ ...spec, owner, events: `fd:${leaseFd}`, resizes });
    // tenure would stop reading before it had found where to say so.
    if (Buffer.byteLength(json) > MAX_SPEC_BYTES) {
      throw new TenureError("usage", "the command, its arguments and its environment are larger than 16 MiB");
    }
    try {
      const args = [...command, "--spec", `fd:${specFd}`];
      this.child = spawnInNode(binary, args, {
        ...options,
        stdio: [...stdio, ...Array<"pipe">(resizes ? 3 : 2).fill("pipe")],
      });
    } catch (error) {
      throw thrownBySpawn(binary, error);
    }
    // A spawn that ran out of descriptors has no stdio at all.
    const streams = this.child.stdio as unknown as Socket[] | undefined;
    const [specSocket, lease, sizes] = streams?.splice(specFd) ?? [];
    if (this.child.pid === undefined || !specSocket || !lease) {
      specSocket?.destroy();
      lease?.destroy();
      sizes?.destroy();
      this.released.resolve();
      return;
    }

    specSocket.on("error", ignore).end(json, () => {
      specSocket.destroy();
    });
    this.#lease = lease.on("error", ignore).on("close", () => this.released.resolve());
    lease.unref();
    this.resizer = sizes && new Resizer(sizes);
    readMessages(lease, (event) => this.#hear(event as Event), ignore);
  }

  /** Waits for an event, or for the lease's end. Only then does the lease keep the event loop alive. */
  async expect<T>(event: Deferred<T>): Promise<T | undefined> {
    const hold = (change: number): void => {
      this.#waiting += change;
      if (!this.#lease?.destroyed) this.#lease?.[this.#waiting > 0 ? "ref" : "unref"]();
    };
    hold(1);
    const value = await Promise.race([event.promise, this.released.promise]);
    hold(-1);
    return value ?? undefined;
  }

  /** Ends the job as this process's death would. Its events still come. */
  disown(): void {
    this.#lease?.end();
  }

  release(): void {
    this.#lease?.destroy();
    this.resizer?.close();
  }

  #hear(event: Event): void {
    if (event.event === "started") {
      this.started.resolve(event.job);
    } else if (event.event === "exited") {
      this.exited.resolve(event.leader);
    } else if (event.event === "failed") {
      this.failure = new TenureError(event.error.code, event.error.message);
    } else if (event.event === "ended") {
      addSuccess(event.report);
      this.exited.resolve(event.report.leader);
      this.reported.resolve(event.report);
    }
  }
}

/** What `tenure start --json` printed. */
export async function startAnswer(binary: string, child: ChildProcess): Promise<Started> {
  const exited = new Promise<string>((resolve, reject) => {
    child.on("error", (cause) => reject(launchError(binary, cause)));
    child.on("exit", (code, signal) => resolve(signal ?? `exit code ${code}`));
  });
  const printed = child.stdout ? text(child.stdout).catch(() => "") : Promise.resolve("");
  const status = await exited;
  await atMost(250, printed);
  child.stdout?.destroy();
  const { job, port, reused, error } = (parseObject(await printed) ?? {}) as Partial<Started> & { error?: Failure };
  if (job !== undefined) return { job, port, reused };
  if (child.signalCode) throw new TenureError("crashed", `tenure was killed by ${status} while the job was starting`);
  if (!error) throw await helperError(binary, `${status} and no answer`);
  const failure = new TenureError(error.code, error.message, { output: error.output });
  throw isFromOlder(failure) ? await helperError(binary, failure.message) : failure;
}

/** Why the command of a `tenure run` that has exited never ran. */
export async function explainRefusal(binary: string, { child, failure }: Front): Promise<TenureError> {
  if (failure) return isFromOlder(failure) ? helperError(binary, failure.message) : failure;
  // 125 is tenure's own failure. Any other code comes from a program that does not know how to answer.
  const status = child.signalCode ?? `exit code ${child.exitCode}`;
  if (child.signalCode ?? child.exitCode === 125) {
    return new TenureError("crashed", `tenure left with ${status} before the command ran`);
  }
  return helperError(binary, `${status} and no answer`);
}
