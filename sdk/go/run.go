package tenure

import (
	"context"
	"errors"
	"io"
)

const defaultMaxOutput = 16 << 20

// RunOptions are for [Workspace.Run].
type RunOptions struct {
	Options
	// As in [StartOptions].
	Dir, Shell    string
	Env, ExtraEnv []string

	// The command's input. Without it, the command reads end of file. A reader with a method Len, such as a
	// *bytes.Buffer, is the caller's again when Run returns. Any other may block, so a Read may still be under way.
	Input io.Reader
	// Makes the output valid UTF-8, with U+FFFD for what is not. OnOutput then gets whole characters.
	Text bool
	// How many bytes to keep from the start of each stream. Default: 16 MiB. Negative: none.
	MaxOutput int
	// How many to keep from the end as well, at most 16 MiB.
	MaxTail int
	// Gets every byte as it comes, in the goroutine that called Run. If it fails the job is stopped, and Run gives its
	// error. The command waits for it, and then so does every call of the workspace, so it must not wait for one.
	OnOutput func(Chunk) error
}

// A Result is what [Workspace.Run] collected.
type Result struct {
	// All of a stream, if that fits in MaxOutput and MaxTail together. Otherwise its first MaxOutput bytes.
	Stdout, Stderr string
	// The last MaxTail bytes, if something was left out before them.
	StdoutTail, StderrTail string
	// How many bytes were left out.
	StdoutOmitted, StderrOmitted int64
	// Some output was dropped.
	Truncated bool
	// A timeout ended the job.
	TimedOut bool
	// The command's exit code, or -1 if it has none, as after a signal.
	ExitCode int
	Report   *Report
}

type runOutput struct {
	Request int64
	Stream  Stream
	Data    Text
	Tail    bool
}

// Run runs a command to its end and collects its output. A failure or a timeout of the command is in the result.
//
// When ctx is done the job is stopped, and Run returns once it has ended: with ctx's error, and with the result if the
// command had begun.
func (w *Workspace) Run(ctx context.Context, argv []string, options *RunOptions) (*Result, error) {
	o := orZero(options)
	if o.MaxTail < 0 || o.MaxTail > defaultMaxOutput {
		return nil, failure(CodeUsage, "MaxTail: expected a number of bytes from 0 to 16 MiB")
	}
	spec, err := w.spec(command{argv, o.Shell, o.Dir, o.Env, o.ExtraEnv, o.Options})
	if err != nil {
		return nil, err
	}
	if o.Input != nil {
		spec["stdin"] = "pipe"
	}
	out := newCollector(o)
	p := params{"spec": spec}
	if o.OnOutput == nil {
		p["max_output"], p["max_tail"] = out.stdout.maxHead, o.MaxTail
	}

	// With no buffer, all output has been taken by the time of the answer.
	pieces, left := make(chan runOutput), make(chan struct{})
	r, err := w.conn.ask(ctx, "job/run", p, func(piece runOutput) {
		select {
		case pieces <- piece:
		case <-left:
		}
	})
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(ctx)
	defer close(left)
	// This also ends the job if OnOutput panics.
	defer stop()
	unfed := make(chan error, 1)
	if o.Input != nil {
		fed := make(chan struct{})
		go func() {
			defer close(fed)
			unfed <- w.feed(running, r, o.Input)
		}()
		if _, isInMemory := o.Input.(interface{ Len() int }); isInMemory {
			defer func() {
				stop()
				<-fed
			}()
		}
	}
	late := w.cancelWith(running, r)

	var cause error
	for {
		select {
		case piece := <-pieces:
			if err := out.add(piece); err != nil && cause == nil {
				cause = err
				stop()
			}
		case err := <-unfed:
			if err != nil && cause == nil && running.Err() == nil {
				cause = err
				stop()
			}
		case <-late:
			return nil, w.unproved(context.DeadlineExceeded)
		case <-r.done:
			result, err := out.result(r)
			if cause == nil && (errors.Is(err, CodeCancelled) || result != nil && result.Report.Cause == CauseStop) {
				cause = ctx.Err()
			}
			if cause != nil {
				err = cause
			}
			return result, err
		}
	}
}

// cancelWith cancels a request when ctx is done. The channel is closed if the answer is then overdue.
func (w *Workspace) cancelWith(ctx context.Context, r *request) <-chan struct{} {
	late := make(chan struct{})
	go func() {
		<-ctx.Done()
		if isClosed(r.done) {
			return
		}
		stopping, cancel := w.stopContext()
		defer cancel()
		w.conn.tell(stopping, "request/cancel", params{"request": r.id})
		select {
		case <-r.done:
		case <-stopping.Done():
			close(late)
		}
	}()
	return late
}

func (w *Workspace) feed(ctx context.Context, run *request, input io.Reader) error {
	buffer := make([]byte, pieceBytes)
	for {
		count, unread := input.Read(buffer)
		if unread != nil && unread != io.EOF {
			return unread
		}
		p := params{"request": run.id, "data": Text(buffer[:count]), "eof": unread == io.EOF}
		err := w.conn.call(ctx, "run/write", p, nil)
		// A command need not read its input, and the run's own answer tells of a connection that closes.
		if errors.Is(err, CodeNotRunning) || errors.Is(err, CodeDisconnected) || errors.Is(err, CodeShuttingDown) {
			return nil
		}
		if err != nil || unread == io.EOF {
			return err
		}
	}
}

// collector cuts the output itself when it has a callback. Otherwise the server has done that.
type collector struct {
	options        *RunOptions
	stdout, stderr collected
	hasFailed      bool
}

type collected struct {
	capture
	decoder
}

func newCollector(o *RunOptions) *collector {
	limits := capture{maxHead: o.MaxOutput, maxTail: o.MaxTail}
	if o.MaxOutput == 0 {
		limits.maxHead = defaultMaxOutput
	} else if o.MaxOutput < 0 {
		limits.maxHead = 0
	}
	return &collector{options: o, stdout: collected{capture: limits}, stderr: collected{capture: limits}}
}

func (c *collector) add(piece runOutput) error {
	kept, data := &c.stdout, []byte(piece.Data)
	if piece.Stream == StreamStderr {
		kept = &c.stderr
	}
	if piece.Tail {
		kept.tail = append(kept.tail, data...)
		return nil
	}
	kept.Write(data)
	if c.options.Text && c.options.OnOutput != nil {
		data = kept.decode(data, false)
	}
	return c.pass(piece.Stream, data)
}

func (c *collector) pass(stream Stream, data []byte) error {
	if c.options.OnOutput == nil || c.hasFailed || len(data) == 0 {
		return nil
	}
	err := c.options.OnOutput(Chunk{Stream: stream, Data: data})
	c.hasFailed = err != nil
	return err
}

func (c *collector) result(answered *request) (*Result, error) {
	var ran struct {
		Report        Report
		StdoutOmitted int64 `json:"stdout_omitted"`
		StderrOmitted int64 `json:"stderr_omitted"`
	}
	if err := answered.decode(&ran); err != nil {
		return nil, err
	}
	c.stdout.omitted += ran.StdoutOmitted
	c.stderr.omitted += ran.StderrOmitted
	report := &ran.Report
	r := &Result{Report: report, ExitCode: -1, TimedOut: report.Cause == CauseTimeout || report.Cause == CauseIdle}
	r.Stdout, r.StdoutTail, r.StdoutOmitted = c.stdout.parts(c.options.Text)
	r.Stderr, r.StderrTail, r.StderrOmitted = c.stderr.parts(c.options.Text)
	r.Truncated = report.Truncated || r.StdoutOmitted > 0 || r.StderrOmitted > 0
	if report.Leader != nil && report.Leader.Code != nil {
		r.ExitCode = *report.Leader.Code
	}
	if err := c.pass(StreamStdout, c.stdout.decode(nil, true)); err != nil {
		return r, err
	}
	return r, c.pass(StreamStderr, c.stderr.decode(nil, true))
}
