//! `stack/up`, `stack/down` and `stack/env`.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Deserialize;
use tenure_ops::Record;
use tenure_ops::stack::{self, Caller, Observer, Search, Stack, Step};
use tenure_os::portable::AsFd;
use tenure_proto::stack::{StackEnv, StackUp};
use tenure_proto::{Result, Span, Text};

use super::calls::Call;
use super::connection::{Connection, Phase, Work, shutting_down};
use super::messages::{JobStopped, params};
use super::start::follow_quietly;

params! {
    #[derive(Default)]
    pub struct StackUpParams {
        /// Where the search for the file begins. By default the server's working directory.
        pub directory: Option<Text>,
        /// The stack's file, from `directory`. By default the nearest tenure.toml, else Procfile.
        pub file: Option<Text>,
        /// Only these services or tasks, and what they need.
        pub names: Option<Vec<String>>,
        /// With the server's environment, this is the caller's.
        pub env: Option<BTreeMap<String, Text>>,
        /// Leave out the server's environment.
        pub env_clear: Option<bool>,
        /// Let what is started outlive the connection.
        pub detach: Option<bool>,
    }

    pub struct StackDownParams {
        pub directory: Option<Text>,
        pub file: Option<Text>,
        /// Only these entries, and those that need them.
        pub names: Option<Vec<String>>,
        pub grace: Option<Span>,
    }

    pub struct StackEnvParams {
        pub directory: Option<Text>,
        pub file: Option<Text>,
        pub env: Option<BTreeMap<String, Text>>,
        pub env_clear: Option<bool>,
    }
}

fn caller(env: Option<BTreeMap<String, Text>>, env_clear: Option<bool>) -> Caller {
    let env = env.unwrap_or_default().into_iter().map(|(name, value)| (name.into(), value)).collect();
    Caller { env, env_clear: env_clear.unwrap_or_default() }
}

struct Watcher {
    began: Vec<Record>,
    is_cancelled: Arc<AtomicBool>,
    is_closing: Arc<AtomicBool>,
}

impl Observer for Watcher {
    fn step(&mut self, step: Step<'_>) {
        if let Step::Began(record) = step {
            self.began.push(record.clone());
        }
    }

    fn is_cancelled(&mut self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed) || self.is_closing.load(Ordering::Relaxed)
    }
}

pub async fn up(connection: &Rc<Connection>, params: StackUpParams, call: &Rc<Call>) -> Result<StackUp> {
    let StackUpParams { directory, file, names, env, env_clear, detach } = params;
    let (search, caller, names) = (Search { directory, file }, caller(env, env_clear), names.unwrap_or_default());
    let queue = connection.unless_closed(Work::Wait, async { Ok(connection.turns.take(Work::Wait).await) });
    let turn = call.unless_cancelled(queue).await?;
    // The close waits for the lease, and so sees to every job that is added below.
    let lease = (detach != Some(true)).then(|| connection.owned.lease(true)).transpose()?;
    let (read_end, is_closing) = (lease.as_ref().map(|lease| lease.read_end.clone()), Arc::<AtomicBool>::default());
    let mut watcher = Watcher { began: Vec::new(), is_cancelled: call.flag(), is_closing: is_closing.clone() };
    let mut work = std::pin::pin!(turn.run(move |_| {
        let lease = read_end.as_deref().map(AsFd::as_fd);
        let up = Stack::open(&search, caller, &names).and_then(|stack| stack.up(lease, &mut watcher));
        if up.is_err() && watcher.is_cancelled.load(Ordering::Relaxed) {
            stack::stop_started(&watcher.began, &mut |_| {});
        }
        (up, watcher.began)
    }));
    let closed = async {
        match lease {
            Some(_) => connection.reaches(Phase::Closing).await,
            None => drop(connection.unless_closed(Work::Wait, std::future::pending::<Result<()>>()).await),
        }
    };
    let (up, began) = tokio::select! {
        done = &mut work => done,
        () = closed => {
            is_closing.store(true, Ordering::Relaxed);
            work.await
        }
    };
    for record in began.into_iter().filter(|_| lease.is_some()) {
        connection.owned.add(record.clone());
        follow_quietly(connection, record);
    }
    up.map(|(up, _)| up).map_err(|error| if is_closing.load(Ordering::Relaxed) { shutting_down() } else { error })
}

pub async fn down(connection: &Rc<Connection>, params: StackDownParams) -> Result<JobStopped> {
    let StackDownParams { directory, file, names, grace } = params;
    let (search, names, grace) = (Search { directory, file }, names.unwrap_or_default(), grace.map(|span| span.0));
    connection.blocking(Work::Stop, move || Ok(stack::down(&search, &names, grace, &mut |_| {})?.into())).await
}

pub async fn env(connection: &Rc<Connection>, params: StackEnvParams) -> Result<StackEnv> {
    let StackEnvParams { directory, file, env, env_clear } = params;
    connection.blocking(Work::Query, move || stack::env(&Search { directory, file }, caller(env, env_clear))).await
}
