package tenure

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	protocol        = 1
	maxMessageBytes = 16 << 20
	// How long to wait for an answer that should come at once.
	answerTime = 10 * time.Second
	// How long to wait for a pipe's end after the exit of the command, whose leftovers may hold it for ever.
	drainTime = time.Second
)

// A connection is a client of a command that runs `tenure serve --stdio`.
type connection struct {
	child    *exec.Cmd
	stdin    *os.File
	outgoing chan []byte
	// Closed when nothing more can be asked, when the command has exited, and when nothing more will be answered.
	hungUp, exited, lost chan struct{}

	mutex   sync.Mutex
	lastID  int64
	open    map[int64]*request
	failure *Error
}

type message struct {
	ID     *int64
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  *struct {
		Message string
		Data    Error
	}
}

func connect(ctx context.Context, child *exec.Cmd) (*connection, error) {
	c, err := startServer(child)
	if err != nil {
		return nil, failure(CodeBadHelper, "cannot run %s: %v", child.Args[0], err)
	}
	limited, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var server struct{ Protocol int }
	err = c.call(limited, "initialize", params{}, &server)
	if err == nil && server.Protocol == protocol {
		return c, nil
	}
	c.kill()
	switch {
	case err == nil:
		return nil, failure(CodeBadHelper, "`%s` speaks protocol %d, and this library %d", child, server.Protocol, protocol)
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case limited.Err() != nil:
		return nil, failure(CodeTimeout, "`%s` did not answer in 60 s", child)
	case errors.Is(err, CodeDisconnected):
		return nil, failure(CodeBadHelper, "no server: %s", err.(*Error).Message)
	}
	return nil, err
}

func startServer(child *exec.Cmd) (*connection, error) {
	var pipes stdio
	defer func() { closeAll(pipes.theirs) }()
	for _, childReads := range []bool{true, false, false} {
		if _, _, err := pipes.pipe(childReads); err != nil {
			closeAll(pipes.ours)
			return nil, err
		}
	}
	child.Stdin, child.Stdout, child.Stderr = pipes.theirs[0], pipes.theirs[1], pipes.theirs[2]
	if err := child.Start(); err != nil {
		closeAll(pipes.ours)
		return nil, err
	}
	c := &connection{
		child: child, stdin: pipes.ours[0], outgoing: make(chan []byte), open: map[int64]*request{},
		hungUp: make(chan struct{}), exited: make(chan struct{}), lost: make(chan struct{}),
	}
	stdout, stderr := &lastOutput{file: pipes.ours[1]}, &lastOutput{file: pipes.ours[2]}
	said := make(chan string, 1)
	go func() {
		defer stderr.file.Close()
		end := capture{maxTail: 1000}
		io.Copy(&end, stderr)
		said <- strings.Join(strings.Fields(string(end.tail)), " ")
	}()
	go func() {
		child.Wait()
		stdout.drain()
		stderr.drain()
		close(c.exited)
	}()
	go c.write()
	go func() {
		defer stdout.file.Close()
		why := c.read(stdout)
		if why == nil {
			why = c.whyLost(said)
		}
		c.lose(why)
	}()
	return c, nil
}

// lastOutput reads a command's pipe. After drain, a read that finds nothing gives up.
type lastOutput struct {
	file       *os.File
	isDraining atomic.Bool
}

func (l *lastOutput) drain() {
	l.isDraining.Store(true)
	l.file.SetReadDeadline(time.Now().Add(drainTime))
}

func (l *lastOutput) Read(buffer []byte) (int, error) {
	if l.isDraining.Load() {
		l.drain()
	}
	return l.file.Read(buffer)
}

func (c *connection) write() {
	for {
		select {
		case line := <-c.outgoing:
			// A server that has gone is noticed by the reader.
			c.stdin.Write(line)
		case <-c.hungUp:
			return
		}
	}
}

// read returns nil at the end of the output.
func (c *connection) read(stdout io.Reader) *Error {
	refuse := func(why string, line []byte) *Error {
		return failure(CodeBadHelper, "`%s` is not a tenure server that can be used: it %s %.80q", c.child, why, line)
	}
	lines := bufio.NewReaderSize(stdout, 64<<10)
	for {
		var line []byte
		for err := bufio.ErrBufferFull; err != nil; {
			var part []byte
			if part, err = lines.ReadSlice('\n'); err != nil && err != bufio.ErrBufferFull {
				return nil
			}
			if line = append(line, part...); len(line) > maxMessageBytes+1 {
				return refuse("printed a line of more than 16 MiB:", line)
			}
		}
		var m message
		if len(line) <= len("\r\n") {
			continue
		} else if json.Unmarshal(line, &m) != nil {
			return refuse("printed", line)
		}
		var refusal *Error
		if m.Error != nil {
			refusal = (&Error{m.Error.Data.Code, m.Error.Message, m.Error.Data.Output}).explained()
		}
		switch {
		case m.ID != nil && m.Method == "" && c.answer(*m.ID, m.Result, refusal):
		case m.ID == nil && refusal != nil:
			return refusal
		case m.ID == nil && m.Method != "":
			c.hear(m)
		default:
			return refuse("sent something that is not an answer:", line)
		}
	}
}

func (c *connection) hear(notification message) {
	var output runOutput
	if notification.Method != "run/output" || json.Unmarshal(notification.Params, &output) != nil {
		return
	}
	c.mutex.Lock()
	r := c.open[output.Request]
	c.mutex.Unlock()
	if r != nil && r.onOutput != nil {
		r.onOutput(output)
	}
}

// answer is false if no such request is open.
func (c *connection) answer(id int64, result json.RawMessage, refusal *Error) bool {
	c.mutex.Lock()
	r := c.open[id]
	delete(c.open, id)
	c.mutex.Unlock()
	if r == nil {
		return false
	}
	if r.result = result; refusal != nil {
		r.err = refusal
	}
	close(r.done)
	return true
}

func (c *connection) whyLost(said <-chan string) *Error {
	if !closesWithin(c.exited, drainTime) {
		return failure(CodeDisconnected, "lost `%s` (no exit)", c.child)
	}
	why := failure(CodeDisconnected, "lost `%s` (%v)", c.child, c.child.ProcessState)
	select {
	case words := <-said:
		if words != "" {
			why.Message += ": " + words
		}
	case <-time.After(2 * drainTime):
	}
	return why
}

func (c *connection) lose(why *Error) {
	c.hangUp(why)
	c.mutex.Lock()
	open := c.open
	c.open = nil
	c.mutex.Unlock()
	for _, r := range open {
		r.err = why
		close(r.done)
	}
	close(c.lost)
}

// hangUp has the server answer what is open, end the jobs that it owns, and exit. It gives an earlier failure, if any.
func (c *connection) hangUp(why *Error) (earlier *Error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.failure != nil {
		return c.failure
	}
	c.failure = why
	close(c.hungUp)
	// On Windows this waits for a write that is under way.
	go c.stdin.Close()
	return nil
}

// kill is for a command that does not heed the end of its input.
func (c *connection) kill() {
	c.hangUp(failure(CodeDisconnected, "the connection was closed"))
	c.child.Process.Kill()
}

func closesWithin(event <-chan struct{}, limit time.Duration) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-event:
		return true
	case <-timer.C:
		return false
	}
}

func isClosed(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}
