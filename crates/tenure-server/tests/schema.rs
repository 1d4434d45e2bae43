use std::path::Path;

fn check(name: &str, schema: &serde_json::Value) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../schema").join(name);
    let generated = format!("{schema:#}\n");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    let committed = std::fs::read_to_string(&path).unwrap();
    let first_difference = committed.lines().zip(generated.lines()).find(|(old, new)| old != new);
    assert!(
        committed == generated,
        "schema/{name} is out of date, first at {first_difference:?}. \
         Write it again with: UPDATE_SCHEMA=1 cargo test -p tenure-server --test schema"
    );
}

#[test]
fn the_committed_schema_is_the_generated_one() {
    check("rpc.json", &tenure_server::rpc::schema());
}

#[test]
fn the_committed_schema_of_a_stack_is_the_generated_one() {
    check("tenure.json", &tenure_server::stack_schema());
}
