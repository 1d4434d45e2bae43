// A Go host whose command ends, with all that it started, when the host is interrupted, crashes or is killed.
//
//	cd examples && go run lease-host.go npm run dev
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"tenure.invalid/tenure"
)

// run returns once the command's whole tree has ended.
func run(ctx context.Context, argv ...string) error {
	cmd := tenure.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: lease-host COMMAND...")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, os.Args[1:]...); err != nil {
		log.Fatal(err)
	}
}
