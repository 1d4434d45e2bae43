package tenure

import (
	"context"
	"errors"
	"runtime"
	"time"
)

const (
	pieceBytes = 256 << 10
	// A wait cannot be withdrawn, so it is made in rounds, and those that were given up do not pile up in the server.
	roundTime = 30 * time.Second
)

// A Job is a handle. Dropping it changes nothing, except that a job that has ended may then be pruned.
type Job struct {
	ID   string
	Name string
	// The port that [StartOptions.Port] gave it, or 0.
	Port int
	// Start found it running, so it may be someone else's.
	Reused bool

	workspace *Workspace
	// Has a value while a Send is under way.
	sending chan struct{}
}

func (w *Workspace) handle(id string) *Job {
	return &Job{ID: id, workspace: w, sending: make(chan struct{}, 1)}
}

func (w *Workspace) pinned(id, name string, port *int) *Job {
	job := w.handle(id)
	job.Name, job.Port = name, *orZero(port)
	ctx, cancel := context.WithTimeout(context.Background(), answerTime)
	defer cancel()
	w.conn.tell(ctx, "job/pin", params{"job": id})
	runtime.SetFinalizer(job, func(*Job) { go w.conn.tell(context.Background(), "job/unpin", params{"job": id}) })
	return job
}

func (j *Job) target() params { return params{"job": j.ID} }

// Info gives its state and its processes, as they are now.
func (j *Job) Info(ctx context.Context) (*JobInfo, error) { return j.workspace.only(ctx, j.target()) }

// WaitForEnd waits until the whole job has ended. For each wait, ctx ends only the wait.
func (j *Job) WaitForEnd(ctx context.Context) (*Report, error) {
	waited, err := j.wait(ctx, "end")
	return waited.Report, err
}

// WaitForExit waits until the command itself has exited. Its status is nil if that is unknown.
func (j *Job) WaitForExit(ctx context.Context) (*Leader, error) {
	waited, err := j.wait(ctx, "exit")
	return waited.Leader, err
}

// WaitFor waits until a check passes, or with "ready" until the job is.
func (j *Job) WaitFor(ctx context.Context, check string) error {
	_, err := j.wait(ctx, check)
	return err
}

type waited struct {
	Leader *Leader
	Report *Report
}

func (j *Job) wait(ctx context.Context, what string) (result waited, err error) {
	// A check that is slower than one round passes in a later one.
	for longest := roundTime; ; longest *= 2 {
		p := params{"job": j.ID, "for": what}.with("timeout", round(ctx, longest))
		if err = j.workspace.conn.call(ctx, "job/wait", p, &result); !errors.Is(err, CodeTimeout) {
			return result, err
		}
	}
}

// round lasts a little past ctx's deadline, if that is near.
func round(ctx context.Context, longest time.Duration) time.Duration {
	const past = 50 * time.Millisecond
	deadline, ok := ctx.Deadline()
	if left := time.Until(deadline); !ok || left > longest {
		return longest
	} else if left > 0 {
		return left + past
	}
	return past
}

// Stop ends the command and all that it started. It can be repeated. The report's Success says whether it was achieved.
func (j *Job) Stop(ctx context.Context, options *StopOptions) (*Report, error) {
	stopped, err := fetch[JobStopped](ctx, j.workspace.conn, "job/stop", j.target().withFields(*orZero(options)))
	if err != nil {
		return nil, err
	}
	if len(stopped.Jobs) == 0 {
		return nil, failure(CodeNotStopped, "job %s was skipped: this program is inside it, or its record is damaged", j.ID)
	}
	return &stopped.Jobs[0], nil
}

// Signal sends a signal, such as "HUP", to the command.
func (j *Job) Signal(ctx context.Context, signal string) error {
	return j.workspace.conn.call(ctx, "job/signal", params{"job": j.ID, "signal": signal}, nil)
}

// SignalMembers sends it to all the job's processes.
func (j *Job) SignalMembers(ctx context.Context, signal string) error {
	return j.workspace.conn.call(ctx, "job/signal", params{"job": j.ID, "signal": signal, "members": true}, nil)
}

// Restart ends the job's processes and runs its command again, under the same id.
func (j *Job) Restart(ctx context.Context) (*JobInfo, error) {
	return fetch[JobInfo](ctx, j.workspace.conn, "job/restart", j.target())
}

// SendOptions are for [Job.Send].
type SendOptions struct {
	// Sends up to 1 MiB as a paste: in brackets, if the program has asked for them.
	Paste bool `wire:"paste"`
	// Then presses Enter, after a pause that tells it from pasted text.
	Enter bool `wire:"enter"`
	// Then closes the input.
	EOF bool `wire:"eof"`
}

// Send gives input to a job that has PTY or Stdin, and returns once it is taken.
func (j *Job) Send(ctx context.Context, data string, options *SendOptions) error {
	o, conn := orZero(options), j.workspace.conn
	select {
	case j.sending <- struct{}{}:
		defer func() { <-j.sending }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// A paste is one request, so that it has one pair of brackets.
	for ; len(data) > pieceBytes && !o.Paste; data = data[pieceBytes:] {
		if err := conn.call(ctx, "job/write", j.target().with("data", data[:pieceBytes]), nil); err != nil {
			return err
		}
	}
	return conn.call(ctx, "job/write", j.target().with("data", data).withFields(*o), nil)
}

// Resize changes the size of the job's terminal.
func (j *Job) Resize(ctx context.Context, size Size) error {
	return j.workspace.conn.call(ctx, "job/resize", params{"job": j.ID, "size": size.String()}, nil)
}

// ScreenOptions are for [Job.Screen].
type ScreenOptions struct {
	// Wait until the screen matches this regular expression, in the syntax of Rust's regex.
	Until string `wire:"until"`
	// Wait until the screen has been still for this long.
	Settle time.Duration `wire:"settle"`
	// After this long the error is CodeTimeout, and its Output has the screen.
	Timeout time.Duration `wire:"timeout"`
}

// Screen gives what the job's terminal shows.
func (j *Job) Screen(ctx context.Context, options *ScreenOptions) (*Screen, error) {
	return fetch[Screen](ctx, j.workspace.conn, "job/screen", j.target().withFields(*orZero(options)))
}
