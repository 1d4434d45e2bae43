package tenure

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// ErrWaitDelay says that the command succeeded, and that [Cmd.WaitDelay] passed before its input or output was copied.
var ErrWaitDelay = errors.New("exec: WaitDelay expired before I/O complete")

// A Cmd is used like an exec.Cmd, whose fields and methods it has. All that the command starts ends with it, with its
// context, or with this program.
type Cmd struct {
	Path           string
	Args           []string
	Env            []string
	Dir            string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	ExtraFiles     []*os.File
	Err            error

	// These are for tenure's own process, from which the command inherits.
	SysProcAttr *syscall.SysProcAttr

	// Process is `tenure run`, which passes signals on to the command. TERM and KILL end the whole job, with its grace.
	Process *os.Process
	// ProcessState has the command's exit code or signal. After Timeout or IdleTimeout the code is 124.
	ProcessState *os.ProcessState

	// Cancel is called when the context is done. CommandContext sets it to begin the stop ladder.
	Cancel func() error
	// This long after the context is done, the whole job is killed. It also bounds the copying after the job's end.
	WaitDelay time.Duration

	Options
	// A name or a directory, such as a local [Workspace.Name]. Default: the git worktree around Dir.
	Workspace string

	// The job's id, once Start has succeeded.
	Job string
	// How the job ended, once Wait has returned. It stays nil only if tenure's own processes were killed.
	Report *Report

	ctx       context.Context
	front     *front
	stdio     stdio
	cancelled chan error
	isUsed    bool
	isWaited  bool
}

// Command is exec.Command for a job.
func Command(name string, arg ...string) *Cmd {
	found := exec.Command(name, arg...)
	return &Cmd{Path: found.Path, Args: found.Args, Err: found.Err}
}

// CommandContext is like [Command]. When ctx is done the job is stopped, and Wait returns once it has ended.
func CommandContext(ctx context.Context, name string, arg ...string) *Cmd {
	if ctx == nil {
		panic("nil Context")
	}
	c := Command(name, arg...)
	c.ctx = ctx
	c.Cancel = func() error {
		c.front.disown()
		return nil
	}
	return c
}

func (c *Cmd) String() string {
	args := c.Args
	if len(args) == 0 {
		args = []string{c.Path}
	}
	return (&exec.Cmd{Path: c.Path, Args: args, Err: c.Err}).String()
}

// Environ gives the command's environment, without the variables that tenure adds.
func (c *Cmd) Environ() []string {
	return (&exec.Cmd{Env: c.Env, Dir: c.Dir, SysProcAttr: c.SysProcAttr}).Environ()
}

// Run starts the command, and waits until its whole job has ended.
func (c *Cmd) Run() error {
	if err := c.Start(); err != nil {
		return err
	}
	return c.Wait()
}

// Start returns once the command has been executed. It fails as exec.Cmd does, or for tenure's own reasons with an
// [*Error].
func (c *Cmd) Start() error {
	if c.isUsed {
		return errors.New("exec: already started")
	}
	c.isUsed = true
	if err := c.begin(); err != nil {
		closeAll(c.stdio.theirs)
		closeAll(c.stdio.ours)
		return err
	}
	c.Process, c.Job = c.front.child.Process, c.front.job
	c.stdio.copy()
	c.cancelled = make(chan error, 1)
	go func() { c.cancelled <- c.watch() }()
	return nil
}

func (c *Cmd) begin() error {
	if c.ctx == nil {
		if c.Cancel != nil {
			return errors.New("exec: command with a non-nil Cancel was not created with CommandContext")
		}
		c.ctx = context.Background()
	}
	spec, err := c.spec()
	if err != nil {
		return err
	}
	if err := c.ctx.Err(); err != nil {
		return err
	}
	path, err := binary()
	if err != nil {
		return err
	}
	child := &exec.Cmd{Path: path, Env: os.Environ(), SysProcAttr: c.SysProcAttr}
	child.ExtraFiles = append(child.ExtraFiles, c.ExtraFiles...)
	if err := c.stdio.connect(child, c.Stdin, c.Stdout, c.Stderr); err != nil {
		return err
	}
	if c.front, err = launch(child, spec); err != nil {
		return err
	}
	closeAll(c.stdio.theirs)

	select {
	case <-c.front.begun:
	case <-c.ctx.Done():
		// The command may be running already, and is then stopped as usual. But what is not tenure may never answer.
		if !closesWithin(c.front.begun, answerTime) {
			child.Process.Kill()
			c.front.disown()
			child.Wait()
			return c.ctx.Err()
		}
	}
	if c.front.job != "" {
		return nil
	}
	// Nobody reads them yet, and tenure must not wait to complain.
	closeAll(c.stdio.ours)
	return c.asExecFails(c.front.whyNotBegun())
}

func (c *Cmd) spec() (params, error) {
	if c.Err != nil {
		return nil, c.Err
	}
	if c.Path == "" {
		return nil, errors.New("exec: no command")
	}
	// tenure would say this only on the command's stderr.
	if c.PTY && c.Leftovers == "keep" {
		return nil, failure(CodeUsage, "a terminal ends with its command, so nothing can be kept; use Workspace.Start")
	}
	if c.Dir != "" {
		if _, err := os.Stat(c.Dir); err != nil {
			return nil, &os.PathError{Op: "chdir", Path: c.Dir, Err: errors.Unwrap(err)}
		}
	}
	for _, entry := range c.Env {
		if strings.ContainsRune(entry, 0) {
			return nil, errors.New("exec: environment variable contains NUL")
		}
	}
	// Command has searched the PATH, and a bare Path is a file in Dir.
	argv := []string{c.Path}
	if filepath.Base(c.Path) == c.Path {
		argv[0] = "." + string(filepath.Separator) + c.Path
	}
	if len(c.Args) > 0 {
		argv = append(argv, c.Args[1:]...)
	}
	spec, err := c.Options.spec()
	if err != nil {
		return nil, err
	}
	spec.with("argv", argv).with("cwd", c.Dir).with("workspace", c.Workspace)
	if len(c.Args) > 0 && c.Args[0] != argv[0] && runtime.GOOS != "windows" {
		spec["argv0"] = Text(c.Args[0])
	}
	if c.Env != nil || c.Dir != "" {
		spec["env_clear"], spec["env"] = true, variables(c.Environ())
	}
	return spec, nil
}

func (c *Cmd) asExecFails(refusal *Error) error {
	switch refusal.Code {
	case CodeNotFound:
		return &os.PathError{Op: "fork/exec", Path: c.Path, Err: syscall.ENOENT}
	case CodeNotExecutable:
		return &os.PathError{Op: "fork/exec", Path: c.Path, Err: syscall.EACCES}
	}
	return refusal
}

// watch acts on the context until the job has been reported. It gives the error for a command that then succeeds.
func (c *Cmd) watch() (err error) {
	select {
	case <-c.front.reported:
		return nil
	case <-c.ctx.Done():
	}
	// A command that exited in time has not failed because its leftovers are slow to end.
	wasInTime := isClosed(c.front.exited) && c.Leftovers != "wait"
	if c.Cancel != nil {
		if failed := c.Cancel(); failed == nil && !wasInTime {
			err = c.ctx.Err()
		} else if failed != nil && !errors.Is(failed, os.ErrProcessDone) {
			err = fmt.Errorf("exec: canceling Cmd: %w", failed)
		}
	}
	delay, stop := c.waitDelay()
	defer stop()
	select {
	case <-c.front.reported:
	case <-delay:
		c.front.kill()
	}
	return err
}

func (c *Cmd) waitDelay() (passed <-chan time.Time, stop func() bool) {
	if c.WaitDelay == 0 {
		return nil, func() bool { return false }
	}
	timer := time.NewTimer(c.WaitDelay)
	return timer.C, timer.Stop
}

// WaitForExit waits until the command itself has exited, while its leftovers may still be ending. Its status is nil if
// that is unknown. ctx ends only this wait, and Wait must still be called.
func (c *Cmd) WaitForExit(ctx context.Context) (*Leader, error) {
	if c.Process == nil {
		return nil, errors.New("exec: not started")
	}
	select {
	case <-c.front.exited:
		return c.front.leader, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Wait waits until the whole job has ended, and sets Report. A command that failed gives an *exec.ExitError. One that
// was cancelled and still succeeded gives the context's error.
func (c *Cmd) Wait() error {
	if c.Process == nil {
		return errors.New("exec: not started")
	}
	if c.isWaited {
		return errors.New("exec: Wait was already called")
	}
	c.isWaited = true
	err := c.front.child.Wait()
	// A front that was killed has left its job on the ladder.
	<-c.front.reported
	c.ProcessState, c.Report = c.front.child.ProcessState, c.front.report
	if cancelled := <-c.cancelled; err == nil {
		err = cancelled
	}

	delay, stop := c.waitDelay()
	defer stop()
	var copied error
	select {
	case copied = <-c.stdio.copied:
		closeAll(c.stdio.ours)
	case <-delay:
		closeAll(c.stdio.ours)
		<-c.stdio.copied
		copied = ErrWaitDelay
	}
	if err == nil {
		err = copied
	}
	return err
}

// Output runs the command and gives its stdout. If Stderr is nil, an *exec.ExitError has the two ends of that.
func (c *Cmd) Output() ([]byte, error) {
	if c.Stdout != nil {
		return nil, errors.New("exec: Stdout already set")
	}
	var stdout bytes.Buffer
	stderr := capture{maxHead: 32 << 10, maxTail: 32 << 10}
	c.Stdout = &stdout
	if c.Stderr == nil {
		c.Stderr = &stderr
	}
	err := c.Run()
	if exit, ok := err.(*exec.ExitError); ok {
		exit.Stderr = stderr.head
		if stderr.omitted > 0 {
			exit.Stderr = fmt.Appendf(exit.Stderr, "\n... omitting %d bytes ...\n", stderr.omitted)
		}
		exit.Stderr = append(exit.Stderr, stderr.tail...)
	}
	return stdout.Bytes(), err
}

// CombinedOutput runs the command and gives its stdout and stderr, in their order.
func (c *Cmd) CombinedOutput() ([]byte, error) {
	if c.Stdout != nil {
		return nil, errors.New("exec: Stdout already set")
	}
	if c.Stderr != nil {
		return nil, errors.New("exec: Stderr already set")
	}
	var both bytes.Buffer
	c.Stdout, c.Stderr = &both, &both
	err := c.Run()
	return both.Bytes(), err
}

// StdinPipe gives a pipe to the command's input. Wait closes it.
func (c *Cmd) StdinPipe() (io.WriteCloser, error) {
	far, near, err := c.pipe("Stdin", c.Stdin != nil)
	if err != nil {
		return nil, err
	}
	c.Stdin = far
	return closeOnce{near}, nil
}

// StdoutPipe gives a pipe from the command's output. Wait closes it, so read it first.
func (c *Cmd) StdoutPipe() (io.ReadCloser, error) { return c.outputPipe("Stdout", &c.Stdout) }

// StderrPipe is like StdoutPipe.
func (c *Cmd) StderrPipe() (io.ReadCloser, error) { return c.outputPipe("Stderr", &c.Stderr) }

func (c *Cmd) outputPipe(name string, field *io.Writer) (io.ReadCloser, error) {
	far, near, err := c.pipe(name, *field != nil)
	if err != nil {
		return nil, err
	}
	*field = far
	return near, nil
}

func (c *Cmd) pipe(name string, isSet bool) (far, near *os.File, err error) {
	if isSet {
		return nil, nil, fmt.Errorf("exec: %s already set", name)
	}
	if c.Process != nil {
		return nil, nil, fmt.Errorf("exec: %sPipe after process started", name)
	}
	return c.stdio.pipe(name == "Stdin")
}
