// What a report says of a job's end.

import { TenureError } from "./errors";
import type { Report } from "./schema";

/** Whether the job was seen to its end, and left only the spared. On macOS that is tracked, and never proved. */
export function isClean({ outcome, reason }: Report): boolean {
  return outcome === "empty" || outcome === "spared" || reason === "tracked";
}

/** Gives `success` to the reports in a message from a tenure that is older than the field. */
export function addSuccess(message: unknown): void {
  if (typeof message !== "object" || message === null) return;
  const { report, jobs } = message as { report?: unknown; jobs?: unknown };
  [report, jobs].flat().forEach(addSuccess);
  if (!("containment" in message)) return;
  const own = message as Report;
  own.success ??= isClean(own) || own.outcome === "kept" || own.reason === "recovered";
}

/** With `strict`, a job that may be left is an error. */
export function insist(report: Report, strict: boolean): Report {
  if (report.success || !strict) return report;
  const why = [`outcome ${report.outcome}`, report.reason, ...report.survivors.map(({ pid }) => `pid ${pid} survived`)];
  const message = `job ${report.job} may be left: ${why.filter(Boolean).join("; ")}`;
  throw new TenureError("not_stopped", message, { cause: report });
}
