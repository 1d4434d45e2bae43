//! A test's directory and state, and ways to run tenure and to watch processes.

use std::os::windows::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tenure_os::Process;

pub const TENURE: &str = env!("CARGO_BIN_EXE_tenure");
/// Less than a part lives by itself, so nothing passes by old age.
pub const PATIENCE: Duration = Duration::from_secs(90);
pub const CREATE_NO_WINDOW: u32 = 0x0800_0000;

pub fn until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        match look() {
            Some(answer) => return answer,
            None => assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}"),
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn await_exit(process: &Process) {
    until(&format!("pid {} to exit", process.pid()), || process.has_exited().then_some(()));
}

/// Wine only approximates some things. A test that leaves one out says so.
pub fn is_wine(lack: &str) -> bool {
    let is_wine = std::env::var_os("WINECONFIGDIR").is_some();
    if is_wine {
        eprintln!("NOT CHECKED under wine: {lack}");
    }
    is_wine
}

pub fn me() -> String {
    std::env::current_exe().unwrap().to_str().unwrap().to_owned()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub fn json(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("not JSON: {output:?}"))
}

/// Killed when it is dropped.
pub struct Running(pub Child);

impl Running {
    pub fn code(&mut self) -> i32 {
        until("a child to exit", || self.0.try_wait().unwrap()).code().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
    }
}

pub struct Scene(tempfile::TempDir);

impl Scene {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("tenure test é").tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// In `words`, `PART` stands for this program playing the part that follows.
    pub fn command(&self, program: &str, words: &str) -> Command {
        let mut command = Command::new(program);
        for word in words.split_whitespace() {
            _ = if word == "PART" { command.args([&me(), "--part"]) } else { command.arg(word) };
        }
        command.current_dir(self.0.path()).stdin(Stdio::null());
        command.env("TENURE_HOME", self.path("state")).env("SCENE", self.0.path());
        command.env_remove("TENURE_JOB").env_remove("TENURE_WORKSPACE").env_remove("TENURE_BIN");
        command
    }

    pub fn tenure(&self, words: &str) -> Command {
        self.command(TENURE, words)
    }

    pub fn run(&self, words: &str) -> Output {
        self.tenure(words).output().unwrap()
    }

    /// Gives its stdout.
    pub fn succeed(&self, words: &str) -> String {
        let output = self.run(words);
        assert!(output.status.success(), "tenure {words}: {output:?}");
        text(&output.stdout).trim().to_owned()
    }

    pub fn ask(&self, words: &str) -> Value {
        json(&self.run(words))
    }

    pub fn spawn(&self, words: &str) -> Running {
        Running(self.tenure(words).spawn().unwrap())
    }

    pub fn part(&self, words: &str) -> Running {
        Running(self.command(&me(), &format!("--part {words}")).spawn().unwrap())
    }

    /// With a hidden console of its own, which its children share.
    pub fn part_on_a_console(&self, words: &str) -> Running {
        Running(self.command(&me(), &format!("--part {words}")).creation_flags(CREATE_NO_WINDOW).spawn().unwrap())
    }

    /// Waits for a part to say that it runs, and holds its pid against reuse.
    pub fn meet(&self, name: &str) -> Process {
        let pid = until(name, || std::fs::read_to_string(self.path(name)).ok()?.parse().ok());
        let process = Process::pin(pid).unwrap();
        assert!(!process.has_exited(), "{name} has exited already");
        process
    }

    pub fn touch(&self, name: &str) {
        std::fs::write(self.path(name), "").unwrap();
    }

    /// What `--report report` wrote.
    pub fn report(&self) -> Value {
        until("the report", || serde_json::from_slice(&std::fs::read(self.path("report")).ok()?).ok())
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.run("stop --all --grace 0");
        }
    }
}
