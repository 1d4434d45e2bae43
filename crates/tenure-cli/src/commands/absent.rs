//! The commands that are not built for Windows. Each takes any arguments, and says that it is unsupported.

macro_rules! absent {
    ($($command:ident if $feature:literal),*) => {$(
        #[cfg(feature = $feature)]
        pub mod $command {
            #[derive(clap::Args)]
            #[group(skip)]
            #[command(after_help = "This command is not supported on Windows.")]
            pub struct Args {
                #[arg(hide = true, allow_hyphen_values = true)]
                ignored: Vec<std::ffi::OsString>,
            }

            impl Args {
                pub fn run(self) -> tenure_proto::Result<u8> {
                    tenure_os::capabilities::TERMINALS.require(stringify!($command)).map(|()| 0)
                }
            }
        }
    )*};
}
absent!(sshd if "sshd", top if "top");
