//! The shell, on a pseudo-terminal of 80 columns.

use std::process::Command;

use rexpect::session::PtySession;

use crate::support::{TestDirectory, assert_contains_all, get_repository_root};

const TIMEOUT_MS: u64 = 60_000;
/// The line editor switches bracketed paste on when it starts to read, and off when it has an entry.
const BRACKETED_PASTE_ON: &str = "\x1b[?2004h";
const BRACKETED_PASTE_OFF: &str = "\x1b[?2004l";
const NON_TERMINATING_QUERY: &str = "MATCH (a)-[*]-(b) WHERE a.name + b.name = '' RETURN count(*);";

struct Terminal {
    session: PtySession,
    directory: TestDirectory,
}

impl Terminal {
    /// Starts a shell with the demo's database and files.
    fn open(colours: bool) -> Self {
        let directory = TestDirectory::with_demo_files();
        let mut command = Command::new("sh");
        command.args(["-c", "stty cols 80 rows 50; exec \"$0\" db --demo", env!("CARGO_BIN_EXE_surmise")]);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("TERM", "xterm");
        command.env("HOME", directory.join("")).envs((!colours).then_some(("NO_COLOR", "1")));
        command.current_dir(directory.join(""));
        let mut terminal =
            Self { session: rexpect::session::spawn_command(command, Some(TIMEOUT_MS)).unwrap(), directory };
        terminal.read_until(BRACKETED_PASTE_ON);
        terminal
    }

    fn send_keys(&mut self, keys: &str) {
        self.session.send(keys).unwrap();
        self.session.flush().unwrap();
    }

    /// Waits for `text`, and returns the output before it.
    #[track_caller]
    fn read_until(&mut self, text: &str) -> String {
        // rexpect maps each byte to one character.
        let bytes = self.session.exp_string(text).unwrap().chars().map(|byte| byte as u8).collect();
        String::from_utf8(bytes).unwrap()
    }

    /// Sends `keys` and Enter, and returns the output before the next prompt.
    #[track_caller]
    fn submit_line(&mut self, keys: &str) -> String {
        self.send_keys(&format!("{keys}\r"));
        self.read_until(BRACKETED_PASTE_OFF);
        self.read_until(BRACKETED_PASTE_ON)
    }
}

#[test]
fn ctrl_c_cancels_and_rolls_back_match_import_and_train() {
    let mut terminal = Terminal::open(false);
    let rows: String = (0..100_000).map(|number| format!("n{number}\tExtra\n")).collect();
    terminal.directory.write_file("extra0.tsv", format!("id\tkind\n{rows}"));
    for copy in 1..2000 {
        let [first, link] = [0, copy].map(|number| terminal.directory.join(&format!("extra{number}.tsv")));
        std::fs::hard_link(first, link).unwrap();
    }
    let state = |terminal: &mut Terminal| {
        let output = terminal.submit_line("PREDICT (d)-[p:DaG]->(g) TOP 1 RETURN g.id, p.score, COUNT { () };");
        output.split_once("1 row in").unwrap().0.to_owned()
    };
    let before = state(&mut terminal);
    for statement in
        [NON_TERMINATING_QUERY, "IMPORT NODES FROM 'extra*.tsv';", "TRAIN MODEL genes OPTIONS {epochs: 100000};"]
    {
        terminal.send_keys(&format!("{statement}\r"));
        terminal.read_until(BRACKETED_PASTE_OFF);
        std::thread::sleep(std::time::Duration::from_millis(500));
        terminal.send_keys("\x03");
        assert_contains_all(&terminal.read_until(BRACKETED_PASTE_ON), &["cancelled"]);
        assert_eq!(state(&mut terminal), before, "{statement}");
    }
}

#[test]
fn shell_and_transaction_survive_ctrl_c_and_errors() {
    let mut terminal = Terminal::open(false);
    terminal.submit_line("BEGIN; CREATE (:Kept);");
    assert_contains_all(&terminal.submit_line("RETURN 1 +;"), &["error", "line 1"]);
    terminal.send_keys("MATCH (n) DETACH DELETE n\r\x03");
    terminal.read_until(BRACKETED_PASTE_ON);
    terminal.read_until("surmise*> ");
    terminal.submit_line("COMMIT;");
    terminal.send_keys("\x04");
    terminal.session.exp_eof().unwrap();
    let count = terminal.directory.run_cli(&["db", "--format", "tsv"], "MATCH (n:Kept) RETURN count(n) AS n");
    assert_eq!(count.expect_success(), "n\n1\n");
}

#[test]
fn multiline_statement_supports_completion_and_history() {
    let mut terminal = Terminal::open(false);
    terminal.submit_line(".form\t tsv");
    assert_contains_all(
        &terminal.submit_line("mat\t (d:Dis\t)\rRETURN min(d.nam\t) AS first;"),
        &["first\r\nbarley colic"],
    );
    let edited = terminal.submit_line("\x1b[A\x1b[A\x05 WHERE d.id = 'D1'");
    assert_contains_all(&edited, &["first\r\nglassblower cough"]);
    assert_contains_all(&terminal.submit_line("REFRESH MODEL g\t;"), &["genes\t"]);
    assert_contains_all(&terminal.submit_line("IMPORT NODES FROM 'nod\t;"), &["unchanged", "126"]);
}

#[test]
fn keywords_and_mentions_are_highlighted_unless_no_color_is_set() {
    let highlighted = |word: &str| format!("\x1b[1m{word}\x1b[0m");
    let query =
        "EXTRACT (d)-[e]->(g) FROM '\\u001b[2J é Variants in ARV4 are strongly associated with harbour lung.' RETURN";
    for colours in [true, false] {
        let mut terminal = Terminal::open(colours);
        for columns in ["e.evidence", "g.name, e.evidence[0].text"] {
            terminal.send_keys(&format!("{query} {columns};\r"));
            let (echo, output) = (terminal.read_until(BRACKETED_PASTE_OFF), terminal.read_until(BRACKETED_PASTE_ON));
            assert_eq!(echo.contains(&highlighted("EXTRACT")), colours, "{echo:?}");
            assert_eq!(output.contains(&highlighted("ARV4")), colours, "{output:?}");
            assert!(output.contains("ARV4") && !output.contains("\x1b[2J") && (colours || !output.contains("\x1b[0m")));
        }
    }
}

#[test]
fn table_width_is_limited_to_terminal_width() {
    let mut terminal = Terminal::open(false);
    for (entry, expected) in [
        ("PREDICT (d)-[p:DaG]->(g) TOP 3 RETURN d, g, p.because;", "3 rows in"),
        ("CALL extractors();", "│ encoder_share ┆"),
        ("MATCH (n) RETURN n.id;", "26 more are not shown"),
        (".schema", "(:Disease)-[:DaG]->(:Gene)"),
        (".help", "TRAIN EXTRACTOR"),
        (".help predict", "TOP 5"),
        (".shema", "`.schema`"),
    ] {
        let output = terminal.submit_line(entry);
        assert_contains_all(&output, &[expected]);
        assert!(output.lines().all(|line| line.chars().count() <= 80), "{output}");
    }
}

#[test]
fn help_examples_run() {
    let examples = get_repository_root().join("src/cli/shell/help.txt");
    TestDirectory::with_demo_files().run_cli(&["db", "-f", examples.to_str().unwrap()], "").expect_success();
}
