// The arguments of `child_process.spawn`, and the job that they make.

import type { ChildProcessWithoutNullStreams, SpawnOptions as NodeSpawnOptions } from "node:child_process";
import { constants } from "node:os";

import { binaryPath } from "./binary";
import type { JobProcess, NativeOptions, SpawnOptions } from "./child";
import { TenureError } from "./errors";
import { Local } from "./local";
import { spawnInNode } from "./native";
import { isJobOption, jobSpec } from "./options";
import type { JobOptions } from "./options";
import type { Spec } from "./schema";
import { shellArgv, toSeconds, toText } from "./values";
import type { Bytes } from "./values";

export type Arguments = readonly (Bytes | number)[];
export type Piped = SpawnOptions & { stdio?: "pipe" };

/** Those of `exec`, `spawnSync` and `fork`. Programs share one object among them all, and Node does not mind. */
const OF_OTHER_CALLS = ["encoding", "maxBuffer", "input", "silent", "execPath", "execArgv"];
const NO_SIGNAL = "no signal of any system";

let here: Local | undefined;

/** As `child_process.spawn`, but all that the command starts ends with it, with this process, or on `stop`. */
export function spawn(command: string, options?: Piped): JobProcess<ChildProcessWithoutNullStreams>;
export function spawn(command: string, options: SpawnOptions): JobProcess;
export function spawn(command: string, args?: Arguments, options?: Piped): JobProcess<ChildProcessWithoutNullStreams>;
export function spawn(command: string, args: Arguments, options: SpawnOptions): JobProcess;
export function spawn(command: string, second?: unknown, third?: unknown): JobProcess {
  const [spec, native] = readAsNode(command, second, third);
  if (process.platform === "win32")
    throw new TenureError("unsupported", "on Windows tenure has no ChildProcess to give");
  return (here ??= new Local(binaryPath())).spawn(spec, { ...native, isStandIn: true });
}

function readAsNode(command: unknown, second: unknown, third: unknown): [Spec, NativeOptions] {
  const hasArgs = Array.isArray(second) || second === undefined || second === null;
  const [args, given] = hasArgs ? [second ?? [], third] : [[], second];
  const words = [command, ...(args as unknown[])];
  const own = Object.assign(Object.create(null), given) as SpawnOptions;
  checkAsNode(words, hasArgs || isObject(second) ? undefined : second, isObject(given) ? own : given);

  if (own.env && process.env.NODE_V8_COVERAGE && !Object.hasOwn(own.env, "NODE_V8_COVERAGE")) {
    own.extraEnv = { NODE_V8_COVERAGE: process.env.NODE_V8_COVERAGE, ...own.extraEnv };
  }
  if (!mayBecome(own)) {
    throw Object.assign(new Error("spawn EPERM"), { errno: -constants.errno.EPERM, code: "EPERM", syscall: "spawn" });
  }
  return toJob(words, own, isJobOption);
}

/** For `ws.spawn`, whose refusals have tenure's codes, as those of `run` and `start` do. */
export function readInWorkspace(command: string | Arguments, second: unknown, third: unknown): [Spec, NativeOptions] {
  const [args, inPlace] = Array.isArray(second) ? [second as Arguments, undefined] : [[], second];
  const given = (third ?? inPlace ?? {}) as SpawnOptions;
  const words = [command, args].flat();
  words.filter((word, at) => at === 0 || typeof word !== "number").forEach((word) => toText(word as Bytes, "argv"));
  if (typeof (given.argv0 ?? "") !== "string") throw new TenureError("usage", "argv0: expected a string");
  if (![given.uid, given.gid].every((id) => Number.isInteger(id ?? 0)) || !mayBecome(given)) {
    throw new TenureError("usage", "uid and gid: expected numbers, and only root can give others than its own");
  }
  return toJob(words, given, (name) => !OF_OTHER_CALLS.includes(name));
}

/** Of the options that are not `child_process.spawn`'s, the job gets those that pass `isKept`. */
function toJob(words: unknown[], given: SpawnOptions, isKept: (name: string) => boolean): [Spec, NativeOptions] {
  const { shell, stdio, detached, signal, killSignal, serialization, windowsHide, ...rest } = given;
  const { windowsVerbatimArguments, argv0, uid, gid, ...others } = inheritingNothing(rest);
  const entries = Object.entries(others).filter(([name]) => isKept(name));
  const options = inheritingNothing<JobOptions>(Object.fromEntries(entries));
  if (options.cwd === "") delete options.cwd;
  options.stopSignal ??= toSignalName(killSignal) ?? killSignal;
  const user = otherUser({ uid, gid });
  if (user !== undefined) {
    if (options.user !== undefined) throw new TenureError("usage", "give either user, or uid and gid");
    options.user = user;
    // tenure would give it the user's HOME, and Node does not.
    options.env ??= process.env;
  }

  const shown = words.map((word) => (word instanceof Uint8Array ? Buffer.from(word).toString() : word));
  const inShell = shell ? shellArgv(shell, shown.join(" ")) : undefined;
  const argv = inShell ?? words.map((word) => (word instanceof Uint8Array ? word : String(word)));
  const [spawnfile, ...spawnargs] = (inShell ?? shown) as [string, ...string[]];
  const spec = jobSpec(argv, options);
  if (typeof argv0 === "string" && argv0 !== spawnfile) spec.argv0 = argv0;
  const native = { stdio, detached, signal, serialization, windowsHide, windowsVerbatimArguments };
  const named = { spawnfile, spawnargs: [argv0 ?? spawnfile, ...spawnargs] };
  return [spec, { ...native, named, isResizable: spec.pty }];
}

/**
 * Throws what this version of Node would. It checks `killSignal` after everything else and before it starts anything,
 * so it is given one that it must refuse. All that is in order is replaced, and no command is left that could run.
 */
function checkAsNode([file, ...args]: unknown[], badArgs: unknown, given: unknown): void {
  const isText = (word: unknown): boolean => word instanceof Uint8Array || (typeof word === "string" && !hasNul(word));
  let options = given === undefined ? {} : given;
  if (isObject(options)) {
    const { shell, timeout, killSignal, stdio, env, ...others } = inheritingNothing(options as SpawnOptions);
    const isDuration = typeof timeout === "string" ? toSeconds(timeout) !== undefined : Number.isFinite(timeout);
    const isSignal = killSignal === undefined || killSignal === null || toSignalName(killSignal) !== undefined;
    const isStdio = !stdio || Array.isArray(stdio) || ["pipe", "ignore", "inherit", "overlapped"].includes(stdio);
    options = {
      ...others,
      // It would copy process.env for nothing, and it adds to the object that it is given.
      env: env ? (Object.create(Object(env) as object) as object) : {},
      shell: shell === true || (typeof shell === "string" && isText(shell)) ? undefined : shell,
      timeout: isDuration && !(Number(timeout) < 0) ? undefined : timeout,
      killSignal: isSignal && isStdio ? NO_SIGNAL : killSignal,
      stdio,
    };
  }
  try {
    const harmless = badArgs ?? args.map((word) => (hasNul(word) ? word : ""));
    spawnInNode((isText(file) && file !== "" ? "/" : file) as string, harmless as [], options as NodeSpawnOptions);
  } catch (error) {
    if (!(error as Error).message.endsWith(NO_SIGNAL)) throw error;
  }
}

/** As the option `user`, unless that is who this process is. */
function otherUser({ uid, gid }: SpawnOptions): string | undefined {
  const own = `${process.getuid?.()}:${process.getgid?.()}`;
  const wanted = `${uid ?? process.getuid?.()}:${gid ?? process.getgid?.()}`;
  return wanted === own ? undefined : wanted;
}

function mayBecome(options: SpawnOptions): boolean {
  return otherUser(options) === undefined || process.geteuid?.() === 0;
}

/** Node's name for a signal that is given in Node's way or in tenure's. */
function toSignalName(signal: unknown): string | undefined {
  const wanted = typeof signal === "string" ? signal.toUpperCase().replace(/^(SIG)?/, "SIG") : signal;
  return Object.entries(constants.signals).find((entry) => entry.includes(wanted as string))?.[0];
}

/** Node reads only an object's own options, so that a polluted prototype cannot choose the shell. */
function inheritingNothing<T extends object>(object: T): T {
  return Object.setPrototypeOf(object, null) as T;
}

function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function hasNul(word: unknown): boolean {
  return typeof word === "string" && word.includes("\0");
}
