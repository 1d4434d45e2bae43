// Finding the tenure binary, and saying what is wrong with it.

import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join, resolve, sep } from "node:path";

import { TenureError } from "./errors";

const PROGRAM = process.platform === "win32" ? "tenure.exe" : "tenure";
const ADVICE = "install the tenure package again, or set TENURE_BIN";

let own: string | undefined;

/** The binary that a local workspace runs: `$TENURE_BIN`, else the package's own, else `tenure` on the PATH. */
export function binaryPath(): string {
  const chosen = process.env.TENURE_BIN;
  if (chosen) return chosen.includes("/") || chosen.includes(sep) ? resolve(chosen) : chosen;
  return (own ??= ownBinary()) ?? "tenure";
}

/** An install from git has the binary in `bin`. A release has a script there, and a package for each platform. */
function ownBinary(): string | undefined {
  const bundled = join(__dirname, "..", "bin", PROGRAM);
  if (existsSync(bundled) && !isRelease()) return bundled;
  try {
    return require.resolve(`@tenure/${process.platform}-${process.arch}/bin/${PROGRAM}`);
  } catch {
    return undefined;
  }
}

function isRelease(): boolean {
  const manifest = join(__dirname, "..", "package.json");
  return existsSync(manifest) && readFileSync(manifest, "utf8").includes('"@tenure/');
}

/** For a binary that could not be executed. */
export function launchError(binary: string, cause: NodeJS.ErrnoException): TenureError {
  if (["EMFILE", "ENFILE", "EAGAIN", "ENOMEM"].includes(cause.code ?? "")) {
    return new TenureError("system", `cannot start a process: ${cause.code}`, { cause });
  }
  if (cause.code === "EPERM" || cause.code === "ENOSYS") {
    const why = "Node makes its pipes with socketpair, which a sandbox may refuse";
    return new TenureError("system", `cannot start a process: ${cause.code}; ${why}`, { cause });
  }
  const why = cause.code === "ENOENT" ? "it is missing" : (cause.code ?? cause.message);
  return new TenureError("bad_helper", `cannot run the tenure binary ${binary}: ${why}; ${ADVICE}`, { cause });
}

/** Only a failed system call says anything about the binary. Any other error is passed on as it is. */
export function thrownBySpawn(binary: string, error: unknown): Error {
  const cause = error as NodeJS.ErrnoException;
  return cause.syscall === undefined ? cause : launchError(binary, cause);
}

/** For a binary that did not behave as this library's own does. */
export function helperError(binary: string, symptom: string): Promise<TenureError> {
  return new Promise((resolve) => {
    const asked = execFile(binary, ["--version"], { timeout: 5000, killSignal: "SIGKILL" }, (_, output) => {
      const version = /^tenure (\S+)/.exec(output)?.[1];
      const verdict = version ? `is tenure ${version}, which is too old for this library` : "is not tenure";
      resolve(new TenureError("bad_helper", `the binary ${binary} ${verdict} (${symptom}); ${ADVICE}`));
    });
    asked.stdin?.end();
  });
}

/** The library sends only fields that it knows, so a tenure that does not know one is older. */
export function isFromOlder({ code, message }: TenureError): boolean {
  const isRefusal = code === "bad_spec" || code === "usage";
  return code === "unknown_method" || (isRefusal && /(^|: )unknown field `/.test(message));
}
