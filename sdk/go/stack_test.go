//go:build linux

package tenure_test

import (
	"context"
	"fmt"
	"testing"

	"tenure.invalid/tenure"
)

func TestAStackGoesUpAndDown(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		write("tenure.toml", `
			[env]
			URL = "${HOST}:${DB_PORT}"
			[services.db]
			run = "exec sleep 100"
			port = "auto"
			[services.api]
			run = "echo $URL >url; exec sleep 100"
			needs = ["db"]`)
		fails(t, errorOf(ws.Up(ctx, nil)), tenure.CodeUsage, "give a directory")
		stack := tenure.StackOptions{Dir: ".", ExtraEnv: []string{"HOST=here"}}
		fails(t, errorOf(ws.Up(ctx, &tenure.UpOptions{StackOptions: stack, Names: []string{"web"}})), tenure.CodeUsage, "web")

		db := must(ws.Up(ctx, &tenure.UpOptions{StackOptions: stack, Names: []string{"db"}})).Entries
		all := must(ws.Up(ctx, &tenure.UpOptions{StackOptions: stack})).Entries
		equal(t, []any{len(db), all[0].Action, all[1].Action}, []any{1, tenure.EntryActionUnchanged, tenure.EntryActionStarted})
		url := fmt.Sprint("here:", *db[0].Port)
		equal(t, []string{line(t, "url"), string(must(ws.Env(ctx, &stack)).Env["URL"])}, []string{url, url})

		down := must(ws.Down(ctx, &tenure.DownOptions{StackOptions: stack}))
		equal(t, []any{down.Success, down.Jobs[0].Job, down.Jobs[1].Job}, []any{true, all[1].Job, all[0].Job})
	})
}

func TestAStackEndsWithItsWorkspaceUnlessItHasNoOwner(t *testing.T) {
	scratch(t)
	for owner, outlives := range map[string]bool{"": false, "none": true} {
		write("tenure.toml", fmt.Sprintf("[services.a]\nrun = 'echo $$ >pid%s; exec sleep 100'", owner))
		ws := must(tenure.Open(ctx, "."))
		must(ws.Up(ctx, &tenure.UpOptions{Owner: owner}))
		pid := pidIn(t, "pid"+owner)
		check(ws.Close())
		equal(t, isAlive(pid), outlives)

		ws = must(tenure.Open(ctx, "."))
		must(ws.Down(ctx, nil))
		equal(t, isAlive(pid), false)
		check(ws.Close())
	}
}

func TestACancelledUpEndsWhatItBegan(t *testing.T) {
	onBoth(t, func(t *testing.T, ws *tenure.Workspace) {
		write("serve.sh", slowDaemon+"exec sleep 100")
		write("other.toml", "[services.a]\nrun = 'exec sh serve.sh'\nready = 'log:never'\ngrace = '10m'")
		ctx, cancel := context.WithCancel(ctx)
		options := &tenure.UpOptions{StackOptions: tenure.StackOptions{Dir: ".", File: "other.toml"}}
		up := later(func() error { return errorOf(ws.Up(ctx, options)) })
		line(t, "daemon")
		cancel()
		fails(t, outlasts(t, up), context.Canceled)
	})
}
