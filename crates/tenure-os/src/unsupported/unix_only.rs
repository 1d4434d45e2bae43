//! What Linux and macOS have, and Windows does not.

use std::io;
use std::os::windows::io::OwnedHandle;
use std::path::{Path, PathBuf};

use tenure_proto::{Pid, Signal};

use super::unsupported;
use crate::Signals;
use crate::portable::AsFd;
use crate::procfs::Stat;

never!(UnixStream {
    fn set_nonblocking(bool) -> io::Result<()>;
    fn try_clone() -> io::Result<Self>;
    fn shutdown(std::net::Shutdown) -> io::Result<()>;
});
never!(UnixListener {
    fn set_nonblocking(bool) -> io::Result<()>;
    fn accept() -> io::Result<(UnixStream, ())>;
});
never!(Endpoint {});

impl UnixStream {
    pub fn connect(_: impl AsRef<Path>) -> io::Result<Self> {
        unsupported()
    }
}

impl io::Write for UnixStream {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        match *self {}
    }

    fn flush(&mut self) -> io::Result<()> {
        match *self {}
    }
}

impl From<UnixStream> for OwnedHandle {
    fn from(stream: UnixStream) -> Self {
        match stream {}
    }
}

impl UnixListener {
    pub fn bind(_: &Path) -> io::Result<Self> {
        unsupported()
    }
}

#[cfg(feature = "tokio")]
pub struct Listener(UnixListener);

#[cfg(feature = "tokio")]
impl Listener {
    pub fn new(listener: UnixListener) -> io::Result<Self> {
        Ok(Self(listener))
    }

    pub async fn accept(&self) -> io::Result<UnixStream> {
        match self.0 {}
    }
}

impl Endpoint {
    pub fn is_possible() -> bool {
        false
    }

    pub fn listen(_: &Path) -> io::Result<(Self, UnixListener)> {
        unsupported()
    }
}

/// Shared code drops it at a chosen moment, which clippy allows only for a type that has this.
impl Drop for Endpoint {
    fn drop(&mut self) {}
}

pub fn hides_processes() -> bool {
    true
}

pub fn is_own_peer(_: impl AsFd) -> bool {
    false
}

impl Signals {
    pub fn suspend(&self, _: Signal, _: impl FnOnce() -> bool) {}

    pub fn die_of(_: Signal) {}

    pub fn ignore_sigpipe() {}

    pub fn restore_sigpipe() {}
}

impl Stat {
    pub fn is_stopped(&self) -> bool {
        false
    }

    pub fn is_uninterruptible(&self) -> bool {
        false
    }
}

pub mod mark {
    use tenure_proto::Mark;

    pub fn own() -> Option<Mark> {
        None
    }

    pub fn is_possible() -> bool {
        false
    }

    pub fn replace(_: &crate::Process, _: Mark, _: Option<Mark>) {}
}

pub mod pty {
    use std::fs::File;

    use tenure_proto::WindowSize;

    use super::*;

    never!(Pty {
        fn reset();
        fn resize(WindowSize);
        fn edits_lines() -> bool;
        fn has_unread_input() -> bool;
        fn end_of_file(Option<u8>) -> Vec<u8>;
        fn read(&mut [u8]) -> Option<usize>;
        fn write(&[u8]) -> usize;
    });
    never!(Raw {});

    impl Pty {
        pub fn open(_: WindowSize, _: Option<&File>) -> io::Result<(Self, crate::Stdio)> {
            unsupported()
        }
    }

    impl Raw {
        pub fn enter(_: &File) -> Option<Self> {
            None
        }
    }
}

pub mod terminal {
    pub const RESET_MODES: &[u8] = b"";

    pub mod control {
        use std::fs::File;
        use std::io;

        use tenure_proto::Pid;

        use super::super::unsupported;

        never!(Control {
            fn can_be_lent() -> bool;
            fn take() -> io::Result<()>;
            fn lend_to(Pid) -> io::Result<()>;
            fn hang_up();
            fn is_closed() -> bool;
        });

        impl Control {
            pub fn new(_: File) -> io::Result<Self> {
                unsupported()
            }

            pub fn inherited() -> Option<Self> {
                None
            }
        }

        pub fn give_group(_: Pid) -> io::Result<()> {
            unsupported()
        }

        pub fn continue_group(_: Pid) {}

        pub fn next_exited() -> Option<(Pid, bool)> {
            None
        }
    }

    never!(Terminal {
        fn is_hung_up() -> bool;
        fn reclaim() -> bool;
        fn restore() -> bool;
        fn write(&[u8]);
    });

    impl Terminal {
        pub fn controlling() -> Option<Self> {
            None
        }
    }
}

pub mod host {
    pub fn set_name(_: &std::ffi::CStr) {}

    /// A program has no rights that its caller could not give it.
    pub fn is_elevated() -> bool {
        false
    }
}

pub mod me {
    use super::*;

    pub fn uid() -> u32 {
        0
    }

    pub fn session() -> Pid {
        0
    }

    pub fn group() -> Pid {
        0
    }

    pub fn check_proc() -> io::Result<u32> {
        Ok(0)
    }

    /// The Job Object is made with the leader.
    pub fn become_subreaper() -> io::Result<()> {
        Ok(())
    }

    pub fn leave_session() -> io::Result<()> {
        Ok(())
    }

    pub fn with_many_descriptors<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    pub fn fork() -> io::Result<Option<Pid>> {
        unsupported()
    }

    pub fn fork_without(_: &[i32]) -> io::Result<Option<Pid>> {
        unsupported()
    }

    pub fn trim_memory() {}

    pub fn trim_code() {}
}

pub mod procfs {
    use super::*;
    use crate::procfs::Table;

    pub struct Cwd {
        pub path: PathBuf,
        pub deleted: bool,
        pub foreign: bool,
    }

    pub struct PipeEnd {
        pub number: u32,
        pub pipe: u64,
        pub writes: bool,
    }

    pub fn pipe_ends(_: &Stat) -> Vec<PipeEnd> {
        Vec::new()
    }

    pub fn cwd(_: &Stat) -> io::Result<Cwd> {
        unsupported()
    }

    pub fn cwd_text(_: &Stat) -> io::Result<PathBuf> {
        unsupported()
    }

    /// A parent's pid may be a stranger's by now, so the line ends at once.
    pub fn lineage<'a>(process: &'a Stat, _: &'a Table) -> impl Iterator<Item = &'a Stat> {
        std::iter::once(process)
    }

    pub fn uid(_: Pid) -> Option<u32> {
        None
    }

    pub fn newest_pid() -> Option<Pid> {
        None
    }

    pub fn next_tick() -> u64 {
        0
    }
}

pub mod surroundings {
    use super::*;
    use crate::procfs::Stat;
    pub use crate::shared::{Environment, Ties, Unit};

    pub fn environment(_: &Stat) -> io::Result<Environment> {
        unsupported()
    }

    pub fn unit(_: &Stat, _: &Environment) -> Unit {
        Unit::None
    }

    pub fn is_in_other_pid_namespace(_: &Stat) -> bool {
        false
    }

    pub fn has_other_mounts(_: &Stat) -> bool {
        false
    }

    #[derive(Default)]
    pub struct Peers(());

    impl Peers {
        pub fn ties(&self, _: &Stat, _: &[u64]) -> Ties {
            Ties::default()
        }
    }
}

never!(HeldNumbers {
    fn hold(u64) -> io::Result<()>;
    fn release(u64);
    fn find(std::ops::Range<u64>) -> io::Result<Option<std::ops::Range<u64>>>;
});

impl HeldNumbers {
    pub fn on(_: &crate::Dir) -> io::Result<Self> {
        unsupported()
    }
}
