package tenure

import (
	"context"
	"errors"
	"strings"
)

// command is what Run and Start have in common.
type command struct {
	argv          []string
	shell, dir    string
	env, extraEnv []string
	options       Options
}

func (w *Workspace) spec(c command) (params, error) {
	if len(c.argv) == 0 {
		return nil, failure(CodeUsage, "expected a program and its arguments, and there are none")
	}
	if c.shell != "" {
		if len(c.argv) > 1 {
			return nil, failure(CodeUsage, "with Shell the command is one string")
		}
		flag := "-c"
		if name := strings.ToLower(c.shell[strings.LastIndexAny(c.shell, `/\`)+1:]); name == "cmd" || name == "cmd.exe" {
			flag = "/c"
		}
		c.argv = []string{c.shell, flag, c.argv[0]}
	}
	dir, err := w.path(c.dir)
	for _, path := range []*string{&c.options.WhileExists, &c.options.CgroupParent} {
		if err == nil && *path != "" {
			*path, err = w.path(*path)
		}
	}
	if err != nil {
		return nil, err
	}
	spec, err := c.options.spec()
	if err != nil {
		return nil, err
	}
	whole := w.environ(c.env)
	spec.with("env_clear", whole != nil).with("env", append(whole, texts(c.extraEnv)...))

	w.mutex.Lock()
	defer w.mutex.Unlock()
	if stopTime := c.options.stopTime(); stopTime > w.stopTime {
		w.stopTime = stopTime
	}
	return spec.with("argv", c.argv).with("cwd", dir).with("workspace", w.name), nil
}

// Start starts a job in the background, with its output in a log. It returns once the command has been executed, or
// with Ready, once that check has passed. ctx covers only the start: if it is done before then, the job is stopped,
// unless it was reused, and Start returns when it has ended.
func (w *Workspace) Start(ctx context.Context, argv []string, options *StartOptions) (*Job, error) {
	o := orZero(options)
	if err := checkOwner(o.Owner); err != nil {
		return nil, err
	}
	spec, err := w.spec(command{argv, o.Shell, o.Dir, o.Env, o.ExtraEnv, o.Options})
	if err != nil {
		return nil, err
	}
	if spec.withFields(*o); o.Port == AutoPort {
		spec["port"] = "auto"
	}
	r, err := w.conn.ask(ctx, "job/start", params{"spec": spec}.with("key", o.Key), nil)
	if err != nil {
		return nil, err
	}
	select {
	case <-r.done:
	case <-ctx.Done():
		if isOver, err := w.cancelStart(r, o.Key != ""); err != nil {
			return nil, err
		} else if isOver {
			return nil, ctx.Err()
		}
	}
	var started jobStarted
	if err := r.decode(&started); err != nil {
		return nil, err
	}
	job := w.pinned(started.Job, o.Name, started.Port)
	job.Reused = started.Reused
	return job, nil
}

func checkOwner(owner string) error {
	if owner != "" && owner != "none" {
		return failure(CodeUsage, `Owner: expected "none", or no value for this program`)
	}
	return nil
}

type jobStarted struct {
	Job    string
	Port   *int
	Reused bool
}

// cancelStart gives true once nothing of a start is left, and false if its answer stands.
func (w *Workspace) cancelStart(r *request, hasKey bool) (bool, error) {
	ctx, cancel := w.stopContext()
	defer cancel()
	var isOver bool
	finished := make(chan error, 1)
	// This outlasts the wait below: a server that cannot cancel answers late, and the job must still end.
	go func() {
		var started jobStarted
		w.conn.tell(context.Background(), "request/cancel", params{"request": r.id})
		err := r.wait(context.Background(), &started)
		// A job that was reused, or that a key has given, may be another call's.
		if err != nil || started.Reused || hasKey {
			isOver = errors.Is(err, CodeCancelled)
			finished <- nil
			return
		}
		isOver = true
		finished <- w.stopAbandoned(context.Background(), started.Job)
	}()
	select {
	case err := <-finished:
		return isOver, err
	case <-ctx.Done():
		return false, w.unproved(ctx.Err())
	}
}

// stopAbandoned ends a job whose id the caller will never get.
func (w *Workspace) stopAbandoned(ctx context.Context, job string) error {
	stopped, err := fetch[JobStopped](ctx, w.conn, "job/stop", params{"job": job})
	if err != nil {
		return w.unproved(err)
	}
	return insist(stopped, "job "+job)
}
