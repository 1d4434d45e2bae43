//! What a client may ask for. What is not here is refused: passwords, certificates, and all forwarding but `-L`.
//!
//! The whole connection waits while one of these handlers runs. So none of them waits for a job, and none returns an
//! error for a bad request.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use russh::server::{
    Auth, ChannelOpenHandle, Handle, Handler, Msg, PublicKeyOffer, Response, Session, VerifiedPublicKey,
};
use russh::{ChannelId, ChannelOpenFailure, Disconnect, Error, Pty, Sig};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};

use super::authorized::Rights;
use super::channel::Channel;
use super::forward::Destination;
use super::launch::Task;
use super::login::Login;
use super::{MAX_CONNECTIONS, Server, input};

const MAX_CHANNELS: usize = 256;

pub struct Client {
    server: Arc<Server>,
    ends: Option<[SocketAddr; 2]>,
    login: Login,
    rights: Rights,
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
        let login = Login::new(server.clone(), ends.map(|[peer, _]| peer));
        let (rights, seat, channels, windows) = Default::default();
        Self { server, ends, login, rights, welcome, seat, room, running, channels, windows }
    }

    /// `None` if there is no room for another.
    fn open(&mut self, channel: russh::Channel<Msg>, session: &Session) -> Option<&mut Channel> {
        // russh does not tell of the close of a channel that we closed first.
        self.channels.retain(|_, channel| !channel.is_over());
        let [here, anywhere] = [&self.room, &self.server.channels].map(|room| room.clone().try_acquire_owned().ok());
        let permits = [here?, anywhere.filter(|_| !*self.server.is_signalled.borrow())?];
        let id = channel.id();
        self.channels.insert(id, Channel::new(self.server.clone(), self.ends, channel, session.handle(), permits));
        self.channels.get_mut(&id)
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

    async fn auth_none(&mut self, user: &str) -> Result<Auth, Error> {
        self.login.show_no_key(user);
        Ok(Auth::reject())
    }

    async fn auth_password(&mut self, user: &str, _: &str) -> Result<Auth, Error> {
        self.auth_none(user).await
    }

    async fn auth_keyboard_interactive<'a>(
        &'a mut self,
        user: &str,
        _: &str,
        _: Option<Response<'a>>,
    ) -> Result<Auth, Error> {
        self.auth_none(user).await
    }

    async fn auth_publickey_offered(&mut self, user: &str, offer: PublicKeyOffer<'_>) -> Result<Auth, Error> {
        Ok(self.login.show_key(user, offer.public_key, offer.algorithm).map_or_else(Auth::reject, |_| Auth::Accept))
    }

    async fn auth_publickey(&mut self, user: &str, key: VerifiedPublicKey<'_>) -> Result<Auth, Error> {
        let Some(rights) = self.login.show_key(user, key.public_key, key.algorithm) else { return Ok(Auth::reject()) };
        self.rights = rights;
        Ok(Auth::Accept)
    }

    async fn auth_succeeded(&mut self, session: &mut Session) -> Result<(), Error> {
        self.seat = self.server.connections.clone().try_acquire_owned().ok();
        if self.seat.is_none() {
            let why = format!("the server has {MAX_CONNECTIONS} connections already");
            self.login.turn_away(&why);
            return session.disconnect(Disconnect::TooManyConnections, &why, "");
        }
        self.login.succeed();
        let _ = self.welcome.take().map(|welcome| welcome.send(session.handle()));
        Ok(())
    }

    async fn channel_open_session(
        &mut self,
        channel: russh::Channel<Msg>,
        reply: ChannelOpenHandle,
        session: &mut Session,
    ) -> Result<(), Error> {
        match self.open(channel, session) {
            Some(_) => reply.accept().await,
            None => reply.reject(ChannelOpenFailure::ResourceShortage).await,
        }
        Ok(())
    }

    async fn channel_open_direct_tcpip(
        &mut self,
        channel: russh::Channel<Msg>,
        host: &str,
        port: u32,
        _: &str,
        _: u32,
        reply: ChannelOpenHandle,
        session: &mut Session,
    ) -> Result<(), Error> {
        let destination = if self.server.options.allows_forwarding && self.rights.forwarding {
            Destination::parse(host, port)
        } else {
            Err(ChannelOpenFailure::AdministrativelyProhibited)
        };
        match destination.map(|destination| (destination, self.open(channel, session))) {
            Ok((destination, Some(channel))) => channel.forward(destination, reply),
            Ok((_, None)) => reply.reject(ChannelOpenFailure::ResourceShortage).await,
            Err(refusal) => reply.reject(refusal).await,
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
            channel.take_in(data).await;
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
        if !self.rights.pty {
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
