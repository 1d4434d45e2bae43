import type { Call } from "./connection";
import { TenureError } from "./errors";
import type { Check } from "./options";
import { checkParams } from "./processes";
import type { CheckOptions } from "./processes";
import { ignore } from "./promises";
import { insist } from "./reports";
import type { JobInfo, Leader, Methods, Probed, Report } from "./schema";
import { refuseOthers, toBuffer, toPattern, toPieces, toSignal, toSize, toSpan } from "./values";
import type { Bytes, Duration, SignalName, TerminalSize } from "./values";

const PASTE_BYTES = 1 << 20;

export interface StopOptions {
  /** Time from the first signal to KILL. Default: each job's own. */
  grace?: Duration;
  /** If something may be left, the error is `not_stopped`. Default: the workspace's `strict`. */
  strict?: boolean;
}

export interface WaitOptions {
  /** After this long the error is `timeout`. The job goes on. */
  timeout?: Duration;
  /** Gives up the wait. The job goes on. */
  signal?: AbortSignal;
}

export interface WriteOptions {
  /** Sends up to 1 MiB as a paste: in brackets, if the program has asked for them. */
  paste?: boolean;
  /** Then presses Enter, after a pause that tells it from pasted text. */
  enter?: boolean;
  /** Then closes the input. */
  eof?: boolean;
}

export interface OutputOptions {
  /** Start at the `cursor` of an earlier chunk. */
  after?: number;
  /** Start at the last so many lines. */
  lines?: number;
  /** Strip colours and other terminal sequences. */
  plain?: boolean;
  /** Go on until the job has ended. Default: `true`. */
  follow?: boolean;
  /** End with what had been written when the command itself exited, though its leftovers go on. */
  untilExit?: boolean;
  signal?: AbortSignal;
}

export interface OutputChunk {
  /** A terminal has only `stdout`. */
  stream: "stdout" | "stderr";
  data: Buffer;
  /** Give it as `after` to go on from here. */
  cursor: number;
  /** Bytes before this chunk that were no longer in the log. */
  droppedBytes: number;
}

export interface ScreenOptions extends WaitOptions {
  /** Wait until the screen matches this regular expression, in the syntax of Rust's `regex`. */
  until?: string | RegExp;
  /** Wait until the screen has been still for this long. */
  settle?: Duration;
}

export type Screen = Methods["job/screen"]["result"];

/** What a job takes from its workspace. */
export interface Origin {
  call: Call;
  strict?: boolean;
}

/** A job of a workspace. Dropping the handle changes nothing. Disposing of it stops the job, unless it was reused. */
export class Job implements AsyncDisposable {
  readonly id: string;
  readonly name: string | null;
  /** The port that the option `port` gave it. */
  readonly port: number | null;

  readonly #call: Call;
  readonly #isReused: boolean;
  readonly #isStrict: boolean;
  #writes: Promise<unknown> = Promise.resolve();

  /** @internal */
  constructor(origin: Origin, id: string, name: string | null, port: number | null, isReused = false) {
    [this.#call, this.id, this.name, this.port, this.#isReused] = [origin.call, id, name, port, isReused];
    this.#isStrict = origin.strict ?? false;
  }

  /** Its state and its processes, as they are now. */
  async info(): Promise<JobInfo> {
    return only((await this.#call("job/list", { job: this.id })).jobs, this.id);
  }

  /** Waits until the whole job has ended. */
  async wait(options?: WaitOptions): Promise<Report> {
    return (await this.#wait("end", options)).report as Report;
  }

  /** The same as `wait`, under the name that every tenure library has for it. */
  waitForEnd(options?: WaitOptions): Promise<Report> {
    return this.wait(options);
  }

  /** Waits until the command itself has exited, and gives its status if that is known. */
  waitForExit(options?: WaitOptions): Promise<Leader | null> {
    return this.waitFor("exit", options);
  }

  /** Runs a check once. A check that fails is a result, not an error. */
  async probe(check: Check, options: CheckOptions = {}): Promise<Probed> {
    return this.#call("process/probe", { ...checkParams(options), job: this.id, check });
  }

  /** Waits until the command itself has exited (`"exit"`), it is ready, or a check passes. Gives its status, if any. */
  async waitFor(what: "exit" | "ready" | Check, options?: WaitOptions): Promise<Leader | null> {
    return (await this.#wait(what, options)).leader ?? null;
  }

  /** Ends the command and all that it started. It can be repeated. The report's `outcome` says what is left. */
  async stop({ grace, strict = this.#isStrict, ...others }: StopOptions = {}): Promise<Report> {
    refuseOthers(others);
    const { jobs } = await this.#call("job/stop", { job: this.id, grace: toSpan(grace, "grace") });
    return insist(only(jobs, this.id), strict);
  }

  /** Sends a signal to the command, or to all the job's processes. */
  async signal(signal: SignalName, { members, ...others }: { members?: boolean } = {}): Promise<void> {
    refuseOthers(others);
    await this.#call("job/signal", { job: this.id, signal: toSignal(signal), members });
  }

  /** Ends the job's processes and runs its command again, under the same id. */
  restart(): Promise<JobInfo> {
    return this.#call("job/restart", { job: this.id });
  }

  /** The job's output, read from its log as fast as it is taken. */
  async *output(options: OutputOptions = {}): AsyncGenerator<OutputChunk, void> {
    const { after: first, lines: last, plain, follow = true, untilExit, signal, ...others } = options;
    refuseOthers(others);
    // Unless it is followed, a job that writes faster than we read must not keep us here.
    const end = follow ? Infinity : await this.#end(signal);
    let until: Methods["job/read"]["params"]["until"] = untilExit ? "exit" : undefined;
    for (let [after, lines] = [first, last]; ; lines = undefined) {
      const params: Methods["job/read"]["params"] = { job: this.id, after, lines, plain, until, wait: follow ? 30 : 0 };
      const read = await this.#call("job/read", params, signal);
      if (untilExit) until = read.until ?? until;
      const chunks = read.chunks.map(({ stream, data }) => ({ stream, data: toBuffer(data) }));
      if (chunks.length === 0 && read.dropped_bytes > 0) chunks.push({ stream: "stdout", data: Buffer.alloc(0) });
      let rest = chunks.reduce((sum, { data }) => sum + data.length, 0);
      for (const [index, { stream, data }] of chunks.entries()) {
        rest -= data.length;
        // Stripped text has no place in the log. Better to repeat some than to lose any.
        const cursor = plain && rest > 0 ? (after ?? 0) : read.cursor - rest;
        const droppedBytes = index === 0 ? read.dropped_bytes : 0;
        yield { stream: stream === "stderr" ? "stderr" : "stdout", data, cursor, droppedBytes };
      }
      if (read.closed || read.cursor >= end || (!follow && read.cursor === after)) return;
      after = read.cursor;
    }
  }

  /** `output` to the end, under the name that every tenure library has for it. */
  follow(options: Omit<OutputOptions, "follow"> = {}): AsyncGenerator<OutputChunk, void> {
    return this.output({ ...options, follow: true });
  }

  /** Both streams so far as one text, up to about the last 16 MiB. */
  async logs({ lines, plain, ...others }: Pick<OutputOptions, "lines" | "plain"> = {}): Promise<string> {
    refuseOthers(others);
    const kept: Buffer[] = [];
    const after = lines === undefined ? Math.max(0, (await this.#end()) - (16 << 20)) : undefined;
    for await (const { data } of this.output({ after, lines, plain, follow: false })) kept.push(data);
    return Buffer.concat(kept).toString();
  }

  /** Gives input to a job with `pty` or `stdin: "pipe"`, and resolves once it is taken. Writes keep their order. */
  async write(data: Bytes, { paste = false, enter = false, eof = false, ...others }: WriteOptions = {}): Promise<void> {
    refuseOthers(others);
    const bytes = Buffer.from(data);
    // A paste is one call, so that it has one pair of brackets.
    if (paste && bytes.length > PASTE_BYTES) throw new TenureError("too_large", "a paste can be at most 1 MiB");
    const send = async (): Promise<void> => {
      for (const [piece, isLast] of toPieces(bytes, paste ? PASTE_BYTES : undefined)) {
        const flags = { paste: paste || undefined, enter: (enter && isLast) || undefined, eof: eof && isLast };
        await this.#call("job/write", { job: this.id, data: piece, ...flags });
      }
    };
    const sent = this.#writes.then(send);
    this.#writes = sent.catch(ignore);
    return sent;
  }

  async resize(size: TerminalSize): Promise<void> {
    await this.#call("job/resize", { job: this.id, size: toSize(size) });
  }

  /** What the job's terminal shows. */
  async screen({ until, settle, timeout, signal, ...others }: ScreenOptions = {}): Promise<Screen> {
    refuseOthers(others);
    const spans = { settle: toSpan(settle, "settle"), timeout: toSpan(timeout, "timeout") };
    return this.#call("job/screen", { job: this.id, until: toPattern(until, "until"), ...spans }, signal);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (!this.#isReused) await this.stop();
  }

  async #end(signal?: AbortSignal): Promise<number> {
    return (await this.#call("job/read", { job: this.id, lines: 0 }, signal)).cursor;
  }

  #wait(what: string, { timeout, signal, ...others }: WaitOptions = {}): Promise<Methods["job/wait"]["result"]> {
    refuseOthers(others);
    return this.#call("job/wait", { job: this.id, for: what, timeout: toSpan(timeout, "timeout") }, signal);
  }
}

export function only<T>([first]: T[], job: string): T {
  if (first === undefined) throw new TenureError("no_such_job", `no job ${job}`);
  return first;
}
