// The socket that sends new terminal sizes to `tenure run --pty`, which answers each line with an empty one.

import type { Socket } from "node:net";

import { TenureError } from "./errors";
import { Deferred, ignore } from "./promises";
import { toSize } from "./values";
import type { TerminalSize } from "./values";

const [SMALLEST, LARGEST] = [2, 1000];

export class Resizer {
  readonly #unanswered: Deferred<void>[] = [];

  constructor(private readonly socket: Socket) {
    socket.on("error", ignore).unref();
    socket.on("data", (answers: Buffer) => {
      this.#unanswered.splice(0, answers.length).forEach((answer) => answer.resolve());
      if (this.#unanswered.length === 0) socket.unref();
    });
    socket.on("close", () => this.#unanswered.splice(0).forEach((answer) => answer.reject(hasEnded())));
  }

  /** Resolves once the terminal has the size. */
  async resize(size: TerminalSize): Promise<void> {
    if (![size.columns, size.rows].every((side) => Number.isInteger(side) && side >= SMALLEST && side <= LARGEST)) {
      throw new TenureError("usage", `size: expected columns and rows from ${SMALLEST} to ${LARGEST}`);
    }
    if (!this.socket.writable) throw hasEnded();
    const answer = new Deferred<void>();
    this.#unanswered.push(answer);
    this.socket.ref().write(`${toSize(size)}\n`);
    return answer.promise;
  }

  close(): void {
    this.socket.destroy();
  }
}

function hasEnded(): TenureError {
  return new TenureError("not_running", "the command has ended, and its terminal with it");
}
