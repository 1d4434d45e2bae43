use std::path::Path;

#[test]
fn the_committed_schema_is_the_generated_one() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../schema/rpc.json");
    let generated = format!("{:#}\n", tenure_server::rpc::schema());
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    let committed = std::fs::read_to_string(&path).unwrap();
    let first_difference = committed.lines().zip(generated.lines()).find(|(old, new)| old != new);
    assert!(
        committed == generated,
        "schema/rpc.json is out of date, first at {first_difference:?}. \
         Write it again with: UPDATE_SCHEMA=1 cargo test -p tenure-server --test schema"
    );
}
