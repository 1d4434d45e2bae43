//! `start` on Windows. It must return while the keeper goes on, and there is no fork. So it runs this program again, on
//! a hidden console of its own, and passes on that process's answer. The second process does what `start` does on Unix,
//! and exits when its threads have finished.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::windows::io::OwnedHandle;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Once};

use tenure_proto::answer::Started;
use tenure_proto::stack::Launch;
use tenure_proto::{Code, Context, Error, Owner, Result, Spec, Text, json_line};
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, INFINITE};

use super::command_line::{Invocation, join};
use super::create::{Setting, create, own_startup};
use super::handle::{duplicate, is_signalled, raw, wide};
use super::{Poll, Process, fd, host, me, portable, task};

/// How the second process knows what it is. A variable would be inherited by the command.
const TITLE: &str = "tenure-keeper";
/// Follows the answer. The end of the pipe would not do: the host of the new console may have inherited it.
const DISMISSAL: &[u8] = b"\t\n";

static HAS_ANSWERED: AtomicBool = AtomicBool::new(false);

/// Whether this is the second process.
pub fn is_here() -> bool {
    static IS_HERE: LazyLock<bool> = LazyLock::new(|| {
        let title = own_startup().lpTitle;
        // SAFETY: both end in a NUL, and the comparison stops at the first difference.
        !title.is_null() && wide(TITLE).into_iter().enumerate().all(|(at, unit)| unsafe { *title.add(at) } == unit)
    });
    *IS_HERE
}

/// `None` in the second process. `number` gives the descriptor that a place names.
pub fn start_elsewhere(spec: &Spec, number: impl Fn(&Text) -> Option<i32>) -> Option<Result<Started>> {
    if is_here() {
        static WATCHING: Once = Once::new();
        WATCHING.call_once(|| drop(std::thread::Builder::new().spawn(watch_starter)));
        return None;
    }
    Some(spec.validate().and_then(|()| portable::check_spec(spec, true)).and_then(|()| delegate(spec.clone(), &number)))
}

/// A job that nobody was told of is ended.
fn watch_starter() {
    if let Some(starter) = me::parent().and_then(|starter| Process::pin(starter).ok()) {
        starter.pidfd().iter().for_each(|starter| _ = is_signalled(starter, INFINITE));
    }
    // Its threads may be yet to start.
    while !HAS_ANSWERED.load(Ordering::SeqCst) {
        task::stop_all();
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}

/// In the second process: lets the first one go, and stays for the job.
pub fn stay() {
    HAS_ANSWERED.store(true, Ordering::SeqCst);
    me::leave_directory();
    let _ = io::stdout().write_all(DISMISSAL).and_then(|()| io::stdout().flush());
    task::await_all();
}

/// What the second process says until it dismisses us, or dies.
fn listen(answers: &File, keeper: &OwnedHandle) -> Vec<u8> {
    let (mut answer, mut is_over) = (Vec::new(), false);
    while !is_over && !answer.ends_with(DISMISSAL) {
        let ready = Poll::default().readable(answers).readable(keeper).wait();
        is_over = ready.has(keeper) || ready.is_closed(answers);
        let _ = portable::without_blocking(answers).read_to_end(&mut answer);
    }
    answer
}

fn delegate(mut spec: Spec, number: &dyn Fn(&Text) -> Option<i32>) -> Result<Started> {
    let mut handles: Vec<OwnedHandle> = Vec::new();
    let mut pass = |file: io::Result<File>| {
        handles.push(duplicate(raw(&file?), true)?);
        io::Result::Ok(fd::number(&handles[handles.len() - 1]))
    };
    // Held, so that its pid is still the parent's when the second process opens it.
    let parent = me::parent().and_then(|parent| Process::pin(parent).ok());
    for owner in &mut spec.owner {
        *owner = match *owner {
            Owner::Parent => Owner::Pid(parent.as_ref().ok_or_else(portable::no_parent)?.pid()),
            Owner::Fd(lease @ (..=0 | 3..)) => Owner::Fd(
                pass(fd::copy_inherited(lease)).context(Code::BadOwner, || format!("cannot use --owner {owner}"))?,
            ),
            other => other,
        };
    }
    for place in spec.report.iter_mut().chain(&mut spec.events) {
        if let Some(outlet) = number(place) {
            let passed = pass(fd::copy_inherited(outlet)).context(Code::BadPath, || format!("cannot open {place}"))?;
            *place = Owner::Fd(passed).to_string().into();
        }
    }
    let answer = || {
        let (input, (answers, output)) = (host::memory_file(&json_line(&spec.fields()))?, fd::pipe()?);
        let name = portable::arguments().next().unwrap_or_default();
        // A lock does not pass to another process here.
        let stack = spec.stack.as_deref().map(|launch| Launch { turn: None, ..launch.clone() }.flag());
        let words = ["start", "--json", "--spec", "-"].into_iter().chain(stack.as_deref());
        let line = join([&*name].into_iter().chain(words.map(OsStr::new)));
        let setting = Setting {
            stdio: [Some(raw(&input)), Some(raw(&output)), None],
            handles: &handles,
            title: Some(TITLE),
            flags: CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP,
            ..Setting::default()
        };
        let keeper = create(&Invocation { program: std::env::current_exe()?, line }, &setting)?;
        io::Result::Ok(listen(&answers, &keeper.process))
    };
    let answer = answer().system("cannot start the keeper")?;
    let mut answer: serde_json::Value = serde_json::from_slice(&answer).unwrap_or_default();
    let killed = |_| Error::new(Code::Crashed, "the keeper was killed while the job was starting");
    match answer.get_mut("error") {
        Some(error) => Err(serde_json::from_value(error.take()).map_err(killed)?),
        None => serde_json::from_value(answer).map_err(killed),
    }
}
