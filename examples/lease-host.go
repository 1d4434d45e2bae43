// A Go host whose command ends, with all that it started, when the host is interrupted, crashes or is killed.
//
//	go build examples/lease-host.go && ./lease-host npm run dev
package main

import (
	"context"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// run returns once the command's whole tree has ended. Go opens pipes close-on-exec, so only this process holds the lease.
func run(ctx context.Context, argv ...string) error {
	theirs, lease, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirs.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		<-ctx.Done()
		lease.Close()
	}()
	cmd := exec.Command("tenure", append([]string{"run", "--owner", "fd:3", "--"}, argv...)...)
	cmd.ExtraFiles = []*os.File{theirs} // descriptor 3
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, os.Args[1:]...); err != nil {
		log.Fatal(err)
	}
}
