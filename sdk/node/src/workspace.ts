import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { randomUUID } from "node:crypto";
import { sep } from "node:path";

import { binaryPath } from "./binary";
import { Capture } from "./capture";
import type { RunOptions, RunResult, TextOption } from "./capture";
import type { JobProcess, SpawnOptions } from "./child";
import type { Call } from "./connection";
import { hasCode, startError, TenureError } from "./errors";
import { Job, only } from "./job";
import type { Origin, StopOptions } from "./job";
import { Local } from "./local";
import type { Machine } from "./machine";
import { jobSpec, longestStop, serviceSpec, toArgv } from "./options";
import type { Command, ServiceOptions, ShellOption } from "./options";
import { checkParams, findParams, replaceParams } from "./processes";
import type { FindOptions, ProbeOptions, ReplaceOptions } from "./processes";
import { after, checkAborted, Deferred, ignore, onAbort, Pending } from "./promises";
import { Remote } from "./remote";
import { insist } from "./reports";
import type { Found, JobInfo, Methods, Probed, ProcessStopped, Replaced, Spec, StackEnv, StackUp } from "./schema";
import { Served } from "./served";
import { Shell } from "./shell";
import type { OpenShellOptions } from "./shell";
import { readInWorkspace } from "./spawn";
import type { Arguments, Piped } from "./spawn";
import { callerParams, toNames } from "./stack";
import type { DownOptions, StackEnvOptions, UpOptions } from "./stack";
import { refuseOthers, toBuffer, toSpan, toTimeout, toVariables } from "./values";
import type { Duration } from "./values";

/** What a close is given on top of the time that its jobs may take. */
const CLOSE_MILLISECONDS = 20_000;

/** A job is not pruned until its handles have been collected, or its workspace is closed. */
const pins = new FinalizationRegistry<() => void>((unpin) => unpin());

export interface StartOptions extends ServiceOptions, ShellOption {
  /** Ends the job, during its start or later, unless it was reused. */
  signal?: AbortSignal;
  /** For a connected workspace: a second start with the same key gives the first one's job. */
  key?: string;
}

export interface WorkspaceOptions {
  /** The default for all its jobs, so that `pause` covers them. */
  newSession?: boolean;
  /** A stop or a `run` after which something may be left throws `not_stopped`, and does not only report it. */
  strict?: boolean;
}

export interface CloseOptions {
  /** After this long the error is `not_stopped`. Default: as long as its slowest job may take to stop, and 20 s. */
  timeout?: Duration;
}

export interface ConnectOptions extends WorkspaceOptions {
  /** A name, or a directory on the other machine. Default: a new name. */
  workspace?: string;
  /** Gives up connecting. */
  signal?: AbortSignal;
}

export interface RemoveOptions extends Pick<StopOptions, "grace"> {
  /** As git's `--force`: `true` to lose changes, `2` to ignore a lock too. */
  force?: boolean | 1 | 2;
  /** What to do about strays in the worktree. Default: `"refuse"`, with the error `occupied`. */
  occupants?: "refuse" | "leave" | "end";
}

export type StopResult = Omit<Methods["workspace/stop"]["result"], "barrier">;
export type Strays = Methods["workspace/sweep"]["result"];
export type Removal = Methods["worktree/remove"]["result"];

/** A set of jobs that can be ended together. Making one starts nothing, and an idle one costs nothing. */
export class Workspace implements AsyncDisposable {
  /** What the command line calls it with `-w`: a name, or a directory. */
  readonly name: string;

  #machine: Machine = new (process.platform === "win32" ? Served : Local)(binaryPath());
  readonly #starting = new Pending();
  readonly #shells = new Set<Shell>();
  readonly #isUnique: boolean;
  readonly #isStrict: boolean;
  readonly #newSession: boolean;
  #longestStop = longestStop({});
  readonly #overdue = new Deferred<never>();
  #closed: Promise<void> | undefined;

  /** A value with a `/`, or `.` or `..`, is a directory. Any other is a name. The default is a new name. */
  constructor(name?: string, { newSession = false, strict = false, ...others }: WorkspaceOptions = {}) {
    refuseOthers(others);
    this.#newSession = newSession;
    this.#isStrict = strict;
    this.#isUnique = name === undefined;
    if (name === undefined) name = `node-${randomUUID().slice(-12)}`;
    if (typeof name !== "string" || name === "") throw new TenureError("usage", "a workspace is a name or a directory");
    this.name = isDirectory(name) ? this.#machine.path(name) : name;
  }

  /** A workspace on the machine where `command` runs `tenure serve --stdio`. The connection owns its jobs. */
  static async connect(command: readonly string[], options: ConnectOptions = {}): Promise<Workspace> {
    const { workspace: name, signal, ...others } = options;
    if (typeof command === "string" || !command[0]) {
      throw new TenureError("usage", "connect: expected an array of a program and its arguments");
    }
    const workspace = new Workspace(name, others);
    workspace.#machine = await Remote.connect(command, signal);
    return Object.assign(workspace, { name: name ?? workspace.name });
  }

  /** As `child_process.spawn`, but all that the command starts ends with it, with this process, or on `stop`. */
  spawn(command: string | Arguments, options?: Piped): JobProcess<ChildProcessWithoutNullStreams>;
  spawn(command: string | Arguments, options: SpawnOptions): JobProcess;
  spawn(command: string, args?: Arguments, options?: Piped): JobProcess<ChildProcessWithoutNullStreams>;
  spawn(command: string, args: Arguments, options: SpawnOptions): JobProcess;
  spawn(command: string | Arguments, second?: unknown, third?: unknown): JobProcess {
    const [spec, native] = readInWorkspace(command, second, third);
    return this.#machine.spawn(this.#admit(spec), { ...native, strict: this.#isStrict });
  }

  /** Runs a command to its end and collects its output. A failure or a timeout of the command is in the result. */
  run(
    command: Command,
    options?: RunOptions<string> & TextOption<true> & { encoding?: BufferEncoding },
  ): Promise<RunResult>;
  run(
    command: Command,
    options: RunOptions<Buffer> & TextOption<false> & ({ encoding: "buffer" } | { text: false }),
  ): Promise<RunResult<Buffer>>;
  run(command: Command, options?: RunOptions & TextOption): Promise<RunResult<string | Buffer>>;
  async run(command: Command, options: RunOptions<never> & TextOption = {}): Promise<RunResult<string | Buffer>> {
    const { input, maxBuffer, maxOutput, maxTail, text, encoding, onOutput, signal, shell, ...rest } = options;
    const argv = toArgv(command, this.#shell(shell));
    const spec = this.#admit(jobSpec(argv, rest));
    const capture = new Capture({
      maxBuffer,
      maxOutput,
      maxTail,
      text,
      encoding,
      onOutput: onOutput as RunOptions["onOutput"],
    });
    checkAborted(signal);
    const ran = this.#machine.run(spec, input === undefined ? undefined : Buffer.from(input), capture);
    const result = ran.then(
      (report) =>
        capture.result(insist(report, this.#isStrict)).catch(async (error: unknown) => {
          // The report came with the command's exit, and left the rest running.
          if (report.outcome === "kept") await this.#machine.call("job/stop", { job: report.job }).catch(ignore);
          throw error;
        }),
      (error: Error) => {
        checkAborted(signal);
        throw startError(error, argv);
      },
    );
    onAbort(signal, result, capture.givenUp.reject);
    return result;
  }

  /** Starts a job in the background, with its output in a log. It does not keep the event loop alive. */
  async start(command: Command, { signal, key, shell, ...options }: StartOptions = {}): Promise<Job> {
    const argv = toArgv(command, this.#shell(shell));
    const spec = this.#admit(serviceSpec(argv, options));
    checkAborted(signal);
    try {
      const launch = await this.#starting.add(this.#machine.start(spec, key, signal));
      const job = this.#pinned(new Job(this.#origin, launch.job, options.name ?? null, launch.port, launch.reused));
      if (!launch.reused) onAbort(signal, launch.over, () => void job.stop().catch(ignore));
      return job;
    } catch (error) {
      throw startError(error as Error, argv);
    }
  }

  /** A bash whose state lasts from one command to the next. Making one starts nothing. */
  shell({ cwd, env, ...others }: OpenShellOptions = {}): Shell {
    refuseOthers(others);
    if (this.#closed) throw new TenureError("usage", `the workspace ${this.name} was closed`);
    if (this.#isLocal) [cwd, env] = [this.#machine.path(cwd ?? "."), env ?? process.env];
    const given = Object.entries(toVariables(env)).filter(([, value]) => value !== undefined);
    const params = { workspace: this.name, cwd, env: env && given.map(([name, value]) => `${name}=${value}`) };
    const shell = new Shell(this.#machine, params, this.#isStrict, () => this.#shells.delete(shell));
    this.#shells.add(shell);
    return shell;
  }

  /** The job with this name or id, whoever started it: the live one, or else the last that ended. */
  async job(name: string): Promise<Job> {
    await this.#machine.admitted();
    const { jobs } = await this.#machine.call("job/list", { workspace: this.name, job: name });
    return this.#pinned(this.#handle(only(jobs, name)));
  }

  /** The workspace's live jobs, and with `all` the finished ones too. */
  async jobs({ all, ...others }: { all?: boolean } = {}): Promise<Job[]> {
    refuseOthers(others);
    await this.#machine.admitted();
    const { jobs } = await this.#machine.call("job/list", { workspace: this.name, all });
    return jobs.map((info) => this.#handle(info));
  }

  /** Ends every job of the workspace, whoever started it. `success` says whether that was achieved. */
  async stop(options?: StopOptions): Promise<StopResult> {
    const result = await this.#stop(options, undefined);
    if (options?.strict ?? this.#isStrict) this.#insist(result);
    return result;
  }

  /**
   * Ends every job, and runs `body` while the workspace is empty and starts in it fail with `stopping`.
   * If the stop did not succeed, `body` is not run and the error is `not_stopped`.
   */
  async stopped<T>(body: (result: StopResult) => T | Promise<T>, options?: Pick<StopOptions, "grace">): Promise<T> {
    let value!: T;
    this.#insist(await this.#stop(options, async (result) => void (value = await body(result))));
    return value;
  }

  /** Freezes every job, and gives their ids. With `endAfter` they end unless they are resumed in that time. */
  async pause({ endAfter, ...others }: { endAfter?: Duration } = {}): Promise<string[]> {
    refuseOthers(others);
    const params = { workspace: this.name, end_after: toSpan(endAfter, "endAfter") };
    await this.#machine.admitted();
    return (await this.#machine.call("workspace/pause", params)).jobs;
  }

  async resume(): Promise<string[]> {
    return (await this.#machine.call("workspace/resume", { workspace: this.name })).jobs;
  }

  /** Lists the processes in a directory that its jobs do not hold. The default is the workspace's own directory. */
  async strays(directory?: string, { deleted, ...others }: { deleted?: boolean } = {}): Promise<Strays> {
    refuseOthers(others);
    return this.#machine.call("workspace/sweep", { directory: this.#directory(directory), deleted });
  }

  /** Ends the jobs in a git worktree, and removes it. The default is the workspace's own directory. */
  removeWorktree(options?: RemoveOptions): Promise<Removal>;
  removeWorktree(path: string, options?: RemoveOptions): Promise<Removal>;
  async removeWorktree(first?: string | RemoveOptions, second?: RemoveOptions): Promise<Removal> {
    const [path, options] = typeof first === "string" ? [first, second] : [undefined, first ?? second];
    const { force = false, occupants, grace, ...others } = options ?? {};
    refuseOthers(others);
    if (![false, true, 1, 2].includes(force)) throw new TenureError("usage", "force: expected true, false, 1 or 2");
    const params = { path: this.#directory(path), force: Number(force), occupants, grace: toSpan(grace, "grace") };
    await this.#machine.admitted();
    return this.#machine.call("worktree/remove", params);
  }

  /** Starts what is missing of the directory's stack, restarts what has changed, and resolves when all is ready. */
  async up({ names, file, env, extraEnv, owner, signal, ...others }: UpOptions = {}): Promise<StackUp> {
    refuseOthers(others);
    if (this.#closed) throw new TenureError("usage", `the workspace ${this.name} was closed`);
    if (![undefined, "none"].includes(owner)) throw new TenureError("usage", 'owner: a stack takes only "none"');
    const params = { ...this.#stack(file), ...callerParams({ env, extraEnv }, this.#isLocal) };
    return this.#machine.up({ ...params, names: toNames(names), detach: owner === "none" }, signal);
  }

  /** Stops the stack's jobs, dependents first, whoever started them. `success` says whether that was achieved. */
  async down({ names, file, grace, strict = this.#isStrict, ...others }: DownOptions = {}): Promise<StopResult> {
    refuseOthers(others);
    const params = { ...this.#stack(file), names: toNames(names), grace: toSpan(grace, "grace") };
    const result = await this.#machine.call("stack/down", params);
    if (strict) this.#insist(result);
    return result;
  }

  /** The stack's variables and ports. It starts nothing. */
  async env({ file, env, extraEnv, ...others }: StackEnvOptions = {}): Promise<StackEnv> {
    refuseOthers(others);
    return this.#machine.call("stack/env", { ...this.#stack(file), ...callerParams({ env, extraEnv }, this.#isLocal) });
  }

  /** Looks for one process on the workspace's machine, in a job or not. `absent` or `unknown` is a result. */
  async find(options: FindOptions): Promise<Found> {
    return this.#machine.call("process/find", findParams(options, this.#place));
  }

  /** Runs a check once, on a process that `find` gave. */
  async probe({ process, check, ...options }: ProbeOptions): Promise<Probed> {
    return this.#machine.call("process/probe", { ...checkParams(options), process, check });
  }

  /** Ends a process that `find` gave, and not its children. */
  async stopProcess(token: string, options: StopOptions = {}): Promise<ProcessStopped> {
    const { grace, strict = this.#isStrict, ...others } = options;
    refuseOthers(others);
    const result = await this.#machine.call("process/stop", { process: token, grace: toSpan(grace, "grace") });
    if (strict && result.outcome !== "empty") throw new TenureError("not_stopped", result.detail, { cause: result });
    return result;
  }

  /** Ends a process that something else respawns, and waits until its successor is ready. `failed` is a result. */
  async replace(options: ReplaceOptions): Promise<Replaced> {
    return this.#machine.call("process/replace", replaceParams(options, this.#place));
  }

  /**
   * Ends the jobs that this object owns, and closes its connection. If it made up the workspace's name, it ends every
   * job in there. The error is `not_stopped` if one of those may be left.
   */
  async close(options?: CloseOptions): Promise<void> {
    // Others are not refused: as a listener or in a `then`, it is given things that are not meant for it.
    const timeout = options?.timeout;
    // Shells are closed first, and their commands have the default grace.
    const usual = this.#longestStop + (this.#shells.size > 0 ? longestStop({}) : 0) + CLOSE_MILLISECONDS;
    const seconds = toTimeout(timeout ?? usual);
    const why = `${this.name} did not close in ${seconds} s, so a job that was started in it may be left`;
    const giveUp = (): void => {
      this.#overdue.reject(new TenureError("not_stopped", why));
      this.#machine.abandon();
    };
    // A close that is under way keeps its deadline, unless this call brings an earlier one.
    const hasDeadline = timeout !== undefined || !this.#closed;
    const timer = hasDeadline ? after(seconds, giveUp) : undefined;
    await (this.#closed ??= Promise.race([this.#overdue.promise, this.#close()])).finally(() => clearTimeout(timer));
  }

  /** The same as `close`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #close(): Promise<void> {
    const shells = await Promise.allSettled([...this.#shells].map((shell) => shell.close()));
    if (this.#overdue.isSettled) return;
    let isClean: boolean;
    try {
      if (this.#isUnique) this.#insist(await this.#stop());
    } catch (error) {
      // A connection that was lost has taken its jobs with it.
      if (!(this.#machine instanceof Remote && hasCode(error, "disconnected"))) throw error;
    } finally {
      isClean = !this.#overdue.isSettled && (await this.#machine.close());
    }
    if (shells.some(({ status }) => status === "rejected")) isClean = false;
    if (!isClean) throw new TenureError("not_stopped", `a job that was started in ${this.name} may be left`);
  }

  /** Another machine is not taken for Windows because this one is. */
  #shell(shell: ShellOption["shell"]): ShellOption["shell"] {
    return shell === true && this.#machine instanceof Served ? "cmd.exe" : shell;
  }

  #admit(spec: Spec): Spec {
    if (this.#closed) throw new TenureError("usage", `the workspace ${this.name} was closed`);
    this.#longestStop = Math.max(this.#longestStop, longestStop(spec));
    return { ...(this.#newSession && { new_session: true }), ...spec, workspace: this.name };
  }

  get #origin(): Origin {
    return { call: this.#machine.call, strict: this.#isStrict };
  }

  readonly #place = (path: string): string => this.#machine.path(path);

  #handle({ job, name, port }: JobInfo): Job {
    return new Job(this.#origin, job, name ? toBuffer(name).toString() : null, port ?? null);
  }

  #pinned(job: Job): Job {
    pins.register(job, this.#machine.pin(job.id));
    return job;
  }

  get #isLocal(): boolean {
    return !(this.#machine instanceof Remote);
  }

  #stack(file: string | undefined): { directory: string; file: string | undefined } {
    if (isDirectory(this.name)) return { directory: this.name, file };
    throw new TenureError("usage", `the workspace ${this.name} is a name; a stack needs its project's directory`);
  }

  #directory(given: string | undefined): string {
    if (given !== undefined) return this.#machine.path(given);
    if (isDirectory(this.name)) return this.name;
    throw new TenureError("usage", `the workspace ${this.name} is a name, so give a directory`);
  }

  async #stop(options: StopOptions = {}, body?: (result: StopResult) => Promise<void>): Promise<StopResult> {
    const { grace, ...others } = options;
    refuseOthers({ ...others, strict: undefined });
    const target = { workspace: this.name, grace: toSpan(grace, "grace") };
    await this.#machine.admitted();
    return this.#machine.session(async (call: Call) => {
      const keep_barrier = body !== undefined || this.#starting.size > 0;
      const { barrier, ...result } = await call("workspace/stop", { ...target, keep_barrier });
      if (typeof barrier !== "number") return result;
      try {
        // A start that was under way has been stopped, or is about to meet the barrier.
        await this.#starting.settled();
        await body?.(result);
      } catch (error) {
        await call("barrier/release", { barrier }).catch(ignore);
        throw error;
      }
      // If this fails the barrier fell early, and the caller has to know.
      await call("barrier/release", { barrier });
      return result;
    });
  }

  #insist(result: StopResult): void {
    if (result.success) return;
    const why = [
      `outcome ${result.outcome}`,
      ...result.skipped.map((job) => `job ${job} was skipped`),
      ...result.warnings,
    ];
    throw new TenureError("not_stopped", `${this.name} may not be empty: ${why.join("; ")}`, { cause: result });
  }
}

function isDirectory(workspace: string): boolean {
  return workspace.includes("/") || workspace.includes(sep) || workspace === "." || workspace === "..";
}
