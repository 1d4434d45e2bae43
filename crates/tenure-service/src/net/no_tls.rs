//! Stands in for `tls` in a build without the feature `https`, whose cryptography needs a C compiler for the target.

use std::io;

use tenure_proto::Url;

pub const IS_BUILT: bool = false;

pub fn wrap<S>(_: S, _: &Url) -> io::Result<S> {
    Err(io::ErrorKind::Unsupported.into())
}
