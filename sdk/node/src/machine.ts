import type { Capture } from "./capture";
import type { JobProcess, NativeOptions } from "./child";
import type { Call } from "./connection";
import type { Report, Spec, StackUp } from "./schema";
import type { UpParams } from "./stack";

export interface Launch {
  job: string;
  port: number | null;
  /** It was running already, so it may be someone else's. */
  reused: boolean;
  /** Settles when an abort would have nothing left to end. */
  over: Promise<unknown>;
}

/** Where a workspace's jobs run: here, or behind a connection. */
export interface Machine {
  call: Call;
  /** Gives `body` calls that all go to one server, since a barrier belongs to the server that raised it. */
  session<T>(body: (call: Call) => Promise<T>): Promise<T>;
  /** Keeps a job from being pruned, until the result is called. It never fails. */
  pin(job: string): () => void;
  /** What the machine's server should be told for a path of the caller's. */
  path(path: string): string;
  spawn(spec: Spec, options: NativeOptions): JobProcess;
  /** If the capture is given up, this ends the job, and still gives its report. */
  run(spec: Spec, input: Buffer | undefined, capture: Capture): Promise<Report>;
  start(spec: Spec, key: string | undefined, signal: AbortSignal | undefined): Promise<Launch>;
  up(params: UpParams, signal: AbortSignal | undefined): Promise<StackUp>;
  /** Waits until the commands that `spawn` and `run` have been given so far can be found by a stop. */
  admitted(): Promise<void>;
  /** Ends the jobs that this process owns. False if one may be left. */
  close(): Promise<boolean>;
  /** Lets go of those jobs as this process's death would, and waits for nothing. */
  abandon(): void;
}
