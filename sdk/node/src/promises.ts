import { abortError } from "./errors";

/** A timer for any longer would fire at once. */
const LONGEST_TIMER = 2 ** 31 - 1;

export function ignore(): void {}

/** A promise that is settled from outside, and that nobody has to await. */
export class Deferred<T> {
  isSettled = false;
  resolve!: (value: T) => void;
  reject!: (error: unknown) => void;
  readonly promise = new Promise<T>((resolve, reject) => {
    this.resolve = (value) => {
      this.isSettled = true;
      resolve(value);
    };
    this.reject = (error) => {
      this.isSettled = true;
      // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- a callback may throw anything
      reject(error);
    };
  });

  constructor() {
    this.promise.catch(ignore);
  }
}

/** Promises that have not settled yet. */
export class Pending {
  readonly #promises = new Set<Promise<unknown>>();

  get size(): number {
    return this.#promises.size;
  }

  add<T>(promise: Promise<T>): Promise<T> {
    const forget = (): void => void this.#promises.delete(promise);
    this.#promises.add(promise);
    promise.then(forget, forget);
    return promise;
  }

  /** Waits for those that are pending now. */
  async settled(): Promise<void> {
    await Promise.allSettled(this.#promises);
  }
}

export function checkAborted(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw abortError(signal);
}

/** Calls `action` if the signal is or becomes aborted before `until` settles. */
export function onAbort(
  signal: AbortSignal | undefined,
  until: Promise<unknown>,
  action: (error: Error) => void,
): void {
  if (!signal) return;
  const listener = (): void => action(abortError(signal));
  if (signal.aborted) return listener();
  const forget = (): void => signal.removeEventListener("abort", listener);
  signal.addEventListener("abort", listener, { once: true });
  until.then(forget, forget);
}

/** Gives up on `promise` when the signal is aborted. */
export function abortable<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    onAbort(signal, promise, reject);
    promise.then(resolve, reject);
  });
}

export function after(seconds: number, action: () => void): NodeJS.Timeout {
  return setTimeout(action, Math.min(seconds * 1000, LONGEST_TIMER));
}

/** Waits for `promise`, but no longer than this. What was readable by then has been read, however late we are. */
export function atMost(milliseconds: number, promise: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => setImmediate(resolve), milliseconds);
    const done = (): void => {
      clearTimeout(timer);
      resolve();
    };
    promise.then(done, done);
  });
}
