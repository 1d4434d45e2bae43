//! A connection's life: the handshake, then its channels, then the disconnect. The first and the last have time limits.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use russh::keys::ssh_encoding;
use russh::server::{Config, start_stream};
use russh::{Disconnect, MethodKind, SshId};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{oneshot, watch};
use tokio::time::sleep;

use super::handler::Client;
use super::hang_up;
use super::{HostKey, Server, algorithms, input};

const MAX_HANDSHAKE: Duration = Duration::from_secs(60);
/// How many keepalives in a row may go unanswered.
const MISSES: u32 = 3;
/// The time for each step of a goodbye.
pub const FAREWELL: Duration = Duration::from_secs(1);

pub fn config(host_key: &HostKey, keepalive: Duration) -> Config {
    let mut config = Config::default();
    config.server_id = SshId::Standard("SSH-2.0-tenure".into());
    config.methods = [MethodKind::PublicKey].as_slice().into();
    // Keys cannot be guessed, and clients try several.
    config.auth_rejection_time = Duration::ZERO;
    config.keys = vec![host_key.key.clone()];
    config.preferred = algorithms::offered();
    config.window_size = input::WINDOW;
    config.keepalive_interval = Some(keepalive);
    config.keepalive_max = MISSES as usize;
    // Keepalives pause while a write is blocked. This covers that.
    config.inactivity_timeout = Some(keepalive * (MISSES + 1));
    config
}

/// `ends` are the client's address and ours. `evicted` ends a handshake, and is dropped once the client has logged in.
///
/// When this returns, every channel has been told to end its job.
pub async fn serve(
    server: Arc<Server>,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ends: Option<[SocketAddr; 2]>,
    evicted: impl Future,
) {
    let running = watch::Sender::new(());
    let (welcome, welcomed) = oneshot::channel();
    let client = Client::new(server.clone(), ends, running.clone(), welcome);
    let (stream, hung_up) = hang_up::watch(stream);
    let mut session = pin!(async {
        let Ok((_, session)) = start_stream(server.config.clone(), stream, client).await else { return };
        // After a goodbye, russh keeps the channels until the client closes its socket.
        let lingered = async {
            let _ = hung_up.await;
            sleep(FAREWELL).await;
        };
        tokio::select! {
            ended = session => {
                // russh gives up on the whole connection, before a handler could refuse the one request.
                if let Err(russh::Error::SshEncoding(ssh_encoding::Error::CharacterEncoding)) = ended {
                    let from = ends.map(|[peer, _]| format!(" (from {peer})")).unwrap_or_default();
                    let why = "the client sent a variable, terminal type or name that is not UTF-8";
                    server.drops.log(format!("dropped a connection, which ends its commands: {why}{from}"));
                }
            }
            () = lingered => {}
        }
    });
    let handle = tokio::select! {
        Ok(handle) = welcomed => handle,
        () = &mut session => return,
        () = sleep(MAX_HANDSHAKE.min(server.options.keepalive * (MISSES + 1))) => return,
        () = server.signalled() => return,
        _ = evicted => return,
    };
    let goodbye = async {
        server.signalled().await;
        if !running.is_closed() {
            running.closed().await;
            // `ssh` forgets its command's status and last output if the server hangs up first.
            sleep(FAREWELL).await;
        }
        let notice = handle.disconnect(Disconnect::ByApplication, "the server is stopping".into(), String::new());
        let _ = tokio::join!(tokio::time::timeout(FAREWELL, notice), sleep(FAREWELL));
    };
    tokio::select! {
        () = session => {}
        () = goodbye => {}
    }
}
