//! `tenure mcp`: the Model Context Protocol on stdio, for one workspace. `docs/reference/mcp.md` is the manual.
//!
//! The rmcp library speaks the protocol. The tools use one connection of the `rpc` server, so they own jobs, wait for
//! them and shut down just as `tenure serve` does.

mod answer;
mod batch;
mod control;
mod handler;
mod list;
mod scope;
mod shell;
mod stack;
mod transport;
mod watch;

use rmcp::ServiceExt;
use tenure_proto::{Result, Text};

use crate::rpc::{self, connection::Connection};

pub struct Options {
    /// As `-w`.
    pub workspace: Option<Text>,
    /// Offers `run`, `start`, `send`, `restart`, `up`, `down` and `env`.
    pub allows_start: bool,
    /// The jobs that the client starts outlive it.
    pub keeps_jobs: bool,
}

/// Serves one client on stdin and stdout. Gives whether every job that it owned was proved to have ended.
pub fn serve(options: Options) -> Result<bool> {
    let workspace = scope::choose(options.workspace.as_ref())?;
    let (input, output) = rpc::stdio()?;
    rpc::run(async |server| {
        let connection = Connection::open(server, output, false)?;
        let (transport, intake) = transport::open(&connection, input)?;
        let scope = scope::Scope { connection: connection.clone(), workspace, options };
        connection.spawn(async {
            // It fails only if the client leaves before the handshake, or cannot agree on a version and was told so.
            if let Ok(service) = handler::Handler::new(scope).serve(transport).await {
                let _ = service.waiting().await;
            }
        });
        Ok(connection.close_after(intake.take_all(&connection)).await)
    })
}
