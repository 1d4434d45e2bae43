// Converting values between the forms that Node programs use and those that tenure does.

import { isUtf8 } from "node:buffer";
import { constants } from "node:os";
import { types } from "node:util";

import { TenureError } from "./errors";
import type { Text } from "./schema";

/** A string, or bytes that need not be UTF-8. */
export type Bytes = string | Uint8Array;

/** Milliseconds, or a string such as `"5s"` or `"1h30m"`. */
export type Duration = number | string;

/** `"SIGTERM"`, `"TERM"` or `15`. */
export type SignalName = NodeJS.Signals | (string & {}) | number;

export interface TerminalSize {
  columns: number;
  rows: number;
}

export function toText(value: Bytes, what: string): Text {
  if (typeof value === "string") return value;
  if (!(value instanceof Uint8Array)) throw new TenureError("usage", `${what}: expected a string or bytes`);
  const bytes = Buffer.from(value.buffer, value.byteOffset, value.byteLength);
  return isUtf8(bytes) ? bytes.toString() : { base64: bytes.toString("base64") };
}

/** The bytes of a name, an argument or a path in a report or a listing. */
export function toBuffer(text: Text): Buffer {
  return typeof text === "string" ? Buffer.from(text) : Buffer.from(text.base64, "base64");
}

export function toSpan(value: Duration | undefined, what: string): number | string | undefined {
  if (value === undefined || typeof value === "string") return value;
  if (Number.isFinite(value) && value >= 0) return Math.ceil(value) / 1000;
  throw new TenureError("usage", `${what}: expected milliseconds, or a string such as "5s"`);
}

const UNITS = { ms: 0.001, s: 1, m: 60, h: 3600, d: 86_400 };

/** How long a span is, if it looks like one. tenure has the last word on that. */
export function toSeconds(span: number | string): number | undefined {
  if (/^[\d.]+(e-?\d+)?$/.test(String(span))) return Number(span);
  const parts = [...String(span).matchAll(/([\d.]+)(ms|s|m|h|d)/gy)];
  if (parts.length === 0) return undefined;
  return parts.reduce((sum, [, number, unit]) => sum + Number(number) * UNITS[unit as keyof typeof UNITS], 0);
}

/** For a timeout that this library keeps, and not tenure. */
export function toTimeout(timeout: Duration): number {
  const seconds = toSeconds(toSpan(timeout, "timeout") ?? "") ?? NaN;
  if (!Number.isNaN(seconds)) return seconds;
  throw new TenureError("usage", 'timeout: expected milliseconds, or a string such as "5s"');
}

/** The variables that `child_process` takes from an object: also those that it inherits. */
export function toVariables(env: NodeJS.ProcessEnv | undefined): NodeJS.ProcessEnv {
  const variables = Object.create(null) as NodeJS.ProcessEnv;
  for (const name in env) variables[name] = env[name];
  return variables;
}

/** Bytes in pieces of at most `size`, each with whether it is the last. There is always one. */
export function* toPieces(bytes: Buffer, size = 256 << 10): Generator<[piece: Text, isLast: boolean]> {
  for (let at = 0; at === 0 || at < bytes.length; at += size) {
    yield [toText(bytes.subarray(at, at + size), "data"), at + size >= bytes.length];
  }
}

export function toPattern(value: string | RegExp | undefined, what: string): string | undefined {
  if (value === undefined || typeof value === "string") return value;
  if (!types.isRegExp(value)) throw new TenureError("usage", `${what}: expected a string or a RegExp`);
  // These three do not change whether there is a match: tenure always matches whole characters.
  const flags = value.flags.replace(/[dgu]/g, "");
  if (/[^ims]/.test(flags)) throw new TenureError("usage", `${what}: the flags v and y are not supported`);
  return flags ? `(?${flags})${value.source}` : value.source;
}

export function toSize({ columns, rows }: TerminalSize): string {
  return `${columns}x${rows}`;
}

/** tenure's `TERM` is Node's `SIGTERM`. */
export function fromSignal(signal: string | number | null | undefined): NodeJS.Signals | null {
  return signal === null || signal === undefined ? null : (`SIG${signal}` as NodeJS.Signals);
}

/** An option that was misspelt must not be passed over: it may have been the one that spares a process. */
export function refuseOthers(others: object): void {
  const [name] = Object.entries(others).find(([, value]) => value !== undefined) ?? [];
  if (name !== undefined) throw new TenureError("usage", `the option ${name} is unknown, or cannot be used here`);
}

/** tenure reads a number as Linux does. Elsewhere, the caller's number is given by name. */
export function toSignal(signal: SignalName): SignalName {
  if (process.platform === "linux") return signal;
  return Object.entries(constants.signals).find(([, number]) => number === signal)?.[0] ?? signal;
}

/** The words that have a shell run a string. */
export function shellArgv(shell: true | string, command: string): string[] {
  const program = shell === true ? "/bin/sh" : shell;
  return [program, /(^|[\\/])cmd(\.exe)?$/i.test(program) ? "/c" : "-c", command];
}
