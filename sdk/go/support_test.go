//go:build linux

package tenure_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"tenure.invalid/tenure"
)

var ctx = context.Background()

const (
	// Starts a daemon, and has its pid in the file daemon once it has left the session.
	daemon = `setsid sh -c 'echo $$ >daemon; exec sleep 100' & until [ -s daemon ]; do sleep 0.01; done; `
	// The same for one that notes TERM in the file asked, and ends only when the file release is there.
	slowDaemon = `setsid sh -c 'trap "echo >asked" TERM; echo $$ >daemon; until [ -e release ]; do sleep 0.01; done' 2>/dev/null &
		until [ -s daemon ]; do sleep 0.01; done; `
	forever = 10 * time.Minute
)

// scratch gives the test a working directory and a state directory of its own.
func scratch(t *testing.T) string {
	state := filepath.Join(t.TempDir(), "state")
	t.Setenv("TENURE_HOME", state)
	// A keeper may still be writing its record after it has reported.
	t.Cleanup(func() { until(t, "tenure to leave", func() bool { return !isUsing(state) }) })
	before, here := must(os.Getwd()), t.TempDir()
	check(os.Chdir(here))
	t.Cleanup(func() { check(os.Chdir(before)) })
	return here
}

func isUsing(state string) bool {
	for _, path := range must(filepath.Glob("/proc/[0-9]*/fd/*")) {
		if target, _ := os.Readlink(path); strings.HasPrefix(target, state) {
			return true
		}
	}
	return false
}

func server() []string {
	if chosen := os.Getenv("TENURE_BIN"); chosen != "" {
		return []string{chosen, "serve", "--stdio"}
	}
	return []string{"tenure", "serve", "--stdio"}
}

// onBoth runs body with a local workspace, and with a connected one.
func onBoth(t *testing.T, body func(*testing.T, *tenure.Workspace)) {
	for _, machine := range []string{"local", "connected"} {
		t.Run(machine, func(t *testing.T) {
			scratch(t)
			var ws *tenure.Workspace
			if machine == "local" {
				ws = must(tenure.Open(ctx, ""))
			} else {
				ws = must(tenure.Connect(ctx, "", server()...))
			}
			defer func() { fails(t, ws.Close(), nil) }()
			body(t, ws)
		})
	}
}

func sh(script string) []string { return []string{"sh", "-c", script} }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func fails(t *testing.T, err, want error, words ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %#v, want %#v", err, want)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("%q is not in %q", word, err)
		}
	}
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// line waits for a whole line in a file.
func line(t *testing.T, name string) (text string) {
	t.Helper()
	until(t, "a line in "+name, func() bool {
		data, _ := os.ReadFile(name)
		text = string(data)
		return strings.HasSuffix(text, "\n")
	})
	return strings.TrimSpace(text)
}

func pidIn(t *testing.T, name string) int {
	t.Helper()
	return must(strconv.Atoi(line(t, name)))
}

func isAlive(pid int) bool { return syscall.Kill(pid, 0) == nil }

func write(name, text string) { check(os.WriteFile(name, []byte(text), 0o755)) }

func readAll(source io.Reader) string { return string(must(io.ReadAll(source))) }

func later(work func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return done
}

// outlasts shows that a call waits for slowDaemon, lets that go, and gives the call's error.
func outlasts(t *testing.T, call <-chan error) error {
	t.Helper()
	line(t, "asked")
	select {
	case err := <-call:
		t.Fatalf("the call returned %v before its job had ended", err)
	case <-time.After(100 * time.Millisecond):
	}
	write("release", "")
	err := <-call
	equal(t, isAlive(pidIn(t, "daemon")), false)
	return err
}
