package tenure

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// A Workspace is a set of jobs that can be ended together. Any number of goroutines may use it, and its jobs.
type Workspace struct {
	name              string
	conn              *connection
	isLocal, isUnique bool

	mutex sync.Mutex
	// The longest that a job of this object may take to stop.
	stopTime time.Duration

	closing  sync.Once
	closeErr error
}

// Open gives a workspace on this machine. A name with a "/", or "." or "..", is a directory, and "" makes up a new name.
// ctx covers only the opening.
func Open(ctx context.Context, name string) (*Workspace, error) {
	path, err := binary()
	if err != nil {
		return nil, err
	}
	if isDirectory(name) {
		if name, err = absolute(name); err != nil {
			return nil, err
		}
	}
	server := exec.Command(path, "serve", "--stdio")
	server.SysProcAttr = detached()
	return open(ctx, name, server, true)
}

// Connect gives a workspace on the machine where command runs `tenure serve --stdio`. Paths, the name among them, are
// that machine's. ctx covers only the connecting.
func Connect(ctx context.Context, name string, command ...string) (*Workspace, error) {
	if len(command) == 0 {
		return nil, failure(CodeUsage, "Connect needs a program and its arguments")
	}
	return open(ctx, name, exec.Command(command[0], command[1:]...), false)
}

func open(ctx context.Context, name string, server *exec.Cmd, isLocal bool) (*Workspace, error) {
	w := &Workspace{name: name, isLocal: isLocal, isUnique: name == "", stopTime: new(Options).stopTime()}
	var err error
	if w.isUnique {
		random := make([]byte, 6)
		if _, err := rand.Read(random); err != nil {
			return nil, err
		}
		w.name = "go-" + hex.EncodeToString(random)
	}
	if w.conn, err = connect(ctx, server); err != nil {
		return nil, err
	}
	return w, nil
}

// Name is what the command line calls the workspace with -w: a name, or a directory.
func (w *Workspace) Name() string { return w.name }

// Close ends the jobs and shells that this object owns, and its connection. If it made up the workspace's name, it ends
// every job in there. The error is CodeNotStopped if one of those may be left, as when the server has not answered
// 25 s after their grace.
func (w *Workspace) Close() error {
	w.closing.Do(func() { w.closeErr = w.close() })
	return w.closeErr
}

func (w *Workspace) close() error {
	ctx, cancel := w.stopContext()
	defer cancel()
	var err error
	if w.isUnique {
		// The barrier refuses a start that is under way. It falls with the connection.
		var stopped *JobStopped
		if stopped, err = fetch[JobStopped](ctx, w.conn, "workspace/stop", w.target().with("keep_barrier", true)); err == nil {
			err = insist(stopped, w.name)
		}
	}
	if earlier := w.conn.hangUp(failure(CodeDisconnected, "the workspace %s was closed", w.name)); earlier != nil {
		err = earlier
	}
	select {
	case <-w.conn.exited:
		if state := w.conn.child.ProcessState; err == nil && !state.Success() {
			err = failure(CodeNotStopped, "a job that was started in %s may be left (%v)", w.name, state)
		}
	case <-ctx.Done():
		w.conn.kill()
		err = ctx.Err()
	}
	return w.unproved(err)
}

// stopContext bounds the wait for a stop that this package makes by itself.
func (w *Workspace) stopContext() (context.Context, context.CancelFunc) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return context.WithTimeout(context.Background(), w.stopTime)
}

// unproved gives the error for such a stop.
func (w *Workspace) unproved(err error) error {
	if err == nil || errors.Is(err, CodeNotStopped) {
		return err
	}
	why := strings.TrimPrefix(err.Error(), "tenure: ")
	if errors.Is(err, context.DeadlineExceeded) {
		why = "the server did not answer in time"
	}
	return failure(CodeNotStopped, "a job in %s may be left: %s", w.name, why)
}

func insist(stopped *JobStopped, what string) error {
	if stopped.Success {
		return nil
	}
	why := []string{"outcome " + string(stopped.Outcome)}
	for _, job := range stopped.Skipped {
		why = append(why, "job "+job+" was skipped")
	}
	return failure(CodeNotStopped, "%s may not be empty: %s", what, strings.Join(append(why, stopped.Warnings...), "; "))
}

// Job finds the job with this name or id, whoever started it: the live one, or else the last that ended.
func (w *Workspace) Job(ctx context.Context, name string) (*Job, error) {
	p := w.target()
	p["job"] = Text(name)
	info, err := w.only(ctx, p)
	if err != nil {
		return nil, err
	}
	return w.pinned(info.Job, string(info.Name), info.Port), nil
}

// Jobs lists the workspace's live jobs, and with all the finished ones too.
func (w *Workspace) Jobs(ctx context.Context, all bool) ([]JobInfo, error) {
	return w.list(ctx, w.target().with("all", all))
}

func (w *Workspace) list(ctx context.Context, p params) ([]JobInfo, error) {
	var listing struct{ Jobs []JobInfo }
	err := w.conn.call(ctx, "job/list", p, &listing)
	return listing.Jobs, err
}

func (w *Workspace) only(ctx context.Context, p params) (*JobInfo, error) {
	jobs, err := w.list(ctx, p)
	if err != nil {
		return nil, err
	}
	if len(jobs) == 0 {
		return nil, failure(CodeNoSuchJob, "no job %s", p["job"])
	}
	return &jobs[0], nil
}

// StopOptions are for each kind of stop.
type StopOptions struct {
	// Time from the first signal to KILL. Default: each job's own.
	Grace time.Duration `wire:"grace"`
}

// Stop ends every job of the workspace, whoever started it. The result's Success says whether that was achieved.
func (w *Workspace) Stop(ctx context.Context, options *StopOptions) (*JobStopped, error) {
	return fetch[JobStopped](ctx, w.conn, "workspace/stop", w.target().withFields(*orZero(options)))
}

// Stopped ends every job, and calls body while the workspace is empty and starts in it fail with CodeStopping. If the
// stop did not succeed, body is not called and the error is CodeNotStopped.
func (w *Workspace) Stopped(ctx context.Context, options *StopOptions, body func() error) (err error) {
	type barred struct {
		JobStopped
		Barrier *int64
	}
	release := func(stopped *barred) error {
		if stopped.Barrier == nil {
			return nil
		}
		ctx, cancel := context.WithTimeout(context.Background(), answerTime)
		defer cancel()
		return w.conn.call(ctx, "barrier/release", params{"barrier": stopped.Barrier}, nil)
	}
	p := w.target().withFields(*orZero(options)).with("keep_barrier", true)
	stopped, err := acquire(ctx, w.conn, "workspace/stop", p, func(stopped *barred) { release(stopped) })
	if err != nil {
		return err
	}
	defer func() {
		// If this fails the barrier fell early, and the caller has to know.
		if released := release(stopped); err == nil {
			err = released
		}
	}()
	if err := insist(&stopped.JobStopped, w.name); err != nil {
		return err
	}
	return body()
}

// Pause freezes every job, and gives their ids. Unless endAfter is 0, they end if they are not resumed in that time.
func (w *Workspace) Pause(ctx context.Context, endAfter time.Duration) ([]string, error) {
	return w.ids(ctx, "workspace/pause", w.target().with("end_after", endAfter))
}

// Resume undoes Pause.
func (w *Workspace) Resume(ctx context.Context) ([]string, error) {
	return w.ids(ctx, "workspace/resume", w.target())
}

func (w *Workspace) ids(ctx context.Context, method string, p params) ([]string, error) {
	var result struct{ Jobs []string }
	err := w.conn.call(ctx, method, p, &result)
	return result.Jobs, err
}

// Strays lists the processes in a directory that its jobs do not hold. "" is the workspace's own directory.
func (w *Workspace) Strays(ctx context.Context, directory string) (*Swept, error) {
	directory, err := w.directory(directory)
	if err != nil {
		return nil, err
	}
	return fetch[Swept](ctx, w.conn, "workspace/sweep", params{}.with("directory", directory))
}

// RemoveOptions are for [Workspace.RemoveWorktree].
type RemoveOptions struct {
	// As git counts --force: 1 to lose changes, 2 to ignore a lock too.
	Force int `wire:"force"`
	// What to do about strays in the worktree: "refuse" (the default, with CodeOccupied), "leave" or "end".
	Occupants string        `wire:"occupants"`
	Grace     time.Duration `wire:"grace"`
}

// RemoveWorktree ends the jobs in a git worktree, and removes it. "" is the workspace's own directory.
func (w *Workspace) RemoveWorktree(ctx context.Context, path string, options *RemoveOptions) (*Removed, error) {
	path, err := w.directory(path)
	if err != nil {
		return nil, err
	}
	return fetch[Removed](ctx, w.conn, "worktree/remove", params{}.with("path", path).withFields(*orZero(options)))
}

func (w *Workspace) target() params { return params{"workspace": Text(w.name)} }

// path says a path as the server needs it. A local server's directory is the one that this program had at Open.
func (w *Workspace) path(path string) (string, error) {
	if !w.isLocal {
		return path, nil
	}
	return absolute(path)
}

// environ gives nil for the server's own environment.
func (w *Workspace) environ(env []string) []Text {
	if env == nil && w.isLocal {
		env = os.Environ()
	}
	if env == nil {
		return nil
	}
	return variables(env)
}

func (w *Workspace) directory(given string) (string, error) {
	if given != "" {
		return w.path(given)
	}
	if !isDirectory(w.name) {
		return "", failure(CodeUsage, "the workspace %s is a name, so give a directory", w.name)
	}
	return w.name, nil
}

func isDirectory(name string) bool {
	return strings.ContainsAny(name, "/"+string(filepath.Separator)) || name == "." || name == ".."
}
