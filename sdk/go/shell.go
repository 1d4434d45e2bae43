package tenure

import (
	"context"
	"errors"
	"sync"
	"time"
)

// A Shell is a bash whose directory, variables, functions and options last. Each of its commands is a job.
type Shell struct {
	workspace *Workspace
	id        int64

	// Results that came just as their wait was given up, by job. They are for the next wait.
	unheard sync.Map

	closing  sync.Once
	closeErr error
}

// ShellOptions are for [Workspace.Shell].
type ShellOptions struct {
	// As in [StartOptions].
	Dir string
	Env []string
}

// ShellWaitOptions are for [Shell.Wait].
type ShellWaitOptions struct {
	// Give ShellStatusRunning after this long. The command goes on under its timeout.
	YieldAfter time.Duration
	// Gets all of the output as its lines come. The command waits for it. An error counts as a context that is done.
	OnOutput func(text string) error
}

// ShellRunOptions are for [Shell.Run].
type ShellRunOptions struct {
	// Change to this directory first. A relative one starts from the shell's.
	Dir string `wire:"cwd"`
	// End all that the command started after this long. Default: two minutes. Zero is never.
	Timeout time.Duration `wire:"timeout"`
	// Past this many bytes, keep the head and the tail. Default: 30 KiB.
	MaxOutput int `wire:"max_output"`
	// With "pipe" or "terminal", the status is ShellStatusNeedsInput when the command waits to read it.
	Input string `wire:"input"`

	// As in [ShellWaitOptions].
	YieldAfter time.Duration
	OnOutput   func(text string) error
}

// Shell opens a shell. It lasts until it or the workspace is closed.
func (w *Workspace) Shell(ctx context.Context, options *ShellOptions) (*Shell, error) {
	o := orZero(options)
	dir, err := w.path(o.Dir)
	if err != nil {
		return nil, err
	}
	type opened struct{ Shell int64 }
	p := w.target().with("cwd", dir).with("env", w.environ(o.Env))
	result, err := acquire(ctx, w.conn, "shell/open", p, func(late *opened) {
		w.conn.tell(context.Background(), "shell/close", params{"shell": late.Shell})
	})
	if err != nil {
		return nil, err
	}
	return &Shell{workspace: w, id: result.Shell}, nil
}

// Run runs a command until it ends, needs input or yields. A failure or a timeout of the command is in the result.
// When ctx is done, all that the command started is stopped, and Run returns once it has ended.
func (s *Shell) Run(ctx context.Context, command string, options *ShellRunOptions) (*ShellResult, error) {
	o, w := orZero(options), s.workspace
	p := params{"shell": s.id, "command": Text(command)}.withFields(*o).with("stream", o.OnOutput != nil)
	r, err := w.conn.ask(ctx, "shell/start", p, nil)
	if err != nil {
		return nil, err
	}
	var started struct{ Job string }
	if err = r.wait(ctx, &started); err == nil {
		var result *ShellResult
		if result, err = s.Wait(ctx, started.Job, &ShellWaitOptions{o.YieldAfter, o.OnOutput}); err == nil {
			return result, nil
		}
	}

	stopping, cancel := w.stopContext()
	defer cancel()
	if unstarted := r.wait(stopping, &started); errors.Is(unstarted, context.DeadlineExceeded) {
		return nil, w.unproved(unstarted)
	} else if unstarted != nil || errors.Is(err, CodeDisconnected) || errors.Is(err, CodeShuttingDown) {
		return nil, err
	}
	s.unheard.Delete(started.Job)
	if err := w.stopAbandoned(stopping, started.Job); err != nil {
		return nil, err
	}
	// This is answered once the shell has the command's changes.
	w.conn.call(stopping, "shell/wait", s.target(started.Job), nil)
	return nil, err
}

// Wait gives what a command has done since its last result. job is that result's Job. ctx ends only the wait.
func (s *Shell) Wait(ctx context.Context, job string, options *ShellWaitOptions) (*ShellResult, error) {
	if result, ok := s.unheard.LoadAndDelete(job); ok {
		return result.(*ShellResult), nil
	}
	o, conn := orZero(options), s.workspace.conn
	p := s.target(job).with("yield_after", o.YieldAfter).with("stream", o.OnOutput != nil)
	for {
		r, err := conn.ask(ctx, "shell/wait", p, nil)
		if err != nil {
			s.withdraw(job, nil, nil)
			return nil, err
		}
		var answer struct {
			Streamed string
			Result   *ShellResult
		}
		select {
		case <-r.done:
			if err := r.decode(&answer); err != nil {
				return nil, err
			}
		case <-ctx.Done():
			s.withdraw(job, r, &answer)
		}
		if answer.Streamed != "" && o.OnOutput != nil {
			err = o.OnOutput(answer.Streamed)
		}
		if err == nil && answer.Result != nil {
			return answer.Result, nil
		}
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			if answer.Result != nil {
				s.unheard.Store(job, answer.Result)
			}
			s.withdraw(job, nil, nil)
			return nil, err
		}
	}
}

// withdraw leaves a command's result to the next wait, and takes the answer of the open one if there is any.
func (s *Shell) withdraw(job string, open *request, answer any) {
	ctx, cancel := context.WithTimeout(context.Background(), answerTime)
	defer cancel()
	if s.workspace.conn.call(ctx, "shell/withdraw", s.target(job), nil) == nil && open != nil {
		open.wait(ctx, answer)
	}
}

// Job gives the handle for a result's Job, to send input to it or to stop it.
func (s *Shell) Job(id string) *Job { return s.workspace.handle(id) }

// Close ends what the shell left running, and forgets its state. The error is CodeNotStopped if something may be left.
func (s *Shell) Close() error {
	s.closing.Do(func() {
		w := s.workspace
		ctx, cancel := w.stopContext()
		defer cancel()
		stopped, err := fetch[JobStopped](ctx, w.conn, "shell/close", params{"shell": s.id})
		if err == nil {
			s.closeErr = insist(stopped, "the shell")
		} else if errors.Is(err, CodeDisconnected) || errors.Is(err, CodeShuttingDown) {
			// The shell has gone with the connection, so its fate is the workspace's.
			s.closeErr = w.Close()
		} else {
			s.closeErr = w.unproved(err)
		}
	})
	return s.closeErr
}

func (s *Shell) target(job string) params { return params{"shell": s.id, "job": job} }
