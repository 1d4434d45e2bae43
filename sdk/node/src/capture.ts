// What `ws.run` collects.

import { constants } from "node:buffer";
import { StringDecoder } from "node:string_decoder";

import { TenureError } from "./errors";
import type { JobOptions, ShellOption } from "./options";
import { Deferred } from "./promises";
import type { Report, Stream } from "./schema";
import { fromSignal } from "./values";
import type { Bytes } from "./values";

const MAX_TAIL_BYTES = 16 << 20;
/** How far a command may get ahead of a callback that takes its time. */
const BACKLOG_BYTES = 1 << 20;

export interface RunChunk<Output extends string | Buffer = string> {
  stream: "stdout" | "stderr";
  data: Output;
}

export interface RunOptions<Output extends string | Buffer = string | Buffer> extends JobOptions, ShellOption {
  /** The command's whole input. Without it, the command reads end of file. */
  input?: Bytes;
  /** How many bytes to keep of the start of stdout, and of stderr. The job goes on past that. Default: 16 MiB. */
  maxOutput?: number;
  /** The same as `maxOutput`. */
  maxBuffer?: number;
  /** How many bytes to keep of the end of each, up to 16 MiB. Default: 0. */
  maxTail?: number;
  /** Default: `"utf8"`. */
  encoding?: BufferEncoding | "buffer";
  /** Gets all of the output as it comes. The next call waits for a promise. A failure ends the job, and is thrown. */
  onOutput?: (chunk: RunChunk<Output>) => unknown;
  /** Ends the job. The call is rejected with an `AbortError` once the job has ended. */
  signal?: AbortSignal;
}

/** Apart from `RunOptions`, so that any of those with no `encoding` are known to give strings. */
export interface TextOption<Value extends boolean = boolean> {
  /** `false` gives bytes, as the encoding `"buffer"` does. */
  text?: Value;
}

export interface RunResult<Output extends string | Buffer = string> {
  /** The command's exit code, or `null` if a signal ended it. */
  code: number | null;
  signal: NodeJS.Signals | null;
  /** All of it, unless some was left out. Then this is the start. */
  stdout: Output;
  stderr: Output;
  /** The end, if some was left out before it. */
  stdoutTail: Output;
  stderrTail: Output;
  /** How many bytes were left out between the start and the tail. */
  stdoutOmitted: number;
  stderrOmitted: number;
  /** `timeout`, `timeLimit` or `idleTimeout` ended the job. */
  timedOut: boolean;
  /** Some output was dropped. */
  truncated: boolean;
  report: Report;
}

/** The start and the end of one stream. */
class Ends {
  omitted = 0;
  readonly #head: Buffer[] = [];
  #tail: Buffer[] = [];
  #tailBytes = 0;
  #hasGap = false;

  constructor(
    private room: number,
    private readonly maxTail: number,
  ) {}

  add(data: Buffer): void {
    const fitting = Math.min(this.room, data.length);
    this.room -= fitting;
    if (fitting > 0) this.#head.push(data.subarray(0, fitting));
    if (fitting < data.length) this.#tail.push(data.subarray(fitting));
    this.#tailBytes += data.length - fitting;
    // Not at every piece, so that each byte is copied a bounded number of times.
    if (this.#tailBytes > 2 * this.maxTail) this.#trim(this.maxTail);
  }

  /** What comes next may not be the continuation of what came so far. */
  interrupt(): void {
    this.#trim(0);
    this.room = 0;
    this.#hasGap = true;
  }

  finish(): [head: Buffer, tail: Buffer] {
    this.#trim(this.maxTail);
    if (this.omitted > 0 || this.#hasGap) return [Buffer.concat(this.#head), Buffer.concat(this.#tail)];
    return [Buffer.concat([...this.#head, ...this.#tail]), Buffer.alloc(0)];
  }

  #trim(kept: number): void {
    const excess = Math.max(0, this.#tailBytes - kept);
    this.#tail = kept === 0 ? [] : [Buffer.concat(this.#tail).subarray(excess)];
    this.#tailBytes -= excess;
    this.omitted += excess;
  }
}

/** Calls `onOutput`, one chunk at a time. */
class Listener {
  readonly #decoders: Record<Stream, StringDecoder> | undefined;
  #calls: Promise<unknown> = Promise.resolve();
  #backlog = 0;
  #caughtUp: Deferred<void> | undefined;

  constructor(
    private readonly onOutput: NonNullable<RunOptions["onOutput"]>,
    encoding: BufferEncoding | "buffer",
    private readonly failure: Deferred<never>,
  ) {
    // The job's end must not wait for a callback that is stuck.
    failure.promise.catch(() => this.#caughtUp?.resolve());
    if (encoding === "buffer") return;
    this.#decoders = { stdout: new StringDecoder(encoding), stderr: new StringDecoder(encoding) };
  }

  tell(stream: Stream, bytes: Buffer): Promise<unknown> | undefined {
    if (this.failure.isSettled) return undefined;
    this.#queue(stream, this.#decoders?.[stream].write(bytes) ?? bytes);
    if (this.#backlog > BACKLOG_BYTES) this.#caughtUp ??= new Deferred();
    return this.#caughtUp?.promise;
  }

  finish(): Promise<unknown> {
    for (const stream of ["stdout", "stderr"] as const) this.#queue(stream, this.#decoders?.[stream].end() ?? "");
    return this.#calls;
  }

  #queue(stream: Stream, data: string | Buffer): void {
    if (data.length === 0) return;
    this.#backlog += data.length;
    const call = async (): Promise<void> => {
      try {
        if (!this.failure.isSettled) await this.onOutput({ stream, data });
      } catch (error) {
        this.failure.reject(error);
      }
      this.#backlog -= data.length;
      if (this.#backlog > 0) return;
      this.#caughtUp?.resolve();
      this.#caughtUp = undefined;
    };
    this.#calls = this.#calls.then(call);
  }
}

export class Capture {
  readonly maxOutput: number;
  readonly maxTail: number;
  /** Rejected when the caller wants no more of the run, so that its job is to be ended. */
  readonly givenUp = new Deferred<never>();

  readonly #encoding: BufferEncoding | "buffer";
  readonly #streams: Record<Stream, Ends>;
  readonly #listener: Listener | undefined;

  constructor({ maxBuffer, maxOutput, maxTail = 0, text, encoding, onOutput }: RunOptions & TextOption) {
    this.#encoding = toEncoding(text, encoding);
    if (maxBuffer !== undefined && maxOutput !== undefined) {
      throw new TenureError("usage", "maxBuffer and maxOutput are the same option; give one");
    }
    // Hex makes two characters of a byte.
    const most = this.#encoding === "buffer" ? 2 ** 31 : Math.floor(constants.MAX_STRING_LENGTH / 2);
    const name = maxBuffer === undefined ? "maxOutput" : "maxBuffer";
    this.maxOutput = toCount(maxOutput ?? maxBuffer ?? 16 << 20, name, most);
    this.maxTail = toCount(maxTail, "maxTail", Math.min(MAX_TAIL_BYTES, most - this.maxOutput));
    const ends = (): Ends => new Ends(this.maxOutput, this.maxTail);
    this.#streams = { stdout: ends(), stderr: ends() };
    if (onOutput === undefined) return;
    if (typeof onOutput !== "function") throw new TenureError("usage", "onOutput: expected a function");
    this.#listener = new Listener(onOutput, this.#encoding, this.givenUp);
  }

  /** Whether it needs the output that it will not keep. */
  get wantsAll(): boolean {
    return this.#listener !== undefined;
  }

  /** If this gives a promise, the source should wait for it. */
  add(stream: Stream, data: Buffer): Promise<unknown> | undefined {
    this.#streams[stream].add(data);
    return this.#listener?.tell(stream, data);
  }

  /** For bytes between the start and the tail that a server has left out. */
  omit(stream: Stream, count: number): void {
    this.#streams[stream].omitted += count;
  }

  /** For bytes that a log has lost. It does not say which stream's they were. */
  lose(count: number): void {
    this.#streams.stdout.interrupt();
    this.#streams.stderr.interrupt();
    this.omit("stdout", count);
  }

  /** Once the callback has had everything. It throws why the run was given up, if it was. */
  async result(report: Report): Promise<RunResult<string | Buffer>> {
    await Promise.race([this.givenUp.promise, this.#listener?.finish()]);
    const decode = (bytes: Buffer): string | Buffer =>
      this.#encoding === "buffer" ? bytes : bytes.toString(this.#encoding);
    const { stdout: out, stderr: err } = this.#streams;
    const [[stdout, stdoutTail], [stderr, stderrTail]] = [out.finish(), err.finish()];
    return {
      code: report.leader?.code ?? null,
      signal: fromSignal(report.leader?.signal),
      stdout: decode(stdout),
      stderr: decode(stderr),
      stdoutTail: decode(stdoutTail),
      stderrTail: decode(stderrTail),
      stdoutOmitted: out.omitted,
      stderrOmitted: err.omitted,
      timedOut: report.cause === "timeout" || report.cause === "idle",
      truncated: out.omitted + err.omitted > 0 || report.truncated,
      report,
    };
  }
}

function toEncoding(text: boolean | undefined, given: RunOptions["encoding"]): BufferEncoding | "buffer" {
  const encoding = given === undefined ? (text === false ? "buffer" : "utf8") : given;
  if (encoding !== "buffer" && !Buffer.isEncoding(encoding)) {
    throw new TenureError("usage", `encoding: ${String(encoding)} is not a known encoding`);
  }
  if (text !== undefined && text !== (encoding !== "buffer")) {
    throw new TenureError("usage", `text: expected ${encoding !== "buffer"} with the encoding ${encoding}`);
  }
  return encoding;
}

function toCount(value: number, name: string, most: number): number {
  if (Number.isInteger(value) && value >= 0 && value <= most) return value;
  throw new TenureError("usage", `${name}: expected a number of bytes from 0 to ${most}`);
}
