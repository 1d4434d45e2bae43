//! What a client may reach. Every tool gets its job from here.

use std::rc::Rc;
use std::time::Duration;

use serde::Deserialize;
use tenure_ops::{Record, Registry, workspace};
use tenure_proto::{Code, Error, Result, Span, Text, Workspace};

use super::Options;
use crate::rpc::connection::Connection;

/// Many clients give up on a call after a minute.
pub const USUAL_WAIT: Span = Span::seconds(30);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// A time that a call may take.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Span")]
pub struct Seconds(pub Span);

impl TryFrom<Span> for Seconds {
    type Error = &'static str;

    fn try_from(span: Span) -> Result<Self, Self::Error> {
        if span.0 <= LONGEST_WAIT { Ok(Self(span)) } else { Err("it can be at most 600") }
    }
}

pub struct Scope {
    pub connection: Rc<Connection>,
    pub workspace: Workspace,
    pub options: Options,
}

/// The server's workspace, which is chosen once.
pub fn choose(flag: Option<&Text>) -> Result<Workspace> {
    let chosen = workspace::choose(flag, &workspace::current_directory()?)?;
    if flag.is_some() {
        Registry::of_workspace(&chosen)?.check_for_slip(&chosen)?;
    }
    Ok(chosen)
}

impl Scope {
    /// The workspace as a value of `-w`, which is resolved again wherever it is used.
    pub fn flag(&self) -> Result<Text> {
        let flag = self.workspace.as_text();
        if workspace::parse(flag)? != self.workspace {
            return Err(Error::new(
                Code::BadPath,
                format!("the workspace {flag} has become a link to another directory"),
            ));
        }
        Ok(flag.clone())
    }

    pub fn find(&self, job: &Text) -> Result<Record> {
        self.find_in(&Registry::of_workspace(&self.workspace)?, job)
    }

    /// As [`find`](Self::find), for a tool that could end the job.
    pub fn find_other(&self, job: &Text) -> Result<Record> {
        let registry = Registry::of_workspace(&self.workspace)?;
        let record = self.find_in(&registry, job)?;
        if registry.enclosing().iter().any(|outer| outer.job() == record.job()) {
            let why = format!("job {job} holds this server or its client; only the user can change it, from outside");
            return Err(Error::usage(why));
        }
        Ok(record)
    }

    fn find_in(&self, registry: &Registry, job: &Text) -> Result<Record> {
        let found = registry.resolve(job, Some(&self.flag()?))?.pop();
        found.filter(|record| record.header.workspace == self.workspace).ok_or_else(|| self.no_such_job())
    }

    /// The same for a job of another workspace as for none. The usual error says where else a name is in use.
    pub fn no_such_job(&self) -> Error {
        Error::new(Code::NoSuchJob, format!("the workspace {} has no job with that id or name", self.workspace))
    }
}

/// How the methods of `rpc` are told which job.
pub fn id(record: &Record) -> Text {
    record.job().as_str().into()
}
