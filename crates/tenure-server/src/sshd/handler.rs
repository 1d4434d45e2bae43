//! What a client may ask for. What is not here is refused: passwords, certificates, and forwarding of every kind.
//!
//! The connection stands still while one of these runs, so none waits for a job, and none fails for a bad request.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use russh::keys::{Algorithm, PublicKey};
use russh::server::{Auth, ChannelOpenHandle, Handle, Handler, Msg, PublicKeyOffer, Session, VerifiedPublicKey};
use russh::{ChannelId, ChannelOpenFailure, Disconnect, Error, Pty, Sig};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};

use super::authorized::Entry;
use super::channel::Channel;
use super::launch::Task;
use super::{MAX_CONNECTIONS, Server, connection, input};

const MAX_CHANNELS: usize = 256;

pub struct Client {
    server: Arc<Server>,
    ends: Option<[SocketAddr; 2]>,
    /// The authorized keys, as they were when it first showed one.
    keys: Option<Vec<Entry>>,
    allows_pty: bool,
    welcome: Option<oneshot::Sender<Handle>>,
    seat: Option<OwnedSemaphorePermit>,
    room: Arc<Semaphore>,
    /// Each channel that has been started holds a receiver.
    running: watch::Sender<()>,
    channels: HashMap<ChannelId, Channel>,
    windows: input::Windows,
}

impl Client {
    pub fn new(
        server: Arc<Server>,
        ends: Option<[SocketAddr; 2]>,
        running: watch::Sender<()>,
        welcome: oneshot::Sender<Handle>,
    ) -> Self {
        let (welcome, room) = (Some(welcome), Arc::new(Semaphore::new(MAX_CHANNELS)));
        let (keys, allows_pty, seat, channels, windows) = Default::default();
        Self { server, ends, keys, allows_pty, welcome, seat, room, running, channels, windows }
    }

    fn entry(&mut self, key: &PublicKey, algorithm: &Algorithm) -> Option<&Entry> {
        let server = &self.server;
        let complain = |error: &_| (server.options.complain)(&format!("refused a login: {error}"));
        let keys = self.keys.get_or_insert_with(|| server.keys.entries().inspect_err(complain).unwrap_or_default());
        keys.iter().find(|entry| entry.key == *key.key_data() && !connection::uses_sha1(algorithm))
    }

    /// Answers at once, since russh knows only whether the latest request wants an answer.
    fn answer(
        &mut self,
        id: ChannelId,
        session: &mut Session,
        grant: impl FnOnce(&mut Channel) -> Option<()>,
    ) -> Result<(), Error> {
        match self.channels.get_mut(&id).and_then(grant) {
            Some(()) => session.channel_success(id),
            None => session.channel_failure(id),
        }
    }

    fn start(&mut self, id: ChannelId, session: &mut Session, task: Task<'_>) -> Result<(), Error> {
        let running = self.running.subscribe();
        self.answer(id, session, |channel| channel.start(task, running))
    }
}

impl Handler for Client {
    type Error = Error;

    async fn auth_publickey_offered(&mut self, _: &str, offer: PublicKeyOffer<'_>) -> Result<Auth, Error> {
        Ok(self.entry(offer.public_key, offer.algorithm).map_or_else(Auth::reject, |_| Auth::Accept))
    }

    async fn auth_publickey(&mut self, _: &str, key: VerifiedPublicKey<'_>) -> Result<Auth, Error> {
        let Some(entry) = self.entry(key.public_key, key.algorithm) else { return Ok(Auth::reject()) };
        self.allows_pty = entry.allows_pty;
        Ok(Auth::Accept)
    }

    async fn auth_succeeded(&mut self, session: &mut Session) -> Result<(), Error> {
        (self.keys, self.seat) = (None, self.server.connections.clone().try_acquire_owned().ok());
        if self.seat.is_none() {
            let why = format!("the server has {MAX_CONNECTIONS} connections already");
            return session.disconnect(Disconnect::TooManyConnections, &why, "");
        }
        let _ = self.welcome.take().map(|welcome| welcome.send(session.handle()));
        Ok(())
    }

    async fn channel_open_session(
        &mut self,
        channel: russh::Channel<Msg>,
        reply: ChannelOpenHandle,
        session: &mut Session,
    ) -> Result<(), Error> {
        // russh does not tell of the close of a channel that we closed first.
        self.channels.retain(|_, channel| !channel.is_over());
        let permits = [&self.room, &self.server.channels].map(|room| room.clone().try_acquire_owned());
        match permits {
            [Ok(here), Ok(anywhere)] if !*self.server.is_signalled.borrow() => {
                let (server, id) = (self.server.clone(), channel.id());
                self.channels.insert(id, Channel::new(server, self.ends, channel, session.handle(), [here, anywhere]));
                reply.accept().await;
            }
            _ => reply.reject(ChannelOpenFailure::ResourceShortage).await,
        }
        Ok(())
    }

    async fn channel_close(&mut self, id: ChannelId, _: &mut Session) -> Result<(), Error> {
        self.channels.remove(&id);
        Ok(())
    }

    async fn channel_eof(&mut self, id: ChannelId, _: &mut Session) -> Result<(), Error> {
        self.channels.get(&id).into_iter().for_each(|channel| channel.input.end());
        Ok(())
    }

    fn adjust_window(&mut self, id: ChannelId, granted: u32) -> u32 {
        let backlogs: Vec<usize> = self.channels.values().map(|channel| channel.input.backlog()).collect();
        self.channels.get_mut(&id).map_or(granted, |channel| self.windows.next(&mut channel.input, granted, &backlogs))
    }

    async fn data(&mut self, id: ChannelId, data: &[u8], _: &mut Session) -> Result<(), Error> {
        if let Some(channel) = self.channels.get_mut(&id) {
            channel.input.take_in(data).await;
        }
        Ok(())
    }

    async fn pty_request(
        &mut self,
        id: ChannelId,
        term: &str,
        columns: u32,
        rows: u32,
        _: u32,
        _: u32,
        modes: &[(Pty, u32)],
        session: &mut Session,
    ) -> Result<(), Error> {
        if !self.allows_pty {
            return session.channel_failure(id);
        }
        self.answer(id, session, |channel| channel.open_terminal(term, columns, rows, modes))
    }

    async fn window_change_request(
        &mut self,
        id: ChannelId,
        columns: u32,
        rows: u32,
        _: u32,
        _: u32,
        session: &mut Session,
    ) -> Result<(), Error> {
        self.answer(id, session, |channel| channel.resize(columns, rows))
    }

    async fn env_request(
        &mut self,
        id: ChannelId,
        name: &str,
        value: &str,
        session: &mut Session,
    ) -> Result<(), Error> {
        self.answer(id, session, |channel| channel.set_variable(name, value))
    }

    async fn exec_request(&mut self, id: ChannelId, command: &[u8], session: &mut Session) -> Result<(), Error> {
        self.start(id, session, Task::Command(command))
    }

    async fn shell_request(&mut self, id: ChannelId, session: &mut Session) -> Result<(), Error> {
        self.start(id, session, Task::Shell)
    }

    async fn subsystem_request(&mut self, id: ChannelId, name: &str, session: &mut Session) -> Result<(), Error> {
        self.start(id, session, Task::Subsystem(name))
    }

    async fn signal(&mut self, id: ChannelId, signal: Sig, session: &mut Session) -> Result<(), Error> {
        // The variants have the signals' names.
        let name = if let Sig::Custom(name) = signal { name } else { format!("{signal:?}") };
        self.answer(id, session, |channel| channel.signal(name.parse().ok()?))
    }

    async fn x11_request(
        &mut self,
        id: ChannelId,
        _: bool,
        _: &str,
        _: &str,
        _: u32,
        session: &mut Session,
    ) -> Result<(), Error> {
        session.channel_failure(id)
    }
}
