// The parameters of the calls for processes that tenure did not start.

import { TenureError } from "./errors";
import type { Check } from "./options";
import type { Methods } from "./schema";
import { refuseOthers, toSpan, toText } from "./values";
import type { Bytes, Duration } from "./values";

/** All that are given must hold. */
export interface FindOptions {
  pid?: number;
  /** It listens on this TCP port. */
  port?: number;
  /** Its arguments, joined by spaces, hold this text. */
  argvContains?: Bytes;
  /** It runs this program: a path, or a name. */
  exe?: string;
  /** Its real user id. */
  uid?: number;
  /** It is a child of this pid or token. */
  parent?: number | string;
}

export interface CheckOptions {
  /** The statuses that pass an HTTP check. Default: 2xx and 3xx. */
  httpStatus?: readonly number[];
  /** Default: 5 s for a probe, and 150 s for a replacement. */
  timeout?: Duration;
}

export interface ProbeOptions extends CheckOptions {
  /** A token from `find`. */
  process: string;
  check: Check;
}

export interface ReplaceOptions extends FindOptions, CheckOptions {
  /** What the successor must pass. */
  ready: Check;
  /** Leaves the process alone if it passes within this long. */
  unlessHealthy?: Duration;
  /** Time from TERM to KILL. Default: 5 s. */
  grace?: Duration;
}

type Params<Method extends keyof Methods> = Methods[Method]["params"];
type Place = (path: string) => string;

export function findParams(options: FindOptions, place: Place): Params<"process/find"> {
  const { pid, port, argvContains, exe, uid, parent, ...others } = options;
  refuseOthers(others);
  // These would be sent as null, and a process would be chosen by the other selectors alone.
  for (const [name, value] of Object.entries({ pid, port, exe, uid, parent })) {
    if (value === null || (typeof value === "number" && !Number.isFinite(value))) {
      throw new TenureError("usage", `${name}: ${value} selects no process`);
    }
  }
  const argv_contains = argvContains === undefined ? undefined : toText(argvContains, "argvContains");
  return { pid, port, argv_contains, exe: exe?.includes("/") ? place(exe) : exe, uid, parent };
}

export function checkParams({ httpStatus, timeout, ...others }: CheckOptions): Omit<Params<"process/probe">, "check"> {
  refuseOthers(others);
  return { http_status: httpStatus?.join(","), timeout: toSpan(timeout, "timeout") };
}

export function replaceParams(options: ReplaceOptions, place: Place): Params<"process/replace"> {
  const { ready, unlessHealthy, grace, httpStatus, timeout, ...selectors } = options;
  const spans = { unless_healthy: toSpan(unlessHealthy, "unlessHealthy"), grace: toSpan(grace, "grace") };
  return { ...findParams(selectors, place), ...checkParams({ httpStatus, timeout }), ...spans, ready };
}
