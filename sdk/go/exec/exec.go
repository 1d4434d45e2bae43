// Package exec has the names of os/exec, so that changing the import makes each command a job.
package exec

import (
	"context"
	"os/exec"

	"tenure.invalid/tenure"
)

type (
	Cmd       = tenure.Cmd
	Error     = exec.Error
	ExitError = exec.ExitError
)

var (
	ErrDot       = exec.ErrDot
	ErrNotFound  = exec.ErrNotFound
	ErrWaitDelay = tenure.ErrWaitDelay
)

// Command is [tenure.Command].
func Command(name string, arg ...string) *Cmd { return tenure.Command(name, arg...) }

// CommandContext is [tenure.CommandContext].
func CommandContext(ctx context.Context, name string, arg ...string) *Cmd {
	return tenure.CommandContext(ctx, name, arg...)
}

// LookPath is that of os/exec.
func LookPath(file string) (string, error) { return exec.LookPath(file) }
