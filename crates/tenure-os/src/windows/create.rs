//! Making a process that inherits the handles that it is meant to, and no others.

use std::io;
use std::os::windows::io::OwnedHandle;
use std::path::Path;
use std::ptr::{null, null_mut};

use tenure_proto::Pid;
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Threading::*;

use super::command_line::Invocation;
use super::handle::{check, duplicate, own, raw, wide};

#[derive(Default)]
pub struct Setting<'a> {
    /// `None` for ours.
    pub environment: Option<&'a [u16]>,
    pub directory: Option<&'a Path>,
    pub stdio: [Option<HANDLE>; 3],
    /// Inheritable ones, which keep their values.
    pub handles: &'a [OwnedHandle],
    /// The kernel puts it there before it exists, so no moment is left in which our death would leak it.
    pub job: Option<HANDLE>,
    pub title: Option<&'a str>,
    pub flags: u32,
}

pub struct Created {
    pub pid: Pid,
    pub process: OwnedHandle,
    pub thread: OwnedHandle,
}

pub fn own_startup() -> STARTUPINFOW {
    let mut startup = STARTUPINFOW::default();
    // SAFETY: it only fills the structure in.
    unsafe { GetStartupInfoW(&mut startup) };
    startup
}

pub fn create(invocation: &Invocation, setting: &Setting<'_>) -> io::Result<Created> {
    let [stdin, stdout, stderr] = setting.stdio.map(|handle| handle.map(|handle| duplicate(handle, true)).transpose());
    let stdio = [stdin?, stdout?, stderr?];
    let inherited: Vec<HANDLE> = stdio.iter().flatten().chain(setting.handles).map(raw).collect();
    let jobs = Vec::from_iter(setting.job);
    let (program, mut line) = (wide(&invocation.program), wide(&invocation.line));
    let (directory, mut title) = (setting.directory.map(wide), setting.title.map(wide));

    let mut attributes = [0_usize; 32];
    let mut startup = STARTUPINFOEXW { lpAttributeList: attributes.as_mut_ptr().cast(), ..STARTUPINFOEXW::default() };
    let info = &mut startup.StartupInfo;
    (info.cb, info.dwFlags) = (size_of::<STARTUPINFOEXW>() as u32, STARTF_USESTDHANDLES);
    [info.hStdInput, info.hStdOutput, info.hStdError] =
        stdio.each_ref().map(|file| file.as_ref().map_or(null_mut(), raw));
    info.lpTitle = title.as_mut().map_or(null_mut(), Vec::as_mut_ptr);

    let (list, mut made) = (startup.lpAttributeList, PROCESS_INFORMATION::default());
    // SAFETY: the list has the size that is given; every pointer is null or to something that lives until the end of this
    // function; strings end in a NUL; and the two handles that come back are new.
    unsafe {
        check(InitializeProcThreadAttributeList(list, 2, 0, &mut size_of_val(&attributes)))?;
        let add = |kind: u32, handles: &[HANDLE]| match handles {
            [] => Ok(()),
            _ => check(UpdateProcThreadAttribute(
                list,
                0,
                kind as usize,
                handles.as_ptr().cast(),
                size_of_val(handles),
                null_mut(),
                null(),
            )),
        };
        let added = add(PROC_THREAD_ATTRIBUTE_HANDLE_LIST, &inherited)
            .and_then(|()| add(PROC_THREAD_ATTRIBUTE_JOB_LIST, &jobs));
        let created = added.and_then(|()| {
            check(CreateProcessW(
                program.as_ptr(),
                line.as_mut_ptr(),
                null(),
                null(),
                (!inherited.is_empty()).into(),
                setting.flags | EXTENDED_STARTUPINFO_PRESENT | CREATE_UNICODE_ENVIRONMENT,
                setting.environment.map_or(null(), |block| block.as_ptr().cast()),
                directory.as_ref().map_or(null(), Vec::as_ptr),
                (&raw const startup).cast(),
                &mut made,
            ))
        });
        DeleteProcThreadAttributeList(list);
        created?;
        Ok(Created { pid: made.dwProcessId, process: own(made.hProcess)?, thread: own(made.hThread)? })
    }
}
