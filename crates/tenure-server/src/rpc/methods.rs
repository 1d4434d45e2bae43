//! The table of methods. Dispatch, the answer to `initialize` and the schema are all made from it.

use std::rc::Rc;

use tenure_os::me;
use tenure_proto::{Code, Error, Result, Spec};

use super::connection::{Connection, MAX_OPEN_REQUESTS};
use super::link::Place;
use super::messages::{InitializeParams, ServerInfo, ServerLimits};
use super::wire::{self, Id, MAX_LINE_BYTES, Params};
use super::{calls, console, jobs, processes, run, shells, stacks, start, wait, workspaces};

const PROTOCOL: u32 = 1;

macro_rules! methods {
    ($($name:literal => $handler:path,)* with_call: $($long_name:literal => $long_handler:path,)*) => {
        const NAMES: &[&str] = &[$($name,)* $($long_name),*];

        /// The line that answers a request. `bytes` is its share of the room for open requests.
        pub async fn answer(connection: &Rc<Connection>, id: &Id, method: &str, params: Params, bytes: Place) -> Vec<u8> {
            let line = async {
                match method {
                    // Boxed, so that an open wait is not as large as the largest method.
                    $($name => Ok(wire::success(id, &Box::pin($handler(connection, params.read()?)).await?)),)*
                    $($long_name => {
                        let call = connection.calls.open(id, bytes);
                        Ok(wire::success(id, &Box::pin($long_handler(connection, params.read()?, &call)).await?))
                    })*
                    _ => Err(Error::new(Code::UnknownMethod, format!("no method {method:.100}; initialize lists them"))),
                }
            };
            line.await.unwrap_or_else(|error| wire::failure(id, &error.into()))
        }

        #[cfg(feature = "schema")]
        pub fn describe(schema: &mut super::schema::Builder) {
            $(schema.method($name, $handler);)*
            $(schema.method_with_call($long_name, $long_handler);)*
        }
    };
}

methods! {
    "initialize" => initialize,
    "job/list" => jobs::list,
    "job/read" => jobs::read,
    "job/write" => console::write,
    "job/resize" => console::resize,
    "job/screen" => console::screen,
    "job/signal" => jobs::signal,
    "job/wait" => wait::wait,
    "job/stop" => jobs::stop,
    "job/restart" => jobs::restart,
    "job/pin" => jobs::pin,
    "job/unpin" => jobs::unpin,
    "request/cancel" => calls::cancel,
    "shell/open" => shells::open,
    "shell/start" => shells::start,
    "shell/wait" => shells::wait,
    "shell/withdraw" => shells::withdraw,
    "shell/close" => shells::close,
    "stack/down" => stacks::down,
    "stack/env" => stacks::env,
    "workspace/stop" => workspaces::stop,
    "barrier/release" => workspaces::release,
    "workspace/pause" => workspaces::pause,
    "workspace/resume" => workspaces::resume,
    "workspace/sweep" => workspaces::sweep,
    "worktree/remove" => workspaces::remove_worktree,
    "process/find" => processes::find,
    "process/probe" => processes::probe,
    "process/stop" => processes::stop,
    "process/replace" => processes::replace,
    with_call:
    "job/start" => start::start,
    "job/run" => run::run,
    "run/write" => run::write,
    "stack/up" => stacks::up,
}

async fn initialize(_: &Rc<Connection>, _: InitializeParams) -> Result<ServerInfo> {
    let Ok(serde_json::Value::Object(spec)) = serde_json::to_value(Spec::default()) else {
        unreachable!("a spec is an object")
    };
    Ok(ServerInfo {
        protocol: PROTOCOL,
        version: env!("CARGO_PKG_VERSION"),
        pid: me::pid(),
        methods: NAMES,
        spec_fields: spec
            .keys()
            .filter(|field| !matches!(field.as_str(), "report" | "events" | "resizes"))
            .cloned()
            .collect(),
        limits: ServerLimits {
            line_bytes: MAX_LINE_BYTES,
            read_bytes: jobs::MAX_READ_BYTES,
            write_bytes: console::MAX_WRITE_BYTES,
            open_requests: MAX_OPEN_REQUESTS,
        },
    })
}
