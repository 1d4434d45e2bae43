package tenure

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// stdio has a Cmd's pipes. exec.Cmd would begin to copy as soon as tenure runs, and so would use up the input of a
// command that then cannot be started, and pass tenure's complaint off as its output.
type stdio struct {
	theirs, ours []*os.File
	copiers      []func() error
	copied       chan error
}

// pipe gives both ends, and remembers which is the child's.
func (s *stdio) pipe(childReads bool) (far, near *os.File, err error) {
	if near, far, err = os.Pipe(); err != nil {
		return nil, nil, err
	}
	if childReads {
		far, near = near, far
	}
	s.theirs, s.ours = append(s.theirs, far), append(s.ours, near)
	return far, near, nil
}

// connect gives the child only files.
func (s *stdio) connect(child *exec.Cmd, stdin io.Reader, stdout, stderr io.Writer) (err error) {
	if child.Stdin, err = s.input(stdin); err != nil {
		return err
	}
	if child.Stdout, err = s.output(stdout); err != nil {
		return err
	}
	if isSame(stdout, stderr) {
		child.Stderr = child.Stdout
		return nil
	}
	child.Stderr, err = s.output(stderr)
	return err
}

func (s *stdio) input(source io.Reader) (io.Reader, error) {
	if _, isFile := source.(*os.File); isFile || source == nil {
		return source, nil
	}
	far, near, err := s.pipe(true)
	s.copiers = append(s.copiers, func() error {
		defer near.Close()
		_, err := io.Copy(struct{ io.Writer }{near}, source)
		// A command need not read its input.
		var failed *os.PathError
		var errno syscall.Errno
		if errors.As(err, &failed) && failed.Path == near.Name() && errors.As(err, &errno) && isBrokenPipe(errno) {
			return nil
		}
		return err
	})
	return far, err
}

func (s *stdio) output(target io.Writer) (io.Writer, error) {
	if _, isFile := target.(*os.File); isFile || target == nil {
		return target, nil
	}
	far, near, err := s.pipe(false)
	s.copiers = append(s.copiers, func() error {
		defer near.Close()
		_, err := io.Copy(target, near)
		return err
	})
	return far, err
}

// copy starts the copiers. copied gets the first error, once all have finished.
func (s *stdio) copy() {
	s.copied = make(chan error, 1)
	results := make(chan error, len(s.copiers))
	for _, copier := range s.copiers {
		go func(copier func() error) { results <- copier() }(copier)
	}
	go func() {
		var first error
		for range s.copiers {
			if err := <-results; first == nil {
				first = err
			}
		}
		s.copied <- first
	}()
}

// isSame is false for values whose type cannot be compared, where == panics.
func isSame(a, b any) (same bool) {
	defer func() { _ = recover() }()
	return a == b
}

// closeOnce lets both the caller and Wait close a pipe.
type closeOnce struct{ *os.File }

func (c closeOnce) Close() error {
	if err := c.File.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}
