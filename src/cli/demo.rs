//! `--demo`: runs the main workflow on the synthetic dataset in examples/demo, which is embedded in the binary.

use surmise_query::split_script;

use super::runner::StatementRunner;
use super::terminal::print_stderr;
use crate::Result;

macro_rules! embed_files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../examples/demo/", $name)))),*] };
}

const FILES: [(&str, &str); 5] =
    embed_files!("nodes.tsv", "edges.tsv", "documents.tsv", "aliases.tsv", "abstracts.pubtator");
const SCRIPT: &str = include_str!("../../examples/demo/main_job.txt");

pub(super) fn run_demo(runner: &mut StatementRunner) -> Result<()> {
    let temp_directory = tempfile::tempdir()?;
    for (name, content) in FILES {
        std::fs::write(temp_directory.path().join(name), content)?;
    }
    print_stderr("This example is invented: its diseases, genes, compounds and abstracts do not exist.");
    let original_directory = std::env::current_dir()?;
    std::env::set_current_dir(&temp_directory)?;
    let result = split_script(SCRIPT).iter().try_for_each(|statement| {
        print_stderr(&format!("\n{};", statement.text));
        runner.run_script_statement(statement.text)
    });
    std::env::set_current_dir(original_directory)?;
    result
}
