// Generated from schema/rpc.json by `npm run generate`.

export type Methods = {
  "barrier/release": {
    params: ReleaseParams;
    result: Empty;
  };
  initialize: {
    params: InitializeParams;
    result: ServerInfo;
  };
  "job/list": {
    params: ListParams;
    result: Listing;
  };
  "job/pin": {
    params: PinParams;
    result: Empty;
  };
  "job/read": {
    params: ReadParams;
    result: Output;
  };
  "job/resize": {
    params: ResizeParams;
    result: Empty;
  };
  "job/restart": {
    params: RestartParams;
    result: JobInfo;
  };
  "job/run": {
    params: RunParams;
    result: RunEnded;
  };
  "job/screen": {
    params: ScreenParams;
    result: Screen;
  };
  "job/signal": {
    params: SignalParams;
    result: Empty;
  };
  "job/start": {
    params: StartParams;
    result: JobStarted;
  };
  "job/stop": {
    params: StopParams;
    result: JobStopped;
  };
  "job/unpin": {
    params: PinParams;
    result: Empty;
  };
  "job/wait": {
    params: WaitParams;
    result: Waited;
  };
  "job/write": {
    params: WriteParams;
    result: Empty;
  };
  "process/find": {
    params: Selectors;
    result: Found;
  };
  "process/probe": {
    params: ProbeParams;
    result: Probed;
  };
  "process/replace": {
    params: ReplaceParams;
    result: Replaced;
  };
  "process/stop": {
    params: ProcessStopParams;
    result: ProcessStopped;
  };
  "request/cancel": {
    params: CancelParams;
    result: Empty;
  };
  "run/write": {
    params: RunWriteParams;
    result: Empty;
  };
  "shell/close": {
    params: ShellCloseParams;
    result: JobStopped;
  };
  "shell/open": {
    params: ShellOpenParams;
    result: ShellOpened;
  };
  "shell/start": {
    params: ShellStartParams;
    result: ShellStarted;
  };
  "shell/wait": {
    params: ShellWaitParams;
    result: ShellWaited;
  };
  "shell/withdraw": {
    params: ShellWithdrawParams;
    result: Empty;
  };
  "stack/down": {
    params: StackDownParams;
    result: JobStopped;
  };
  "stack/env": {
    params: StackEnvParams;
    result: StackEnv;
  };
  "stack/up": {
    params: StackUpParams;
    result: StackUp;
  };
  "workspace/pause": {
    params: PauseParams;
    result: Paused;
  };
  "workspace/resume": {
    params: ResumeParams;
    result: Paused;
  };
  "workspace/stop": {
    params: WorkspaceStopParams;
    result: WorkspaceStopped;
  };
  "workspace/sweep": {
    params: SweepParams;
    result: Swept;
  };
  "worktree/remove": {
    params: RemoveParams;
    result: Removed;
  };
};

export type Notifications = {
  "job/ended": {
    params: JobEnded;
  };
  "job/exited": {
    params: JobExited;
  };
  "run/output": {
    params: RunOutput;
  };
  "run/started": {
    params: RunStarted;
  };
};

/** The job is one command, or one MCP server, of a coding agent. */
export type AgentJob = {
  /** The command that the agent meant, without the preamble that it ran it with. A long one is cut. */
  command?: Text | null;
  /** Which agent, such as `claude`. */
  name: string;
  role: AgentRole;
};

/** What a job is to the agent that it was made for. */
export type AgentRole = "command" | "mcp_server" | "unknown" | (string & {});

export type CancelParams = {
  request: RequestId;
};

/** What ended a job. Of several causes, the first is reported. */
export type Cause = "exit" | "timeout" | "idle" | "signal" | "stop" | "owner" | "path" | "crash" | "not_ready" | "unhealthy" | "limit" | "unknown" | (string & {});

export type Chunk = {
  data: Text;
  stream: Stream;
};

/** Why something failed, for programs. The words are stable; new ones may be added. */
export type Code = "usage" | "bad_spec" | "bad_path" | "bad_owner" | "bad_user" | "not_found" | "not_executable" | "unsupported" | "state_unusable" | "name_taken" | "stopping" | "no_such_job" | "no_such_workspace" | "not_running" | "bad_record" | "timeout" | "not_ready" | "wrong_owner" | "attached" | "occupied" | "not_stopped" | "git" | "crashed" | "bad_helper" | "system" | "bad_request" | "unknown_method" | "too_large" | "busy" | "key_reused" | "shutting_down" | "cancelled" | "unknown" | (string & {});

/** What is to hold a job together. */
export type Contain = "subreaper" | "cgroup";

/** What held the job together. */
export type Containment = "subreaper" | "cgroup" | "job_object" | "tracked" | "unknown" | (string & {});

/** Counted from 0. */
export type Cursor = {
  column: number;
  row: number;
};

export type Empty = object;

/** A member that tenure ended, and the last signal that it was sent. */
export type Ended = {
  name: Text;
  pid: number;
  signal: string;
};

/** What keeps a job within its limits: the kernel, or samples that its keeper takes. */
export type Enforce = "cgroup" | "poll" | "unknown" | (string & {});

/** What `up` did about an entry of a stack. */
export type EntryAction = "started" | "restarted" | "unchanged" | "ran";

export type EntryKind = "service" | "task";

/** The `error` of an answer. */
export type Failure = {
  /** JSON-RPC's code. */
  code: number;
  data: FailureData;
  message: string;
};

export type FailureData = {
  code: Code;
  /** The last lines of a job that did not become ready, or a screen that did not match. */
  output?: string | null;
};

/** `find` */
export type Found = {
  /** The reason as a line for people. */
  detail: string | null;
  /** The matches, by pid. With `unknown` there may be more. */
  processes: Array<ProcessInfo>;
  /** Absent only for `found`. */
  reason: Why | null;
  result: Presence;
};

/** How one run of a job's command ended. */
export type Generation = {
  cause: Cause;
  /** Counted from 1. */
  generation: number;
  /** The check and its last answer, if the cause is `unhealthy` or `not_ready`. */
  last_check?: string | null;
  /** Absent unless it is known how the leader ended. */
  leader: Leader | null;
  /** Which limit was reached, if that is the cause. */
  limit?: Limit | null;
};

export type Health = "healthy" | "unhealthy" | "wrong_owner" | "gone" | "unknown" | (string & {});

/** A shell string, or a program and its arguments. */
export type Hook = Text | Array<Text>;

export type IfRunning = "fail" | "reuse" | "replace";

/** Anything, so that a newer client can say more. */
export type InitializeParams = object;

export type JobEnded = {
  job: string;
  report: Report;
};

export type JobExited = {
  job: string;
  leader: Leader;
};

export type JobInfo = {
  age_ms: number;
  /** Present if the wrapper that `tenure setup` installs made the job. */
  agent?: AgentJob | null;
  argv: Array<Text>;
  directory: Text;
  /** 1, and one more for each restart. */
  generation: number;
  /** How each of the last 10 runs of the command ended. Absent until there has been a restart, or one is due. */
  generations?: Array<Generation>;
  job: string;
  /** Absent if it has none. */
  labels?: Record<string, string>;
  /** Where the job listened when it became ready, if it is running and no member listens there now. It is written as a check: `port:N`, `unix:PATH`, or `port` for any port. */
  lost_listener?: string | null;
  name: Text | null;
  parent_job: string | null;
  /** The job's `$PORT`. */
  port: number | null;
  /** Each parent comes before its children. Empty for a job in another PID namespace. */
  processes: Array<Member>;
  /** Present once the job has ended. */
  report: Report | null;
  state: State;
  workspace: Workspace;
};

export type JobStarted = {
  job: string;
  /** The leader's. Absent only if the job's record has been lost. */
  pid: number | null;
  port: number | null;
  /** Whether `if_running` found it running. Its owner is then as it was. */
  reused: boolean;
};

/** `stop` and `gc` */
export type JobStopped = {
  jobs: Array<Report>;
  /** The worst among the jobs. */
  outcome: Outcome;
  /** Jobs that were left running: the caller is inside them, or their record cannot be read. */
  skipped: Array<string>;
  /** Whether everything that was to end has ended. */
  success: boolean;
  warnings: Array<string>;
};

/** The command's own process. */
export type Leader = {
  code: number | null;
  /** Only from Windows: all 32 bits of the exit code. `code` is 255 for one above that. */
  native_code?: number | null;
  /** Only from macOS: the number that the signal has there. */
  native_signal?: number | null;
  pid: number;
  signal: string | null;
};

/** A process that a command left in the background. */
export type LeftRunning = {
  name: Text;
  pid: number;
  /** The TCP ports that it listens on. */
  ports: Array<number>;
};

/** What happens to the other members when the leader exits. */
export type Leftovers = "end" | "keep" | "wait";

/** A limit that ends the job that reaches it. */
export type Limit = "memory" | "pids" | "unknown" | (string & {});

export type ListParams = {
  /** Finished jobs too. */
  all?: boolean | null;
  /** Only this job, live or finished. */
  job?: Text | null;
  workspace?: Text | null;
};

/** `ls` */
export type Listing = {
  jobs: Array<JobInfo>;
  /** A line for each record that could not be used. */
  warnings: Array<string>;
};

/** A live member of a job. */
export type Member = {
  age_ms: number;
  argv: Array<Text>;
  cpu_ms: number;
  name: Text;
  pid: number;
  /** The TCP ports that it listens on. */
  ports: Array<number>;
  ppid: number;
  rss_bytes: number;
};

export type Named = {
  name: Text;
  pid: number;
};

/** What is left of a job, from best to worst. */
export type Outcome = "unknown" | (string & {}) | "empty" | "spared" | "kept" | "unverified" | "survivors";

/** `logs` */
export type Output = {
  chunks: Array<Chunk>;
  /** Whether nothing follows, now or later. */
  closed: boolean;
  /** How many bytes the job had written at the end of the last chunk. Give it as `--after` to go on from there. */
  cursor: number;
  /** Bytes that were asked for and are no longer in the log. */
  dropped_bytes: number;
  /** For a read with `until`, once the leader has exited: the cursor at which to stop. Give it as the next `until`. */
  until?: number | null;
};

export type PauseParams = {
  /** End the jobs unless they are resumed in this time. */
  end_after?: string | number | null;
  /** Only these. */
  jobs?: Array<Text> | null;
  workspace: Text;
};

/** `pause` and `resume` */
export type Paused = {
  jobs: Array<string>;
  /** Jobs that the caller is inside. */
  skipped: Array<string>;
};

export type PinParams = {
  /** An id. */
  job: Text;
};

export type Presence = "found" | "absent" | "ambiguous" | "unknown" | (string & {});

/** Takes either `job` or `process`. */
export type ProbeParams = {
  check: string;
  http_status?: string | number | null;
  job?: Text | null;
  /** A token from `process/find`. */
  process?: string | null;
  timeout?: string | number | null;
  workspace?: Text | null;
};

/** `probe` */
export type Probed = {
  /** What was seen, as a line for people. */
  detail: string;
  /** For `wrong_owner`, if it can be read. */
  holder: Named | null;
  /** Absent only for `healthy`. */
  reason: Why | null;
  result: Health;
  /** The HTTP status, if there was a whole answer. */
  status: number | null;
};

export type ProcessInfo = {
  argv: Array<Text>;
  /** The innermost job that it belongs to. */
  job: string | null;
  name: Text;
  pid: number;
  ppid: number;
  start_ticks: number;
  token: string;
  uid: number;
};

export type ProcessStopParams = {
  grace?: string | number | null;
  /** A token from `process/find`. */
  process: string;
};

/** `stop --process` */
export type ProcessStopped = {
  /** What happened, as a line for people. */
  detail: string;
  /** `empty` if the process has gone, `survivors` if not, and `unverified` if the token could not be proved. */
  outcome: Outcome;
  pid: number;
  /** Absent only if this call ended the process. */
  reason: Why | null;
  /** The last signal that was sent. */
  signal: string | null;
};

export type ReadParams = {
  /** The cursor of an earlier read. */
  after?: number | null;
  job: Text;
  /** Start at the last so many lines. */
  lines?: number | null;
  max_bytes?: string | number | null;
  /** Strip terminal sequences. */
  plain?: boolean | null;
  until?: Until | null;
  /** How long to wait if there is nothing yet. */
  wait?: string | number | null;
  workspace?: Text | null;
};

/** Why an outcome is unverified, or why a process survived. */
export type Reason = "unknown" | (string & {}) | "recovered" | "unmarked" | "no_answer" | "no_record" | "unproved" | "no_pidfd" | "unreadable" | "permission_denied" | "uninterruptible" | "still_running" | "tracked";

export type ReleaseParams = {
  barrier: number;
};

export type RemoveParams = {
  /** As git counts `--force`: 1 to lose changes, 2 to ignore a lock. */
  force?: number | null;
  grace?: string | number | null;
  occupants?: "refuse" | "leave" | "end" | null;
  path: Text;
};

/** `worktree remove` */
export type Removed = {
  jobs: Array<Report>;
  /** The worst among the jobs. */
  outcome: Outcome;
  removed: Text;
  /** Jobs that were left running: the caller is inside them, or their record cannot be read. */
  skipped: Array<string>;
  strays: Array<Stray>;
  /** How many of the user's processes could not be checked. */
  unreadable: number;
  warnings: Array<string>;
};

/** The selectors of `process/find`, and how to replace what they find. */
export type ReplaceParams = {
  argv_contains?: Text | null;
  exe?: Text | null;
  grace?: string | number | null;
  http_status?: string | number | null;
  parent?: string | number | null;
  pid?: number | null;
  port?: number | null;
  /** What the successor must pass. */
  ready: string;
  timeout?: string | number | null;
  uid?: number | null;
  /** Leave the process alone if it passes within this long. */
  unless_healthy?: string | number | null;
};

/** `replace` */
export type Replaced = {
  detail: string | null;
  /** Its successor, if one was seen. */
  new: ProcessInfo | null;
  /** The process that was found at first. */
  old: ProcessInfo | null;
  reason: Why | null;
  result: Replacement;
  /** The last signal that `old` was sent. */
  signal: string | null;
  /** This and the next two are present only for `failed`. */
  stage: Stage | null;
};

export type Replacement = "replaced" | "already_healthy" | "failed" | "unknown" | (string & {});

/** What happened to a job, and what was proved. */
export type Report = {
  cause: Cause;
  containment: Containment;
  /** Without the leader. This and the next two lists hold at most [`Report::MAX_LISTED`] processes. */
  ended: Array<Ended>;
  ended_total: number;
  /** How the job's limits were kept, if it had any. */
  enforce?: Enforce | null;
  /** How each of the last 10 runs of the command ended. Absent unless the job was restarted, or was about to be. */
  generations?: Array<Generation>;
  job: string;
  /** The check and its last answer, if the cause is `unhealthy` or `not_ready`. */
  last_check?: string | null;
  /** Absent unless it is known how the leader ended. If it had a successor, this is that one. */
  leader: Leader | null;
  /** Which limit was reached, if that is the cause. */
  limit?: Limit | null;
  name: Text | null;
  outcome: Outcome;
  reason: Reason | null;
  spared: Array<Named>;
  /** The nested jobs that `--spare named` let live on. Their processes are among the spared. */
  spared_jobs?: Array<string>;
  /** Whether everything that was to end has ended. It says nothing of the command's status. */
  success: boolean;
  /** The servers that took the leader's place when it had sent them to the background. */
  successors?: Array<Named>;
  survivors: Array<Survivor>;
  /** Whether relayed output was dropped because its reader had stalled. */
  truncated: boolean;
  usage: Usage;
  version: number;
  workspace: Workspace | null;
};

/** The `id` of an open request. */
export type RequestId = number | string;

export type ResizeParams = {
  job: Text;
  /** Such as `120x40`, columns first. */
  size: string;
  workspace?: Text | null;
};

export type RestartParams = {
  job: Text;
  workspace?: Text | null;
};

export type ResumeParams = {
  /** Only these. */
  jobs?: Array<Text> | null;
  workspace: Text;
};

export type RunEnded = {
  job: string;
  report: Report;
  stderr_omitted: number;
  /** How many bytes were left out between the head and the tail. */
  stdout_omitted: number;
};

export type RunOutput = {
  data: Text;
  request: RequestId;
  stream: Stream;
  /** Whether this comes after the bytes that were left out. */
  tail: boolean;
};

export type RunParams = {
  /** Send only the first so many bytes of each stream. Without it, all are sent. */
  max_output?: string | number | null;
  /** And the last so many, up to 16 MiB. */
  max_tail?: string | number | null;
  spec: Spec;
};

export type RunStarted = {
  job: string;
  pid: number;
  request: RequestId;
};

export type RunWriteParams = {
  data?: Text | null;
  /** Close the input last. */
  eof?: boolean | null;
  request: RequestId;
};

/** `screen` */
export type Screen = {
  cursor: Cursor;
  size: string;
  /** A line for each row, without trailing blanks. */
  text: string;
};

export type ScreenParams = {
  job: Text;
  /** Wait until there has been no output for this long. */
  settle?: string | number | null;
  timeout?: string | number | null;
  /** Wait until the text matches this regular expression. */
  until?: string | number | null;
  workspace?: Text | null;
};

export type Selectors = {
  /** Its arguments, joined by spaces, hold this text */
  argv_contains?: Text | null;
  /** It runs this program: a path, or a name */
  exe?: Text | null;
  /** It is a child of the process with this pid or token */
  parent?: string | number | null;
  /** It has this pid */
  pid?: number | null;
  /** It listens on this TCP port */
  port?: number | null;
  /** It has this real user id */
  uid?: number | null;
};

export type ServerInfo = {
  limits: ServerLimits;
  methods: Array<string>;
  pid: number;
  protocol: number;
  spec_fields: Array<string>;
  version: string;
};

export type ServerLimits = {
  line_bytes: number;
  open_requests: number;
  read_bytes: number;
  write_bytes: number;
};

export type ShellCloseParams = {
  shell: number;
};

/** What a command of a shell reads. */
export type ShellInput = "none" | "pipe" | "terminal";

export type ShellOpenParams = {
  cwd?: Text | null;
  /** The whole environment, as `K=V`. By default the server's. */
  env?: Array<Text> | null;
  workspace?: Text | null;
};

export type ShellOpened = {
  shell: number;
};

/** What a command has done since its last result. */
export type ShellResult = {
  /** Present only if it exited. For a signal it is 128 and the number. */
  code: number | null;
  /** Where the next command starts. */
  cwd: Text;
  job: string;
  /** What this command left in the background, once it is over. */
  left_running: Array<LeftRunning>;
  /** How much was left out of the middle of `output`. */
  omitted_bytes: number;
  /** stdout and stderr in their order, as plain text. */
  output: string;
  status: ShellStatus;
  /** Such as that the command's changes to the shell were lost. */
  warnings?: Array<string>;
};

export type ShellStartParams = {
  command: Text;
  /** Change to this directory first. A relative one starts from the shell's. */
  cwd?: Text | null;
  input?: ShellInput | null;
  max_output?: string | number | null;
  shell: number;
  /** The first `shell/wait` will stream, and is to get all of the output. */
  stream?: boolean | null;
  timeout?: string | number | null;
};

export type ShellStarted = {
  job: string;
};

/** How a command of a shell stands. */
export type ShellStatus = "exited" | "timed_out" | "stopped" | "running" | "needs_input" | "unknown" | (string & {});

export type ShellWaitParams = {
  job: string | number;
  shell: number;
  /** Also answer as soon as there is output. */
  stream?: boolean | null;
  yield_after?: string | number | null;
};

export type ShellWaited = {
  /** Absent only if the answer came early: for `streamed`, or because the wait was withdrawn. */
  result: ShellResult | null;
  /** With `stream`, the output since the last answer. */
  streamed: string;
};

export type ShellWithdrawParams = {
  job: string | number;
  shell: number;
};

export type SignalParams = {
  job: Text;
  /** Every member, and not only the leader. */
  members?: boolean | null;
  signal: string | number;
  workspace?: Text | null;
};

export type Spec = {
  /** The program and its arguments */
  argv?: Array<Text>;
  /** What the program sees as its own name */
  argv0?: Text | null;
  /** Run even if --owner cannot be watched, or the job cannot be recorded */
  best_effort?: boolean;
  /** Make the job's cgroup in this one [default: tenure's own] */
  cgroup_parent?: Text | null;
  /** Hold the job by adopting its orphans (subreaper), or also in a cgroup [default: subreaper] */
  contain?: Contain | null;
  /** Start in this directory */
  cwd?: Text | null;
  /** Have the kernel keep the limits (cgroup), or check them at intervals (poll) [default: cgroup] */
  enforce?: Enforce | null;
  /** Set an environment variable (repeats) */
  env?: Record<string, Text> | Text | Array<Text> | null;
  /** Start from an empty environment */
  env_clear?: boolean;
  /** Write a line of JSON here when the command starts, when it exits and when the job ends */
  events?: Text | null;
  /** Let the job's processes signal only each other */
  fence_signals?: boolean;
  /** Time from the first signal to KILL [default: 5s] */
  grace?: string | number | null;
  /** Stop the job when this check keeps failing; written as for --ready */
  health?: string | null;
  /** Time between health checks [default: 10s] */
  health_interval?: string | number | null;
  /** Failures in a row that stop the job [default: 3] */
  health_retries?: number | null;
  /** The HTTP statuses that pass [default: 200-399] */
  http_status?: string | number | null;
  /** End the job after this long without output */
  idle_timeout?: string | number | null;
  /** If --name is taken: fail, reuse or replace [default: fail] */
  if_running?: IfRunning | null;
  /** Time to wait after KILL before reporting what still runs [default: 2s] */
  kill_wait?: string | number | null;
  /** A label to find the job by (repeats) */
  label?: Record<string, Text> | Text | Array<Text> | null;
  /** Time for the command to exit before the rest are signalled [default: half of --grace] */
  leader_grace?: string | number | null;
  /** What to do with processes that outlive the command: end, keep or wait [default: end] */
  leftovers?: Leftovers | null;
  /** Time for those processes to exit before they are signalled [default: 250ms] */
  linger?: string | number | null;
  /** Keep at most this much of the job's output [default: 4M] */
  log_size?: string | number | null;
  /** Slow the job down to this many CPUs, such as 0.5 */
  max_cpus?: string | number | null;
  /** End the job if it needs more memory than this */
  max_memory?: string | number | null;
  /** End the job if it needs more processes and threads than this */
  max_pids?: number | null;
  /** Send stderr to stdout, so that the two stay in order */
  merge_output?: boolean;
  /** A name to call the job by; no two live jobs of a workspace share one */
  name?: Text | null;
  /** Detach the command from your terminal, as setsid does */
  new_session?: boolean;
  /** Run this shell string once the job has ended */
  on_end?: Hook | null;
  /** Time limit for --on-end [default: 10s] */
  on_end_timeout?: string | number | null;
  /** End the job when this exits or closes: parent, pid:N, fd:N or none (repeats) */
  owner?: string | Array<string> | null;
  /** The job's port, which it gets as $PORT; auto picks a free one */
  port?: string | number | null;
  /** Give the command a terminal of its own */
  pty?: boolean;
  /** Return when this passes: port[:N], unix:PATH, http[s]://..., log:REGEX or cmd:STRING */
  ready?: string | null;
  /** Time limit for --ready [default: 60s] */
  ready_timeout?: string | number | null;
  /** Write how the job ended here, as JSON */
  report?: Text | null;
  /** For `run` with `pty`: fd:N, a socket that takes sizes for the terminal */
  resizes?: Text | null;
  /** Run it again when it ends: no, on-failure[:N] or always [default: no] */
  restart?: string | null;
  /** Time before a restart; it doubles while the job keeps ending [default: 1s] */
  restart_delay?: string | number | null;
  /** Run this string with /bin/sh, in place of COMMAND */
  shell?: Text | null;
  /** The shell that runs the string, in place of /bin/sh */
  shell_program?: Text | null;
  /** The terminal's size [default: 80x24] */
  size?: string | null;
  /** Leave running: sessions (daemons), name:GLOB (programs) or named (jobs with a --name) (repeats) */
  spare?: string | Array<string> | null;
  /** The command's input: null, or a pipe that `tenure send` writes to [default: null] */
  stdin?: Stdin | null;
  /** The signal that asks the command to stop [default: TERM; HUP with --pty] */
  stop_signal?: string | number | null;
  /** End the job after this long */
  timeout?: string | number | null;
  /** Run as this user; only root may */
  user?: Text | number | null;
  /** End the job when this path is deleted or renamed */
  while_exists?: Text | null;
  /** The workspace: a name or a directory [default: this git worktree, else this directory] */
  workspace?: Text | null;
};

export type StackDownParams = {
  directory?: Text | null;
  file?: Text | null;
  grace?: string | number | null;
  /** Only these entries, and those that need them. */
  names?: Array<string> | null;
};

/** A service that is ready, or a task that has run. */
export type StackEntry = {
  action: EntryAction;
  /** `http://localhost:N` for a service with such a check, else `localhost:N` or `unix:PATH`. */
  address: string | null;
  job: string;
  kind: EntryKind;
  name: string;
  /** The job's `$PORT`. */
  port: number | null;
};

/** `env` */
export type StackEnv = {
  /** The variables of `.env`, of the ports and of `[env]`, with the values that the stack's jobs get. */
  env: Record<string, Text>;
  file: Text;
  /** Every port of the stack, by the name that it has in the file. */
  ports: Record<string, number>;
  workspace: Workspace;
};

export type StackEnvParams = {
  directory?: Text | null;
  env?: Record<string, Text> | null;
  env_clear?: boolean | null;
  file?: Text | null;
};

/** `up` */
export type StackUp = {
  /** Each comes after those that it needs. */
  entries: Array<StackEntry>;
  file: Text;
  /** Every port of the stack, by the name that it has in the file. */
  ports: Record<string, number>;
  /** The entries that were stopped because the file no longer has them. */
  stopped: Array<string>;
  warnings: Array<string>;
  workspace: Workspace;
};

export type StackUpParams = {
  /** Let what is started outlive the connection. */
  detach?: boolean | null;
  /** Where the search for the file begins. By default the server's working directory. */
  directory?: Text | null;
  /** With the server's environment, this is the caller's. */
  env?: Record<string, Text> | null;
  /** Leave out the server's environment. */
  env_clear?: boolean | null;
  /** The stack's file, from `directory`. By default the nearest tenure.toml, else Procfile. */
  file?: Text | null;
  /** Only these services or tasks, and what they need. */
  names?: Array<string> | null;
};

/** The steps of `replace`, in order. Nothing is signalled before `Stop`. */
export type Stage = "lock" | "find" | "probe" | "stop" | "successor" | "ready" | "unknown" | (string & {});

export type StartParams = {
  /** A second start with the same key starts nothing. 1 to 100 bytes. */
  key?: string | null;
  spec: Spec;
};

export type State = "starting" | "running" | "paused" | "stopping" | "ended" | "unknown" | (string & {}) | "backoff" | "kept" | "draining" | "crashed";

export type Stdin = "null" | "pipe";

export type StopParams = {
  grace?: string | number | null;
  job: Text;
  workspace?: Text | null;
};

/** A process in a directory that stopping the directory's jobs would not end. */
export type Stray = {
  argv: Array<Text>;
  cwd: Text;
  deleted: boolean;
  /** The job that it belongs to, if any. */
  job: string | null;
  name: Text;
  /** After `--kill`: `empty` if it has gone, else `survivors`. */
  outcome?: Outcome | null;
  pid: number;
  reason?: Reason | null;
};

/** Where a piece of output came from. */
export type Stream = "stderr" | "stdout";

export type Survivor = {
  name: Text;
  pid: number;
  reason: Reason;
};

export type SweepParams = {
  /** Only processes whose directory is gone. */
  deleted?: boolean | null;
  directory: Text;
  grace?: string | number | null;
  kill?: boolean | null;
};

/** `sweep` */
export type Swept = {
  strays: Array<Stray>;
  /** How many of the user's processes could not be checked. */
  unreadable: number;
};

/** A string, or base64 for bytes that are not UTF-8. */
export type Text = string | {
  base64: string;
};

/** Where a read of a log ends: `"exit"`, or the `until` of an earlier read. */
export type Until = number | "exit";

/** CPU time and peak memory cover the members that have ended. */
export type Usage = {
  cpu_ms: number;
  max_rss_bytes: number;
  /** Of all members together, with their file cache. Only a cgroup with the memory controller knows it. */
  peak_memory_bytes?: number | null;
  wall_ms: number;
};

export type WaitParams = {
  /** For a `log:` check: look only after this cursor. */
  after?: number | null;
  /** `end`, `exit`, `ready` or a check. */
  for?: string | null;
  job: Text;
  timeout?: string | number | null;
  workspace?: Text | null;
};

/** `wait --for`, other than `end` */
export type Waited = {
  job: string;
  /** Present once it is known how the leader ended. */
  leader: Leader | null;
  /** Present once the job has ended. */
  report: Report | null;
};

/** Why an answer is not the good one. The words are stable; new ones may be added. */
export type Why = "no_match" | "no_listener" | "several_matches" | "parent_gone" | "exited" | "other_pid_namespace" | "no_pidfd" | "not_listening" | "http_status" | "timeout" | "bad_answer" | "listener_changed" | "not_in_log" | "command_failed" | "permission_denied" | "uninterruptible" | "still_running" | "unknown" | (string & {}) | "unreadable" | "empty_argv" | "hidden" | "holder_unreadable" | "churn" | "parent_unknown" | "pid_reused" | "other_boot" | "crashed" | "wrong_owner" | "network_namespace" | "command_not_run" | "protected" | "busy";

/** A set of jobs: a canonical directory, or a name, which has no `/`. */
export type Workspace = Text;

/** Takes exactly one of `workspace`, `under` and `all`. */
export type WorkspaceStopParams = {
  all?: boolean | null;
  grace?: string | number | null;
  /** Refuse the starts that this stop covers until `barrier/release`. */
  keep_barrier?: boolean | null;
  under?: Text | null;
  workspace?: Text | null;
};

/** `stop` and `gc` */
export type WorkspaceStopped = {
  /** For `barrier/release`. */
  barrier: number | null;
  jobs: Array<Report>;
  /** The worst among the jobs. */
  outcome: Outcome;
  /** Jobs that were left running: the caller is inside them, or their record cannot be read. */
  skipped: Array<string>;
  /** Whether everything that was to end has ended. */
  success: boolean;
  warnings: Array<string>;
};

export type WriteParams = {
  data?: Text | null;
  /** Press Enter after `data`, with a pause that tells it from pasted text. */
  enter?: boolean | null;
  /** Close the input last. */
  eof?: boolean | null;
  job: Text;
  /** Send `data` as a paste: in brackets, if the program has asked for them. */
  paste?: boolean | null;
  workspace?: Text | null;
};
