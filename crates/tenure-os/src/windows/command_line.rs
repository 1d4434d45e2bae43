//! Joining a command's arguments into the one string that Windows takes, and finding the program to run.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use tenure_proto::Text;
use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;

/// What can be run without asking the registry, in the usual order of `PATHEXT`.
const RUNNABLE: &str = ".com;.exe;.bat;.cmd";
/// `cmd.exe` refuses a longer line.
const LONGEST_FOR_CMD: usize = 8191;

pub struct Invocation {
    pub program: PathBuf,
    pub line: OsString,
}

pub fn system_directory() -> PathBuf {
    let mut path = [0; 260];
    // SAFETY: the length is the buffer's.
    let length = unsafe { GetSystemDirectoryW(path.as_mut_ptr(), path.len() as u32) };
    OsString::from_wide(path.get(..length as usize).unwrap_or_default()).into()
}

/// In quotes, as the C library splits a line: backslashes are doubled only before a quote.
fn quoted(word: &OsStr) -> OsString {
    let (quote, backslash) = (u16::from(b'"'), u16::from(b'\\'));
    let (mut out, mut backslashes) = (vec![quote], 0);
    for unit in word.encode_wide() {
        if unit == quote {
            out.extend(std::iter::repeat_n(backslash, backslashes + 1));
        }
        backslashes = if unit == backslash { backslashes + 1 } else { 0 };
        out.push(unit);
    }
    out.extend(std::iter::repeat_n(backslash, backslashes).chain([quote]));
    OsString::from_wide(&out)
}

/// Quotes every word that is not plain to `cmd.exe`, to the C library, and to the runtimes that expand wildcards.
pub fn join<'a>(words: impl IntoIterator<Item = &'a OsStr>) -> OsString {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || br"-_./\:+@#$".contains(byte);
    let spell = |word: &OsStr| match word.as_encoded_bytes() {
        bytes @ [_, ..] if bytes.iter().all(is_plain) => word.to_owned(),
        _ => quoted(word),
    };
    words.into_iter().map(spell).collect::<Vec<_>>().join(OsStr::new(" "))
}

/// With no AutoRun commands and no `!` expansion, and with the text between the outer quotes left as it is.
fn through_cmd(text: &OsStr, directory: &Path) -> io::Result<Invocation> {
    let line = [r#"cmd.exe /d /e:on /v:off /s /c ""#.as_ref(), text, r#"""#.as_ref()].join(OsStr::new(""));
    if text.as_encoded_bytes().iter().any(|byte| b"\r\n".contains(byte)) {
        return Err(io::Error::other("cmd.exe would drop everything after a line break"));
    } else if line.encode_wide().count() > LONGEST_FOR_CMD {
        return Err(io::Error::other(format!("cmd.exe takes at most {LONGEST_FOR_CMD} characters")));
    } else if directory.as_os_str().as_encoded_bytes().starts_with(br"\\") {
        return Err(io::Error::other("cmd.exe cannot start in a network path, and would use the Windows directory"));
    }
    Ok(Invocation { program: system_directory().join("cmd.exe"), line })
}

fn ends_with(path: &Path, extension: &str) -> bool {
    path.as_os_str().as_encoded_bytes().to_ascii_lowercase().ends_with(extension.as_bytes())
}

/// As a shell does, but never in the working directory unless the name says so.
fn find(name: &Path, directory: &Path, variable: &dyn Fn(&str) -> Option<OsString>) -> io::Result<PathBuf> {
    let places = match variable("PATH") {
        _ if name.components().count() != 1 || name.is_absolute() => vec![PathBuf::new()],
        Some(path) => std::env::split_paths(&path).filter(|place| !place.as_os_str().is_empty()).collect(),
        None => vec![system_directory()],
    };
    let known = variable("PATHEXT").map_or(RUNNABLE.to_owned(), |list| list.to_string_lossy().to_lowercase());
    let extensions = known.split(';').filter(|extension| RUNNABLE.split(';').any(|one| one == *extension));
    // The file `npm`, beside `npm.cmd`, is a script for another system.
    let as_it_is = name.extension().map(|_| "");
    for place in places {
        for extension in as_it_is.into_iter().chain(extensions.clone()) {
            let mut candidate = directory.join(&place).join(name).into_os_string();
            candidate.push(extension);
            // This drops the dots and spaces at its end, as Windows will before it looks at the extension.
            if let Some(found) = std::path::absolute(candidate).ok().filter(|path| path.is_file()) {
                return Ok(found);
            }
        }
    }
    Err(io::Error::new(io::ErrorKind::NotFound, "No such file or directory"))
}

/// `variable` looks in the command's environment.
pub fn invocation(
    argv: &[Text],
    directory: &Path,
    variable: &dyn Fn(&str) -> Option<OsString>,
) -> io::Result<Invocation> {
    if argv.iter().any(|word| word.as_bytes() != word.as_os_str().as_encoded_bytes()) {
        return Err(io::Error::other("an argument is not text, and Windows cannot pass bytes"));
    }
    if let [shell, flag, string] = argv
        && ["cmd", "cmd.exe"].iter().any(|name| shell.as_os_str().eq_ignore_ascii_case(name))
        && flag.as_os_str().eq_ignore_ascii_case("/c")
    {
        return through_cmd(string.as_os_str(), directory);
    }
    let program = find(argv[0].as_path(), directory, variable)?;
    let arguments = argv[1..].iter().map(Text::as_os_str);
    if ends_with(&program, ".cmd") || ends_with(&program, ".bat") {
        let words = || [program.as_os_str()].into_iter().chain(arguments.clone());
        if let Some(word) = words().find(|word| word.as_encoded_bytes().iter().any(|byte| b"\"%\r\n".contains(byte))) {
            let why = "a batch file would take its quote, percent sign or line break for code";
            return Err(io::Error::other(format!("{} cannot be passed: {why}", Text::from(word))));
        }
        return through_cmd(&join(words()), directory);
    }
    // `cmd.exe` takes a slash in its own name for a switch.
    let name: PathBuf = argv[0].as_path().components().collect();
    Ok(Invocation { line: join([name.as_os_str()].into_iter().chain(arguments)), program })
}
