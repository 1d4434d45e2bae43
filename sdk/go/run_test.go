//go:build linux

package tenure_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"tenure.invalid/tenure"
)

func TestRunTakesInputAndGivesBytes(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		input := strings.Repeat("a\xff€", 250_000)
		options := &tenure.RunOptions{Shell: "/bin/bash", Input: strings.NewReader(input)}
		result := must(ws.Run(ctx, []string{"cat; echo ${BASH_VERSION:+bash} >&2; exit 3"}, options))
		equal(t, []any{result.Stdout == input, result.Stderr, result.ExitCode}, []any{true, "bash\n", 3})
		equal(t, []bool{result.Truncated, result.TimedOut, result.Report.Success}, []bool{false, false, true})

		never, writer := io.Pipe()
		defer writer.Close()
		for _, unread := range []io.Reader{strings.NewReader(input), never} {
			equal(t, must(ws.Run(ctx, sh(":"), &tenure.RunOptions{Input: unread})).ExitCode, 0)
		}
		fails(t, errorOf(ws.Run(ctx, sh("cat"), &tenure.RunOptions{Input: iotest.ErrReader(syscall.EIO)})), syscall.EIO)
		fails(t, errorOf(ws.Run(ctx, []string{"./nothing"}, nil)), fs.ErrNotExist)
		fails(t, errorOf(ws.Run(ctx, sh(":"), &tenure.RunOptions{MaxTail: -1})), tenure.CodeUsage, "MaxTail")
	})
}

// slowBuffer stands for a Read whose goroutine is kept from running until the command has ended.
type slowBuffer struct {
	bytes.Buffer
	ws *tenure.Workspace
}

func (b *slowBuffer) Read(data []byte) (int, error) {
	for len(must(b.ws.Jobs(ctx, true))) == 0 || len(must(b.ws.Jobs(ctx, false))) > 0 {
		time.Sleep(5 * time.Millisecond)
	}
	time.Sleep(200 * time.Millisecond)
	return b.Buffer.Read(data)
}

func TestRunHasLetGoOfABufferWhenItReturns(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		input := &slowBuffer{*bytes.NewBufferString("unread"), ws}
		must(ws.Run(ctx, sh(":"), &tenure.RunOptions{Input: input}))
		equal(t, input.String(), "")
	})
}

func TestRunCutsAlikeWithAndWithoutACallback(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		for _, each := range []struct {
			head, tail int
			want       []any
		}{
			{3, 2, []any{"012", "89", int64(5), true}},
			{3, 7, []any{"0123456789", "", int64(0), false}},
			{-1, 2, []any{"", "89", int64(8), true}},
		} {
			for _, onOutput := range []func(tenure.Chunk) error{nil, func(tenure.Chunk) error { return nil }} {
				options := &tenure.RunOptions{MaxOutput: each.head, MaxTail: each.tail, OnOutput: onOutput}
				r := must(ws.Run(ctx, sh("printf 01234; printf 56789"), options))
				equal(t, []any{r.Stdout, r.StdoutTail, r.StdoutOmitted, r.Truncated}, each.want)
			}
		}
	})
}

func TestRunTextHasWholeCharacters(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		var seen []string
		options := &tenure.RunOptions{Text: true, OnOutput: func(chunk tenure.Chunk) error {
			seen = append(seen, string(chunk.Data))
			write("seen", "")
			return nil
		}}
		script := `printf 'a\342\202'; until [ -e seen ]; do sleep 0.01; done; printf '\254\377\377\342\202b\342'`
		equal(t, must(ws.Run(ctx, sh(script), options)).Stdout, "a€\ufffd\ufffd\ufffdb\ufffd")
		equal(t, seen, []string{"a", "€\ufffd\ufffd\ufffdb", "\ufffd"})
	})
}

func TestRunIsCancelledWithItsOutput(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		ctx, cancel := context.WithCancel(ctx)
		var result *tenure.Result
		run := later(func() (err error) {
			options := &tenure.RunOptions{Options: tenure.Options{Grace: forever}}
			result, err = ws.Run(ctx, sh("echo begun; "+slowDaemon+"exec sleep 100"), options)
			return err
		})
		line(t, "daemon")
		cancel()
		fails(t, outlasts(t, run), context.Canceled)
		equal(t, []any{result.Stdout, result.ExitCode, result.Report.Cause}, []any{"begun\n", -1, tenure.CauseStop})
	})
}

func TestRunEndsWhenItsCallbackFailsOrPanics(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		enough, calls := errors.New("enough"), 0
		options := &tenure.RunOptions{MaxOutput: 1, OnOutput: func(tenure.Chunk) error {
			calls++
			return enough
		}}
		fails(t, errorOf(ws.Run(ctx, sh(daemon+"exec yes"), options)), enough)
		equal(t, []any{calls, isAlive(pidIn(t, "daemon"))}, []any{1, false})

		options.OnOutput = func(tenure.Chunk) error { panic(enough) }
		func() {
			defer func() { equal[any](t, recover(), enough) }()
			ws.Run(ctx, sh("echo $$ >leader; echo; exec sleep 100"), options)
		}()
		until(t, "the job to end", func() bool { return !isAlive(pidIn(t, "leader")) })
	})
}

func TestRunsSideBySideGetTheirOwnResultsWhenTheWorkspaceCloses(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		var runs []<-chan error
		results := make([]*tenure.Result, 8)
		for i := range results {
			i := i
			runs = append(runs, later(func() (err error) {
				results[i], err = ws.Run(ctx, append(sh("echo $0; echo >$0; exec sleep 100"), strconv.Itoa(i)), nil)
				return err
			}))
		}
		for i := range runs {
			line(t, strconv.Itoa(i))
		}
		check(ws.Close())
		for i, run := range runs {
			check(<-run)
			equal(t, []any{results[i].Stdout, results[i].Report.Success}, []any{strconv.Itoa(i) + "\n", true})
		}
	})
}
