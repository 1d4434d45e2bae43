//! Choosing which program is the helper, and running this program as one.

use std::path::PathBuf;
use std::sync::PoisonError;

use clap::Parser;
use tenure_ops::front::{Foreground, NewJob, complain};
use tenure_ops::helper::{self, CHOSEN, OWN, Own, SUMMONS};
use tenure_os::{Signals, host, me, portable, procfs};
use tenure_proto::stack::Launch;
use tenure_proto::{Context, Error, Result, Service, Spec, Versioned, json_line};

/// Makes this program its own helper, so that it needs no `tenure` binary.
///
/// Call it first in `main`, before any thread or async runtime starts: whatever comes before it runs again for every job.
/// It returns at once in the program itself, and never in a helper.
///
/// ```
/// fn main() -> tenure::Result<()> {
///     tenure::helper_main();
///     assert!(tenure::Command::new("true").status()?.success());
///     Ok(())
/// }
/// ```
///
/// With tokio, call it in a plain `main` and then call the function that has `#[tokio::main]`. A set-user-id program
/// cannot be its own helper, since anyone could then have it run any command.
pub fn helper_main() {
    let usable = check();
    if portable::arguments().next().is_none_or(|name| name != SUMMONS) {
        let _ = OWN.set(Own::Host(usable));
        return;
    }
    let code = usable.and_then(|()| serve()).unwrap_or_else(|error| {
        complain(&error.message);
        125
    });
    me::exit(code)
}

/// Uses this `tenure` binary for every job from now on, whatever `$TENURE_BIN` and `PATH` say.
pub fn set_helper(path: impl Into<PathBuf>) {
    *CHOSEN.write().unwrap_or_else(PoisonError::into_inner) = Some(path.into());
}

fn check() -> Result<()> {
    if host::is_elevated() {
        return Err(Error::usage("a program with raised privileges cannot be its own helper; use tenure::set_helper"));
    }
    // A helper forks, and takes its signals through a descriptor. Neither is sound beside other threads.
    if tenure_os::capabilities::KEEPER_IS_PROCESS && procfs::stat(me::pid()).is_ok_and(|stat| stat.threads > 1) {
        return Err(Error::usage("tenure::helper_main() must be called before any thread or runtime starts"));
    }
    Ok(())
}

/// The part of the command line that the library uses.
#[derive(Parser)]
#[allow(clippy::large_enum_variant, reason = "there is one, and only while the arguments are read")]
enum Call {
    Run {
        #[command(flatten)]
        foreground: Foreground,
        #[command(flatten)]
        job: NewJob,
    },
    Start {
        #[arg(long, required = true)]
        json: bool,
        #[arg(long)]
        stack: Option<Launch>,
        #[command(flatten)]
        job: NewJob,
    },
}

fn serve() -> Result<u8> {
    helper::be_tenure();
    Signals::restore_sigpipe();
    // A keeper must never unwind through the frames that it inherited from its front.
    std::panic::set_hook(Box::new(|panic| {
        complain(&panic.to_string());
        std::process::abort()
    }));
    match Call::try_parse_from(portable::arguments()).map_err(|error| Error::usage(error.kind().to_string()))? {
        Call::Run { foreground, job } => foreground.run(job.into_spec(Service::default())?),
        Call::Start { job, stack, .. } => {
            let spec = job.into_spec(Service::default()).map(|spec| Spec { stack: stack.map(Box::new), ..spec });
            let started = spec.and_then(|spec| tenure_ops::start_here(&spec));
            let line = match &started {
                Ok(started) => json_line(&Versioned::new(started)),
                Err(error) => json_line(&Versioned::new(serde_json::json!({ "error": error }))),
            };
            // Its newline flushes it.
            std::io::Write::write_all(&mut std::io::stdout(), &line).system("cannot answer")?;
            Ok(started.is_err().into())
        }
    }
}
