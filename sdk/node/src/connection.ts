// A client of `tenure serve --stdio`. It keeps the event loop alive only while someone waits for an answer.

import type { ChildProcess } from "node:child_process";
import type { Socket } from "node:net";

import { TenureError } from "./errors";
import type { ErrorCode } from "./errors";
import { MAX_LINE_BYTES, readMessages } from "./lines";
import { spawnInNode } from "./native";
import { abortable, atMost, checkAborted, Deferred, ignore } from "./promises";
import { addSuccess } from "./reports";
import type { Methods, Notifications } from "./schema";

const PROTOCOL = 1;
const STDERR_KEPT = 1000;

export type Call = <Method extends keyof Methods>(
  method: Method,
  params: Methods[Method]["params"],
  signal?: AbortSignal,
) => Promise<Methods[Method]["result"]>;

/** A request that can be cancelled, or that is told of before its answer. */
export interface Request<Result> {
  id: number;
  answer: Promise<Result>;
}

/** For the notifications of a run. */
export interface RunWatcher {
  started(): void;
  output(output: Notifications["run/output"]["params"]): void;
}

interface Message {
  id?: number | null;
  method?: string;
  params?: unknown;
  result?: unknown;
  error?: { message?: string; data?: { code?: ErrorCode; output?: string } };
}

export class Connection {
  /** Why nothing more can be asked. */
  failure: TenureError | undefined;
  onEnded: (ended: Notifications["job/ended"]["params"]) => void = ignore;

  readonly #name: string;
  readonly #child: ChildProcess;
  readonly #open = new Map<number, Deferred<unknown>>();
  readonly #endless = new Map<string, Promise<unknown>>();
  readonly #watchers = new Map<unknown, RunWatcher>();
  readonly #stalled = new Set<number>();
  readonly #gone = new Deferred<void>();
  #lastId = 0;
  #waiting = 0;
  #stderr = "";

  /** A `detached` server is out of reach of the terminal's Ctrl-C, and of its prompts. */
  constructor([program = "", ...args]: readonly string[], detached: boolean) {
    this.#name = [program, ...args].join(" ");
    const child = (this.#child = spawnInNode(program, args, { detached }));
    child.on("error", (cause) => {
      this.#fail(new TenureError("disconnected", `cannot run ${program}: ${cause.message}`, { cause }));
      this.#gone.resolve();
    });
    if (child.pid === undefined) return;

    const closed = new Promise((resolve) => child.on("close", resolve));
    const lose = async (): Promise<void> => {
      // Whatever the command left behind may hold its pipes for ever.
      await atMost(250, closed);
      const status = child.signalCode ?? (child.exitCode === null ? "no exit" : `exit code ${child.exitCode}`);
      const said = this.#stderr.trim().replace(/\s+/g, " ");
      this.#fail(new TenureError("disconnected", `lost \`${this.#name}\` (${status})${said && `: ${said}`}`));
    };
    child.on("exit", () => {
      this.#hold(0);
      void lose().then(() => {
        child.stdio.forEach((stream) => stream?.destroy());
        this.#gone.resolve();
      });
    });
    child.stdout.on("end", () => void lose());
    for (const stream of [child.stdin, child.stdout, child.stderr]) stream.on("error", ignore);
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-STDERR_KEPT);
    });
    readMessages(
      child.stdout,
      (message) => this.#receive(message),
      (start) => this.#refuse(`it printed ${start}`),
    );
    this.#hold(0);
  }

  /** Resolves once the command has exited. */
  get gone(): Promise<void> {
    return this.#gone.promise;
  }

  readonly call: Call = async (method, params, signal) => {
    checkAborted(signal);
    if (this.failure) throw this.failure;
    const isEndless = method === "job/wait" && (params as Methods["job/wait"]["params"]).timeout === undefined;
    const answer = isEndless ? this.#share(method, params) : this.#send(method, params);
    return (await this.#awaiting(abortable(answer, signal))) as never;
  };

  request<Method extends keyof Methods>(
    method: Method,
    params: Methods[Method]["params"],
    watcher?: RunWatcher,
  ): Request<Methods[Method]["result"]> {
    if (this.failure) throw this.failure;
    const [answer, id] = [this.#send(method, params), this.#lastId];
    if (watcher) this.#watchers.set(id, watcher);
    const forget = (): void => {
      this.#watchers.delete(id);
      this.#stalled.delete(id);
    };
    return { id, answer: this.#awaiting(answer.finally(forget)) as never };
  }

  /** For a request that serves another, which is the one that is waited for. */
  async assist<Method extends keyof Methods>(method: Method, params: Methods[Method]["params"]): Promise<void> {
    if (!this.failure) await this.#send(method, params);
  }

  /** A run wants no output until then. While nobody else waits, nothing is read, which holds its command back. */
  async stall(request: number, until: Promise<unknown>): Promise<void> {
    this.#stalled.add(request);
    this.#hold(0);
    await until;
    this.#stalled.delete(request);
    this.#hold(0);
  }

  /** Keeps a job from being pruned, until the result is called. Nobody waits for the answers. */
  pin(job: string): () => void {
    const tell = (method: "job/pin" | "job/unpin"): void => void this.assist(method, { job }).catch(ignore);
    tell("job/pin");
    return () => tell("job/unpin");
  }

  /** Gives the server's methods. */
  async initialize(signal?: AbortSignal): Promise<string[]> {
    const { protocol, methods } = await this.call("initialize", {}, signal);
    if (protocol !== PROTOCOL) throw this.#refuse(`it speaks protocol ${protocol}, and this library ${PROTOCOL}`);
    return methods;
  }

  /** The server answers what is open, ends the jobs that it owns, and exits. False if it says that one may be left. */
  async close(): Promise<boolean> {
    const wasOpen = !this.failure;
    this.hangUp();
    await this.#awaiting(this.gone);
    return !(wasOpen && this.#child.exitCode === 1);
  }

  hangUp(): void {
    this.failure ??= new TenureError("disconnected", "the connection was closed");
    this.#child.stdin?.end();
  }

  /** For a command that has not proved to be a server, and so may not heed the end of its input. */
  kill(): void {
    this.hangUp();
    this.#child.kill();
  }

  /** For a command that has hung. The jobs that a server owns end also when it is killed. */
  abandon(): void {
    this.#fail(new TenureError("disconnected", `gave up on \`${this.#name}\`, which did not close in time`));
    this.#child.kill("SIGKILL");
    this.#child.stdio?.forEach((stream) => stream?.destroy());
    this.#gone.resolve();
  }

  #send(method: string, params: unknown): Promise<unknown> {
    const id = ++this.#lastId;
    const line = Buffer.from(`${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`);
    // The server could not say which request it was refusing.
    if (line.length > MAX_LINE_BYTES)
      throw new TenureError("too_large", `${method}: the request is larger than 16 MiB`);
    const answer = new Deferred<unknown>();
    this.#open.set(id, answer);
    this.#child.stdin?.write(line);
    return answer.promise;
  }

  /** For a wait with no deadline. A request cannot be withdrawn, so those that were given up must not pile up. */
  #share(method: string, params: unknown): Promise<unknown> {
    const key = JSON.stringify([method, params]);
    const answer = this.#endless.get(key) ?? this.#send(method, params).finally(() => this.#endless.delete(key));
    this.#endless.set(key, answer);
    return answer;
  }

  #receive({ id, method, params, result, error }: Message): void {
    if (method === "job/ended") return this.onEnded(params as Notifications["job/ended"]["params"]);
    if (method === "run/started" || method === "run/output") {
      const output = params as Notifications["run/output"]["params"];
      const watcher = this.#watchers.get(output.request);
      return method === "run/started" ? watcher?.started() : watcher?.output(output);
    }
    if (id === undefined) return;
    addSuccess(result);
    const { code = "bad_helper", output } = error?.data ?? {};
    const failure = error && new TenureError(code, error.message ?? "unknown error", { output });
    if (id === null && failure) return this.#fail(failure);
    const answer = this.#open.get(id ?? 0);
    if (!answer || method !== undefined) return void this.#refuse("it sent something that is not an answer");
    this.#open.delete(id ?? 0);
    if (failure) answer.reject(failure);
    else answer.resolve(result);
  }

  #refuse(why: string): TenureError {
    const error = new TenureError("bad_helper", `\`${this.#name}\` is not a tenure server that can be used: ${why}`);
    this.#fail(error);
    return error;
  }

  #fail(error: TenureError): void {
    this.failure ??= error;
    for (const answer of this.#open.values()) answer.reject(error);
    this.#open.clear();
    this.#child.stdin?.end();
  }

  async #awaiting<T>(promise: Promise<T>): Promise<T> {
    this.#hold(1);
    try {
      return await promise;
    } finally {
      this.#hold(-1);
    }
  }

  #hold(change: number): void {
    this.#waiting += change;
    // What a server wrote before it left has to be read before that counts as its loss.
    const hasLeft = this.#child.exitCode !== null || this.#child.signalCode !== null;
    if (this.#stalled.size > 0 && this.#stalled.size >= this.#waiting && !hasLeft) this.#child.stdout?.pause();
    else this.#child.stdout?.resume();
    // A spawn that ran out of descriptors has no stdio at all.
    const streams = (this.#child.stdio as unknown as (Socket | null)[] | undefined) ?? [];
    for (const handle of [this.#child, ...streams.filter((stream) => !stream?.destroyed)]) {
      // Bun's pipes lack these methods.
      (handle as Partial<Socket> | null)?.[this.#waiting > 0 ? "ref" : "unref"]?.();
    }
  }
}
