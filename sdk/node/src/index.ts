// Compiled once, as CommonJS, so that `import` and `require` in one process share the same classes.

export { binaryPath } from "./binary";
export { TenureError } from "./errors";
export { Job } from "./job";
export { Shell } from "./shell";
export { toBuffer } from "./values";
export { Workspace } from "./workspace";

export type { RunOptions, RunResult } from "./capture";
export type { JobControls, JobProcess, SpawnOptions } from "./child";
export type { ErrorCode } from "./errors";
export type { OutputChunk, OutputOptions, Screen, ScreenOptions, StopOptions, WaitOptions, WriteOptions } from "./job";
export type { Check, JobOptions } from "./options";
export type { Cause, Generation, JobInfo, Leader, Member, Outcome, Report, Stray, Text } from "./schema";
export type { OpenShellOptions, ShellResult, ShellRunOptions, ShellWaitOptions } from "./shell";
export type { Bytes, Duration, SignalName, TerminalSize } from "./values";
export type { ConnectOptions, Removal, RemoveOptions, StartOptions, StopResult, Strays } from "./workspace";
