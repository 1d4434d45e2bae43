package tenure

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// inherit gives the child a file, and returns tenure's word for it. Go's other children get only the handles that
// they list, so they do not get this one.
func inherit(child *exec.Cmd, file *os.File) (string, error) {
	handle := syscall.Handle(file.Fd())
	if err := syscall.SetHandleInformation(handle, syscall.HANDLE_FLAG_INHERIT, syscall.HANDLE_FLAG_INHERIT); err != nil {
		return "", os.NewSyscallError("SetHandleInformation", err)
	}
	// The attributes may be the caller's.
	var attributes syscall.SysProcAttr
	if child.SysProcAttr != nil {
		attributes = *child.SysProcAttr
	}
	attributes.AdditionalInheritedHandles = append([]syscall.Handle{handle}, attributes.AdditionalInheritedHandles...)
	child.SysProcAttr = &attributes
	return fmt.Sprintf("handle:%d", handle), nil
}

// detached keeps a child out of reach of the console's Ctrl-C.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

func isBrokenPipe(errno syscall.Errno) bool {
	const errorNoData = 232
	return errno == syscall.ERROR_BROKEN_PIPE || errno == errorNoData
}
