// A shell that keeps its state between commands. That state is in the workspace's server, so this only passes calls on.

import type { Call } from "./connection";
import { hasCode, TenureError } from "./errors";
import { Job } from "./job";
import type { Machine } from "./machine";
import { checkAborted, Deferred, ignore, onAbort } from "./promises";
import type { Methods, ShellStatus } from "./schema";
import { refuseOthers, toBuffer, toSpan, toText } from "./values";
import type { Bytes, Duration } from "./values";

export interface OpenShellOptions {
  /** Where the shell begins. Default: this process's directory, or the server's if the workspace is connected. */
  cwd?: string;
  /** The whole environment, as for `child_process`. */
  env?: NodeJS.ProcessEnv;
}

export interface ShellWaitOptions {
  /** Give the status `running` after this long. The command goes on under its timeout. */
  yieldAfter?: Duration;
  /** Gets all of the output as its lines come. The command waits for a promise that this returns. */
  onOutput?: (text: string) => unknown;
  /** Ends all that a `run` started. It only gives up a `wait`. */
  signal?: AbortSignal;
}

export interface ShellRunOptions extends ShellWaitOptions {
  /** Change to this directory first. A relative one starts from the shell's. */
  cwd?: string;
  /** End all that the command started after this long. 0 is never. Default: two minutes. */
  timeout?: Duration;
  /** Past this many bytes, keep the head and the tail. Default: 30 KiB. */
  maxOutput?: number | string;
  /** With a pipe or a terminal, the status is `needs_input` when the command waits to read it. Default: `"none"`. */
  input?: "none" | "pipe" | "terminal";
}

/** What a command has done since its last result. */
export interface ShellResult {
  /** To wait for again, to `write` to, or to `stop`. */
  job: Job;
  status: ShellStatus;
  /** Present only if it exited. For a signal it is 128 and the number. */
  code: number | null;
  /** stdout and stderr in their order, as plain text. */
  output: string;
  /** How much was left out of the middle of `output`. */
  omittedBytes: number;
  /** Where the next command starts. */
  cwd: string;
  /** What this command left in the background, once it is over. */
  leftRunning: { pid: number; name: string; ports: number[] }[];
  warnings: string[];
}

interface Opened {
  call: Call;
  shell: number;
  /** Lets the server go. */
  release: () => void;
}

type Answered = NonNullable<Methods["shell/wait"]["result"]["result"]>;

/** Its directory, variables, functions and options last, and each of its commands is a job. */
export class Shell implements AsyncDisposable {
  readonly #machine: Machine;
  readonly #params: Methods["shell/open"]["params"];
  readonly #isStrict: boolean;
  readonly #onClose: () => void;
  /** Results that came just as their wait was given up. They are for the next. */
  readonly #unheard = new Map<string, Answered>();
  #opened: Promise<Opened> | undefined;
  #closed: Promise<void> | undefined;

  /** @internal */
  constructor(machine: Machine, params: Methods["shell/open"]["params"], isStrict: boolean, onClose: () => void) {
    this.#machine = machine;
    this.#params = params;
    this.#isStrict = isStrict;
    this.#onClose = onClose;
  }

  /** Runs a command until it ends, needs input or yields. A failure or a timeout of the command is in the result. */
  async run(command: Bytes, options: ShellRunOptions = {}): Promise<ShellResult> {
    const { cwd, timeout, maxOutput, input, yieldAfter, onOutput, signal, ...others } = options;
    refuseOthers(others);
    const params = { command: toText(command, "command"), cwd, timeout: toSpan(timeout, "timeout"), input };
    const yield_after = toSpan(yieldAfter, "yieldAfter");
    checkAborted(signal);
    const start = async (): Promise<[Opened, string]> => {
      const { call, shell, release } = await this.#open();
      const { job } = await call("shell/start", { shell, ...params, max_output: maxOutput, stream: !!onOutput });
      return [{ call, shell, release }, job];
    };
    const [opened, job] = await this.#unlessLost(start());
    try {
      return await this.#unlessLost(this.#follow(opened, job, yield_after, onOutput, signal));
    } catch (error) {
      const { call, shell } = opened;
      this.#unheard.delete(job);
      // The wait's answer comes once the shell has the command's changes.
      await Promise.allSettled([call("job/stop", { job }), call("shell/wait", { shell, job })]);
      throw error;
    }
  }

  /** What a command has done since its last result. */
  async wait(job: Job | string, options: ShellWaitOptions = {}): Promise<ShellResult> {
    const { yieldAfter, onOutput, signal, ...others } = options;
    refuseOthers(others);
    const [id, yield_after] = [typeof job === "string" ? job : job.id, toSpan(yieldAfter, "yieldAfter")];
    return this.#unlessLost(this.#follow(await this.#open(), id, yield_after, onOutput, signal));
  }

  /** Ends what it left running, and forgets its state. The error is `not_stopped` if something may be left. */
  close(): Promise<void> {
    return (this.#closed ??= this.#close());
  }

  /** The same as `close`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #close(): Promise<void> {
    this.#onClose();
    const opened = await this.#opened?.catch(ignore);
    try {
      const stopped = await opened?.call("shell/close", { shell: opened.shell });
      if (stopped?.success === false) {
        const why = `the shell may have left something: outcome ${stopped.outcome}`;
        throw new TenureError("not_stopped", why, { cause: stopped });
      }
    } catch (error) {
      // A server that was lost has taken its jobs with it.
      if (!hasCode(error, "disconnected")) throw error;
    } finally {
      opened?.release();
    }
  }

  #open(): Promise<Opened> {
    if (this.#closed) throw new TenureError("usage", "the shell was closed");
    if (this.#opened) return this.#opened;
    // The session keeps the local server, which has the state, from being dismissed.
    const [opened, released] = [new Deferred<Opened>(), new Deferred<void>()];
    const session = this.#machine.session(async (call) => {
      opened.resolve({ call, shell: (await call("shell/open", this.#params)).shell, release: released.resolve });
      await released.promise;
    });
    session.catch((error: unknown) => {
      this.#opened = undefined;
      opened.reject(error);
    });
    return (this.#opened = opened.promise);
  }

  /** If the server was killed, this call fails, and the next gets a new shell. */
  async #unlessLost<T>(work: Promise<T>): Promise<T> {
    const opened = this.#opened;
    try {
      return await work;
    } catch (error) {
      if (hasCode(error, "disconnected") && this.#opened === opened) {
        this.#opened = undefined;
        opened?.then(({ release }) => release(), ignore);
      }
      throw error;
    }
  }

  async #follow(
    { call, shell }: Opened,
    job: string,
    yield_after: number | string | undefined,
    onOutput: ShellWaitOptions["onOutput"],
    signal: AbortSignal | undefined,
  ): Promise<ShellResult> {
    const withdraw = (): void => void call("shell/withdraw", { shell, job }).catch(ignore);
    let result = this.#unheard.get(job) ?? null;
    this.#unheard.delete(job);
    try {
      while (!result) {
        checkAborted(signal);
        const request = call("shell/wait", { shell, job, yield_after, stream: !!onOutput });
        onAbort(signal, request, withdraw);
        const answer = await request;
        result = answer.result ?? null;
        if (answer.streamed) await onOutput?.(answer.streamed);
      }
      checkAborted(signal);
    } catch (error) {
      if (result) this.#unheard.set(job, result);
      withdraw();
      throw error;
    }
    return {
      job: new Job({ call: this.#machine.call, strict: this.#isStrict }, job, null, null),
      status: result.status,
      code: result.code ?? null,
      output: result.output,
      omittedBytes: result.omitted_bytes,
      cwd: toBuffer(result.cwd).toString(),
      leftRunning: result.left_running.map((one) => ({ ...one, name: toBuffer(one.name).toString() })),
      warnings: result.warnings ?? [],
    };
  }
}
