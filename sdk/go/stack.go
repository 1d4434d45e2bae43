package tenure

import (
	"context"
	"errors"
	"strings"
	"time"
)

// StackOptions say which stack is meant, and with which environment.
type StackOptions struct {
	// Where the search for the file begins. Default: the workspace's own directory.
	Dir string
	// The stack's file, from Dir. Default: the nearest tenure.toml, else Procfile.
	File string
	// The caller's environment, as in [StartOptions]. Down has no use for it.
	Env, ExtraEnv []string
}

// UpOptions are for [Workspace.Up].
type UpOptions struct {
	StackOptions
	// Only these services or tasks, and what they need.
	Names []string
	// With "none" what is started outlives this program.
	Owner string
}

// DownOptions are for [Workspace.Down].
type DownOptions struct {
	StackOptions
	// Only these entries, and those that need them.
	Names []string
	// Default: each entry's own.
	Grace time.Duration
}

// Up starts what is missing of a stack, restarts what has changed, and returns when all is ready. If ctx is done before
// then, what it had begun is stopped.
func (w *Workspace) Up(ctx context.Context, options *UpOptions) (*StackUp, error) {
	o := orZero(options)
	if err := checkOwner(o.Owner); err != nil {
		return nil, err
	}
	p, err := w.stackWithEnv(o.StackOptions)
	if err != nil {
		return nil, err
	}
	r, err := w.conn.ask(ctx, "stack/up", p.with("names", o.Names).with("detach", o.Owner == "none"), nil)
	if err != nil {
		return nil, err
	}
	starting, stop := context.WithCancel(ctx)
	defer stop()
	select {
	case <-r.done:
	case <-w.cancelWith(starting, r):
		return nil, w.unproved(context.DeadlineExceeded)
	}
	var up StackUp
	if err := r.decode(&up); errors.Is(err, CodeCancelled) && ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, err
	}
	return &up, nil
}

// Down stops a stack, dependents first. The result's Success says whether that was achieved.
func (w *Workspace) Down(ctx context.Context, options *DownOptions) (*JobStopped, error) {
	o := orZero(options)
	p, err := w.stack(o.StackOptions)
	if err != nil {
		return nil, err
	}
	return fetch[JobStopped](ctx, w.conn, "stack/down", p.with("names", o.Names).with("grace", o.Grace))
}

// Env gives a stack's variables and ports, and starts nothing.
func (w *Workspace) Env(ctx context.Context, options *StackOptions) (*StackEnv, error) {
	p, err := w.stackWithEnv(*orZero(options))
	if err != nil {
		return nil, err
	}
	return fetch[StackEnv](ctx, w.conn, "stack/env", p)
}

func (w *Workspace) stack(o StackOptions) (params, error) {
	directory, err := w.directory(o.Dir)
	return params{}.with("directory", directory).with("file", o.File), err
}

func (w *Workspace) stackWithEnv(o StackOptions) (params, error) {
	whole, env := w.environ(o.Env), map[string]Text{}
	for _, entry := range append(whole, texts(o.ExtraEnv)...) {
		name, value, ok := strings.Cut(string(entry), "=")
		if !ok {
			return nil, failure(CodeUsage, "ExtraEnv: expected NAME=VALUE, and %q has no =", name)
		}
		env[name] = Text(value)
	}
	p, err := w.stack(o)
	return p.with("env", env).with("env_clear", whole != nil), err
}
