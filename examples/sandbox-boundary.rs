//! The process at the edge of a sandbox: `sandbox-boundary SOCKET WORKLOAD [ARGUMENT...]`.
//!
//! It serves one client at a time. When the client goes, the workload is paused, and ends unless a client comes back in
//! time. A client sends lines: `wait` is answered when the workload exits, and `end` ends it. On TERM an open `wait` gets
//! its answer before this process exits.

use std::convert::Infallible;
use std::time::Duration;
use std::{env, io};

use tenure::tokio::{Job, Workspace};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};

const RECONNECT_WITHIN: Duration = Duration::from_secs(60);

fn main() -> io::Result<()> {
    tenure::helper_main();
    run()
}

#[tokio::main(flavor = "current_thread")]
async fn run() -> io::Result<()> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [socket, program, rest @ ..] = &arguments[..] else {
        return Err(io::Error::other("usage: sandbox-boundary SOCKET WORKLOAD [ARGUMENT...]"));
    };
    let mut terminate = signal(SignalKind::terminate())?;
    let workspace = Workspace::new();
    let mut workload = workspace.command(program).args(rest).spawn().await?;
    let listener = UnixListener::bind(socket)?;

    // Outside the loop, so that it is still here when TERM cancels that.
    let mut client = None;
    tokio::select! {
        Err(error) = serve(&listener, &workspace, &mut workload, &mut client) => return Err(error),
        _ = terminate.recv() => {}
    }
    workspace.stop().await?;
    if let Some(client) = client.as_mut().filter(|client| client.is_waiting) {
        let _ = client.answer(&mut workload).await;
    }
    std::fs::remove_file(socket)
}

async fn serve(
    listener: &UnixListener,
    workspace: &Workspace,
    workload: &mut Job,
    client: &mut Option<Client>,
) -> io::Result<Infallible> {
    loop {
        let (stream, _) = listener.accept().await?;
        workspace.resume().await?;
        // However the conversation ends, the client has gone.
        let _ = client.insert(Client { stream: BufReader::new(stream), is_waiting: false }).converse(workload).await;
        *client = None;
        workspace.pause_and_stop_after(RECONNECT_WITHIN).await?;
    }
}

struct Client {
    stream: BufReader<UnixStream>,
    is_waiting: bool,
}

impl Client {
    async fn converse(&mut self, workload: &mut Job) -> io::Result<()> {
        let mut line = Vec::new();
        loop {
            tokio::select! {
                _ = workload.wait(), if self.is_waiting => self.answer(workload).await?,
                length = self.stream.read_until(b'\n', &mut line) => match std::mem::take(&mut line).trim_ascii() {
                    _ if length? == 0 => return Ok(()),
                    b"wait" => {
                        self.is_waiting = true;
                        self.stream.write_all(b"waiting\n").await?;
                    }
                    b"end" => drop(workload.stop().await?),
                    _ => self.stream.write_all(b"expected wait or end\n").await?,
                },
            }
        }
    }

    async fn answer(&mut self, workload: &mut Job) -> io::Result<()> {
        let status = workload.wait().await?;
        self.stream.write_all(format!("{status}\n").as_bytes()).await?;
        self.is_waiting = false;
        Ok(())
    }
}
