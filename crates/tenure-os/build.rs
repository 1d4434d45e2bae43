//! Sets `cfg(tracked)` for macOS, and for the Linux build that imitates it in tests. See `scripts/tracked`.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(tracked)");
    println!("cargo::rerun-if-env-changed=TENURE_IMITATE_MACOS");
    let variable = |name| std::env::var(name).unwrap_or_default();
    let imitates = !variable("TENURE_IMITATE_MACOS").is_empty();
    if imitates && (variable("PROFILE") != "debug" || variable("CARGO_CFG_TARGET_OS") != "linux") {
        println!("cargo::error=TENURE_IMITATE_MACOS is only for debug builds on Linux");
    }
    if imitates || variable("CARGO_CFG_TARGET_OS") == "macos" {
        println!("cargo::rustc-cfg=tracked");
    }
}
