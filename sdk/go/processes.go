package tenure

import (
	"context"
	"path/filepath"
	"time"
)

// Selectors pick a process on the workspace's machine, whoever started it. All that are set must hold.
type Selectors struct {
	PID int `wire:"pid"`
	// It listens on this TCP port.
	Port int `wire:"port"`
	// Its arguments, joined by spaces, hold this text.
	ArgvContains string `wire:"argv_contains"`
	// It runs this program: a path, or a name.
	Exe string `wire:"exe"`
	// It has this real user id.
	UID *int `wire:"uid"`
	// It is a child of this pid or token.
	Parent string `wire:"parent"`
}

func (w *Workspace) selectors(s Selectors) (p params, err error) {
	if s.Exe != "" && filepath.Base(s.Exe) != s.Exe {
		s.Exe, err = w.path(s.Exe)
	}
	return params{}.withFields(s), err
}

// Find looks for one process. An answer such as PresenceAbsent is a result, not an error.
func (w *Workspace) Find(ctx context.Context, selectors Selectors) (*Found, error) {
	p, err := w.selectors(selectors)
	if err != nil {
		return nil, err
	}
	return fetch[Found](ctx, w.conn, "process/find", p)
}

// ProbeOptions are for [Workspace.Probe] and [Job.Probe].
type ProbeOptions struct {
	// The statuses that pass an HTTP check. Default: 2xx and 3xx.
	HTTPStatus []int `wire:"http_status"`
	// Default: 5 s.
	Timeout time.Duration `wire:"timeout"`
}

// Probe runs one check against the process that has this token from Find.
func (w *Workspace) Probe(ctx context.Context, token, check string, options *ProbeOptions) (*Probed, error) {
	return fetch[Probed](ctx, w.conn, "process/probe", params{"process": token, "check": check}.withFields(*orZero(options)))
}

// Probe runs one check against the job.
func (j *Job) Probe(ctx context.Context, check string, options *ProbeOptions) (*Probed, error) {
	p := params{"job": j.ID, "check": check}.withFields(*orZero(options))
	return fetch[Probed](ctx, j.workspace.conn, "process/probe", p)
}

// StopProcess ends the process that has this token from Find, and not its children.
func (w *Workspace) StopProcess(ctx context.Context, token string, options *StopOptions) (*ProcessStopped, error) {
	return fetch[ProcessStopped](ctx, w.conn, "process/stop", params{"process": token}.withFields(*orZero(options)))
}

// ReplaceOptions are for [Workspace.Replace].
type ReplaceOptions struct {
	// The statuses that pass an HTTP check. Default: 2xx and 3xx.
	HTTPStatus []int `wire:"http_status"`
	// Leave the process alone if it passes the check within this long.
	UnlessHealthy time.Duration `wire:"unless_healthy"`
	// Default: 5 s.
	Grace time.Duration `wire:"grace"`
	// Default: 150 s.
	Timeout time.Duration `wire:"timeout"`
}

// Replace ends a process that someone else respawns, and waits until its successor passes the check ready. ctx ends
// only the wait.
func (w *Workspace) Replace(ctx context.Context, selectors Selectors, ready string, options *ReplaceOptions) (*Replaced, error) {
	p, err := w.selectors(selectors)
	if err != nil {
		return nil, err
	}
	return fetch[Replaced](ctx, w.conn, "process/replace", p.with("ready", ready).withFields(*orZero(options)))
}
