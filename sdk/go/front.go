package tenure

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
)

// A front is `tenure run` as a child, with three pipes after the caller's own files: one carries the spec, one is the
// job's lease, and one brings its events back.
type front struct {
	child *exec.Cmd
	lease *os.File

	// Closed when the command has been executed, or never will be. job or refusal may then be set.
	begun   chan struct{}
	job     string
	refusal *Error

	// Closed when the command itself has exited, or its status will never be known.
	exited chan struct{}
	leader *Leader

	// Closed at the first report, or when none can come.
	reported chan struct{}
	report   *Report
}

// launch starts child, which has the caller's files and attributes, as `tenure run`.
func launch(child *exec.Cmd, spec params) (_ *front, err error) {
	var ours, theirs []*os.File
	defer func() {
		closeAll(theirs)
		if err != nil {
			closeAll(ours)
		}
	}()
	var words []string
	for _, weRead := range []bool{false, false, true} {
		far, near, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		if weRead {
			far, near = near, far
		}
		ours, theirs = append(ours, near), append(theirs, far)
		word, err := inherit(child, far)
		if err != nil {
			return nil, err
		}
		words = append(words, word)
	}
	specPipe, lease, events := ours[0], ours[1], ours[2]

	// The pid covers a lease that another process has come to hold, and the lease an exec.
	spec["owner"] = []string{words[1], fmt.Sprintf("pid:%d", os.Getpid())}
	spec["events"] = words[2]
	encoded, err := json.Marshal(spec)
	if err != nil {
		return nil, failure(CodeUsage, "bad options: %v", err)
	}
	// tenure would stop reading before it had found where to say so.
	if len(encoded) > maxMessageBytes {
		return nil, failure(CodeTooLarge, "the command, its arguments and its environment are larger than 16 MiB")
	}
	child.Args = []string{"tenure", "run", "--spec", words[0]}
	if err := child.Start(); err != nil {
		return nil, failure(CodeSystem, "cannot start the tenure binary: %v", err)
	}

	f := &front{child: child, lease: lease}
	f.begun, f.exited, f.reported = make(chan struct{}), make(chan struct{}), make(chan struct{})
	go func() {
		// A front that does not take its spec leaves with no event, and that is the error.
		specPipe.Write(encoded)
		specPipe.Close()
	}()
	go f.listen(events)
	return f, nil
}

// listen also keeps the lease from the garbage collector for as long as the job lasts.
func (f *front) listen(events *os.File) {
	defer f.disown()
	var event struct {
		Event, Job string
		Error      *Error
		Leader     *Leader
		Report     *Report
	}
	decoder := json.NewDecoder(events)
	err := decoder.Decode(&event)
	if event.Error != nil {
		f.refusal = event.Error.explained()
	} else if err == nil {
		f.job = event.Job
	}
	close(f.begun)

	for err == nil && event.Event != "exited" && event.Event != "ended" {
		err = decoder.Decode(&event)
	}
	if f.leader, event.Leader = event.Leader, nil; event.Report != nil {
		f.leader = event.Report.Leader
	}
	close(f.exited)

	for err == nil && event.Event != "ended" {
		err = decoder.Decode(&event)
	}
	events.Close()
	f.report = event.Report
	close(f.reported)

	// What was kept lives on under the lease. tenure never reads that, so this blocks until tenure has let go of it.
	if f.report != nil && f.report.Outcome == OutcomeKept {
		for filler := make([]byte, 4096); err == nil; {
			_, err = f.lease.Write(filler)
		}
	}
}

// disown ends the job as this program's death would. Its events still come.
func (f *front) disown() { f.lease.Close() }

// kill ends the job with no grace. A second stop can only shorten a deadline, so it does no harm beside the lease.
func (f *front) kill() {
	stop := exec.Command(f.child.Path, "stop", "--grace", "0", f.job)
	stop.Env = f.child.Env
	// A job with no record cannot be found. The lease then ends it, within its grace.
	stop.Run()
	f.disown()
}

// whyNotBegun waits for a front whose command never ran.
func (f *front) whyNotBegun() *Error {
	f.disown()
	f.child.Wait()
	if f.refusal != nil {
		return f.refusal
	}
	// 125 is tenure's own failure. Any other code comes from a program that does not know how to answer.
	state := f.child.ProcessState
	if code := state.ExitCode(); code == 125 || code < 0 {
		return failure(CodeCrashed, "tenure left with %v before the command ran", state)
	}
	return failure(CodeBadHelper, "%s is not tenure, or is too old (%v and no answer)", f.child.Path, state)
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
