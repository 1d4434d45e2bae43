//! Making sure that only its owner can use a directory.

use std::ffi::c_void;
use std::io;
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{GENERIC_ALL, GENERIC_WRITE, HANDLE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, GetNamedSecurityInfoW, SE_FILE_OBJECT,
};
use windows_sys::Win32::Security::*;
use windows_sys::Win32::Storage::FileSystem::{
    CreateDirectoryW, DELETE, FILE_APPEND_DATA, FILE_DELETE_CHILD, FILE_WRITE_DATA, WRITE_DAC, WRITE_OWNER,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::handle::{check, own, raw, wide};

/// The system and the administrators, who can take anything anyway; and two names for a file's owner.
const TRUSTED: [&str; 4] = ["S-1-5-18", "S-1-5-32-544", "S-1-3-0", "S-1-3-4"];
const WRITES: u32 = FILE_WRITE_DATA
    | FILE_APPEND_DATA
    | FILE_DELETE_CHILD
    | DELETE
    | WRITE_DAC
    | WRITE_OWNER
    | GENERIC_WRITE
    | GENERIC_ALL;
/// The types of entry that deny.
const DENIALS: [u8; 4] = [1, 6, 10, 12];

/// Memory that a call allocated for us.
struct Local(*mut c_void);

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: it is null, or came from `LocalAlloc`.
        unsafe { LocalFree(self.0) };
    }
}

/// # Safety
/// `sid` must point to one.
unsafe fn spell(sid: PSID) -> io::Result<String> {
    let mut text = null_mut();
    // SAFETY: the call gives a string that ends in a NUL.
    unsafe {
        check(ConvertSidToStringSidW(sid, &mut text))?;
        let _owned = Local(text.cast());
        let length = (0..).take_while(|&at| *text.add(at) != 0).count();
        Ok(String::from_utf16_lossy(std::slice::from_raw_parts(text, length)))
    }
}

pub fn with_token<T>(work: impl FnOnce(HANDLE) -> io::Result<T>) -> io::Result<T> {
    let mut token = null_mut();
    // SAFETY: the handle is new.
    let token =
        unsafe { check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token)).and_then(|()| own(token)) }?;
    work(raw(&token))
}

fn user() -> io::Result<String> {
    let (mut buffer, mut size) = ([0_usize; 32], 0);
    // SAFETY: the size is the buffer's, and the call leaves a `TOKEN_USER` there, whose SID is in the same buffer.
    with_token(|token| unsafe {
        check(GetTokenInformation(
            token,
            TokenUser,
            buffer.as_mut_ptr().cast(),
            size_of_val(&buffer) as u32,
            &mut size,
        ))?;
        spell(buffer.as_ptr().cast::<TOKEN_USER>().read().User.Sid)
    })
}

/// For this user and the system, passed on to everything inside, and with nothing taken from above.
fn private() -> io::Result<Local> {
    let rules = wide(format!("D:P(A;OICI;FA;;;{})(A;OICI;FA;;;SY)", user()?));
    let mut descriptor = Local(null_mut());
    // SAFETY: the text ends in a NUL.
    check(unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorW(rules.as_ptr(), 1, &mut descriptor.0, null_mut())
    })?;
    Ok(descriptor)
}

/// It is private from its first moment.
pub fn create(path: &Path) -> io::Result<()> {
    let descriptor = private()?;
    let length = size_of::<SECURITY_ATTRIBUTES>() as u32;
    let attributes = SECURITY_ATTRIBUTES { nLength: length, lpSecurityDescriptor: descriptor.0, bInheritHandle: 0 };
    // SAFETY: the path ends in a NUL, and the descriptor is live.
    check(unsafe { CreateDirectoryW(wide(path).as_ptr(), &attributes) })
}

pub fn make_private(path: &Path) -> io::Result<()> {
    let what = DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION;
    // SAFETY: the path ends in a NUL, and the descriptor is live.
    check(unsafe { SetFileSecurityW(wide(path).as_ptr(), what, private()?.0) })
}

/// The rights that other users have to a directory of this user's. Fails for one that is another's.
pub fn rights_of_others(path: &Path) -> io::Result<u32> {
    let (user, path) = (user()?, wide(path));
    let is_trusted = |sid: &str| sid == user || TRUSTED.contains(&sid);
    let (mut owner, mut list, mut descriptor) = (null_mut(), null_mut(), Local(null_mut()));
    let what = OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION;
    // SAFETY: the owner and the list are in the descriptor, which is live. Every entry begins with a header and a mask.
    unsafe {
        let none = null_mut();
        match GetNamedSecurityInfoW(
            path.as_ptr(),
            SE_FILE_OBJECT,
            what,
            &mut owner,
            none,
            &mut list,
            null_mut(),
            &mut descriptor.0,
        ) {
            0 if owner.is_null() => return Err(io::Error::other("its file system has no owners")),
            0 => {}
            error => return Err(io::Error::from_raw_os_error(error as i32)),
        }
        let owner = spell(owner)?;
        if !is_trusted(&owner) {
            return Err(io::Error::other(format!("it belongs to another user ({owner})")));
        }
        let Some(count) = list.as_ref().map(|list| list.AceCount) else { return Ok(u32::MAX) };
        let mut rights = 0;
        for index in 0..count {
            let mut entry = null_mut();
            check(GetAce(list, index.into(), &mut entry))?;
            let entry = entry.cast::<ACCESS_ALLOWED_ACE>();
            let is_harmless = match (*entry).Header.AceType {
                0 => is_trusted(&spell((&raw mut (*entry).SidStart).cast())?),
                kind => DENIALS.contains(&kind),
            };
            rights |= if is_harmless { 0 } else { (*entry).Mask };
        }
        Ok(rights)
    }
}

pub fn can_write(rights: u32) -> bool {
    rights & WRITES != 0
}
