package tenure

import "time"

// Options are what every job can be given. A field's zero value leaves it at its default; see also [Zero].
type Options struct {
	// Unique among the workspace's live jobs.
	Name string `wire:"name"`
	// Labels to find the job by, each as KEY=VALUE.
	Label []string `wire:"label"`
	// Gives a Cmd a session of its own, away from the terminal. A workspace's jobs always have one.
	NewSession bool `wire:"new_session"`
	// Runs even if no record can be written. The workspace then neither lists nor stops the job. Only for a Cmd.
	BestEffort bool `wire:"best_effort"`
	// Ends the job after this long.
	Timeout time.Duration `wire:"timeout"`
	// The same for what is left of a budget: 0 or less has run out, and nil is no limit.
	TimeLimit *time.Duration
	// Ends the job after this long without output.
	IdleTimeout time.Duration `wire:"idle_timeout"`
	// Ends the job when this path is deleted or renamed.
	WhileExists string `wire:"while_exists"`
	// What happens to the other processes when the command exits: "end" (the default), "keep" or "wait".
	Leftovers string `wire:"leftovers"`
	// Time for leftovers to finish by themselves. Default: 250 ms.
	Linger time.Duration `wire:"linger"`
	// Time from the first signal to KILL. Default: 5 s.
	Grace time.Duration `wire:"grace"`
	// The command's head start on the other processes. Default: half the grace.
	LeaderGrace time.Duration `wire:"leader_grace"`
	// Time from KILL to reporting survivors. Default: 2 s.
	KillWait time.Duration `wire:"kill_wait"`
	// The command's first signal, such as "INT". Default: TERM, or HUP with a terminal.
	StopSignal string `wire:"stop_signal"`
	// Processes that may outlive the job: "sessions", "name:GLOB", or "named" for nested jobs that have a name.
	Spare []string `wire:"spare"`
	// A program and its arguments, to run once the job has ended.
	OnEnd []string `wire:"on_end"`
	// Default: 10 s.
	OnEndTimeout time.Duration `wire:"on_end_timeout"`
	// With "cgroup", the job is held in a cgroup as well.
	Contain string `wire:"contain"`
	// Makes the job's cgroup in this one. For limits it must hold no process.
	CgroupParent string `wire:"cgroup_parent"`
	// Ends the job if it needs more bytes of memory.
	MaxMemory int64 `wire:"max_memory"`
	// Ends the job if it needs more processes and threads.
	MaxPIDs int `wire:"max_pids"`
	// Slows the job down to this many CPUs, such as 0.5.
	MaxCPUs float64 `wire:"max_cpus"`
	// How the limits are kept. The default, EnforceCgroup, needs a CgroupParent.
	Enforce Enforce `wire:"enforce"`
	// Lets the job's processes signal only each other.
	FenceSignals bool `wire:"fence_signals"`
	// Runs it as NAME, UID or either with :GROUP. Only root can.
	User string `wire:"user"`
	// Sends stderr to stdout, so that the two stay in order.
	MergeOutput bool `wire:"merge_output"`
	// Bound on the job's log, in bytes. Default: 4 MiB.
	LogSize int64 `wire:"log_size"`
	// Gives the command a terminal.
	PTY bool `wire:"pty"`
	// The terminal's size. Default: 80 by 24.
	Size Size `wire:"size"`
}

func (o *Options) spec() (params, error) {
	spec := params{}.withFields(*o)
	if o.TimeLimit == nil {
		return spec, nil
	}
	if o.Timeout != 0 {
		return nil, failure(CodeUsage, "give Timeout or TimeLimit, not both")
	}
	if *o.TimeLimit < time.Millisecond {
		return spec.with("timeout", time.Millisecond), nil
	}
	return spec.with("timeout", *o.TimeLimit), nil
}

// stopTime is how long it can take to hear that a job with these options was stopped. 15 s covers the defaults.
func (o *Options) stopTime() time.Duration {
	total := 15*time.Second + answerTime
	for _, part := range []time.Duration{o.Grace, o.KillWait, o.OnEndTimeout} {
		if part > 0 && total+part > total {
			total += part
		}
	}
	return total
}

// AutoPort as [StartOptions.Port] picks a free port.
const AutoPort = -1

// StartOptions are for [Workspace.Start]. A check is "port", "port:3000", "unix:PATH", "http[s]://127.0.0.1:3000/health",
// "log:REGEX" or "cmd:STRING".
type StartOptions struct {
	Options
	// Where the command starts. The workspace has no say in that.
	Dir string
	// The whole environment, as for exec.Cmd. Default: this program's, or the server's if the workspace is connected.
	Env []string
	// Variables on top of Env, or of the default ones.
	ExtraEnv []string
	// Runs the command, which must be one string, with this shell. Only a shell expands $PORT.
	Shell string

	// With "none" the job outlives this program, and ends with its workspace.
	Owner string `wire:"owner"`
	// Start returns once this check passes. If it does not, the job is stopped and the error is CodeNotReady.
	Ready string `wire:"ready"`
	// Default: 60 s.
	ReadyTimeout time.Duration `wire:"ready_timeout"`
	// Too many failures of this check in a row stop the job.
	Health string `wire:"health"`
	// Default: 10 s.
	HealthInterval time.Duration `wire:"health_interval"`
	// Default: 3.
	HealthRetries int `wire:"health_retries"`
	// The statuses that pass an HTTP check. Default: 2xx and 3xx.
	HTTPStatus []int `wire:"http_status"`
	// "no" (the default), "on-failure", "on-failure:N" or "always".
	Restart string `wire:"restart"`
	// The first pause before a restart. Default: 1 s.
	RestartDelay time.Duration `wire:"restart_delay"`
	// What to do when the name is taken: "fail" (the default), "reuse" or "replace".
	IfRunning string `wire:"if_running"`
	// A port or AutoPort, for $PORT and the check "port".
	Port int `wire:"port"`
	// With "pipe" the command's input stays open, for [Job.Send].
	Stdin string `wire:"stdin"`
	// A second start with the same key starts nothing, and gives the first one's job.
	Key string
}
