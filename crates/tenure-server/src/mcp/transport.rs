//! Carrying rmcp's messages as lines. This limits their size, and itself answers a line that is not a valid request.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcNotification, JsonRpcRequest, ProtocolVersion,
    RequestId, ServerJsonRpcMessage,
};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use tenure_proto::{Code, Context, Error, Result, json_line};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::batch::{Batch, Batches, MAX_MEMBERS};
use crate::rpc::connection::Connection;
use crate::rpc::link::{self, Line};
use crate::rpc::wire::{self, Failure, Id, Request};

/// rmcp builds a tree from a message several times over, and a tree can be 30 times the size of its text.
const MAX_MESSAGE_BYTES: usize = 256 << 10;
/// The one before has none, and the one after dropped them.
const VERSION_WITH_BATCHES: ProtocolVersion = ProtocolVersion::V_2025_03_26;

pub struct Transport {
    incoming: mpsc::Receiver<ClientJsonRpcMessage>,
    outgoing: mpsc::UnboundedSender<(Option<RequestId>, Vec<u8>)>,
}

pub struct Intake {
    input: Arc<File>,
    lines: mpsc::Receiver<Line>,
    incoming: mpsc::Sender<ClientJsonRpcMessage>,
    version: Option<ProtocolVersion>,
    batches: Rc<RefCell<Batches>>,
}

pub fn open(connection: &Rc<Connection>, input: Arc<File>) -> Result<(Transport, Intake)> {
    let lines = link::read_lines(input.clone()).system("cannot start a thread")?;
    let ((sender, incoming), (outgoing, mut answers)) = (mpsc::channel(1), mpsc::unbounded_channel());
    // A transport has to be `Send`, and a connection is not.
    let batches = Rc::<RefCell<Batches>>::default();
    let (shared, open) = (connection.clone(), batches.clone());
    connection.spawn(async move {
        while let Some((id, line)) = answers.recv().await {
            let line = match id {
                Some(id) => open.borrow_mut().settle(&id, Some(line)),
                None => Some(line),
            };
            if let Some(line) = line {
                shared.outbox.post(line, None);
            }
        }
        open.take().close().for_each(|line| shared.outbox.post(line, None));
    });
    Ok((Transport { incoming, outgoing }, Intake { input, lines, incoming: sender, version: None, batches }))
}

impl rmcp::transport::Transport<RoleServer> for Transport {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let id = match &message {
            ServerJsonRpcMessage::Response(response) => Some(response.id.clone()),
            ServerJsonRpcMessage::Error(error) => error.id.clone(),
            _ => None,
        };
        std::future::ready(self.outgoing.send((id, json_line(&message))).map_err(|_| io::ErrorKind::BrokenPipe.into()))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn too_long() -> Failure {
    Error::new(Code::TooLarge, "a message can be at most 256 KiB").into()
}

/// The server asks nothing, so a response answers nothing. To answer it in turn could go on for ever.
fn is_response(json: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Parts<'a> {
        method: Option<IgnoredAny>,
        #[serde(borrow, default, deserialize_with = "wire::present")]
        result: Option<&'a RawValue>,
        error: Option<IgnoredAny>,
    }
    let parts = serde_json::from_slice::<Parts<'_>>(json).ok().filter(|_| json.starts_with(b"{"));
    parts.is_some_and(|parts| parts.method.is_none() && (parts.result.is_some() || parts.error.is_some()))
}

/// The error is the answer, if one is due.
fn parse(json: &[u8]) -> Result<ClientJsonRpcMessage, Option<Vec<u8>>> {
    let refuse = |id: Option<Id>, failure| id.map(|id| wire::failure(&id, &failure));
    let Request { id, .. } =
        Request::parse(json).map_err(|(id, failure)| refuse((!is_response(json)).then_some(id), failure))?;
    if json.len() > MAX_MESSAGE_BYTES {
        return Err(refuse(id, too_long()));
    }
    match serde_json::from_slice(json) {
        Ok(message @ ClientJsonRpcMessage::Request(_)) => Ok(message),
        Ok(message @ ClientJsonRpcMessage::Notification(_)) if id.is_none() => Ok(message),
        _ => {
            let why = "not an MCP request: id must be an integer or a string, and params must suit the method";
            Err(refuse(id, Error::new(Code::BadRequest, why).into()))
        }
    }
}

fn refusal(id: &Id, code: Code, why: &str) -> Vec<u8> {
    wire::failure(id, &Error::new(code, why).into())
}

impl Intake {
    /// Returns at the end of the input.
    pub async fn take_all(mut self, connection: &Connection) {
        let post = |line: Option<Vec<u8>>| line.into_iter().for_each(|line| connection.outbox.post(line, None));
        while let Some(line) = self.lines.recv().await {
            // A client that does not read its answers gets no more made. The end of its input lies behind this line.
            while timeout(Duration::from_secs(1), connection.outbox.room()).await.is_err() {
                if link::has_hung_up(&self.input) {
                    return;
                }
            }
            let (messages, answer) = self.split(line);
            post(answer);
            for message in messages {
                post(self.note(&message));
                if self.incoming.send(message).await.is_err() {
                    return;
                }
            }
        }
    }

    /// The messages for rmcp, and what can be answered without it.
    fn split(&self, line: Line) -> (Vec<ClientJsonRpcMessage>, Option<Vec<u8>>) {
        let Line::Whole(line) = line else { return (Vec::new(), Some(wire::failure(&Id::Null, &too_long()))) };
        let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii_start();
        if self.version == Some(VERSION_WITH_BATCHES) && json.starts_with(b"[") {
            if json.len() > MAX_MESSAGE_BYTES {
                return (Vec::new(), Some(wire::failure(&Id::Null, &too_long())));
            }
            if let Ok(members) = serde_json::from_slice::<Vec<&RawValue>>(json) {
                return self.open_batch(&members);
            }
        }
        parse(json).map_or_else(|answer| (Vec::new(), answer), |message| (vec![message], None))
    }

    fn open_batch(&self, members: &[&RawValue]) -> (Vec<ClientJsonRpcMessage>, Option<Vec<u8>>) {
        let mut batches = self.batches.borrow_mut();
        if members.is_empty() {
            return (Vec::new(), Some(refusal(&Id::Null, Code::BadRequest, "the batch is empty")));
        }
        if members.len() > batches.room() {
            let code = if members.len() > MAX_MEMBERS { Code::TooLarge } else { Code::Busy };
            let why = format!("the open batches can have {MAX_MEMBERS} members in all");
            return (Vec::new(), Some(refusal(&Id::Null, code, &why)));
        }
        let (mut messages, mut batch) = (Vec::new(), Batch::default());
        for member in members {
            match parse(member.get().as_bytes()) {
                Ok(ClientJsonRpcMessage::Request(request))
                    if batch.awaited.contains(&request.id) || batches.awaits(&request.id) =>
                {
                    batch.answers.push(refusal(&Id::Null, Code::BadRequest, "a request with this id is open already"));
                }
                Ok(message) => {
                    if let ClientJsonRpcMessage::Request(request) = &message {
                        batch.awaited.push(request.id.clone());
                    }
                    messages.push(message);
                }
                Err(answer) => batch.answers.extend(answer),
            }
        }
        (messages, batches.open(batch))
    }

    /// Gives the line of a batch that waited only for the request which this cancels.
    fn note(&mut self, message: &ClientJsonRpcMessage) -> Option<Vec<u8>> {
        match message {
            // The server agrees to any version that it knows, and the client need not wait to hear that.
            ClientJsonRpcMessage::Request(JsonRpcRequest {
                request: ClientRequest::InitializeRequest(hello), ..
            }) => {
                self.version.get_or_insert_with(|| hello.params.protocol_version.clone());
                None
            }
            ClientJsonRpcMessage::Notification(JsonRpcNotification {
                notification: ClientNotification::CancelledNotification(cancelled),
                ..
            }) => self.batches.borrow_mut().settle(cancelled.params.request_id.as_ref()?, None),
            _ => None,
        }
    }
}
