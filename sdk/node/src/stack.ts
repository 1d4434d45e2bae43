// The options of `up`, `down` and `env`, and the request that `up` makes.

import type { Connection } from "./connection";
import { TenureError } from "./errors";
import type { StopOptions } from "./job";
import { toEnvironment } from "./options";
import { checkAborted, ignore, onAbort } from "./promises";
import type { Methods, StackUp } from "./schema";

export interface StackEnvOptions {
  /** From the workspace's directory. Default: the nearest `tenure.toml`, else `Procfile`. */
  file?: string;
  /** The caller's whole environment, which is stronger than `.env` and weaker than the stack's file. */
  env?: NodeJS.ProcessEnv;
  /** Additions to it. */
  extraEnv?: NodeJS.ProcessEnv;
}

export interface UpOptions extends StackEnvOptions {
  /** Only these entries, and what they need. */
  names?: readonly string[];
  /** With `"none"`, what is started outlives this process. */
  owner?: "none";
  /** Gives up, and stops what this call has started. */
  signal?: AbortSignal;
}

export interface DownOptions extends StopOptions, Pick<StackEnvOptions, "file"> {
  /** Only these entries, and those that need them. */
  names?: readonly string[];
}

export type UpParams = Methods["stack/up"]["params"];

/** A local server's environment is the one that this program had when it was started. */
export function callerParams(
  { env, extraEnv }: StackEnvOptions,
  isLocal: boolean,
): Pick<UpParams, "env" | "env_clear"> {
  return toEnvironment(env ?? (isLocal ? process.env : undefined), extraEnv);
}

export function toNames(names: readonly string[] | undefined): string[] | undefined {
  if (typeof names === "string") throw new TenureError("usage", "names: expected an array");
  return names && [...names];
}

export async function up(connection: Connection, params: UpParams, signal: AbortSignal | undefined): Promise<StackUp> {
  checkAborted(signal);
  const { id: request, answer } = connection.request("stack/up", params);
  onAbort(signal, answer, () => void connection.assist("request/cancel", { request }).catch(ignore));
  try {
    const result = await answer;
    // It had finished before the server heard.
    for (const { job, action } of signal?.aborted ? [...result.entries].reverse() : []) {
      if (action === "started" || action === "restarted") await connection.call("job/stop", { job });
    }
    return result;
  } finally {
    checkAborted(signal);
  }
}
