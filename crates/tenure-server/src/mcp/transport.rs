//! rmcp's messages over the lines of a connection, which bounds them and answers what is not a request.

use std::fs::File;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use tenure_proto::{Code, Context, Error, Result, json_line};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::rpc::connection::Connection;
use crate::rpc::link::{self, Line};
use crate::rpc::wire::{self, Failure, Id, Request};

/// rmcp builds a tree from a message several times over, and a tree can be 30 times the size of its text.
const MAX_MESSAGE_BYTES: usize = 256 << 10;

pub struct Transport {
    incoming: mpsc::Receiver<ClientJsonRpcMessage>,
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
}

pub struct Intake {
    input: Arc<File>,
    lines: mpsc::Receiver<Line>,
    incoming: mpsc::Sender<ClientJsonRpcMessage>,
}

pub fn open(connection: &Rc<Connection>, input: Arc<File>) -> Result<(Transport, Intake)> {
    let lines = link::read_lines(input.clone()).system("cannot start a thread")?;
    let ((sender, incoming), (outgoing, mut answers)) = (mpsc::channel(1), mpsc::unbounded_channel());
    // A transport has to be `Send`, and a connection is not.
    let shared = connection.clone();
    connection.spawn(async move {
        while let Some(line) = answers.recv().await {
            shared.outbox.post(line, None);
        }
    });
    Ok((Transport { incoming, outgoing }, Intake { input, lines, incoming: sender }))
}

impl rmcp::transport::Transport<RoleServer> for Transport {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(self.outgoing.send(json_line(&message)).map_err(|_| io::ErrorKind::BrokenPipe.into()))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The error holds the answer, unless the line was a notification.
fn parse(line: Line) -> Result<ClientJsonRpcMessage, (Option<Id>, Failure)> {
    let too_long = || Error::new(Code::TooLarge, "a message can be at most 256 KiB").into();
    let Line::Whole(line) = line else { return Err((Some(Id::Null), too_long())) };
    let Request { id, .. } = Request::parse(&line).map_err(|(id, failure)| (Some(id), failure))?;
    if line.len() > MAX_MESSAGE_BYTES {
        return Err((id, too_long()));
    }
    match serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line)) {
        Ok(message @ ClientJsonRpcMessage::Request(_)) => Ok(message),
        Ok(message @ ClientJsonRpcMessage::Notification(_)) if id.is_none() => Ok(message),
        _ => {
            let why = "not an MCP request: id must be an integer or a string, and params must suit the method";
            Err((id, Error::new(Code::BadRequest, why).into()))
        }
    }
}

impl Intake {
    /// Returns at the end of the input.
    pub async fn take_all(mut self, connection: &Connection) {
        while let Some(line) = self.lines.recv().await {
            // A client that does not read its answers gets no more made. The end of its input lies behind this line.
            while timeout(Duration::from_secs(1), connection.outbox.room()).await.is_err() {
                if link::has_hung_up(&self.input) {
                    return;
                }
            }
            match parse(line).map(|message| self.incoming.send(message)) {
                Ok(sending) => {
                    let Ok(()) = sending.await else { return };
                }
                Err((Some(id), failure)) => connection.outbox.post(wire::failure(&id, &failure), None),
                Err((None, _)) => {}
            }
        }
    }
}
