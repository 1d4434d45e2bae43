//! The POSIX calls that XNU answers in its own way. The build that imitates macOS has them answer so on Linux too.

#[cfg(not(all(tracked, target_os = "linux")))]
pub use {
    libc::waitpid,
    rustix::{fs::openat, net::sockopt::set_socket_timeout},
};

#[cfg(all(tracked, target_os = "linux"))]
pub use crate::os::kernel::quirks::{openat, set_socket_timeout, waitpid};
