// Running jobs on this machine, on Windows. There Node cannot pass a child a pipe in a way that tenure can use, so jobs
// go through a local server, and end when its stdin closes.

import { resolve } from "node:path";

import type { Capture } from "./capture";
import type { Call } from "./connection";
import { TenureError } from "./errors";
import type { Launch, Machine } from "./machine";
import { ignore } from "./promises";
import { Remote } from "./remote";
import type { Report, Spec, StackUp } from "./schema";
import type { UpParams } from "./stack";

export class Served implements Machine {
  #server: Promise<Remote> | undefined;
  #isClosed = false;

  constructor(private readonly binary: string) {}

  readonly call: Call = (method, params, signal) => this.session((call) => call(method, params, signal));

  async session<T>(body: (call: Call) => Promise<T>): Promise<T> {
    if (!this.#isClosed) return body((await this.#connect()).call);
    // Nobody would close a server that stayed after a question about a closed workspace.
    const server = await this.#launch();
    return body(server.call).finally(() => server.close());
  }

  /** Windows has no pins. */
  pin(): () => void {
    return ignore;
  }

  path(path: string): string {
    return path && resolve(path);
  }

  spawn(): never {
    throw new TenureError("unsupported", "on Windows a workspace has no ChildProcess to give; use run or start");
  }

  async run(spec: Spec, input: Buffer | undefined, capture: Capture): Promise<Report> {
    const placed = this.#place(spec);
    return (await this.#connect()).run(placed, input, capture);
  }

  async start(spec: Spec, key: string | undefined, signal: AbortSignal | undefined): Promise<Launch> {
    const placed = this.#place(spec);
    return (await this.#connect()).start(placed, key, signal);
  }

  async up(params: UpParams, signal: AbortSignal | undefined): Promise<StackUp> {
    return (await this.#connect()).up(params, signal);
  }

  async admitted(): Promise<void> {
    await (await this.#server?.catch(ignore))?.admitted();
  }

  async close(): Promise<boolean> {
    const server = await this.#server?.catch(ignore);
    this.#isClosed = true;
    return (await server?.close()) ?? true;
  }

  abandon(): void {
    this.#isClosed = true;
    this.#server?.then((server) => server.abandon(), ignore);
  }

  #connect(): Promise<Remote> {
    return (this.#server ??= this.#launch());
  }

  #launch(): Promise<Remote> {
    return Remote.connect([this.binary, "serve", "--stdio"], undefined);
  }

  /** The server's directory is the one that this program had when it was started. */
  #place(spec: Spec): Spec {
    const cwd = spec.cwd ?? ".";
    return { ...spec, cwd: typeof cwd === "string" ? this.path(cwd) : cwd };
  }
}
