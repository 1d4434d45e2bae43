use tenure_proto::{Code, Error, Result, Text};
use tenure_server::rpc;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Args {
    /// Serve one client on stdin and stdout
    #[arg(long)]
    stdio: bool,
    /// Serve this user's clients on a Unix socket
    #[arg(long, value_name = "PATH")]
    socket: Option<Text>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let have_ended = match self.socket {
            Some(path) if path.is_empty() => return Err(Error::usage("--socket is empty: give a path")),
            Some(path) => rpc::serve_socket(path.as_path())?,
            None => rpc::serve_stdio()?,
        };
        served(have_ended)
    }
}

/// A server's exit code, from whether the jobs that it owned were proved to have ended.
pub fn served(have_ended: bool) -> Result<u8> {
    if have_ended {
        Ok(0)
    } else {
        Err(Error::new(Code::NotStopped, "a job was not proved to have ended; see `tenure ls`"))
    }
}
