//! Links the static binary with its launch path in one place. See `scripts/order`.

fn main() {
    println!("cargo::rerun-if-changed=launch.ld");
    let variable = |name| std::env::var(name).unwrap_or_default();
    if variable("TARGET") == "x86_64-unknown-linux-gnu" && variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static") {
        println!("cargo::rustc-link-arg-bins=-T{}/launch.ld", variable("CARGO_MANIFEST_DIR"));
    }
}
