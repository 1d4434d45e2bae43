//! The variables of a process that has written its title over them, as Redis and Chromium do.
//!
//! Such a process copies them first, and points the C library's `environ` at the copy. Reading that neither stops nor
//! traces the process, but it takes a debugger's rights, which Yama gives only to root and to ancestors.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::facts;
use crate::procfs::Stat;

const MOST_VARIABLES: u64 = 2048;
const MOST_TABLE_BYTES: u64 = 16 << 20;

const MOST_VARIABLE_BYTES: usize = 4096;

/// Each is ended by a NUL. A long one is cut.
pub(super) fn read(process: &Stat) -> Option<Vec<u8>> {
    // Yama would log each refusal as an attack.
    let is_restricted = facts::read("/proc/sys/kernel/yama/ptrace_scope").is_ok_and(|scope| scope != b"0\n");
    (!is_restricted || super::me::uid() == 0).then_some(())?;
    let directory = process.directory();
    let memory = File::open(format!("{directory}/mem")).ok()?;
    let pointer = |address| field(&memory, address).map(u64::from_ne_bytes);
    let array = pointer(address_of_environ(&directory)?)?;
    let mut variables = Vec::new();
    for index in 0..MOST_VARIABLES {
        let address = pointer(array.checked_add(8 * index)?)?;
        if address == 0 {
            return Some(variables);
        }
        let mut text = [0; MOST_VARIABLE_BYTES];
        let length = memory.read_at(&mut text, address).ok()?;
        variables.extend(text[..length].iter().take_while(|&&byte| byte != 0).chain(&[0]));
    }
    None
}

/// A program that names the variable has its own copy, which the library then uses too.
fn address_of_environ(directory: &str) -> Option<u64> {
    let program = std::fs::read_link(format!("{directory}/exe")).ok()?;
    let maps = String::from_utf8_lossy(&facts::read(&format!("{directory}/maps")).ok()?).into_owned();
    let starts = || maps.lines().filter_map(start_of_file);
    let own = starts().find(|(_, path)| program.as_os_str() == *path)?;
    let is_libc = |path: &str| ["/libc.so", "/libc-2", "/ld-musl"].iter().any(|name| path.contains(name));
    // The name of a library that has been upgraded ends in " (deleted)", so the new file is not taken for it.
    let in_library = || starts().find(|(_, path)| is_libc(path)).and_then(|(base, path)| symbol(path, base));
    symbol(&format!("{directory}/exe"), own.0).or_else(in_library)
}

/// The address and the path in a line of `maps`, if it maps the beginning of a file.
fn start_of_file(line: &str) -> Option<(u64, &str)> {
    let [range, _, "00000000", _, _, path] = line.splitn(6, ' ').collect::<Vec<_>>()[..] else { return None };
    Some((u64::from_str_radix(range.split_once('-')?.0, 16).ok()?, path.trim_start()))
}

fn field<const N: usize>(file: &File, at: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact_at(&mut bytes, at).ok().map(|()| bytes)
}

fn number(bytes: &[u8], at: usize, size: usize) -> u64 {
    bytes[at..at + size].iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

/// Where `environ` is, if this file defines it. The offsets are those of elf(5), for 64 bits and little-endian.
fn symbol(path: &str, base: u64) -> Option<u64> {
    const FIXED_ADDRESSES: u64 = 2;
    const DYNAMIC_SYMBOLS: u64 = 11;
    let file = File::open(path).ok()?;
    let header = field::<64>(&file, 0).filter(|header| header.starts_with(b"\x7fELF\x02\x01"))?;
    let section = |index: u64| field::<64>(&file, number(&header, 40, 8).checked_add(64 * index)?);
    let contents = |section: &[u8; 64]| {
        let mut bytes = vec![0; Some(number(section, 32, 8)).filter(|&size| size <= MOST_TABLE_BYTES)? as usize];
        file.read_exact_at(&mut bytes, number(section, 24, 8)).ok().map(|()| bytes)
    };
    let table = (0..number(&header, 60, 2)).map_while(section).find(|one| number(one, 4, 4) == DYNAMIC_SYMBOLS)?;
    let (symbols, names) = (contents(&table)?, contents(&section(number(&table, 40, 4))?)?);
    let is_it = |symbol: &&[u8; 24]| {
        let name = names.get(number(*symbol, 0, 4) as usize..).unwrap_or_default();
        number(*symbol, 6, 2) != 0 && (name.starts_with(b"environ\0") || name.starts_with(b"__environ\0"))
    };
    let value = number(symbols.as_chunks().0.iter().find(is_it)?, 8, 8);
    if number(&header, 16, 2) == FIXED_ADDRESSES { Some(value) } else { base.checked_add(value) }
}
