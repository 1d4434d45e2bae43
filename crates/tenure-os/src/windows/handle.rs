//! Handles, events, and the conventions of Win32 calls.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, FromRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use windows_sys::Win32::Foundation::{
    DUPLICATE_SAME_ACCESS, DuplicateHandle, HANDLE, INVALID_HANDLE_VALUE, WAIT_OBJECT_0,
};
use windows_sys::Win32::System::Threading::{
    CreateEventW, GetCurrentProcess, ResetEvent, SetEvent, WaitForSingleObject,
};

/// [`AsHandle`], by the name that shared code uses.
pub trait AsFd {
    fn as_fd(&self) -> BorrowedHandle<'_>;
}

macro_rules! as_fd {
    ($($type:ty),*) => {$(
        impl AsFd for $type {
            fn as_fd(&self) -> BorrowedHandle<'_> {
                self.as_handle()
            }
        }
    )*};
}
as_fd!(File, OwnedHandle, BorrowedHandle<'_>, io::PipeReader, io::PipeWriter, io::Stdout, io::Stderr);

impl<T: AsFd> AsFd for &T {
    fn as_fd(&self) -> BorrowedHandle<'_> {
        T::as_fd(self)
    }
}

pub fn raw(handle: &impl AsFd) -> HANDLE {
    handle.as_fd().as_raw_handle()
}

/// Turns the `FALSE` of a call into its error.
pub fn check(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Takes what a call that opens something returned.
///
/// # Safety
/// Nobody else may own it.
pub unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is open, and the caller gives it up.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// Fails for a value that is no handle.
pub fn duplicate(handle: HANDLE, is_inheritable: bool) -> io::Result<OwnedHandle> {
    let mut copy = null_mut();
    // SAFETY: the kernel checks the value, and the copy is new.
    unsafe {
        let me = GetCurrentProcess();
        check(DuplicateHandle(me, handle, me, &mut copy, 0, is_inheritable.into(), DUPLICATE_SAME_ACCESS))?;
        own(copy)
    }
}

/// With a NUL at its end.
pub fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// Whether an event is set, or a process has exited, within this many milliseconds.
pub fn is_signalled(handle: &impl AsFd, millis: u32) -> bool {
    // SAFETY: the handle is open.
    unsafe { WaitForSingleObject(raw(handle), millis) == WAIT_OBJECT_0 }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Stays set until it is cleared.
#[derive(Debug)]
pub struct Event(pub OwnedHandle);

impl Event {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the event is new.
        unsafe { own(CreateEventW(null(), 1, 0, null())) }.map(Self)
    }

    pub fn set(&self) {
        // SAFETY: the handle is open.
        unsafe { SetEvent(raw(self)) };
    }

    pub fn clear(&self) {
        // SAFETY: the handle is open.
        unsafe { ResetEvent(raw(self)) };
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedHandle<'_> {
        self.0.as_handle()
    }
}
