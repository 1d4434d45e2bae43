package tenure

import (
	"context"
	"encoding/json"
)

// A request is open until done is closed.
type request struct {
	id     int64
	done   chan struct{}
	result json.RawMessage
	err    error
	// Gets the output of a job/run. Nothing else is read from the server until it returns.
	onOutput func(runOutput)
}

// ask sends a request. If it fails, nothing was sent.
func (c *connection) ask(ctx context.Context, method string, p params, onOutput func(runOutput)) (*request, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r := &request{done: make(chan struct{}), onOutput: onOutput}
	c.mutex.Lock()
	if c.failure != nil {
		defer c.mutex.Unlock()
		return nil, c.failure
	}
	c.lastID++
	r.id, c.open[c.lastID] = c.lastID, r
	c.mutex.Unlock()

	if err := c.send(ctx, params{"jsonrpc": "2.0", "id": r.id, "method": method, "params": p}); err != nil {
		c.answer(r.id, nil, nil)
		return nil, err
	}
	return r, nil
}

func (c *connection) send(ctx context.Context, whole params) error {
	line, err := json.Marshal(whole)
	if err != nil {
		return failure(CodeUsage, "%s: bad options: %v", whole["method"], err)
	}
	// The server could not say which request it was refusing.
	if len(line) >= maxMessageBytes {
		return failure(CodeTooLarge, "%s: the request is larger than 16 MiB", whole["method"])
	}
	select {
	case c.outgoing <- append(line, '\n'):
		return nil
	case <-c.hungUp:
		return c.failure
	case <-ctx.Done():
		return ctx.Err()
	}
}

// tell sends a request that gets no answer.
func (c *connection) tell(ctx context.Context, method string, p params) {
	c.send(ctx, params{"jsonrpc": "2.0", "method": method, "params": p})
}

// call asks and waits. When ctx is done the wait is given up, and the request goes on.
func (c *connection) call(ctx context.Context, method string, p params, result any) error {
	r, err := c.ask(ctx, method, p, nil)
	if err != nil {
		return err
	}
	return r.wait(ctx, result)
}

// acquire is call for something that has to be given back. If the wait is given up, undo gets the result.
func acquire[T any](ctx context.Context, c *connection, method string, p params, undo func(*T)) (*T, error) {
	r, err := c.ask(ctx, method, p, nil)
	if err != nil {
		return nil, err
	}
	result := new(T)
	select {
	case <-r.done:
		return result, r.decode(result)
	case <-ctx.Done():
		go func() {
			if r.wait(context.Background(), result) == nil {
				undo(result)
			}
		}()
		return nil, ctx.Err()
	}
}

// fetch is call for a result that goes to the caller as it is.
func fetch[T any](ctx context.Context, c *connection, method string, p params) (*T, error) {
	result := new(T)
	if err := c.call(ctx, method, p, result); err != nil {
		return nil, err
	}
	return result, nil
}

func (r *request) wait(ctx context.Context, result any) error {
	select {
	case <-r.done:
		return r.decode(result)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *request) decode(result any) error {
	if r.err != nil || result == nil {
		return r.err
	}
	if err := json.Unmarshal(r.result, result); err != nil {
		return failure(CodeBadHelper, "the server's answer cannot be read: %v", err)
	}
	return nil
}
