//! Stand-ins for the mechanisms that this platform lacks, so that shared code compiles.
//!
//! The types here have no values, and their constructors fail with [`Unsupported`](std::io::ErrorKind::Unsupported).
//! The functions fail in the same way, or do nothing. Users never see those failures: either a
//! [`Feature`](crate::capabilities::Feature) or [`check_spec`](crate::portable::check_spec) has already refused the
//! request, or the caller falls back on something else.

/// A type that has no values, and the methods that can therefore never be called.
#[cfg(any(windows, tracked))]
macro_rules! never {
    ($type:ident { $(fn $method:ident($($argument:ty),*) $(-> $result:ty)?;)* }) => {
        pub enum $type {}

        impl $type {
            $(pub fn $method(&self $(, _: $argument)*) $(-> $result)? {
                match *self {}
            })*
        }

        impl crate::portable::AsFd for $type {
            fn as_fd(&self) -> crate::portable::BorrowedFd<'_> {
                match *self {}
            }
        }
    };
}

#[cfg(any(windows, tracked))]
pub mod linux_only;
#[cfg(windows)]
pub mod unix_only;

#[cfg(any(windows, tracked))]
fn unsupported<T>() -> std::io::Result<T> {
    let why = if cfg!(windows) { "it is not supported on Windows" } else { "it is not supported on macOS" };
    Err(std::io::Error::new(std::io::ErrorKind::Unsupported, why))
}

/// Only macOS has them.
#[cfg(not(tracked))]
pub fn has_unique_ids() -> bool {
    false
}
