// `run` on a server that has no `job/run`: a background job, and its log.

import type { Capture } from "./capture";
import type { Call } from "./connection";
import { hasCode, TenureError } from "./errors";
import { Job } from "./job";
import type { OutputOptions } from "./job";
import { atMost, ignore, Pending } from "./promises";
import type { Report, Spec } from "./schema";

/** How long a close waits for an answer that should come at once. */
const CLOSE_MILLISECONDS = 10_000;

export class LoggedRuns {
  readonly #starts = new Pending();
  /** Each takes many requests, so it needs the connection after its job's end. */
  readonly #runs = new Pending();
  /** The jobs that the connection owns, of runs or not. */
  readonly #owned = new Set<string>();
  #stops: Pending | undefined;

  constructor(private readonly call: Call) {}

  run(spec: Spec, input: Buffer | undefined, capture: Capture): Promise<Report> {
    return this.#runs.add(this.#run(spec, input, capture));
  }

  admitted(): Promise<void> {
    return this.#starts.settled();
  }

  own(job: string): void {
    this.#owned.add(job);
    this.#stopForClose(job);
  }

  forget(job: string): void {
    this.#owned.delete(job);
  }

  /** The end of the connection would end the jobs too, but then nothing more could be read of them. */
  async finish(): Promise<void> {
    if (this.#runs.size === 0) return;
    const stops = (this.#stops = new Pending());
    this.#owned.forEach((job) => this.#stopForClose(job));
    await atMost(CLOSE_MILLISECONDS, this.admitted());
    await stops.settled();
    await atMost(CLOSE_MILLISECONDS, this.#runs.settled());
  }

  async #run(spec: Spec, input: Buffer | undefined, capture: Capture): Promise<Report> {
    if (spec.leftovers === "keep") {
      throw new TenureError("unsupported", "the server's tenure is too old to report a kept job; use start");
    }
    // Room for both streams, in a log that gives up its older half when it is full.
    const log_size = Math.max(4 << 20, 5 * (capture.maxOutput + capture.maxTail));
    const start = async (): Promise<Job> => {
      const { job } = await this.call("job/start", { spec: { log_size, ...spec, ...(input && { stdin: "pipe" }) } });
      this.own(job);
      return new Job({ call: this.call }, job, null, null);
    };
    const job = await this.#starts.add(start());
    // A command need not read its input, but one that cannot be given it would wait for ever.
    const fed = input && job.write(input, { eof: true });
    fed?.catch((error) => hasCode(error, "not_running") || capture.givenUp.reject(error));
    let after = 0;
    const take = async (options: OutputOptions): Promise<void> => {
      for await (const { stream, data, cursor, droppedBytes } of job.output({ after, ...options })) {
        if (capture.givenUp.isSettled) return;
        if (droppedBytes > 0) capture.lose(droppedBytes);
        after = cursor;
        await capture.add(stream, data);
      }
    };
    const collect = async (): Promise<Report> => {
      // A spared process may keep the log open after the job's end.
      const ended = new AbortController();
      const following = take({ signal: ended.signal }).catch(ignore);
      const report = await job.wait().finally(() => ended.abort());
      await following;
      await take({ follow: false });
      return report;
    };
    try {
      return await Promise.race([collect(), capture.givenUp.promise]);
    } catch (error) {
      const report = await job.stop().catch(ignore);
      if (report && capture.givenUp.isSettled) return report;
      throw error;
    }
  }

  /** A failure is for the server's exit code to tell. */
  #stopForClose(job: string): void {
    void this.#stops?.add(this.call("job/stop", { job }));
  }
}
