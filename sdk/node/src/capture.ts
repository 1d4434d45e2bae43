// What `ws.run` collects.

import { constants } from "node:buffer";

import { TenureError } from "./errors";
import type { JobOptions, ShellOption } from "./options";
import type { Report } from "./schema";
import { fromSignal } from "./values";
import type { Bytes } from "./values";

export interface RunOptions extends JobOptions, ShellOption {
  /** The command's whole input. Without it, the command reads end of file. */
  input?: Bytes;
  /** How many bytes to keep of stdout, and of stderr. The rest is dropped, and the job goes on. Default: 16 MiB. */
  maxBuffer?: number;
  /** Default: `"utf8"`. */
  encoding?: BufferEncoding | "buffer";
  /** Ends the job. The call is rejected with an `AbortError` once the job has ended. */
  signal?: AbortSignal;
}

export interface RunResult<Output extends string | Buffer = string> {
  /** The command's exit code, or `null` if a signal ended it. */
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: Output;
  stderr: Output;
  /** `timeout` or `idleTimeout` ended the job. */
  timedOut: boolean;
  /** Some output was dropped. */
  truncated: boolean;
  report: Report;
}

export class Capture {
  truncated = false;
  readonly #kept = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
  readonly #lengths = { stdout: 0, stderr: 0 };

  constructor(
    readonly limit = 16 << 20,
    readonly encoding: BufferEncoding | "buffer" = "utf8",
  ) {
    if (encoding !== "buffer" && !Buffer.isEncoding(encoding)) {
      throw new TenureError("usage", `encoding: ${String(encoding)} is not one`);
    }
    // Hex makes two characters of a byte.
    const most = encoding === "buffer" ? 2 ** 31 : Math.floor(constants.MAX_STRING_LENGTH / 2);
    if (!Number.isInteger(limit) || limit < 0 || limit > most) {
      throw new TenureError("usage", `maxBuffer: expected a number of bytes from 0 to ${most}`);
    }
  }

  add(stream: "stdout" | "stderr", data: Buffer): void {
    const fitting = data.subarray(0, this.limit - this.#lengths[stream]);
    this.truncated ||= fitting.length < data.length;
    this.#lengths[stream] += fitting.length;
    if (fitting.length > 0) this.#kept[stream].push(fitting);
  }

  result(report: Report): RunResult<string | Buffer> {
    const whole = (parts: Buffer[]): string | Buffer =>
      this.encoding === "buffer" ? Buffer.concat(parts) : Buffer.concat(parts).toString(this.encoding);
    return {
      code: report.leader?.code ?? null,
      signal: fromSignal(report.leader?.signal),
      stdout: whole(this.#kept.stdout),
      stderr: whole(this.#kept.stderr),
      timedOut: report.cause === "timeout" || report.cause === "idle",
      truncated: this.truncated || report.truncated,
      report,
    };
  }
}
