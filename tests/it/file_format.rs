//! Stored models and extractors of an unknown layout.

use surmise_storage::Store;

use crate::support::TestDirectory;

#[test]
fn incompatible_artifact_layout_is_rejected_until_retrained() {
    let directory = TestDirectory::new();
    directory.run_cli(&["db", "--demo"], "").expect_success();
    for (artifact_kind, name, query, train) in [
        ("model", "genes", "PREDICT ()-[p:DaG]->() RETURN p.score", "TRAIN MODEL genes"),
        ("trained extractor", "dag", "EXTRACT ()-[e:DaG]->() RETURN e.known", "TRAIN EXTRACTOR dag"),
    ] {
        for (layout, cause) in [(7u32, "layout 7"), (1, "malformed")] {
            let mut transaction =
                Store::open(&directory.join("db"), None, false).unwrap().begin_transaction(Default::default()).unwrap();
            let bytes = [&[0xff; 64][..], &layout.to_le_bytes()].concat();
            transaction.graph_for_write().unwrap().put_artifact(artifact_kind, name, &bytes).unwrap();
            transaction.commit().unwrap();
            directory.run_cli(&["db"], query).assert_fails(&[cause, train]);
        }
        directory.run_cli(&["db"], &format!("{train}; {query}")).expect_success();
    }
}
