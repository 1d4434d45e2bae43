//! Programs that are meant to run as orphans. Being listed here can only keep a process from counting as a leak.
//!
//! Each list is one string of patterns, since a table of pointers would cost every job memory.

use tenure_proto::Text;

/// They give their own variables to whatever a person starts in them.
const MULTIPLEXERS: &str = "tmux* tmate* screen SCREEN zellij dtach abduco shpool wezterm* mosh-server ttyd gotty";
const EDITORS: &str = "code code-* codium cursor windsurf zed zed-* zeditor emacs* Emacs* vim vim.* gvim nvim hx kak \
    sublime_text idea* pycharm* webstorm* goland* clion* rustrover* remote-dev-serv* jupyter* marimo rserver rsession";
/// Parts of the path of an editor's program or script.
const EDITOR_PATHS: &str = "/.vscode /.cursor-server/ /.windsurf-server/ /.zed_server/ /code-server/ \
    /openvscode-server /JetBrains/ /.codespaces/";
const KEY_AGENTS: &str = "ssh-agent gpg-agent scdaemon dirmngr keyboxd gnome-keyring* gcr-ssh-agent kwalletd* \
    keepassxc* 1password op rbw-agent yubikey-agent git-credential* pageant";
/// They start their children on purpose.
const SUPERVISORS: &str = "supervisord supervise-daemo* runsv* runit s6-* PM2* pm2* monit circusd process-compose";
const MANAGERS: &str = "systemd (sd-pam) launchd init sshd* dropbear cron crond atd dbus-* tailscaled";
const MACHINES: &str = "dockerd containerd* conmon podman* rootlesskit slirp4netns pasta* catatonit lxc-* limactl \
    colima qemu-system* VBox* vfkit gvproxy firecracker Xorg Xwayland Xvnc Xtigervnc fusermount* sshfs";
/// These count only at the top of a tree: a leak may well have one below it.
const TUNNELS: &str = "ssh autossh";
const EDITOR_HELPERS: &str = "*language-server* *languageserver* *langserver* *-lsp *-lsp-* gopls rust-analyzer clangd \
    pylsp tsserver* jdtls eslint_d prettierd dmypy watchman";
/// These count unless they are headless.
const BROWSERS: &str = "firefox* chrome chromium chromium-browse* google-chrome* brave* msedge vivaldi* opera";
/// Subreapers that run one command, and exit with it.
const INIT_WRAPPERS: &str = "tini* docker-init dumb-init catatonit podman-init";
/// The other subreapers. WSL has a relay for each terminal.
const REAPERS: &str = "systemd init Relay(*";
const INTERPRETERS: &str = "node nodejs bun deno python* Python ruby perl sh bash";

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_in(patterns: &str, name: &str) -> bool {
    patterns.split(' ').any(|pattern| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(_), Some(_)) => name.contains(pattern.trim_matches('*')),
        (Some(end), None) => name.ends_with(end),
        (None, Some(start)) => name.starts_with(start),
        (None, None) => name == pattern,
    })
}

/// What a process may be called: its name, its program, and the script that an interpreter runs.
pub fn programs<'a>(name: &'a Text, argv: &'a [Text]) -> impl Iterator<Item = &'a str> {
    let mut words = argv.iter().map(|word| word.as_os_str().to_str().unwrap_or_default());
    let program = words.next();
    let is_interpreter = program.is_some_and(|program| is_in(INTERPRETERS, file_name(program)));
    // After `-c` comes a command, which names nothing.
    let script = words.take_while(|word| is_interpreter && *word != "-c").find(|word| !word.starts_with('-'));
    name.as_os_str().to_str().into_iter().chain(program).chain(script)
}

fn is_any(lists: &[&str], name: &Text, argv: &[Text]) -> bool {
    programs(name, argv).any(|path| lists.iter().any(|list| is_in(list, file_name(path))))
}

/// A multiplexer or an editor.
pub fn is_host(name: &Text, argv: &[Text]) -> bool {
    let is_editors = |path: &str| EDITOR_PATHS.split(' ').any(|part| path.contains(part));
    is_any(&[MULTIPLEXERS, EDITORS], name, argv) || programs(name, argv).any(is_editors)
}

/// No tree that has one is listed.
pub fn protects_tree(name: &Text, argv: &[Text]) -> bool {
    is_host(name, argv) || is_any(&[KEY_AGENTS, SUPERVISORS, MANAGERS, MACHINES], name, argv)
}

/// No tree that starts with one is listed.
pub fn protects_own_tree(name: &Text, argv: &[Text]) -> bool {
    let is_git_monitor = argv.get(1).is_some_and(|verb| verb.as_bytes() == b"fsmonitor--daemon");
    is_git_monitor || is_any(&[TUNNELS, EDITOR_HELPERS], name, argv)
}

pub fn is_browser(name: &Text, argv: &[Text]) -> bool {
    is_any(&[BROWSERS], name, argv)
}

/// Chromium joins its arguments into the first. Any other may be a shell's command, which can start several programs.
pub fn is_headless(argv: &[Text]) -> bool {
    let is_flag = |word: &[u8]| word == b"--headless" || word == b"-headless" || word.starts_with(b"--headless=");
    let joined = argv.iter().take(1).flat_map(|first| first.as_bytes().split(|&byte| byte == b' '));
    joined.chain(argv.iter().map(Text::as_bytes)).any(is_flag)
}

pub fn is_supervisor(name: &Text, argv: &[Text]) -> bool {
    is_any(&[SUPERVISORS], name, argv)
}

pub fn is_init_wrapper(name: &Text) -> bool {
    is_any(&[INIT_WRAPPERS], name, &[])
}

/// The kernel does not say which processes are subreapers.
pub fn is_subreaper(name: &Text) -> bool {
    is_any(&[INIT_WRAPPERS, REAPERS], name, &[])
}
