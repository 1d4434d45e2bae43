// The contract's runner for Go: it turns each line of stdin into calls of the library, and prints what they gave.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"time"

	"tenure.invalid/tenure"
)

type step struct {
	Op, Name, Cwd, Leftovers, Ready, Check string
	Command, Shell                         any
	Input                                  []byte
	ExtraEnv                               map[string]string `json:"extra_env"`
	TimeLimit                              *float64          `json:"time_limit"`
	Grace, Timeout                         *float64
	MergeOutput                            bool `json:"merge_output"`
	Text, Pending                          bool
	MaxOutput                              *int   `json:"max_output"`
	MaxTail                                int    `json:"max_tail"`
	OnOutput                               bool   `json:"on_output"`
	LogSize                                int64  `json:"log_size"`
	UntilExit                              bool   `json:"until_exit"`
	ArgvContains                           string `json:"argv_contains"`
	// The jobs of a Go workspace always have one.
	NewSession bool `json:"new_session"`
}

type object = map[string]any

type runner struct {
	ws      *tenure.Workspace
	job     *tenure.Job
	token   string
	pending chan object
	cancel  context.CancelFunc
}

func main() {
	var r runner
	steps, answers := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	steps.DisallowUnknownFields()
	for {
		var s step
		if err := steps.Decode(&s); err == io.EOF {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		if err := answers.Encode(r.answer(s)); err != nil {
			log.Fatal(err)
		}
	}
}

func (r *runner) answer(s step) object {
	switch {
	case s.Pending:
		ctx, cancel := context.WithCancel(context.Background())
		pending := make(chan object, 1)
		r.pending, r.cancel = pending, cancel
		ws := r.ws
		go func() { pending <- orError(r.launch(ctx, ws, s)) }()
		return object{}
	case s.Op == "join":
		return <-r.pending
	case s.Op == "cancel":
		r.cancel()
		<-r.pending
		return object{}
	}
	return orError(r.do(context.Background(), s))
}

func orError(answer object, err error) object {
	var failure *tenure.Error
	if errors.As(err, &failure) {
		return object{"error": failure.Code}
	} else if err != nil {
		return object{"error": err.Error()}
	}
	return answer
}

func (r *runner) do(ctx context.Context, s step) (_ object, err error) {
	switch s.Op {
	case "open":
		if os.Args[1] == "local" {
			r.ws, err = tenure.Open(ctx, s.Name)
		} else {
			r.ws, err = tenure.Connect(ctx, s.Name, os.Args[2:]...)
		}
		return object{}, err
	case "close":
		return object{}, r.ws.Close()
	case "run", "start":
		return r.launch(ctx, r.ws, s)
	case "wait_for_exit":
		leader, err := r.job.WaitForExit(ctx)
		return status(leader), err
	case "wait_for_end":
		return reported(r.job.WaitForEnd(ctx))
	case "stop":
		return reported(r.job.Stop(ctx, nil))
	case "follow":
		data, dropped := []byte{}, int64(0)
		err := r.job.Follow(ctx, &tenure.LogOptions{UntilExit: s.UntilExit}, func(chunk tenure.Chunk) error {
			data, dropped = append(data, chunk.Data...), dropped+chunk.DroppedBytes
			return nil
		})
		return object{"data": data, "dropped_bytes": dropped}, err
	case "pause":
		jobs, err := r.ws.Pause(ctx, 0)
		return object{"jobs": len(jobs)}, err
	case "resume":
		jobs, err := r.ws.Resume(ctx)
		return object{"jobs": len(jobs)}, err
	case "stop_workspace":
		_, err := r.ws.Stop(ctx, nil)
		return object{}, err
	case "find":
		found, err := r.ws.Find(ctx, tenure.Selectors{ArgvContains: s.ArgvContains})
		if err != nil {
			return nil, err
		}
		pids := []int{}
		for _, process := range found.Processes {
			pids, r.token = append(pids, process.PID), found.Processes[0].Token
		}
		return object{"result": found.Result, "pids": pids}, nil
	case "probe":
		probed, err := r.ws.Probe(ctx, r.token, s.Check, nil)
		if err != nil {
			return nil, err
		}
		return object{"result": probed.Result}, nil
	case "replace":
		options := &tenure.ReplaceOptions{Timeout: duration(s.Timeout)}
		replaced, err := r.ws.Replace(ctx, tenure.Selectors{ArgvContains: s.ArgvContains}, s.Ready, options)
		if err != nil {
			return nil, err
		}
		return object{"result": replaced.Result}, nil
	}
	return nil, errors.New("no op " + s.Op)
}

func (r *runner) launch(ctx context.Context, ws *tenure.Workspace, s step) (_ object, err error) {
	var argv, env []string
	if words, ok := s.Command.([]any); ok {
		for _, word := range words {
			argv = append(argv, word.(string))
		}
	} else {
		argv = []string{s.Command.(string)}
	}
	for name, value := range s.ExtraEnv {
		env = append(env, name+"="+value)
	}
	shell, _ := s.Shell.(string)
	if s.Shell == true {
		shell = "/bin/sh"
	}
	options := tenure.Options{
		Name: s.Name, Grace: duration(s.Grace), Leftovers: s.Leftovers, MergeOutput: s.MergeOutput, LogSize: s.LogSize,
	}
	if s.TimeLimit != nil {
		limit := time.Duration(*s.TimeLimit * float64(time.Second))
		options.TimeLimit = &limit
	}
	if s.Op == "run" {
		return run(ctx, ws, argv, s, &tenure.RunOptions{Options: options, Dir: s.Cwd, Shell: shell, ExtraEnv: env})
	}
	job, err := ws.Start(ctx, argv, &tenure.StartOptions{Options: options, Dir: s.Cwd, Shell: shell, ExtraEnv: env, Ready: s.Ready})
	if err == nil {
		r.job = job
	}
	return object{}, err
}

func run(ctx context.Context, ws *tenure.Workspace, argv []string, s step, options *tenure.RunOptions) (object, error) {
	options.Text, options.MaxTail = s.Text, s.MaxTail
	if s.MaxOutput != nil {
		if options.MaxOutput = *s.MaxOutput; options.MaxOutput == 0 {
			options.MaxOutput = -1
		}
	}
	if s.Input != nil {
		options.Input = bytes.NewReader(s.Input)
	}
	seen := map[tenure.Stream][]byte{}
	if s.OnOutput {
		options.OnOutput = func(chunk tenure.Chunk) error {
			seen[chunk.Stream] = append(seen[chunk.Stream], chunk.Data...)
			return nil
		}
	}
	result, err := ws.Run(ctx, argv, options)
	if err != nil {
		return nil, err
	}
	shown := func(output string) any {
		if s.Text {
			return output
		}
		return []byte(output)
	}
	report, _ := reported(result.Report, nil)
	answer := object{
		"stdout": shown(result.Stdout), "stdout_tail": shown(result.StdoutTail), "stdout_omitted": result.StdoutOmitted,
		"stderr": shown(result.Stderr), "stderr_tail": shown(result.StderrTail), "stderr_omitted": result.StderrOmitted,
		"truncated": result.Truncated, "timed_out": result.TimedOut, "report": report,
	}
	if s.OnOutput {
		answer["seen"] = object{"stdout": shown(string(seen["stdout"])), "stderr": shown(string(seen["stderr"]))}
	}
	return answer, nil
}

func duration(seconds *float64) time.Duration {
	if seconds == nil {
		return 0
	} else if *seconds == 0 {
		return tenure.Zero
	}
	return time.Duration(*seconds * float64(time.Second))
}

func status(leader *tenure.Leader) object {
	answer := object{"code": nil, "signal": nil}
	if leader != nil {
		if answer["code"] = leader.Code; leader.Signal != "" {
			answer["signal"] = leader.Signal
		}
	}
	return answer
}

func reported(report *tenure.Report, err error) (object, error) {
	if err != nil {
		return nil, err
	}
	answer := status(report.Leader)
	answer["cause"], answer["outcome"], answer["success"] = report.Cause, report.Outcome, report.Success
	return answer, nil
}
