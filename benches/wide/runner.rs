//! Times statements through the Rust interface: `wide_runner DATABASE RUNS < statements`, one on each line.

use std::error::Error;
use std::time::Instant;

use surmise::Database;

#[cfg(feature = "cli")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, path, run_count] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: wide_runner DATABASE RUNS < statements".into());
    };
    let (script, database) = (std::io::read_to_string(std::io::stdin())?, Database::open(path)?);
    let mut connection = database.connect();
    let mut min_seconds = f64::INFINITY;
    for _ in 0..run_count.parse()? {
        let start_time = Instant::now();
        script.lines().try_for_each(|statement| connection.query(statement).map(drop))?;
        min_seconds = min_seconds.min(start_time.elapsed().as_secs_f64());
    }
    println!("{}", serde_json::json!({ "seconds": min_seconds }));
    Ok(())
}
