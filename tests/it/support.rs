//! Shared test helpers.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use surmise::{Database, Value};

/// Returns the directory of the real data sets. Callers are `#[ignore]`d and have `real_data` in their names.
pub fn get_data_directory() -> PathBuf {
    Path::new(&std::env::var_os("SURMISE_DATA").expect("SURMISE_DATA must name the directory that holds data/"))
        .join("data")
}

/// Statements whose output covers the full state of a database created by `--demo`.
pub const DEMO_STATE_QUERIES: &str = "CHECK;
    MATCH (n) RETURN labels(n) AS labels, count(*) AS nodes, sum(size(n.name)) AS letters ORDER BY labels;
    MATCH (a)-[e]->(b) RETURN a.id, type(e), b.id, e.origin, e.evidence[0].article ORDER BY id(e);
    MATCH (d:Disease) CALL documents(d) YIELD text RETURN d.name, text ORDER BY d.name;
    MATCH (d {id: 'D2'}) PREDICT (d)-[p:DaG]->(g) TOP 3 RETURN g.name, round(p.probability, 2);
    EXTRACT (d)-[e:DaG]->(g) RETURN d.id, g.id, e.known, round(e.probability, 2) ORDER BY d.id, g.id";

/// Creates one index of each kind on nodes with the label `Indexed`.
pub const CREATE_INDEXES: &str = "CREATE INDEX FOR (n:Indexed) ON (n.rank, n.text);
    CREATE FULLTEXT INDEX words FOR (n:Indexed) ON EACH [n.text];
    CREATE VECTOR INDEX near FOR (n:Indexed) ON n.vector";

/// Returns a statement that creates `count` nodes for [`CREATE_INDEXES`], and returns the number of all such nodes.
pub fn format_indexed_write(count: usize) -> String {
    format!(
        "UNWIND range(1, {count}) AS i CREATE (n:Indexed) \
         SET n.rank = id(n), n.text = 'word' + id(n) % 7, n.vector = [cos(id(n)), sin(id(n))] \
         WITH count(*) AS created MATCH (n:Indexed) RETURN count(*) AS n"
    )
}

/// Statements that read each index of [`CREATE_INDEXES`].
pub const INDEX_STATE_QUERIES: &str = "CHECK;
    MATCH (n:Indexed) RETURN n.rank ORDER BY n.rank DESC LIMIT 3;
    CALL db.index.fulltext.queryNodes('words', 'word3') YIELD node, score RETURN count(*), sum(id(node)), max(score);
    CALL db.index.vector.queryNodes('near', 5, [1, 1]) YIELD node, score RETURN id(node), score";

/// Returns the count in the environment variable `variable`, or `default` if it is not set.
pub fn read_env_count(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |value| value.parse().unwrap())
}

/// Returns the files of `database`: the path itself, or the files under it if it is a directory.
pub fn list_database_files(database: &Path) -> Vec<PathBuf> {
    let Ok(entries) = database.read_dir() else { return vec![database.to_owned()] };
    let mut files: Vec<_> = entries.flat_map(|entry| list_database_files(&entry.unwrap().path())).collect();
    files.sort();
    files
}

pub fn copy_database(from: &Path, to: &Path) {
    if from.is_dir() {
        std::fs::create_dir(to).unwrap();
        from.read_dir()
            .unwrap()
            .map(Result::unwrap)
            .for_each(|entry| copy_database(&entry.path(), &to.join(entry.file_name())));
    } else {
        std::fs::copy(from, to).unwrap();
    }
}

pub fn get_repository_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Runs `text` and returns the last statement's rows, each as its values' literals joined by `, `.
#[track_caller]
pub fn query_rows(db: &Database, text: &str) -> Vec<String> {
    let rows = db.query(text).unwrap_or_else(|error| panic!("{text}\n{error}"));
    rows.iter().map(|row| row.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")).collect()
}

/// Runs `text` and returns its notices, one per line.
#[track_caller]
pub fn query_notices(db: &Database, text: &str) -> String {
    db.query(text).unwrap_or_else(|error| panic!("{text}\n{error}")).notices().join("\n")
}

/// Asserts that `text` fails with a message that contains all `substrings`.
#[track_caller]
pub fn assert_fails(db: &Database, text: &str, substrings: &[&str]) {
    match db.query(text) {
        Ok(rows) => panic!("{text}\nshould fail, but gave {rows:?}"),
        Err(error) => assert_contains_all(error.message(), substrings),
    }
}

#[track_caller]
pub fn assert_contains_all(message: &str, substrings: &[&str]) {
    assert!(substrings.iter().all(|substring| message.contains(substring)), "expected {substrings:?} in: {message}");
}

/// A temporary directory that is removed on drop.
pub struct TestDirectory(tempfile::TempDir);

impl TestDirectory {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Creates a directory with a copy of the files in examples/demo.
    pub fn with_demo_files() -> Self {
        let directory = Self::new();
        for file in get_repository_root().join("examples/demo").read_dir().unwrap().map(Result::unwrap) {
            std::fs::copy(file.path(), directory.0.path().join(file.file_name())).unwrap();
        }
        directory
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Returns the path of `name` in this directory, as a string literal of the query language.
    pub fn quote_path(&self, name: &str) -> String {
        Value::from(self.join(name).to_str().unwrap()).to_string()
    }

    /// Writes a file, and returns its path as [`Self::quote_path`] does.
    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.join(name), content).unwrap();
        self.quote_path(name)
    }

    /// Starts the `surmise` command in this directory.
    pub fn spawn_cli(&self, arguments: &[&str]) -> CliProcess {
        CliProcess::start(self.0.path(), arguments)
    }

    /// Runs the `surmise` command in this directory, with `input` on its standard input.
    pub fn run_cli(&self, arguments: &[&str], input: &str) -> ProcessOutput {
        let mut process = self.spawn_cli(arguments);
        process.write_stdin(input);
        process.wait_with_output()
    }
}

/// A running `surmise` command.
pub struct CliProcess {
    pub child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: tempfile::NamedTempFile,
}

impl CliProcess {
    pub fn start(directory: &Path, arguments: &[&str]) -> Self {
        Self::spawn(Self::build_command(directory, arguments))
    }

    pub fn build_command(directory: &Path, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_surmise"));
        command.args(arguments).current_dir(directory);
        command
    }

    pub fn spawn(mut command: Command) -> Self {
        let stderr = tempfile::NamedTempFile::new().unwrap();
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(stderr.reopen().unwrap()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child, stderr }
    }

    /// Writes `text` to the process's standard input, ignoring a closed pipe.
    pub fn write_stdin(&mut self, text: &str) {
        let _ = self.child.stdin.as_mut().unwrap().write_all(text.as_bytes());
    }

    /// Reads the next line of the process's standard output.
    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    pub fn wait_with_output(mut self) -> ProcessOutput {
        drop(self.child.stdin.take());
        let stdout = std::io::read_to_string(&mut self.stdout).unwrap();
        ProcessOutput { stdout, ..self.close_stdout_and_wait() }
    }

    /// Closes the read end of the standard output pipe, as `head` does, and waits for the process to exit.
    pub fn close_stdout_and_wait(mut self) -> ProcessOutput {
        drop(self.stdout);
        let code = self.child.wait().unwrap().code();
        ProcessOutput { code, stdout: String::new(), stderr: std::fs::read_to_string(self.stderr).unwrap() }
    }
}

#[derive(Debug)]
pub struct ProcessOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl ProcessOutput {
    /// Asserts that the process succeeded, and returns its standard output.
    #[track_caller]
    pub fn expect_success(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }

    /// Asserts that the process succeeded, and parses its standard output as JSON Lines.
    #[track_caller]
    pub fn parse_json_lines(self) -> Vec<serde_json::Value> {
        self.expect_success().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn assert_fails(&self, substrings: &[&str]) {
        assert_eq!(self.code, Some(1), "{self:?}");
        assert_contains_all(&self.stderr, substrings);
    }
}
