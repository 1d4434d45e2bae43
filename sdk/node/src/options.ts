// The options of a job, and the spec that they make.

import { fileURLToPath } from "node:url";

import { TenureError } from "./errors";
import type { Spec } from "./schema";
import { refuseOthers, shellArgv, toSeconds, toSignal, toSize, toSpan, toText, toVariables } from "./values";
import type { Bytes, Duration, SignalName, TerminalSize } from "./values";

/** `"port"`, `"port:3000"`, `"unix:PATH"`, `"http[s]://127.0.0.1:3000/health"`, `"log:REGEX"` or `"cmd:STRING"`. */
export type Check = "port" | (string & {});

/** What every job can be given. */
export interface JobOptions {
  /** Unique among the workspace's live jobs. */
  name?: string;
  /** Labels to find the job by. */
  label?: Readonly<Record<string, string>>;
  /** Where the command starts. The workspace has no say in that. */
  cwd?: Bytes | URL;
  /** The whole environment, as for `child_process`. */
  env?: NodeJS.ProcessEnv;
  /** Variables on top of `env`, or of the inherited ones. */
  extraEnv?: NodeJS.ProcessEnv;
  /** Gives the command a session of its own, away from the terminal. */
  newSession?: boolean;
  /** Runs even if no record can be written. The workspace then neither lists nor stops the job. Not for `start`. */
  bestEffort?: boolean;
  /** Ends the job after this long. 0 is no timeout, as for `child_process`. */
  timeout?: Duration;
  /** In place of `timeout`, for what is left of a budget: 0 has run out. */
  timeLimit?: Duration;
  /** Ends the job after this long without output. */
  idleTimeout?: Duration;
  /** Ends the job when this path is deleted or renamed. */
  whileExists?: Bytes | URL;
  /** What happens to the other processes when the command exits. Default: `"end"`. */
  leftovers?: "end" | "keep" | "wait";
  /** Time for leftovers to finish by themselves. Default: 250 ms. */
  linger?: Duration;
  /** Time from the first signal to KILL. Default: 5 s. */
  grace?: Duration;
  /** The command's head start on the other processes. Default: half the grace. */
  leaderGrace?: Duration;
  /** Time from KILL to reporting survivors. Default: 2 s. */
  killWait?: Duration;
  /** The command's first signal. Default: TERM, or HUP with a terminal. */
  stopSignal?: SignalName;
  /** Processes that may outlive the job. `"named"` is for nested jobs that have a name. */
  spare?: readonly ("sessions" | "named" | `name:${string}`)[];
  /** Runs once the job has ended: a shell string, or a program and its arguments. */
  onEnd?: string | readonly Bytes[];
  /** Default: 10 s. */
  onEndTimeout?: Duration;
  /** With `"cgroup"`, the job is held in a cgroup as well. */
  contain?: "subreaper" | "cgroup";
  /** Makes the job's cgroup in this one. For limits it must hold no process. */
  cgroupParent?: Bytes | URL;
  /** Ends the job if it needs more memory: bytes, or a string such as `"2G"`. */
  maxMemory?: number | string;
  /** Ends the job if it needs more processes and threads. */
  maxPids?: number;
  /** Slows the job down to this many CPUs, such as 0.5. */
  maxCpus?: number;
  /** How the limits are kept. The default, `"cgroup"`, needs a `cgroupParent`. */
  enforce?: "cgroup" | "poll";
  /** Lets the job's processes signal only each other. */
  fenceSignals?: boolean;
  /** Runs it as `NAME`, `UID` or either with `:GROUP`. Only root can. */
  user?: string | number;
  /** Sends stderr to stdout, so that the two stay in order. */
  mergeOutput?: boolean;
  /** Bound on the job's log: bytes, or a string such as `"64M"`. Default: 4M. */
  logSize?: number | string;
  /** Gives the command a terminal. */
  pty?: boolean;
  /** The terminal's size. Default: 80 by 24. */
  size?: TerminalSize;
}

/** A program and its arguments, or with `shell` one string. */
export type Command = string | readonly Bytes[];

export interface ShellOption {
  /** The command is one string, for `/bin/sh` or for this shell. Only a shell expands `$PORT`. */
  shell?: boolean | string;
}

/** What a background job can be given as well. */
export interface ServiceOptions extends JobOptions {
  /** With `"none"` the job outlives this process, and ends with its workspace. */
  owner?: "none";
  /** `start` resolves once this passes. If it does not, the job is stopped and the error is `not_ready`. */
  ready?: Check;
  /** Default: 60 s. */
  readyTimeout?: Duration;
  /** Too many failures of this in a row stop the job. */
  health?: Check;
  /** Default: 10 s. */
  healthInterval?: Duration;
  /** Default: 3. */
  healthRetries?: number;
  /** The statuses that pass an HTTP check. Default: 2xx and 3xx. */
  httpStatus?: readonly number[];
  restart?: "no" | "on-failure" | `on-failure:${number}` | "always";
  /** The first pause before a restart. Default: 1 s. */
  restartDelay?: Duration;
  /** What to do when the name is taken. Default: `"fail"`. */
  ifRunning?: "fail" | "reuse" | "replace";
  /** A port, for `$PORT` and the check `"port"`. */
  port?: "auto" | number;
  /** Keeps the command's input open, for `job.write`. */
  stdin?: "pipe";
}

/** Each turns an option into the value of the spec's field with the same name in snake_case. */
type Converters<Options> = { [Name in keyof Options]-?: (value: NonNullable<Options[Name]>, name: string) => unknown };

/** The options that have no field of their own. */
const APART = ["env", "extraEnv", "timeLimit"] as const;
type Apart = (typeof APART)[number];

const same = (value: unknown): unknown => value;

function toPath(value: Bytes | URL, name: string): unknown {
  return toText(value instanceof URL ? fileURLToPath(value) : value, name);
}

function toTexts(values: readonly Bytes[], name: string): ReturnType<typeof toText>[] {
  if (!Array.isArray(values))
    throw new TenureError("usage", `${name}: expected an array of a program and its arguments`);
  return values.map((value: Bytes) => toText(value, name));
}

const JOB = {
  name: same,
  label: same,
  cwd: toPath,
  newSession: same,
  bestEffort: same,
  timeout: toSpan,
  idleTimeout: toSpan,
  whileExists: toPath,
  leftovers: same,
  linger: toSpan,
  grace: toSpan,
  leaderGrace: toSpan,
  killWait: toSpan,
  stopSignal: toSignal,
  spare: same,
  onEnd: (value, name) => (typeof value === "string" ? value : toTexts(value, name)),
  onEndTimeout: toSpan,
  contain: same,
  cgroupParent: toPath,
  maxMemory: same,
  maxPids: same,
  maxCpus: same,
  enforce: same,
  fenceSignals: same,
  mergeOutput: same,
  user: same,
  logSize: same,
  pty: same,
  size: toSize,
} satisfies Converters<Omit<JobOptions, Apart>>;

const SERVICE = {
  ...JOB,
  owner: (value) => {
    if (value === "none") return value;
    throw new TenureError("usage", 'owner: expected "none", or no value for this process');
  },
  ready: same,
  readyTimeout: toSpan,
  health: same,
  healthInterval: toSpan,
  healthRetries: same,
  httpStatus: (statuses) => statuses.join(","),
  restart: same,
  restartDelay: toSpan,
  ifRunning: same,
  port: same,
  stdin: same,
} satisfies Converters<Omit<ServiceOptions, Apart>>;

export function isJobOption(name: string): boolean {
  return Object.hasOwn(JOB, name) || APART.includes(name as Apart);
}

export function toArgv(command: Command, shell: ShellOption["shell"]): readonly Bytes[] {
  if (typeof command === "string") {
    if (shell) return shellArgv(shell, command);
    throw new TenureError("usage", "argv: expected an array of arguments; for a shell string, add shell: true");
  }
  if (shell) throw new TenureError("usage", "with shell the command is one string");
  return command;
}

function toSpec(converters: object, argv: readonly Bytes[], given: JobOptions): Spec {
  const { env, extraEnv, timeLimit, ...options } = given;
  const spec: Record<string, unknown> = { argv: toTexts(argv, "argv") };
  if (argv.length === 0) throw new TenureError("usage", "argv: expected a program, and the array is empty");
  Object.assign(spec, toEnvironment(env, extraEnv));
  for (const [name, value] of Object.entries(options) as [string, unknown][]) {
    if (value === undefined || value === null) continue;
    if (!Object.hasOwn(converters, name)) refuseOthers({ [name]: value });
    const convert = converters[name as never] as (value: unknown, name: string) => unknown;
    spec[name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)] = convert(value, name);
  }
  const limit = toSpan(timeLimit ?? undefined, "timeLimit");
  if (limit !== undefined) {
    if (Object.hasOwn(spec, "timeout")) throw new TenureError("usage", "give either timeout or timeLimit");
    spec.timeout = toSeconds(limit) === 0 ? 0.001 : limit;
  }
  return spec;
}

export function toEnvironment(
  env: NodeJS.ProcessEnv | undefined,
  extraEnv: NodeJS.ProcessEnv | undefined,
): { env_clear?: true; env?: Record<string, string> } {
  if (!(env ?? extraEnv)) return {};
  // A copy of process.env would carry this program's workspace into a job of another.
  const whole = { ...toVariables(env), TENURE_WORKSPACE: undefined, ...extraEnv };
  const variables = Object.entries(whole).filter(([, value]) => value !== undefined);
  const texts = Object.fromEntries(variables.map(([name, value]) => [name, String(value)]));
  return env ? { env_clear: true, env: texts } : { env: texts };
}

/** The milliseconds that a job's stop may take if tenure itself is well. */
export function longestStop({ grace, kill_wait, on_end, on_end_timeout }: Spec): number {
  const spans = [grace ?? 5, kill_wait ?? 2, on_end ? (on_end_timeout ?? 10) : 0];
  return 1000 * spans.reduce<number>((sum, span) => sum + (toSeconds(span) || 0), 0);
}

export function jobSpec(argv: readonly Bytes[], options: JobOptions): Spec {
  // tenure would say this only on the command's stderr.
  if (options.pty && options.leftovers === "keep") {
    throw new TenureError("usage", "a terminal ends with its command, so nothing can be kept; use start");
  }
  return toSpec(JOB, argv, options);
}

export function serviceSpec(argv: readonly Bytes[], options: ServiceOptions): Spec {
  return toSpec(SERVICE, argv, options);
}
