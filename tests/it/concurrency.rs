//! Threads that share one database.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use surmise::{Database, Observer};

use crate::support::{TestDirectory, query_rows, read_env_count};

const ACCOUNT_COUNT: u64 = 2000;

/// Money moves between accounts, and each account always has exactly one edge.
fn assert_invariants(db: &Database) {
    assert_eq!(
        query_rows(db, "MATCH (a:Account)-[:PAID]->() RETURN count(*), count(DISTINCT a), sum(a.balance)"),
        [format!("{ACCOUNT_COUNT}, {ACCOUNT_COUNT}, 0")]
    );
}

fn read_resident_megabytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<u64>().ok())
        .map(|kilobytes| kilobytes / 1000)
}

/// `SURMISE_SOAK_SECONDS` sets the duration. Prints the resident memory after each round.
#[test]
fn invariants_hold_with_eight_readers_and_one_writer() {
    let (directory, period) =
        (TestDirectory::new(), Duration::from_secs(read_env_count("SURMISE_SOAK_SECONDS", 2) as u64) / 10);
    let db = Database::open(directory.join("db")).unwrap();
    query_rows(
        &db,
        &format!("UNWIND range(0, {ACCOUNT_COUNT} - 1) AS id CREATE (a:Account {{id: id, balance: 0}})-[:PAID]->(a)"),
    );
    let pay = "MATCH (a {id: $a})-[old:PAID]->(), (b {id: $b}) DELETE old CREATE (a)-[:PAID]->(b)
               SET a.balance = a.balance - 1 SET b.balance = b.balance + 1";
    let (pay, done) = (db.prepare(pay).unwrap(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    assert_invariants(&db);
                }
            });
        }
        let writer = scope.spawn(|| {
            let mut commits = 0;
            for round in 0..10 {
                let started = Instant::now();
                while started.elapsed() < period {
                    commits += 1;
                    pay.query([
                        ("a", (commits * 7 % ACCOUNT_COUNT) as i64),
                        ("b", (commits * commits % ACCOUNT_COUNT) as i64),
                    ])
                    .unwrap();
                }
                println!("{commits} commits, {:?} MB resident", read_resident_megabytes());
                // The backup runs concurrently with the readers and with the next round's writes.
                let (db, backup) = (&db, directory.join(&format!("backup {round}")));
                scope.spawn(move || {
                    db.query_with("BACKUP TO $path", [("path", backup.to_str().unwrap())]).unwrap();
                    assert_invariants(&Database::open(&backup).unwrap());
                });
            }
        });
        let result = writer.join();
        done.store(true, Relaxed);
        result.unwrap();
    });
    query_rows(&db, "CHECK");
}

/// Blocks a statement at its first progress report, until it receives the resume signal.
struct PausingObserver(Mutex<Option<(mpsc::Sender<()>, mpsc::Receiver<()>)>>);

impl Observer for PausingObserver {
    fn task_advanced(&self, _: u64) {
        if let Some((paused, resume)) = self.0.lock().unwrap().take() {
            paused.send(()).unwrap();
            let _ = resume.recv();
        }
    }
}

#[test]
fn training_blocks_neither_readers_nor_writers() {
    let directory = TestDirectory::new();
    directory.run_cli(&["db", "--demo"], "").expect_success();
    let db = Database::open(directory.join("db")).unwrap();
    for train in ["TRAIN MODEL genes", "TRAIN EXTRACTOR dag"] {
        let ((paused, paused_receiver), (resume, resume_receiver)) = (mpsc::channel(), mpsc::channel());
        let mut connection = db.connect();
        connection.set_observer(Arc::new(PausingObserver(Mutex::new(Some((paused, resume_receiver))))));
        let training = std::thread::spawn(move || connection.query(train).map(drop));
        paused_receiver.recv().unwrap();
        query_rows(&db, "CREATE (:Meanwhile)");
        resume.send(()).unwrap();
        training.join().unwrap().unwrap();
    }
    assert_eq!(query_rows(&db, "MATCH (m:Meanwhile) RETURN count(*)"), ["2"]);
}
