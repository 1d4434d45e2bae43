//! Programs that use tenure: through `serve` and `mcp`, and through the Rust library.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tenure::{Cause, Command, Outcome, Workspace};

use super::scene::{Running, Scene, TENURE, await_exit, me};

super::tests![
    a_server_runs_jobs_and_ends_them_with_its_input,
    a_killed_server_ends_its_jobs,
    an_agent_starts_reads_and_stops_jobs_and_the_rest_end_with_it,
    the_library_is_its_own_helper,
    the_library_uses_the_binary,
    a_killed_host_ends_its_jobs,
];

struct Client {
    server: Running,
    answers: std::io::Lines<BufReader<std::process::ChildStdout>>,
}

impl Client {
    fn new(scene: &Scene, words: &str) -> Self {
        let mut server = Running(scene.tenure(words).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        Self { answers: BufReader::new(server.0.stdout.take().unwrap()).lines(), server }
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        writeln!(self.server.0.stdin.as_ref().unwrap(), "{request}").unwrap();
        let mut messages = self.answers.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        let mut answer = messages.find(|message| message["id"] == 1).unwrap();
        assert!(answer["error"].is_null(), "{answer}");
        answer["result"].take()
    }

    /// Gives the blocks of an MCP tool's result.
    fn tool(&mut self, name: &str, arguments: Value) -> Vec<String> {
        let result = self.call("tools/call", json!({"name": name, "arguments": arguments}));
        assert_ne!(result["isError"], true, "{result}");
        result["content"].as_array().unwrap().iter().map(|block| block["text"].as_str().unwrap().to_owned()).collect()
    }

    fn start(&mut self, part: &str, word: &str) -> Value {
        self.call("job/start", json!({"spec": {"argv": [me(), "--part", part, word], "grace": 0}, "key": part}))["job"]
            .take()
    }
}

fn a_server_runs_jobs_and_ends_them_with_its_input(scene: &Scene) {
    let mut client = Client::new(scene, "serve --stdio");
    let job = client.start("arguments", "hello");
    assert_eq!(client.start("arguments", "hello"), job);
    assert_eq!(client.call("job/wait", json!({"job": job}))["report"]["outcome"], "empty");
    assert_eq!(client.call("job/read", json!({"job": job}))["chunks"][0]["data"], "[\"hello\"]\n");
    client.start("tree", "orphan");
    let orphan = scene.meet("orphan");
    client.server.0.stdin = None;
    assert_eq!(client.server.code(), 0);
    await_exit(&orphan);
}

fn a_killed_server_ends_its_jobs(scene: &Scene) {
    let mut client = Client::new(scene, "serve --stdio");
    let job = client.start("tree", "orphan");
    let orphan = scene.meet("orphan");
    drop(client);
    await_exit(&orphan);
    assert_eq!(scene.ask(&format!("wait --json {}", job.as_str().unwrap()))["cause"], "owner");
}

fn an_agent_starts_reads_and_stops_jobs_and_the_rest_end_with_it(scene: &Scene) {
    if !cfg!(feature = "mcp") {
        return eprintln!("NOT CHECKED: this build has no `mcp`");
    }
    let mut client = Client::new(scene, "mcp --allow-start");
    let about = json!({"name": "test", "version": "0"});
    client.call("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about}));
    let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    writeln!(client.server.0.stdin.as_ref().unwrap(), "{initialized}").unwrap();
    let tools = client.call("tools/list", json!({})).to_string();
    assert!(tools.contains("%PORT%") && !tools.contains("/bin/sh") && !tools.contains(r#""screen""#), "{tools}");
    let [first, second] = ["first", "second"].map(|name| {
        let command = format!("\"{}\" --part sleep {name}", me());
        client.tool("start", json!({"command": command, "name": name, "ready": "log:is up"}));
        scene.meet(name)
    });
    assert!(client.tool("list", json!({}))[0].contains("second"));
    assert_eq!(client.tool("logs", json!({"job": "first"}))[1].trim(), "first is up");
    let stopped = client.tool("stop", json!({"job": "first", "grace_seconds": 0}));
    assert!(stopped[0].contains("empty") && first.has_exited() && !second.has_exited(), "{stopped:?}");
    client.server.0.stdin = None;
    assert_eq!(client.server.code(), 0);
    assert!(second.has_exited());
}

/// A part, since the state directory is the whole process's.
pub fn use_the_library() {
    let part = |words: &[&str]| Command::new(me()).arg("--part").args(words).grace(Duration::ZERO).clone();
    let output = part(&["bytes", "300000"]).output().unwrap();
    assert!(output.stdout == super::parts::pattern(300_000) && output.report.success());

    let late = part(&["tree", "late"]).timeout(Duration::from_millis(500)).output().unwrap().report;
    assert_eq!((late.cause, late.outcome), (Cause::Timeout, Outcome::Empty));

    let workspace = Workspace::new();
    let mut spawned = workspace.spawn(part(&["sleep", "spawned"]).stdout(tenure::Stdio::null())).unwrap();
    let mut started = workspace.command(me());
    let _started =
        started.args(["--part", "sleep", "started"]).grace(Duration::ZERO).ready("log:is up").start().unwrap();
    assert_eq!(workspace.stop().unwrap().reports().len(), 2);
    assert_eq!(spawned.finish().unwrap().cause, Cause::Stop);

    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
        let output = tenure::tokio::Command::new(me()).args(["--part", "bytes", "300000"]).output().await.unwrap();
        assert!(output.stdout == super::parts::pattern(300_000) && output.report.success());
    });
}

fn the_library_is_its_own_helper(scene: &Scene) {
    assert_eq!(scene.part("library").code(), 0);
}

fn the_library_uses_the_binary(scene: &Scene) {
    assert_eq!(Running(scene.command(&me(), "--part library").env("TENURE_BIN", TENURE).spawn().unwrap()).code(), 0);
}

fn a_killed_host_ends_its_jobs(scene: &Scene) {
    let host = scene.part("host orphan");
    let orphan = scene.meet("orphan");
    drop(host);
    await_exit(&orphan);
}
