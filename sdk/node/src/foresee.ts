// Predicting that a command cannot start. Node's `spawn` knows that at once, but tenure says so only a moment later.
// These checks only decide what a caller is shown, and never whether something runs.

import { accessSync, constants, statSync } from "node:fs";

import type { Spec } from "./schema";
import { toBuffer } from "./values";

/** The error of changing to the job's directory, if it is a usual one. */
export function directoryError({ cwd }: Spec): "ENOENT" | "EACCES" | "ENOTDIR" | undefined {
  try {
    accessSync(Buffer.concat([toBuffer(cwd ?? "."), Buffer.from("/.")]), constants.X_OK);
    return undefined;
  } catch (error) {
    return (["ENOENT", "EACCES", "ENOTDIR"] as const).find((code) => code === (error as NodeJS.ErrnoException).code);
  }
}

/** When in doubt, it is not. */
export function isSureToFail(spec: Spec, inheritedPath: string | undefined): boolean {
  const [program, cwd] = [spec.argv?.[0], spec.cwd ?? "."];
  if (directoryError(spec)) return true;
  if (typeof program !== "string" || typeof cwd !== "string") return false;
  const path = (spec.env as NodeJS.ProcessEnv | undefined)?.PATH ?? (spec.env_clear ? undefined : inheritedPath);
  const places = program.includes("/") ? [program] : path?.split(":").map((entry) => `${entry || "."}/${program}`);
  return places?.every((place) => !isProgram(place.startsWith("/") ? place : `${cwd}/${place}`)) ?? false;
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
