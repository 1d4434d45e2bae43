//! Pipes, and the handles that the caller passed down.
//!
//! A number of 0 or more is a descriptor of the C library, which is how Node passes pipes. A negative one is a handle.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::windows::io::{BorrowedHandle, FromRawHandle, IntoRawHandle};
use std::path::Path;
use std::ptr::{null_mut, without_provenance_mut};

use windows_sys::Wdk::Storage::FileSystem::{FileAccessInformation, FilePipeLocalInformation, NtQueryInformationFile};
use windows_sys::Win32::Foundation::{
    CompareObjectHandles, GetHandleInformation, HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_APPEND_DATA, FILE_TYPE_PIPE, FILE_WRITE_DATA, GetFileType, ReadFile,
};
use windows_sys::Win32::System::Console::{GetStdHandle, STD_INPUT_HANDLE, SetStdHandle};
use windows_sys::Win32::System::IO::{GetOverlappedResult, IO_STATUS_BLOCK, OVERLAPPED};
use windows_sys::Win32::System::Pipes::{CreatePipe, PeekNamedPipe};

use super::create::own_startup;
use super::handle::{AsFd, Event, check, duplicate, raw};
pub use crate::unsupported::unix_only::is_own_peer;

/// Nothing wakes a reader, so a pipe must hold what is written between two looks.
const PIPE_BYTES: u32 = 1 << 20;

/// The C library passes its descriptors as a count, a byte of flags for each, and a handle for each.
fn of_c_library(number: usize) -> Option<HANDLE> {
    let startup = own_startup();
    // SAFETY: the loader keeps that many bytes there for the life of the process.
    let table = (!startup.lpReserved2.is_null())
        .then(|| unsafe { std::slice::from_raw_parts(startup.lpReserved2, startup.cbReserved2.into()) })?;
    let (count, rest) = table.split_first_chunk()?;
    let (flags, handles) = rest.split_at_checked(u32::from_ne_bytes(*count) as usize)?;
    let handle = handles.as_chunks().0.get(number).filter(|_| flags.get(number).is_some_and(|flags| flags & 1 != 0))?;
    Some(without_provenance_mut(usize::from_ne_bytes(*handle)))
}

/// tenure makes none of its own handles inheritable for long, so one that is came from the caller.
pub(super) fn inherited(number: i32) -> Option<HANDLE> {
    let handle = match number {
        ..0 => without_provenance_mut(number.unsigned_abs() as usize),
        // SAFETY: it only looks.
        0..3 => unsafe { GetStdHandle(STD_INPUT_HANDLE - number as u32) },
        _ => of_c_library(number as usize)?,
    };
    let mut flags = 0;
    // SAFETY: the kernel checks the value.
    let is_open = handle.addr() as isize > 0 && unsafe { GetHandleInformation(handle, &mut flags) } != 0;
    (is_open && ((0..3).contains(&number) || flags & HANDLE_FLAG_INHERIT != 0)).then_some(handle)
}

/// Whether the caller passed this down.
pub fn is_inherited(number: i32) -> bool {
    inherited(number).is_some()
}

/// A private copy of what the caller passed down.
pub fn copy_inherited(number: i32) -> io::Result<File> {
    Ok(duplicate(inherited(number).ok_or_else(|| io::Error::other("it was not inherited"))?, false)?.into())
}

/// Keeps it from the command, which gets only the standard handles. Stdin becomes `NUL`.
pub fn release_inherited(number: i32) {
    match (number, inherited(number)) {
        // SAFETY: the new handle is never closed.
        (0, _) => drop(null().map(|null| unsafe { SetStdHandle(STD_INPUT_HANDLE, null.into_raw_handle()) })),
        (1 | 2, _) | (_, None) => {}
        // SAFETY: it only changes a flag. The C library may own the handle, so it stays open.
        (_, Some(handle)) => _ = unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) },
    }
}

/// None to let go of: the keeper shares them with the front.
pub fn all_inherited(_: u32) -> Vec<i32> {
    Vec::new()
}

/// The read end, for [`read_into`], and the write end, for a [`Sink`](super::Sink) or a command.
pub fn pipe() -> io::Result<(File, File)> {
    let (mut read, mut write) = (null_mut(), null_mut());
    // SAFETY: both handles are new.
    unsafe {
        check(CreatePipe(&mut read, &mut write, std::ptr::null(), PIPE_BYTES))?;
        Ok((File::from_raw_handle(read), File::from_raw_handle(write)))
    }
}

pub use pipe as output_pipe;

/// It is how a pipe is read that decides.
pub fn set_blocking(_: impl AsFd, _: bool) -> io::Result<()> {
    Ok(())
}

/// No call is interrupted here.
pub fn persist<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    call()
}

/// It is large from the start.
pub fn enlarge(_: impl AsFd, _: usize) -> bool {
    false
}

/// Fails once the pipe is empty and its other end has gone.
fn peek(pipe: &impl AsFd) -> io::Result<usize> {
    let mut waiting = 0;
    // SAFETY: the one pointer is to a live integer.
    check(unsafe { PeekNamedPipe(raw(pipe), null_mut(), 0, null_mut(), &mut waiting, null_mut()) })?;
    Ok(waiting as usize)
}

/// How many bytes are waiting in a pipe.
pub fn waiting(fd: impl AsFd) -> usize {
    peek(&fd).unwrap_or(0)
}

/// Reads what a pipe has now.
pub(super) fn read_pipe(pipe: &impl AsFd, buffer: &mut [u8]) -> io::Result<usize> {
    let wanted = match peek(pipe) {
        Ok(0) => return Err(io::ErrorKind::WouldBlock.into()),
        Ok(waiting) => waiting.min(buffer.len()),
        Err(_) => return Ok(0),
    };
    // The pipe may be an overlapped one, as those of `std::process` are.
    let (done, mut length) = (Event::new()?, 0);
    let mut overlapped = OVERLAPPED { hEvent: raw(&done), ..OVERLAPPED::default() };
    // SAFETY: the buffer has that much room, and the read is over before either is let go.
    unsafe {
        if let Err(error) = check(ReadFile(raw(pipe), buffer.as_mut_ptr(), wanted as u32, &mut length, &mut overlapped))
        {
            if error.raw_os_error() != Some(windows_sys::Win32::Foundation::ERROR_IO_PENDING as i32) {
                return Err(error);
            }
            check(GetOverlappedResult(raw(pipe), &overlapped, &mut length, 1))?;
        }
    }
    Ok(length as usize)
}

/// Appends what one read gives, up to the buffer's capacity. Never waits.
pub fn read_into(fd: impl AsFd, buffer: &mut Vec<u8>) -> io::Result<usize> {
    let before = buffer.len();
    buffer.resize(buffer.capacity(), 0);
    let read = match is_pipe_or_socket(&fd) {
        true => read_pipe(&fd, &mut buffer[before..]),
        false => io::Read::read(&mut &*as_file(fd.as_fd()), &mut buffer[before..]),
    };
    buffer.truncate(before + read.as_ref().unwrap_or(&0));
    read
}

pub(super) fn as_file(handle: BorrowedHandle<'_>) -> impl std::ops::Deref<Target = File> {
    // SAFETY: the file is never dropped, and does not outlive the borrow.
    std::mem::ManuallyDrop::new(unsafe { File::from_raw_handle(raw(&handle)) })
}

fn query<const WORDS: usize>(fd: &impl AsFd, class: i32) -> Option<[u32; WORDS]> {
    let (mut words, mut status) = ([0; WORDS], IO_STATUS_BLOCK::default());
    // SAFETY: the size is the buffer's.
    let result =
        unsafe { NtQueryInformationFile(raw(fd), &mut status, words.as_mut_ptr().cast(), 4 * WORDS as u32, class) };
    (result >= 0).then_some(words)
}

/// Whether a pipe's other end has gone, whichever end this is and whatever is left in it.
pub(super) fn is_broken(pipe: impl AsFd) -> bool {
    const DISCONNECTED: u32 = 1;
    const CLOSING: u32 = 4;
    match query(&pipe, FilePipeLocalInformation) {
        Some([_, _, _, _, _, _, _, _, state, _]) => matches!(state, DISCONNECTED | CLOSING),
        None => peek(&pipe).is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe),
    }
}

pub(super) fn kind(fd: impl AsFd) -> u32 {
    // SAFETY: it only looks.
    unsafe { GetFileType(raw(&fd)) }
}

pub fn is_pipe_or_socket(fd: impl AsFd) -> bool {
    kind(fd) == FILE_TYPE_PIPE
}

/// Whether one is a copy of the other. A write that waits on one would hold up every question to the other.
pub fn is_same_file(one: BorrowedHandle<'_>, other: BorrowedHandle<'_>) -> bool {
    // SAFETY: it only looks.
    unsafe { CompareObjectHandles(raw(&one), raw(&other)) != 0 }
}

pub fn is_writable(fd: impl AsFd) -> bool {
    query(&fd, FileAccessInformation).is_none_or(|[access]| access & (FILE_WRITE_DATA | FILE_APPEND_DATA) != 0)
}

/// Not with the right to append only, which would not let the file be [cut](super::portable::cut).
pub fn open_to_append(path: &Path) -> io::Result<File> {
    let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
    let _ = file.seek(SeekFrom::End(0));
    Ok(file)
}

pub fn null() -> io::Result<File> {
    File::options().read(true).write(true).open(r"\\.\NUL")
}

pub fn number(fd: impl AsFd) -> i32 {
    -(raw(&fd).addr() as i32)
}
