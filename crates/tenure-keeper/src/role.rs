//! The process names by which tenure's processes know each other, across versions.

use std::ffi::CStr;

use tenure_proto::Text;

pub const FRONT: &CStr = c"tenure";
pub const GUARD: &CStr = c"tenure-guard";
pub const KEEPER: &CStr = c"tenure-keeper";
pub const DRAIN: &CStr = c"tenure-drain";
pub const SERVICE: &CStr = c"tenure-service";

pub fn is(name: &Text, role: &CStr) -> bool {
    name.as_bytes() == role.to_bytes()
}

pub fn is_tenure(name: &Text) -> bool {
    [FRONT, GUARD, KEEPER, DRAIN, SERVICE].iter().any(|role| is(name, role))
}
