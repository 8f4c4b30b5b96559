//! Model downloads, against a mock hub on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, channel};

use crate::extract::CREATE_NODES;
use crate::extract_encoder::{ModelLayout, write_model};
use crate::support::{CliProcess, ProcessOutput, TestDirectory};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// Serves one model under every name. `gated` needs a token, `portal` first returns HTML, and `stalled` never finishes.
struct MockHub {
    directory: TestDirectory,
    endpoint: String,
    requested_paths: Receiver<String>,
}

impl MockHub {
    fn start(layout: ModelLayout) -> Self {
        let (directory, listener) = (TestDirectory::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (endpoint, (sender, requested_paths)) = (format!("http://{}", listener.local_addr().unwrap()), channel());
        write_model(&directory.join("model"), layout);
        let import = format!("IMPORT ARTICLES FROM {}", directory.write_file("article.txt", "ARV1 causes gout."));
        let extractor = "CREATE EXTRACTOR x FOR (:Disease)-[:DaG]->(:Gene); CREATE RULE x.all VOTE true WHEN true";
        directory.run_cli(&["db"], &[CREATE_NODES, &import, extractor].join(";")).expect_success();
        let model_directory = directory.join("model");
        std::thread::spawn(move || {
            let (mut open_streams, mut has_served_html) = (Vec::<TcpStream>::new(), false);
            for mut stream in listener.incoming().map(Result::unwrap) {
                let head = Vec::from_iter(
                    BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()),
                );
                let path = head[0].split(' ').nth(1).unwrap();
                let has_token = head.iter().any(|line| line.eq_ignore_ascii_case("authorization: Bearer placeholder"));
                let (status, body) = match std::fs::read(model_directory.join(path.rsplit('/').next().unwrap())) {
                    _ if path.contains("/gated/") && !has_token => (401, Vec::new()),
                    _ if path.contains("/portal/") && !std::mem::replace(&mut has_served_html, true) => {
                        (200, b"<html>".to_vec())
                    }
                    Ok(bytes) => (200, bytes),
                    Err(_) => (404, Vec::new()),
                };
                let length = body.len() + usize::from(path.contains("/stalled/"));
                let _ = sender.send(path.to_owned());
                write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: {length}\r\nX-Repo-Commit: {COMMIT}\r\n\r\n")
                    .unwrap();
                stream.write_all(&body).unwrap();
                open_streams.push(stream);
            }
        });
        Self { directory, endpoint, requested_paths }
    }

    fn start_training(&self, model: &str, variables: &[(&str, &str)]) -> CliProcess {
        let statement = format!("TRAIN EXTRACTOR x OPTIONS {{encoder: '{model}', fine_tune: false}}");
        let mut command = CliProcess::build_command(&self.directory.join(""), &["db", "-c", &statement]);
        command.env_clear().env("HF_ENDPOINT", &self.endpoint).env("HF_HOME", self.directory.join("home"));
        command.envs(variables.iter().copied());
        CliProcess::spawn(command)
    }

    fn train(&self, model: &str, variables: &[(&str, &str)]) -> ProcessOutput {
        self.start_training(model, variables).wait_with_output()
    }

    fn take_requests(&self) -> Vec<String> {
        self.requested_paths.try_iter().collect()
    }

    fn get_cache_path(&self, path: &str) -> PathBuf {
        self.directory.join("home/hub").join(path)
    }
}

#[test]
fn token_revision_cache_and_offline_mode_follow_the_hubs_conventions() {
    let hub = MockHub::start(ModelLayout::Bert);
    hub.train("example/gated", &[]).assert_fails(&["401", "HF_TOKEN"]);
    hub.train("example/gated", &[("HF_TOKEN", "placeholder")]).expect_success();
    assert_eq!(std::fs::read_to_string(hub.get_cache_path("models--example--gated/refs/main")).unwrap(), COMMIT);
    assert!(hub.get_cache_path(&format!("models--example--gated/snapshots/{COMMIT}/model.safetensors")).is_file());
    hub.take_requests();
    hub.train("example/gated", &[]).expect_success();
    hub.train("example/other", &[("HF_HUB_OFFLINE", "1")]).assert_fails(&["HF_HUB_OFFLINE"]);
    assert!(hub.take_requests().is_empty());
    hub.train("example/pinned@v2", &[]).expect_success();
    assert_eq!(hub.take_requests()[0], "/example/pinned/resolve/v2/config.json");
}

#[test]
fn bad_response_is_not_cached_and_missing_files_are_requested_once() {
    let hub = MockHub::start(ModelLayout::LegacyPytorch);
    hub.train("example/portal", &[]).assert_fails(&["not a config.json"]);
    hub.train("example/portal", &[]).expect_success();
    assert!(hub.take_requests().iter().any(|path| path.ends_with("pytorch_model.bin")));
    hub.train("example/portal", &[]).expect_success();
    assert!(hub.take_requests().is_empty());
}

#[test]
#[cfg(unix)]
fn stalled_download_can_be_interrupted() {
    let hub = MockHub::start(ModelLayout::Bert);
    let process = hub.start_training("example/stalled", &[]);
    hub.requested_paths.recv().unwrap();
    rustix::process::kill_process(rustix::process::Pid::from_child(&process.child), rustix::process::Signal::INT)
        .unwrap();
    let output = process.wait_with_output();
    assert!(output.code != Some(0) && !output.stderr.contains("could not download"), "{output:?}");
}
