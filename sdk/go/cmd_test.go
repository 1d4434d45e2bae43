//go:build linux

package tenure_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"reflect"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"tenure.invalid/tenure"
)

type command interface {
	Run() error
	Start() error
	Wait() error
	Output() ([]byte, error)
	CombinedOutput() ([]byte, error)
	StdinPipe() (io.WriteCloser, error)
	StdoutPipe() (io.ReadCloser, error)
	StderrPipe() (io.ReadCloser, error)
	String() string
}

type maker func(ctx context.Context, argv ...string) command

func field(c command, name string) reflect.Value { return reflect.ValueOf(c).Elem().FieldByName(name) }

func with(c command, name string, value any) command {
	field(c, name).Set(reflect.ValueOf(value))
	return c
}

func shown(err error) string {
	said := fmt.Sprintf("%T %v", err, err)
	if exit, ok := err.(*exec.ExitError); ok {
		said += fmt.Sprintf(" %d %q", exit.ExitCode(), exit.Stderr)
	}
	return said
}

func output(c command) string {
	data, err := c.Output()
	return fmt.Sprintf("%q %s", data, shown(err))
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestCmdDoesAsExecDoes(t *testing.T) {
	here := scratch(t)
	check(os.Mkdir("below", 0o755))
	write("below/tool", "#!/bin/sh\necho tool \"$@\"\n")
	check(os.WriteFile("plain", nil, 0o644))
	done, cancel := context.WithCancel(ctx)
	cancel()

	cases := map[string]func(maker) string{
		"arguments": func(m maker) string { return output(m(ctx, "printf", "%s|", "a b", "", "\xff$x", "--help")) },
		"Args[0]": func(m maker) string {
			return output(m(ctx, sh("echo $0")...)) + output(with(m(ctx, "sh"), "Args", []string{"other", "-c", "echo $0"}))
		},
		"failure":  func(m maker) string { return output(m(ctx, sh("echo out; echo err >&2; exit 3")...)) },
		"exit 125": func(m maker) string { return output(m(ctx, sh("exit 125")...)) },
		"exit 127": func(m maker) string { return output(m(ctx, sh("exit 127")...)) },
		"signal":   func(m maker) string { return output(m(ctx, sh("kill -USR1 $$")...)) },
		"long stderr": func(m maker) string {
			return output(m(ctx, sh("seq 30000 >&2; exit 1")...))
		},
		"not on the PATH": func(m maker) string { return output(m(ctx, "no-such-program")) },
		"no such file":    func(m maker) string { return output(m(ctx, "./nothing")) },
		"not executable":  func(m maker) string { return output(m(ctx, "./plain")) },
		"no such Dir":     func(m maker) string { return output(with(m(ctx, "pwd"), "Dir", "nowhere")) },
		"Dir":             func(m maker) string { return output(with(m(ctx, "printenv", "PWD"), "Dir", here+"/below")) },
		"Path in Dir":     func(m maker) string { return output(with(m(ctx, "./tool", "x"), "Dir", "below")) },
		"bare Path":       func(m maker) string { return output(with(with(m(ctx, "true"), "Path", "tool"), "Dir", "below")) },
		"Env": func(m maker) string {
			return output(with(m(ctx, "printenv", "A", "B", "HOME"), "Env", []string{"A=1", "B=\xff=", "A=2"}))
		},
		"empty Env":  func(m maker) string { return output(with(m(ctx, "printenv", "PATH"), "Env", []string{})) },
		"NUL in Env": func(m maker) string { return output(with(m(ctx, "true"), "Env", []string{"A=\x00"})) },
		"Stdin": func(m maker) string {
			return output(with(m(ctx, "wc", "-c"), "Stdin", bytes.NewReader(make([]byte, 1e6))))
		},
		"unread Stdin": func(m maker) string {
			return output(with(m(ctx, "true"), "Stdin", bytes.NewReader(make([]byte, 1e6))))
		},
		"Stdin fails":  func(m maker) string { return output(with(m(ctx, "cat"), "Stdin", iotest.ErrReader(syscall.EIO))) },
		"Stdout fails": func(m maker) string { return shown(with(m(ctx, "echo"), "Stdout", fullDisk{}).Run()) },
		"a failed start": func(m maker) string {
			input := strings.NewReader("unread")
			data, err := with(m(ctx, "./nothing"), "Stdin", input).CombinedOutput()
			return fmt.Sprint(data, shown(err), input.Len())
		},
		"CombinedOutput": func(m maker) string {
			return string(must(m(ctx, sh("for i in 1 2 3; do echo o$i; echo e$i >&2; done")...).CombinedOutput()))
		},
		"ExtraFiles": func(m maker) string {
			file := must(os.Open("below/tool"))
			defer file.Close()
			return output(with(m(ctx, sh("cat <&3; ls /proc/$$/fd; :")...), "ExtraFiles", []*os.File{file}))
		},
		"pipes": func(m maker) string {
			c := m(ctx, sh("cat; echo err >&2")...)
			stdin, stdout, stderr := must(c.StdinPipe()), must(c.StdoutPipe()), must(c.StderrPipe())
			check(c.Start())
			must(io.WriteString(stdin, "in"))
			check(stdin.Close())
			return fmt.Sprint(readAll(stdout), readAll(stderr), c.Wait())
		},
		"Process.Signal": func(m maker) string {
			c := m(ctx, sh("trap 'exit 7' USR1; echo; while :; do sleep 0.01; done")...)
			stdout := must(c.StdoutPipe())
			check(c.Start())
			must(stdout.Read(make([]byte, 1)))
			check(field(c, "Process").Interface().(*os.Process).Signal(syscall.SIGUSR1))
			return shown(c.Wait())
		},
		"misuse": func(m maker) string {
			c := m(ctx, "true", "x")
			return fmt.Sprint(c.String(), c.Wait(), c.Start(), c.Start(), errorOf(c.StdinPipe()), c.Wait(), c.Wait())
		},
		"a context that is done": func(m maker) string { return output(m(done, "echo")) },
	}
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			equal(t,
				run(func(ctx context.Context, argv ...string) command {
					return tenure.CommandContext(ctx, argv[0], argv[1:]...)
				}),
				run(func(ctx context.Context, argv ...string) command {
					return exec.CommandContext(ctx, argv[0], argv[1:]...)
				}),
			)
		})
	}
}

func TestCmdEndsWhatItLeftBehind(t *testing.T) {
	scratch(t)
	cmd := tenure.Command("sh", "-c", daemon+"echo done")
	cmd.Linger = tenure.Zero
	equal(t, string(must(cmd.Output())), "done\n")
	pid, report := pidIn(t, "daemon"), cmd.Report
	equal(t, isAlive(pid), false)
	equal(t, []any{report.Job, report.Cause, report.Outcome}, []any{cmd.Job, tenure.CauseExit, tenure.OutcomeEmpty})
	equal(t, []any{report.Ended[0].PID, report.Ended[0].Signal}, []any{pid, "TERM"})
}

func TestCmdWaitsForTheLadder(t *testing.T) {
	for how, want := range map[string]string{"cancel": "context canceled", "kill": "signal: killed"} {
		t.Run(how, func(t *testing.T) {
			scratch(t)
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			cmd := tenure.CommandContext(ctx, "sh", "-c", "trap 'exit 0' TERM; "+slowDaemon+"echo >ready; wait")
			cmd.Grace = forever
			check(cmd.Start())
			line(t, "ready")
			if how == "kill" {
				check(cmd.Process.Kill())
			} else {
				cancel()
			}
			equal(t, outlasts(t, later(cmd.Wait)).Error(), want)
			equal(t, cmd.Report.Outcome, tenure.OutcomeEmpty)
		})
	}
}

func TestCmdThatExitedInTimeDoesNotFailForItsLeftovers(t *testing.T) {
	scratch(t)
	ctx, cancel := context.WithCancel(ctx)
	cmd := tenure.CommandContext(ctx, "sh", "-c", slowDaemon)
	cmd.Grace = forever
	check(cmd.Start())
	equal(t, *must(cmd.WaitForExit(ctx)).Code, 0)
	cancel()
	fails(t, outlasts(t, later(cmd.Wait)), nil)
	equal(t, cmd.Report.Cause, tenure.CauseExit)
}

func TestCmdWaitDelayKillsTheWholeJob(t *testing.T) {
	scratch(t)
	ctx, cancel := context.WithCancel(ctx)
	cmd := tenure.CommandContext(ctx, "sh", "-c", slowDaemon+"sleep 100")
	called := false
	cmd.Grace, cmd.WaitDelay = forever, time.Millisecond
	cmd.Cancel = func() error {
		called = true
		return nil
	}
	check(cmd.Start())
	pid := pidIn(t, "daemon")
	cancel()
	equal(t, cmd.Wait().Error(), "signal: killed")
	equal(t, []bool{called, isAlive(pid)}, []bool{true, false})
}

func TestCmdTimeLimits(t *testing.T) {
	scratch(t)
	cmd := tenure.Command("sleep", "100")
	cmd.TimeLimit = new(time.Duration)
	equal(t, cmd.Run().(*exec.ExitError).ExitCode(), 124)
	equal(t, []any{cmd.Report.Cause, cmd.Report.Leader.Signal}, []any{tenure.CauseTimeout, "TERM"})
}

func TestCmdSparesAndKeeps(t *testing.T) {
	scratch(t)
	spared := tenure.Command("sh", "-c", slowDaemon+"echo done")
	spared.Spare = []string{"sessions"}
	equal(t, string(must(spared.Output())), "done\n")
	pid := pidIn(t, "daemon")
	equal(t, []any{spared.Report.Outcome, isAlive(pid)}, []any{tenure.OutcomeSpared, true})
	write("release", "")
	until(t, "the spared process to leave", func() bool { return !isAlive(pid) })

	check(os.Remove("daemon"))
	before := descriptors()
	ws := must(tenure.Open(ctx, ""))
	kept := tenure.Command("sh", "-c", daemon)
	kept.Leftovers, kept.Workspace = "keep", ws.Name()
	check(kept.Run())
	equal(t, kept.Report.Outcome, tenure.OutcomeKept)
	// The lease must not be collected with the Cmd.
	runtime.GC()
	runtime.GC()
	time.Sleep(200 * time.Millisecond)
	equal(t, isAlive(pidIn(t, "daemon")), true)
	check(ws.Close())
	equal(t, isAlive(pidIn(t, "daemon")), false)
	until(t, "the lease to be closed", func() bool { return descriptors() <= before })
}

func descriptors() int { return len(must(os.ReadDir("/proc/self/fd"))) }

func TestCmdRefusalsRunNothingAndLeakNothing(t *testing.T) {
	here := scratch(t)
	check(tenure.Command("true").Run())
	before := descriptors()
	refused := func(options tenure.Options, arg string) error {
		cmd := tenure.Command("sh", "-c", "touch ran", arg)
		cmd.Options = options
		must(cmd.StdinPipe())
		return errorOf(cmd.CombinedOutput())
	}
	fails(t, refused(tenure.Options{Leftovers: "some"}, ""), tenure.CodeBadSpec, "leftovers")
	fails(t, refused(tenure.Options{Timeout: -time.Second}, ""), tenure.CodeBadSpec, "timeout")
	fails(t, refused(tenure.Options{Timeout: 1, TimeLimit: new(time.Duration)}, ""), tenure.CodeUsage, "not both")
	fails(t, refused(tenure.Options{User: "no-such-user"}, ""), tenure.CodeBadUser)
	fails(t, refused(tenure.Options{}, strings.Repeat("x", 16<<20)), tenure.CodeTooLarge)
	t.Setenv("TENURE_BIN", "/bin/true")
	fails(t, refused(tenure.Options{}, ""), tenure.CodeBadHelper, "is not tenure")
	t.Setenv("TENURE_BIN", here+"/missing")
	err := refused(tenure.Options{}, "")
	fails(t, err, tenure.CodeBadHelper, "TENURE_BIN")
	equal(t, errors.Is(err, fs.ErrNotExist), false)
	fails(t, errorOf(os.Stat("ran")), fs.ErrNotExist)
	until(t, "the pipes to be closed", func() bool { return descriptors() <= before })
}
