// Package tenure runs commands as jobs: everything that a command starts ends with it, nothing else is touched, and a
// report says what was proved. Jobs also end when this program does, however it dies.
//
// A [Cmd] is used like an exec.Cmd. A [Workspace] has services, terminals and shells, here or on another machine.
// Both need the tenure binary: $TENURE_BIN, or else tenure on the PATH.
package tenure

//go:generate go run ./internal/generate ../../schema/rpc.json schema.go
