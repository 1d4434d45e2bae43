import { constants } from "node:os";

import type { Code } from "./schema";

/** The codes of the command line and the server, and `disconnected` for a server that was lost. */
export type ErrorCode = Code | "disconnected";

/** A failure with a stable `code`. A command that fails or times out is not one: that is in its result. */
export class TenureError extends Error {
  override readonly name = "TenureError";
  /** The last lines of a job that was not ready, or the screen that did not match. */
  declare readonly output?: string;

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: { cause?: unknown; output?: string | null },
  ) {
    super(message, options);
    // Node prints an error's own properties, so an uncaught one shows this.
    if (options?.output) this.output = options.output;
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is TenureError {
  return error instanceof TenureError && codes.includes(error.code);
}

/** The error of a start, in the shape that `child_process` gives where it has one. */
export function startError(error: Error, argv: readonly (string | Uint8Array)[]): NodeJS.ErrnoException {
  if (!hasCode(error, "not_found", "not_executable")) return error;
  return spawnError(error.code === "not_found" ? "ENOENT" : "EACCES", argv, error);
}

export function spawnError(
  code: "ENOENT" | "EACCES" | "ENOTDIR",
  argv: readonly (string | Uint8Array)[],
  cause: Error,
): Error {
  const [path = "", ...spawnargs] = argv.map((word) =>
    word instanceof Uint8Array ? Buffer.from(word).toString() : word,
  );
  const details = { errno: -constants.errno[code], code, syscall: `spawn ${path}`, path, spawnargs };
  return Object.assign(new Error(`spawn ${path} ${code}`, { cause }), details);
}

/** As Node's own functions give it. */
export function abortError(signal: AbortSignal): Error {
  const error = new Error("The operation was aborted", { cause: signal.reason });
  return Object.assign(error, { name: "AbortError", code: "ABORT_ERR" });
}
