package tenure

import (
	"context"
	"strings"
)

// A Chunk is a piece of output. A terminal has only StreamStdout.
type Chunk struct {
	Stream Stream
	Data   []byte
	// In a log: give it as After to go on from here.
	Cursor int64
	// In a log: bytes before this chunk that were no longer there. A loss that nothing follows is a chunk with no data.
	DroppedBytes int64
}

// LogOptions are for [Job.Follow] and [Job.Logs].
type LogOptions struct {
	// Start at the Cursor of an earlier chunk.
	After int64 `wire:"after"`
	// Start at the last so many lines.
	Lines int `wire:"lines"`
	// Strip colours and other terminal sequences.
	Plain bool `wire:"plain"`
	// Follow ends with what had been written when the command itself exited.
	UntilExit bool
}

type logRead struct {
	Chunks []struct {
		Stream Stream
		Data   Text
	}
	Cursor       int64
	Until        *int64
	DroppedBytes int64 `json:"dropped_bytes"`
	Closed       bool
}

// Follow gives each the job's output, read from its log as fast as it is taken, until the job has ended or each fails.
func (j *Job) Follow(ctx context.Context, options *LogOptions, each func(Chunk) error) error {
	return j.follow(ctx, *orZero(options), nil, each)
}

// Logs gives both streams so far as one text, up to the last 16 MiB unless the options say where to start.
func (j *Job) Logs(ctx context.Context, options *LogOptions) (string, error) {
	o := *orZero(options)
	// A job that writes faster than we read must not keep us here.
	end, err := fetch[logRead](ctx, j.workspace.conn, "job/read", params{"job": j.ID, "lines": 0})
	if err != nil {
		return "", err
	}
	if o.After == 0 && o.Lines == 0 && end.Cursor > defaultMaxOutput {
		o.After = end.Cursor - defaultMaxOutput
	}
	var text strings.Builder
	err = j.follow(ctx, o, &end.Cursor, func(chunk Chunk) error {
		text.Write(chunk.Data)
		return nil
	})
	return text.String(), err
}

// follow does not wait if it has an end, and stops once it has passed that.
func (j *Job) follow(ctx context.Context, o LogOptions, end *int64, each func(Chunk) error) error {
	var until any = "exit"
	for {
		p := j.target().withFields(o)
		if end == nil {
			p.with("wait", round(ctx, roundTime))
		}
		if o.UntilExit {
			p["until"] = until
		}
		read, err := fetch[logRead](ctx, j.workspace.conn, "job/read", p)
		if err != nil {
			return err
		}
		for _, chunk := range read.chunks(o) {
			if err := each(chunk); err != nil {
				return err
			}
		}
		if read.Closed || end != nil && (read.Cursor >= *end || read.Cursor == o.After) {
			return nil
		}
		if o.After, o.Lines = read.Cursor, 0; read.Until != nil {
			until = *read.Until
		}
	}
}

func (r *logRead) chunks(o LogOptions) []Chunk {
	if len(r.Chunks) == 0 && r.DroppedBytes > 0 {
		return []Chunk{{Stream: StreamStdout, Cursor: r.Cursor, DroppedBytes: r.DroppedBytes}}
	}
	chunks, cursor := make([]Chunk, len(r.Chunks)), r.Cursor
	for i := len(chunks) - 1; i >= 0; i-- {
		chunks[i] = Chunk{Stream: r.Chunks[i].Stream, Data: []byte(r.Chunks[i].Data), Cursor: cursor}
		cursor -= int64(len(chunks[i].Data))
		// Stripped text has no place in the log. Better to repeat some than to lose any.
		if o.Plain {
			cursor = o.After
		}
	}
	if len(chunks) > 0 {
		chunks[0].DroppedBytes = r.DroppedBytes
	}
	return chunks
}
