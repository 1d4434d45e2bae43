package tenure

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// CodeDisconnected says that the server was lost, or that the workspace was closed.
const CodeDisconnected Code = "disconnected"

// Error makes a Code a target for errors.Is.
func (c Code) Error() string { return string(c) }

// An Error is a failure with a stable code. Test for one with errors.Is(err, tenure.CodeNameTaken).
type Error struct {
	Code    Code
	Message string
	// The last lines of a job that was not ready, or the screen that did not match.
	Output string
}

func (e *Error) Error() string { return "tenure: " + e.Message }

// Is matches the error's Code, and for a program that cannot be run also what os/exec's errors match.
func (e *Error) Is(target error) bool {
	switch target {
	case fs.ErrNotExist, exec.ErrNotFound:
		return e.Code == CodeNotFound
	case fs.ErrPermission:
		return e.Code == CodeNotExecutable
	}
	return target == e.Code
}

func failure(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// explained blames the binary when it does not know a word: this package sends only words that its own version has.
func (e *Error) explained() *Error {
	isRefusal := e.Code == CodeBadSpec || e.Code == CodeUsage
	isUnknownField := strings.HasPrefix(e.Message, "unknown field `") || strings.Contains(e.Message, ": unknown field `")
	if e.Code == CodeUnknownMethod || isRefusal && isUnknownField {
		return failure(CodeBadHelper, "the tenure binary is too old for this library (%s)", e.Message)
	}
	return e
}

// binary finds tenure. Its absence must not look like that of the caller's program.
func binary() (string, error) {
	name := os.Getenv("TENURE_BIN")
	if name == "" {
		name = "tenure"
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", failure(CodeBadHelper, "cannot find the tenure binary (%v); install it, or set TENURE_BIN", err)
	}
	return filepath.Abs(path)
}
