// Code generated from schema/rpc.json by `go generate`. DO NOT EDIT.

package tenure

// The job is one command, or one MCP server, of a coding agent.
type AgentJob struct {
	// The command that the agent meant, without the preamble that it ran it with. A long one is cut.
	Command Text `json:"command"`
	// Which agent, such as `claude`.
	Name string    `json:"name"`
	Role AgentRole `json:"role"`
}

// What a job is to the agent that it was made for.
type AgentRole string

const (
	AgentRoleCommand   AgentRole = "command"
	AgentRoleMcpServer AgentRole = "mcp_server"
	AgentRoleUnknown   AgentRole = "unknown"
)

// What ended a job. Of several causes, the first is reported.
type Cause string

const (
	CauseExit      Cause = "exit"
	CauseTimeout   Cause = "timeout"
	CauseIdle      Cause = "idle"
	CauseSignal    Cause = "signal"
	CauseStop      Cause = "stop"
	CauseOwner     Cause = "owner"
	CausePath      Cause = "path"
	CauseCrash     Cause = "crash"
	CauseNotReady  Cause = "not_ready"
	CauseUnhealthy Cause = "unhealthy"
	CauseLimit     Cause = "limit"
	CauseUnknown   Cause = "unknown"
)

// Why something failed, for programs. The words are stable; new ones may be added.
type Code string

const (
	// A flag, value or combination that makes no sense.
	CodeUsage Code = "usage"
	// A spec that cannot be read, or is not one.
	CodeBadSpec Code = "bad_spec"
	// A directory or file that was named and cannot be used.
	CodeBadPath Code = "bad_path"
	// An owner that is dead, closed or of the wrong kind.
	CodeBadOwner Code = "bad_owner"
	// A user that is unknown, or that the caller has no right to become.
	CodeBadUser Code = "bad_user"
	// The program was not found.
	CodeNotFound Code = "not_found"
	// The program was found and could not be executed.
	CodeNotExecutable Code = "not_executable"
	// This machine or this job lacks what was asked for.
	CodeUnsupported Code = "unsupported"
	// The state directory cannot be used.
	CodeStateUnusable Code = "state_unusable"
	// A live job of the workspace has the name.
	CodeNameTaken Code = "name_taken"
	// A stop covers the job that was to start.
	CodeStopping Code = "stopping"
	// No job has the id or name.
	CodeNoSuchJob Code = "no_such_job"
	// The workspace has no jobs, and another one was probably meant.
	CodeNoSuchWorkspace Code = "no_such_workspace"
	// The job, or its leader, has ended.
	CodeNotRunning Code = "not_running"
	// A job's record is damaged, newer than this tenure, or from another boot.
	CodeBadRecord Code = "bad_record"
	// What was waited for did not happen in time.
	CodeTimeout Code = "timeout"
	// The job ended, or ran out of time, before its readiness check passed.
	CodeNotReady Code = "not_ready"
	// The port that the job was to listen on is another process's.
	CodeWrongOwner Code = "wrong_owner"
	// Somebody else is attached to the terminal.
	CodeAttached Code = "attached"
	// A worktree holds processes that tenure would not end.
	CodeOccupied Code = "occupied"
	// Jobs were skipped or not proved to have ended.
	CodeNotStopped Code = "not_stopped"
	// git refused or failed.
	CodeGit Code = "git"
	// tenure's own processes were killed.
	CodeCrashed Code = "crashed"
	// The tenure binary that a library runs is missing, too old, or not tenure.
	CodeBadHelper Code = "bad_helper"
	// A system call failed.
	CodeSystem Code = "system"
	// A line that is not a JSON-RPC request.
	CodeBadRequest Code = "bad_request"
	// The server has no such method.
	CodeUnknownMethod Code = "unknown_method"
	// A message or a value is past its stated limit.
	CodeTooLarge Code = "too_large"
	// Too much is under way. Nothing was done, and a later try may work.
	CodeBusy Code = "busy"
	// The idempotency key was first used with another spec.
	CodeKeyReused Code = "key_reused"
	// The connection was closing before the request had its answer.
	CodeShuttingDown Code = "shutting_down"
	// The caller cancelled the request. Nothing that it started is left.
	CodeCancelled Code = "cancelled"
	// A code from a newer tenure.
	CodeUnknown Code = "unknown"
)

// What held the job together.
type Containment string

const (
	ContainmentSubreaper Containment = "subreaper"
	ContainmentCgroup    Containment = "cgroup"
	ContainmentJobObject Containment = "job_object"
	ContainmentTracked   Containment = "tracked"
	ContainmentUnknown   Containment = "unknown"
)

// Counted from 0.
type Cursor struct {
	Column int `json:"column"`
	Row    int `json:"row"`
}

// A member that tenure ended, and the last signal that it was sent.
type Ended struct {
	Name   Text   `json:"name"`
	PID    int    `json:"pid"`
	Signal string `json:"signal"`
}

// What keeps a job within its limits: the kernel, or samples that its keeper takes.
type Enforce string

const (
	EnforceCgroup  Enforce = "cgroup"
	EnforcePoll    Enforce = "poll"
	EnforceUnknown Enforce = "unknown"
)

// What `up` did about an entry of a stack.
type EntryAction string

const (
	// The service was missing.
	EntryActionStarted EntryAction = "started"
	// The service had changed, or did not work.
	EntryActionRestarted EntryAction = "restarted"
	// The service was running as the file describes it.
	EntryActionUnchanged EntryAction = "unchanged"
	// The task ran, and succeeded.
	EntryActionRan EntryAction = "ran"
)

type EntryKind string

const (
	EntryKindService EntryKind = "service"
	EntryKindTask    EntryKind = "task"
)

// `find`
type Found struct {
	// The reason as a line for people.
	Detail string `json:"detail"`
	// The matches, by pid. With `unknown` there may be more.
	Processes []ProcessInfo `json:"processes"`
	// Absent only for `found`.
	Reason Why      `json:"reason"`
	Result Presence `json:"result"`
}

// How one run of a job's command ended.
type Generation struct {
	Cause Cause `json:"cause"`
	// Counted from 1.
	Generation int `json:"generation"`
	// The check and its last answer, if the cause is `unhealthy` or `not_ready`.
	LastCheck string `json:"last_check"`
	// Absent unless it is known how the leader ended.
	Leader *Leader `json:"leader"`
	// Which limit was reached, if that is the cause.
	Limit Limit `json:"limit"`
}

type Health string

const (
	HealthHealthy    Health = "healthy"
	HealthUnhealthy  Health = "unhealthy"
	HealthWrongOwner Health = "wrong_owner"
	HealthGone       Health = "gone"
	HealthUnknown    Health = "unknown"
)

type JobInfo struct {
	AgeMs int64 `json:"age_ms"`
	// Present if the wrapper that `tenure setup` installs made the job.
	Agent     *AgentJob `json:"agent"`
	Argv      []Text    `json:"argv"`
	Directory Text      `json:"directory"`
	// 1, and one more for each restart.
	Generation int `json:"generation"`
	// How each of the last 10 runs of the command ended. Absent until there has been a restart, or one is due.
	Generations []Generation `json:"generations"`
	Job         string       `json:"job"`
	// Absent if it has none.
	Labels map[string]string `json:"labels"`
	// Where the job listened when it became ready, if it is running and no member listens there now. It is written as a check: `port:N`, `unix:PATH`, or `port` for any port.
	LostListener string `json:"lost_listener"`
	Name         Text   `json:"name"`
	ParentJob    string `json:"parent_job"`
	// The job's `$PORT`.
	Port *int `json:"port"`
	// Each parent comes before its children. Empty for a job in another PID namespace.
	Processes []Member `json:"processes"`
	// Present once the job has ended.
	Report    *Report `json:"report"`
	State     State   `json:"state"`
	Workspace Text    `json:"workspace"`
}

// `stop` and `gc`
type JobStopped struct {
	Jobs []Report `json:"jobs"`
	// The worst among the jobs.
	Outcome Outcome `json:"outcome"`
	// Jobs that were left running: the caller is inside them, or their record cannot be read.
	Skipped []string `json:"skipped"`
	// Whether everything that was to end has ended.
	Success  bool     `json:"success"`
	Warnings []string `json:"warnings"`
}

// The command's own process.
type Leader struct {
	Code *int `json:"code"`
	// Only from Windows: all 32 bits of the exit code. `code` is 255 for one above that.
	NativeCode *int `json:"native_code"`
	// Only from macOS: the number that the signal has there.
	NativeSignal *int   `json:"native_signal"`
	PID          int    `json:"pid"`
	Signal       string `json:"signal"`
}

// A process that a command left in the background.
type LeftRunning struct {
	Name Text `json:"name"`
	PID  int  `json:"pid"`
	// The TCP ports that it listens on.
	Ports []int `json:"ports"`
}

// A limit that ends the job that reaches it.
type Limit string

const (
	LimitMemory  Limit = "memory"
	LimitPids    Limit = "pids"
	LimitUnknown Limit = "unknown"
)

// A live member of a job.
type Member struct {
	AgeMs int64  `json:"age_ms"`
	Argv  []Text `json:"argv"`
	CPUMs int64  `json:"cpu_ms"`
	Name  Text   `json:"name"`
	PID   int    `json:"pid"`
	// The TCP ports that it listens on.
	Ports    []int `json:"ports"`
	PPID     int   `json:"ppid"`
	RSSBytes int64 `json:"rss_bytes"`
}

type Named struct {
	Name Text `json:"name"`
	PID  int  `json:"pid"`
}

// What is left of a job, from best to worst.
type Outcome string

const (
	OutcomeUnknown Outcome = "unknown"
	// Nothing, and that is proved.
	OutcomeEmpty Outcome = "empty"
	// Only the processes that the job was told to spare.
	OutcomeSpared Outcome = "spared"
	// Members that live on until they are stopped.
	OutcomeKept Outcome = "kept"
	// There is no proof either way.
	OutcomeUnverified Outcome = "unverified"
	// Members that KILL did not end.
	OutcomeSurvivors Outcome = "survivors"
)

type Presence string

const (
	PresenceFound     Presence = "found"
	PresenceAbsent    Presence = "absent"
	PresenceAmbiguous Presence = "ambiguous"
	PresenceUnknown   Presence = "unknown"
)

// `probe`
type Probed struct {
	// What was seen, as a line for people.
	Detail string `json:"detail"`
	// For `wrong_owner`, if it can be read.
	Holder *Named `json:"holder"`
	// Absent only for `healthy`.
	Reason Why    `json:"reason"`
	Result Health `json:"result"`
	// The HTTP status, if there was a whole answer.
	Status *int `json:"status"`
}

type ProcessInfo struct {
	Argv []Text `json:"argv"`
	// The innermost job that it belongs to.
	Job        string `json:"job"`
	Name       Text   `json:"name"`
	PID        int    `json:"pid"`
	PPID       int    `json:"ppid"`
	StartTicks int64  `json:"start_ticks"`
	Token      string `json:"token"`
	UID        int    `json:"uid"`
}

// `stop --process`
type ProcessStopped struct {
	// What happened, as a line for people.
	Detail string `json:"detail"`
	// `empty` if the process has gone, `survivors` if not, and `unverified` if the token could not be proved.
	Outcome Outcome `json:"outcome"`
	PID     int     `json:"pid"`
	// Absent only if this call ended the process.
	Reason Why `json:"reason"`
	// The last signal that was sent.
	Signal string `json:"signal"`
}

// Why an outcome is unverified, or why a process survived.
type Reason string

const (
	ReasonUnknown Reason = "unknown"
	// Guard and keeper were killed. Everything that was found by the job's mark has ended.
	ReasonRecovered Reason = "recovered"
	// Guard and keeper were killed, and no mark can be used here. Nothing was signalled.
	ReasonUnmarked Reason = "unmarked"
	// The keeper did not answer in time.
	ReasonNoAnswer Reason = "no_answer"
	// The job's record was deleted or could not be written.
	ReasonNoRecord Reason = "no_record"
	// No live member was seen, but the kernel did not confirm that there is none.
	ReasonUnproved Reason = "unproved"
	// Only a pidfd could reach the process safely, and this machine has none.
	ReasonNoPidfd Reason = "no_pidfd"
	// `/proc` hides the process's name, so it might be one that was to be spared. It was not signalled.
	ReasonUnreadable Reason = "unreadable"
	// The process belongs to another user.
	ReasonPermissionDenied Reason = "permission_denied"
	// The process is waiting in the kernel, usually for a device or a network file system.
	ReasonUninterruptible Reason = "uninterruptible"
	// The process was sent KILL and was still there.
	ReasonStillRunning Reason = "still_running"
	// Every member that tracking found has ended or was spared. macOS cannot prove that there is no other.
	ReasonTracked Reason = "tracked"
)

// `worktree remove`
type Removed struct {
	Jobs []Report `json:"jobs"`
	// The worst among the jobs.
	Outcome Outcome `json:"outcome"`
	Removed Text    `json:"removed"`
	// Jobs that were left running: the caller is inside them, or their record cannot be read.
	Skipped []string `json:"skipped"`
	Strays  []Stray  `json:"strays"`
	// How many of the user's processes could not be checked.
	Unreadable int      `json:"unreadable"`
	Warnings   []string `json:"warnings"`
}

// `replace`
type Replaced struct {
	Detail string `json:"detail"`
	// Its successor, if one was seen.
	New *ProcessInfo `json:"new"`
	// The process that was found at first.
	Old    *ProcessInfo `json:"old"`
	Reason Why          `json:"reason"`
	Result Replacement  `json:"result"`
	// The last signal that `old` was sent.
	Signal string `json:"signal"`
	// This and the next two are present only for `failed`.
	Stage Stage `json:"stage"`
}

type Replacement string

const (
	ReplacementReplaced       Replacement = "replaced"
	ReplacementAlreadyHealthy Replacement = "already_healthy"
	ReplacementFailed         Replacement = "failed"
	ReplacementUnknown        Replacement = "unknown"
)

// What happened to a job, and what was proved.
type Report struct {
	Cause       Cause       `json:"cause"`
	Containment Containment `json:"containment"`
	// Without the leader. This and the next two lists hold at most [`Report::MAX_LISTED`] processes.
	Ended      []Ended `json:"ended"`
	EndedTotal int     `json:"ended_total"`
	// How the job's limits were kept, if it had any.
	Enforce Enforce `json:"enforce"`
	// How each of the last 10 runs of the command ended. Absent unless the job was restarted, or was about to be.
	Generations []Generation `json:"generations"`
	Job         string       `json:"job"`
	// The check and its last answer, if the cause is `unhealthy` or `not_ready`.
	LastCheck string `json:"last_check"`
	// Absent unless it is known how the leader ended. If it had a successor, this is that one.
	Leader *Leader `json:"leader"`
	// Which limit was reached, if that is the cause.
	Limit   Limit   `json:"limit"`
	Name    Text    `json:"name"`
	Outcome Outcome `json:"outcome"`
	Reason  Reason  `json:"reason"`
	Spared  []Named `json:"spared"`
	// The nested jobs that `--spare named` let live on. Their processes are among the spared.
	SparedJobs []string `json:"spared_jobs"`
	// Whether everything that was to end has ended. It says nothing of the command's status.
	Success bool `json:"success"`
	// The servers that took the leader's place when it had sent them to the background.
	Successors []Named    `json:"successors"`
	Survivors  []Survivor `json:"survivors"`
	// Whether relayed output was dropped because its reader had stalled.
	Truncated bool  `json:"truncated"`
	Usage     Usage `json:"usage"`
	Version   int   `json:"version"`
	Workspace Text  `json:"workspace"`
}

// `screen`
type Screen struct {
	Cursor Cursor `json:"cursor"`
	Size   string `json:"size"`
	// A line for each row, without trailing blanks.
	Text string `json:"text"`
}

// What a command has done since its last result.
type ShellResult struct {
	// Present only if it exited. For a signal it is 128 and the number.
	Code *int `json:"code"`
	// Where the next command starts.
	Cwd Text   `json:"cwd"`
	Job string `json:"job"`
	// What this command left in the background, once it is over.
	LeftRunning []LeftRunning `json:"left_running"`
	// How much was left out of the middle of `output`.
	OmittedBytes int64 `json:"omitted_bytes"`
	// stdout and stderr in their order, as plain text.
	Output string      `json:"output"`
	Status ShellStatus `json:"status"`
	// Such as that the command's changes to the shell were lost.
	Warnings []string `json:"warnings"`
}

// How a command of a shell stands.
type ShellStatus string

const (
	ShellStatusExited     ShellStatus = "exited"
	ShellStatusTimedOut   ShellStatus = "timed_out"
	ShellStatusStopped    ShellStatus = "stopped"
	ShellStatusRunning    ShellStatus = "running"
	ShellStatusNeedsInput ShellStatus = "needs_input"
	ShellStatusUnknown    ShellStatus = "unknown"
)

// A service that is ready, or a task that has run.
type StackEntry struct {
	Action EntryAction `json:"action"`
	// `http://localhost:N` for a service with such a check, else `localhost:N` or `unix:PATH`.
	Address string    `json:"address"`
	Job     string    `json:"job"`
	Kind    EntryKind `json:"kind"`
	Name    string    `json:"name"`
	// The job's `$PORT`.
	Port *int `json:"port"`
}

// `env`
type StackEnv struct {
	// The variables of `.env`, of the ports and of `[env]`, with the values that the stack's jobs get.
	Env  map[string]Text `json:"env"`
	File Text            `json:"file"`
	// Every port of the stack, by the name that it has in the file.
	Ports     map[string]int `json:"ports"`
	Workspace Text           `json:"workspace"`
}

// `up`
type StackUp struct {
	// Each comes after those that it needs.
	Entries []StackEntry `json:"entries"`
	File    Text         `json:"file"`
	// Every port of the stack, by the name that it has in the file.
	Ports map[string]int `json:"ports"`
	// The entries that were stopped because the file no longer has them.
	Stopped   []string `json:"stopped"`
	Warnings  []string `json:"warnings"`
	Workspace Text     `json:"workspace"`
}

// The steps of `replace`, in order. Nothing is signalled before `Stop`.
type Stage string

const (
	StageLock      Stage = "lock"
	StageFind      Stage = "find"
	StageProbe     Stage = "probe"
	StageStop      Stage = "stop"
	StageSuccessor Stage = "successor"
	StageReady     Stage = "ready"
	StageUnknown   Stage = "unknown"
)

type State string

const (
	StateStarting State = "starting"
	StateRunning  State = "running"
	StatePaused   State = "paused"
	StateStopping State = "stopping"
	StateEnded    State = "ended"
	StateUnknown  State = "unknown"
	// Between two generations.
	StateBackoff State = "backoff"
	// The leader has exited, and the other members live on.
	StateKept State = "kept"
	// The job has ended, and the output of spared processes is still being logged.
	StateDraining State = "draining"
	// Guard and keeper were both killed. `stop` or `gc` recovers the job.
	StateCrashed State = "crashed"
)

// A process in a directory that stopping the directory's jobs would not end.
type Stray struct {
	Argv    []Text `json:"argv"`
	Cwd     Text   `json:"cwd"`
	Deleted bool   `json:"deleted"`
	// The job that it belongs to, if any.
	Job  string `json:"job"`
	Name Text   `json:"name"`
	// After `--kill`: `empty` if it has gone, else `survivors`.
	Outcome Outcome `json:"outcome"`
	PID     int     `json:"pid"`
	Reason  Reason  `json:"reason"`
}

// Where a piece of output came from.
type Stream string

const (
	StreamStderr Stream = "stderr"
	// Also stderr, when both were the same file or a terminal.
	StreamStdout Stream = "stdout"
)

type Survivor struct {
	Name   Text   `json:"name"`
	PID    int    `json:"pid"`
	Reason Reason `json:"reason"`
}

// `sweep`
type Swept struct {
	Strays []Stray `json:"strays"`
	// How many of the user's processes could not be checked.
	Unreadable int `json:"unreadable"`
}

// CPU time and peak memory cover the members that have ended.
type Usage struct {
	CPUMs       int64 `json:"cpu_ms"`
	MaxRSSBytes int64 `json:"max_rss_bytes"`
	// Of all members together, with their file cache. Only a cgroup with the memory controller knows it.
	PeakMemoryBytes *int64 `json:"peak_memory_bytes"`
	WallMs          int64  `json:"wall_ms"`
}

// Why an answer is not the good one. The words are stable; new ones may be added.
type Why string

const (
	WhyNoMatch           Why = "no_match"
	WhyNoListener        Why = "no_listener"
	WhySeveralMatches    Why = "several_matches"
	WhyParentGone        Why = "parent_gone"
	WhyExited            Why = "exited"
	WhyOtherPIDNamespace Why = "other_pid_namespace"
	WhyNoPidfd           Why = "no_pidfd"
	WhyNotListening      Why = "not_listening"
	WhyHTTPStatus        Why = "http_status"
	WhyTimeout           Why = "timeout"
	WhyBadAnswer         Why = "bad_answer"
	WhyListenerChanged   Why = "listener_changed"
	WhyNotInLog          Why = "not_in_log"
	WhyCommandFailed     Why = "command_failed"
	WhyPermissionDenied  Why = "permission_denied"
	WhyUninterruptible   Why = "uninterruptible"
	WhyStillRunning      Why = "still_running"
	WhyUnknown           Why = "unknown"
	// Something that decides the answer cannot be read.
	WhyUnreadable Why = "unreadable"
	// A live process has no command line.
	WhyEmptyArgv Why = "empty_argv"
	// `/proc` hides processes from this user.
	WhyHidden Why = "hidden"
	// No process that can be read holds the listener.
	WhyHolderUnreadable Why = "holder_unreadable"
	// No two looks agreed.
	WhyChurn Why = "churn"
	// The parent is outside this PID namespace, or hidden.
	WhyParentUnknown Why = "parent_unknown"
	// The process has exited, and another has its pid.
	WhyPIDReused Why = "pid_reused"
	// The token is from another boot, or another machine.
	WhyOtherBoot Why = "other_boot"
	// The job's guard and keeper were killed, so its members are not known.
	WhyCrashed Why = "crashed"
	// Another process holds the port.
	WhyWrongOwner Why = "wrong_owner"
	// The listener's network namespace cannot be entered.
	WhyNetworkNamespace Why = "network_namespace"
	// The check's command could not be started.
	WhyCommandNotRun Why = "command_not_run"
	// It is PID 1, the caller, or one of the caller's ancestors.
	WhyProtected Why = "protected"
	// Another `replace` held the turn until the timeout.
	WhyBusy Why = "busy"
)
