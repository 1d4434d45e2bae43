//! Answers to the commands that people bring from other tools. The nearest spelling would send `ps` to `pause`.

/// What to do instead of `tenure GUESS`.
pub fn instead_of(guess: &str) -> Option<&'static str> {
    Some(match guess {
        "ps" | "list" | "jobs" | "tree" => "`tenure ls` lists the jobs and their processes",
        "status" | "stat" | "st" | "info" | "show" | "inspect" | "describe" | "ports" => {
            "`tenure ls --short` shows the state of each job"
        }
        "kill" | "end" | "terminate" | "cancel" | "quit" => {
            "`tenure stop JOB` ends a job, and `tenure signal JOB SIGNAL` sends it a signal"
        }
        "killall" | "pkill" | "shutdown" | "stopall" => {
            "`tenure stop -w .` ends this worktree's jobs, and `tenure stop --all` ends every job"
        }
        "kill-port" | "killport" | "port" => "`tenure stop --port N` ends the job that listens on a port",
        "rm" | "remove" | "delete" => {
            "`tenure stop JOB` ends a job, and `tenure worktree remove PATH` removes a worktree"
        }
        "log" | "tail" | "cat" | "output" | "follow" => "`tenure logs JOB` prints a job's output, and -f follows it",
        "exec" | "x" => "`tenure run -- COMMAND` runs a command as a job",
        "spawn" | "launch" | "add" | "bg" | "daemon" => "`tenure start -- COMMAND` starts a job in the background",
        "fg" | "connect" => "`tenure attach JOB` connects your terminal to a job that was started with --pty",
        "reload" => "`tenure restart JOB` runs a job again, and `tenure signal JOB HUP` asks a server to reload",
        "watch" | "monitor" | "monit" | "stats" | "htop" | "ui" => "`tenure top` shows the jobs live",
        "clean" | "cleanup" | "prune" | "orphans" => {
            "`tenure leaks` lists processes that were left behind, and `tenure gc` forgets old jobs"
        }
        "suspend" | "freeze" => "`tenure pause JOB` freezes a job",
        "unpause" | "continue" | "cont" => "`tenure resume JOB` lets a paused job go on",
        "install" | "configure" | "config" => "`tenure setup AGENT` puts a coding agent's commands under tenure",
        "uninstall" => "`tenure setup AGENT --undo` removes what `tenure setup` added",
        "check" | "health" => "`tenure doctor` checks this machine, and `tenure probe` checks a job",
        "pgrep" | "pidof" | "lsof" => "`tenure find` finds a process by its port, program or arguments",
        "version" => "`tenure --version` prints the version",
        _ => return None,
    })
}
