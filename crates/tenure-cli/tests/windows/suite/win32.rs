//! The calls that the tests need and `std` lacks.
#![allow(unsafe_code)]

use std::os::windows::io::{FromRawHandle, OwnedHandle, RawHandle};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

#[link(name = "kernel32")]
unsafe extern "system" {
    pub safe fn FreeConsole() -> i32;
    pub safe fn GenerateConsoleCtrlEvent(event: u32, group: u32) -> i32;
    safe fn OpenProcess(rights: u32, inherit: i32, pid: u32) -> RawHandle;
    safe fn SetLastError(code: u32);
    fn VirtualProtect(at: *mut Update, size: usize, protection: u32, former: *mut u32) -> i32;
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

/// `UpdateProcThreadAttribute`
type Update = unsafe extern "system" fn(usize, u32, usize, usize, usize, usize, usize) -> i32;

unsafe extern "C" {
    /// This program's slot for that import.
    static mut __imp_UpdateProcThreadAttribute: Update;
}

static REAL_UPDATE: OnceLock<Update> = OnceLock::new();
static HAS_REFUSED: AtomicBool = AtomicBool::new(false);

unsafe extern "system" fn refusing_update(
    list: usize,
    flags: u32,
    kind: usize,
    value: usize,
    size: usize,
    former: usize,
    former_size: usize,
) -> i32 {
    const PROC_THREAD_ATTRIBUTE_JOB_LIST: usize = 0x2000D;
    const ERROR_ACCESS_DENIED: u32 = 5;
    if kind == PROC_THREAD_ATTRIBUTE_JOB_LIST {
        HAS_REFUSED.store(true, Ordering::Relaxed);
        SetLastError(ERROR_ACCESS_DENIED);
        return 0;
    }
    // SAFETY: these are the caller's own arguments.
    unsafe { REAL_UPDATE.wait()(list, flags, kind, value, size, former, former_size) }
}

/// From now on this process cannot make another inside a job. A test cannot install a packaged program.
pub fn refuse_job_lists() {
    const PAGE_EXECUTE_READWRITE: u32 = 0x40;
    let slot = &raw mut __imp_UpdateProcThreadAttribute;
    // SAFETY: the slot is this process's own, no other thread uses it, and the new function has the same signature.
    unsafe {
        assert_ne!(VirtualProtect(slot, size_of::<Update>(), PAGE_EXECUTE_READWRITE, &mut 0), 0);
        REAL_UPDATE.get_or_init(|| slot.read());
        slot.write(refusing_update);
    }
}

pub fn has_refused_a_job_list() -> bool {
    HAS_REFUSED.load(Ordering::Relaxed)
}
