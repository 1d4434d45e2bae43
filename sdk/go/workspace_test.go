//go:build linux

package tenure_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"tenure.invalid/tenure"
)

func TestAServiceFromStartToStop(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		options := &tenure.StartOptions{Shell: "/bin/sh", Port: tenure.AutoPort, Ready: "log:up", ExtraEnv: []string{"A=\xff"}}
		options.Name, options.Label = "web", []string{"team=red"}
		script := []string{"trap 'echo hup' HUP; " + daemon + "echo up $PORT $A; while :; do sleep 0.01; done"}
		job := must(ws.Start(ctx, script, options))
		equal(t, must(job.Logs(ctx, nil)), fmt.Sprintf("up %d \xff\n", job.Port))
		equal(t, must(job.Probe(ctx, "port", nil)).Reason, tenure.WhyNotListening)
		equal(t, must(job.Info(ctx)).Labels, map[string]string{"team": "red"})
		check(job.Signal(ctx, "HUP"))
		check(job.WaitFor(ctx, "log:hup"))

		fails(t, errorOf(ws.Start(ctx, script, options)), tenure.CodeNameTaken, "web")
		options.IfRunning = "reuse"
		again := must(ws.Start(ctx, script, options))
		equal(t, []any{again.ID, again.Reused, must(ws.Job(ctx, "web")).Port}, []any{job.ID, true, job.Port})

		equal(t, must(ws.Pause(ctx, 0)), []string{job.ID})
		equal(t, must(job.Info(ctx)).State, tenure.StatePaused)
		equal(t, must(ws.Resume(ctx)), []string{job.ID})
		pid := pidIn(t, "daemon")
		equal(t, must(job.Restart(ctx)).Generation, 2)
		equal(t, isAlive(pid), false)

		report := must(job.Stop(ctx, &tenure.StopOptions{Grace: tenure.Zero}))
		equal(t, []any{report.Cause, report.Leader.Signal}, []any{tenure.CauseStop, "KILL"})
		equal(t, []int{len(must(ws.Jobs(ctx, false))), len(must(ws.Jobs(ctx, true)))}, []int{0, 1})
	})
}

func TestStartsThatFail(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		err := errorOf(ws.Start(ctx, sh("echo no database; exit 1"), &tenure.StartOptions{Ready: "log:up"}))
		fails(t, err, tenure.CodeNotReady)
		equal(t, strings.TrimSpace(err.(*tenure.Error).Output), "no database")
		fails(t, errorOf(ws.Start(ctx, []string{"no-such-program"}, nil)), exec.ErrNotFound)
		fails(t, errorOf(ws.Start(ctx, nil, nil)), tenure.CodeUsage)
		fails(t, errorOf(ws.Start(ctx, sh(":"), &tenure.StartOptions{Shell: "sh"})), tenure.CodeUsage, "one string")
		fails(t, errorOf(ws.Start(ctx, sh(":"), &tenure.StartOptions{Owner: "pid:1"})), tenure.CodeUsage, "Owner")
		fails(t, errorOf(ws.Job(ctx, "nobody")), tenure.CodeNoSuchJob)
	})
}

func TestARequestThatIsTooLargeLeavesTheConnection(t *testing.T) {
	scratch(t)
	ws := must(tenure.Open(ctx, ""))
	// JSON needs six bytes for each of these.
	fails(t, errorOf(ws.Start(ctx, sh(strings.Repeat("\x01", 3<<20)), nil)), tenure.CodeTooLarge)
	check(ws.Close())
}

func TestALocalJobGetsTodaysDirectoryAndEnvironment(t *testing.T) {
	here := scratch(t)
	ws := must(tenure.Open(ctx, "."))
	defer ws.Close()
	check(os.Mkdir("below", 0o755))
	check(os.Chdir("below"))
	t.Setenv("LATE", "set")
	job := must(ws.Start(ctx, sh("pwd; echo $LATE"), nil))
	equal(t, must(job.WaitForEnd(ctx)).Workspace, tenure.Text(here))
	equal(t, must(job.Logs(ctx, nil)), here+"/below\nset\n")
}

func TestInputAndTerminals(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		count := must(ws.Start(ctx, []string{"wc", "-c"}, &tenure.StartOptions{Stdin: "pipe"}))
		check(count.Send(ctx, strings.Repeat("€", 400_000), &tenure.SendOptions{EOF: true}))
		equal(t, *must(count.WaitForExit(ctx)).Code, 0)
		check(count.WaitFor(ctx, "end"))
		equal(t, must(count.Logs(ctx, nil)), "1200000\n")

		terminal := must(ws.Start(ctx, []string{"sh"}, &tenure.StartOptions{Options: tenure.Options{PTY: true}}))
		check(terminal.Resize(ctx, tenure.Size{Columns: 100, Rows: 30}))
		check(terminal.Send(ctx, "stty size", &tenure.SendOptions{Enter: true}))
		equal(t, must(terminal.Screen(ctx, &tenure.ScreenOptions{Until: "30 100"})).Size, "100x30")
	})
}

func TestWaitsThatAreGivenUpLeaveTheJob(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		job := must(ws.Start(ctx, []string{"sleep", "100"}, nil))
		brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		defer cancel()
		fails(t, errorOf(job.WaitForEnd(brief)), context.DeadlineExceeded)
		equal(t, must(job.Info(ctx)).State, tenure.StateRunning)
	})
}

func TestFollowing(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		options := &tenure.StartOptions{Options: tenure.Options{LogSize: 64 << 10, Leftovers: "keep"}}
		job := must(ws.Start(ctx, sh(daemon+"head -c 1000000 /dev/zero; echo end"), options))
		must(job.WaitForExit(ctx))
		var kept, dropped int64
		var last tenure.Chunk
		check(job.Follow(ctx, &tenure.LogOptions{UntilExit: true}, func(chunk tenure.Chunk) error {
			kept, dropped, last = kept+int64(len(chunk.Data)), dropped+chunk.DroppedBytes, chunk
			return nil
		}))
		equal(t, []any{kept + dropped, last.Cursor, dropped > 0}, []any{int64(1000004), int64(1000004), true})
		equal(t, isAlive(pidIn(t, "daemon")), true)
		equal(t, must(job.Logs(ctx, &tenure.LogOptions{After: 1000000})), "end\n")
		fails(t, job.Follow(ctx, nil, func(tenure.Chunk) error { return fs.ErrClosed }), fs.ErrClosed)
	})
}

func TestACancelledStartEndsItsJob(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		ctx, cancel := context.WithCancel(ctx)
		options := &tenure.StartOptions{Ready: "log:never", ReadyTimeout: forever, Options: tenure.Options{Grace: forever}}
		start := later(func() error { return errorOf(ws.Start(ctx, sh(slowDaemon+"exec sleep 100"), options)) })
		line(t, "daemon")
		cancel()
		fails(t, outlasts(t, start), context.Canceled)
	})
}

func TestStoppedRefusesStartsForAWhile(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		must(ws.Start(ctx, sh(daemon+"wait"), nil))
		pid := pidIn(t, "daemon")
		err := ws.Stopped(ctx, nil, func() error {
			equal(t, isAlive(pid), false)
			return errorOf(ws.Start(ctx, sh(":"), nil))
		})
		fails(t, err, tenure.CodeStopping)
		must(ws.Start(ctx, sh(":"), nil))
	})
}

func TestCloseEndsOnlyWhatItOwns(t *testing.T) {
	scratch(t)
	ws := must(tenure.Open(ctx, "shared"))
	free := must(ws.Start(ctx, []string{"sleep", "100"}, &tenure.StartOptions{Owner: "none"}))
	must(ws.Start(ctx, sh(slowDaemon+"exec sleep 100"), &tenure.StartOptions{Options: tenure.Options{Grace: forever}}))
	line(t, "daemon")
	check(outlasts(t, later(ws.Close)))
	fails(t, errorOf(ws.Jobs(ctx, false)), tenure.CodeDisconnected, "was closed")

	ws = must(tenure.Open(ctx, "shared"))
	defer ws.Close()
	stopped := must(ws.Stop(ctx, nil))
	equal(t, []any{stopped.Success, len(stopped.Jobs), stopped.Jobs[0].Job}, []any{true, 1, free.ID})
}

func TestALostServerFailsItsCallsAndEndsItsJobs(t *testing.T) {
	scratch(t)
	ws := must(tenure.Connect(ctx, "", append(sh(`echo $$ >server; exec "$0" "$@"`), server()...)...))
	job := must(ws.Start(ctx, sh(daemon+"wait"), nil))
	pid := pidIn(t, "daemon")
	// Stopped first, so that the wait is open or unsent when the server dies.
	check(syscall.Kill(pidIn(t, "server"), syscall.SIGSTOP))
	wait := later(func() error { return errorOf(job.WaitForEnd(ctx)) })
	check(syscall.Kill(pidIn(t, "server"), syscall.SIGKILL))
	fails(t, <-wait, tenure.CodeDisconnected, "lost")
	fails(t, ws.Close(), tenure.CodeNotStopped, "lost")
	until(t, "the daemon to end", func() bool { return !isAlive(pid) })
}

func TestAServerThatDoesNotAnswerIsGivenUp(t *testing.T) {
	scratch(t)
	ws := must(tenure.Connect(ctx, "", append(sh(`echo $$ >server; exec "$0" "$@"`), server()...)...))
	ctx, cancel := context.WithCancel(ctx)
	run := later(func() error { return errorOf(ws.Run(ctx, sh(daemon+"wait"), nil)) })
	pid, server := pidIn(t, "daemon"), pidIn(t, "server")
	check(syscall.Kill(server, syscall.SIGSTOP))
	must(syscall.Wait4(server, nil, syscall.WUNTRACED, nil))
	ws.Hurry()
	cancel()
	fails(t, <-run, tenure.CodeNotStopped, "did not answer")
	fails(t, ws.Close(), tenure.CodeNotStopped, "did not answer")
	until(t, "the daemon to end", func() bool { return !isAlive(pid) })
}

func TestSuccessIsWorkedOutOnlyIfTenureDoesNotSay(t *testing.T) {
	for said, want := range map[string]bool{
		`{"outcome": "empty"}`:                             true,
		`{"outcome": "empty", "success": false}`:           false,
		`{"outcome": "unverified", "reason": "tracked"}`:   true,
		`{"outcome": "unverified", "reason": "no_answer"}`: false,
		`{"outcome": "survivors"}`:                         false,
	} {
		var report tenure.Report
		check(json.Unmarshal([]byte(said), &report))
		equal(t, []any{said, report.Success}, []any{said, want})
	}
}

func TestWhatIsNoServerIsRefused(t *testing.T) {
	scratch(t)
	connect := func(script string) error { return errorOf(tenure.Connect(ctx, "", sh(script)...)) }
	fails(t, connect("printf 'no %s' route >&2; exit 255"), tenure.CodeBadHelper, "no route", "exit status 255")
	fails(t, connect("echo Wel''come; exec sleep 100"), tenure.CodeBadHelper, "Welcome")
	fails(t, connect("exec cat"), tenure.CodeBadHelper, "not an answer")
	fails(t, connect("exec cat /dev/zero"), tenure.CodeBadHelper, "more than 16 MiB")
	fails(t, connect(`read l; echo '{"id":1,"result":{"protocol":2}}'; read l`), tenure.CodeBadHelper, "protocol 2")
	fails(t, errorOf(tenure.Connect(ctx, "", "no-such-program")), tenure.CodeBadHelper, "no-such-program")
	brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	fails(t, errorOf(tenure.Connect(brief, "", "sleep", "100")), context.DeadlineExceeded)
}

func TestFindProbeReplaceAndStopAProcess(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		must(ws.Start(ctx, sh("echo $$ >parent; for i in 1 2 3 4; do sleep 101; done"), nil))
		selectors := tenure.Selectors{Parent: line(t, "parent"), ArgvContains: "sleep 101", Exe: "sleep"}
		var found *tenure.Found
		until(t, "the child", func() bool {
			found = must(ws.Find(ctx, selectors))
			return found.Result == tenure.PresenceFound
		})
		old := found.Processes[0]
		equal(t, must(ws.Probe(ctx, old.Token, "cmd:true", nil)).Result, tenure.HealthHealthy)
		replaced := must(ws.Replace(ctx, selectors, "cmd:true", nil))
		equal(t, []any{replaced.Result, replaced.Old.PID}, []any{tenure.ReplacementReplaced, old.PID})
		equal(t, must(ws.Probe(ctx, old.Token, "cmd:true", nil)).Result, tenure.HealthGone)
		equal(t, must(ws.StopProcess(ctx, replaced.New.Token, nil)).Signal, "TERM")
	})
}

func TestStraysKeepAWorktree(t *testing.T) {
	here := scratch(t)
	git := "git init -q . && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a && git worktree add -q tree"
	check(exec.Command("sh", "-c", git).Run())
	ws := must(tenure.Open(ctx, "./tree"))
	defer ws.Close()
	stray := exec.Command("sleep", "100")
	stray.Dir = "tree"
	check(stray.Start())
	equal(t, must(ws.Strays(ctx, "")).Strays[0].PID, stray.Process.Pid)
	fails(t, errorOf(ws.RemoveWorktree(ctx, "", nil)), tenure.CodeOccupied)
	removed := must(ws.RemoveWorktree(ctx, "", &tenure.RemoveOptions{Occupants: "end"}))
	equal(t, []any{removed.Removed, stray.Wait().Error()}, []any{tenure.Text(here + "/tree"), "signal: terminated"})
}

func TestAShellKeepsItsState(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		shell := must(ws.Shell(ctx, nil))
		equal(t, *must(shell.Run(ctx, "A=kept; "+daemon+"false", nil)).Code, 1)
		streamed := ""
		asked := must(shell.Run(ctx, `echo $A; read word; echo "got $word"`, &tenure.ShellRunOptions{
			Input: "pipe",
			OnOutput: func(text string) error {
				streamed += text
				return nil
			},
		}))
		equal(t, []any{asked.Status, streamed}, []any{tenure.ShellStatusNeedsInput, "kept\n"})
		check(shell.Job(asked.Job).Send(ctx, "it\n", nil))
		equal(t, must(shell.Wait(ctx, asked.Job, nil)).Output, "got it\n")
		equal(t, isAlive(pidIn(t, "daemon")), true)
		check(shell.Close())
		equal(t, isAlive(pidIn(t, "daemon")), false)
	})
}

func TestAShellsRunIsCancelledAndItsWaitGivenUp(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		shell := must(ws.Shell(ctx, nil))
		cancelled, cancel := context.WithCancel(ctx)
		run := later(func() error { return errorOf(shell.Run(cancelled, daemon+"sleep 100", nil)) })
		pid := pidIn(t, "daemon")
		cancel()
		fails(t, <-run, context.Canceled)
		equal(t, isAlive(pid), false)

		enough := errors.New("enough")
		options := &tenure.ShellRunOptions{OnOutput: func(string) error { return enough }}
		fails(t, errorOf(shell.Run(ctx, "echo $$ >leader; echo; sleep 100", options)), enough)
		equal(t, isAlive(pidIn(t, "leader")), false)

		options = &tenure.ShellRunOptions{YieldAfter: tenure.Zero}
		running := must(shell.Run(ctx, "until [ -e release ]; do sleep 0.01; done; echo late", options))
		brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		defer cancel()
		fails(t, errorOf(shell.Wait(brief, running.Job, nil)), context.DeadlineExceeded)
		write("release", "")
		equal(t, must(shell.Wait(ctx, running.Job, nil)).Output, "late\n")
	})
}
