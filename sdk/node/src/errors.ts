import { constants } from "node:os";

import type { Code } from "./schema";

/** The codes of the command line and the server, and `disconnected` for a server that was lost. */
export type ErrorCode = Code | "disconnected";

/** A failure with a stable `code`. A command that fails or times out is not one: that is in its result. */
export class TenureError extends Error {
  override readonly name = "TenureError";

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: { cause?: unknown },
  ) {
    super(message, options);
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is TenureError {
  return error instanceof TenureError && codes.includes(error.code);
}

/** The error of a start, in the shape that `child_process` gives where it has one. */
export function startError(error: Error, argv: readonly (string | Uint8Array)[]): NodeJS.ErrnoException {
  if (!hasCode(error, "not_found", "not_executable")) return error;
  const code = error.code === "not_found" ? "ENOENT" : "EACCES";
  const [path = "", ...spawnargs] = argv.map((word) => Buffer.from(word).toString());
  const details = { errno: -constants.errno[code], code, syscall: `spawn ${path}`, path, spawnargs };
  return Object.assign(new Error(`spawn ${path} ${code}`, { cause: error }), details);
}

/** As Node's own functions give it. */
export function abortError(signal: AbortSignal): Error {
  const error = new Error("The operation was aborted", { cause: signal.reason });
  return Object.assign(error, { name: "AbortError", code: "ABORT_ERR" });
}
