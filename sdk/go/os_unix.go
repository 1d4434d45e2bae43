//go:build !windows

package tenure

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// inherit gives the child a file, and returns tenure's word for it.
func inherit(child *exec.Cmd, file *os.File) (string, error) {
	child.ExtraFiles = append(child.ExtraFiles, file)
	return fmt.Sprintf("fd:%d", 2+len(child.ExtraFiles)), nil
}

// detached keeps a child out of reach of the terminal's Ctrl-C.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func isBrokenPipe(errno syscall.Errno) bool { return errno == syscall.EPIPE }
