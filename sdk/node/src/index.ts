// Compiled once, as CommonJS, so that `import` and `require` in one process share the same classes.

export { binaryPath } from "./binary";
export { TenureError } from "./errors";
export { Job } from "./job";
export { Shell } from "./shell";
export { spawn } from "./spawn";
export { toBuffer } from "./values";
export { Workspace } from "./workspace";

export type { RunChunk, RunOptions, RunResult } from "./capture";
export type { JobControls, JobProcess, SpawnOptions } from "./child";
export type { ErrorCode } from "./errors";
export type { OutputChunk, OutputOptions, Screen, ScreenOptions, StopOptions, WaitOptions, WriteOptions } from "./job";
export type { Check, JobOptions } from "./options";
export type { CheckOptions, FindOptions, ProbeOptions, ReplaceOptions } from "./processes";
export type { Found, Probed, ProcessInfo, ProcessStopped, Replaced } from "./schema";
export type { AgentJob, Cause, Generation, JobInfo, Leader, Member, Outcome, Report, Stray, Text } from "./schema";
export type { OpenShellOptions, ShellResult, ShellRunOptions, ShellWaitOptions } from "./shell";
export type { StackEntry, StackEnv, StackUp } from "./schema";
export type { DownOptions, StackEnvOptions, UpOptions } from "./stack";
export type { Bytes, Duration, SignalName, TerminalSize } from "./values";
export type { CloseOptions, ConnectOptions, WorkspaceOptions } from "./workspace";
export type { Removal, RemoveOptions, StartOptions, StopResult, Strays } from "./workspace";
