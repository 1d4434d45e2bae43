//! The calls that the tests need and `std` lacks.
#![allow(unsafe_code)]

use std::os::windows::io::{FromRawHandle, OwnedHandle, RawHandle};

#[link(name = "kernel32")]
unsafe extern "system" {
    pub safe fn FreeConsole() -> i32;
    pub safe fn GenerateConsoleCtrlEvent(event: u32, group: u32) -> i32;
    safe fn OpenProcess(rights: u32, inherit: i32, pid: u32) -> RawHandle;
    fn SetConsoleCtrlHandler(handler: usize, add: i32) -> i32;
}

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    safe fn NtResumeProcess(process: RawHandle) -> i32;
    safe fn RtlGetCurrentPeb() -> *const *mut u8;
}

pub fn resume(pid: u32) {
    const PROCESS_SUSPEND_RESUME: u32 = 0x800;
    let process = OpenProcess(PROCESS_SUSPEND_RESUME, 0, pid);
    assert_eq!(NtResumeProcess(process), 0);
    // SAFETY: the handle is new, and has just worked.
    drop(unsafe { OwnedHandle::from_raw_handle(process) });
}

/// For this process and its children, whatever the test runner chose.
pub fn heed_ctrl_c() {
    // SAFETY: with no handler, it only changes a flag.
    unsafe { SetConsoleCtrlHandler(0, 0) };
}

/// Has this process look as if it had inherited this group. A test cannot make Windows use a pid again.
pub fn claim_group(group: u32) {
    // SAFETY: that is `ProcessParameters->ProcessGroupId`, which is this process's own memory.
    unsafe { RtlGetCurrentPeb().add(4).read().add(0x408).cast::<u32>().write(group) };
}
