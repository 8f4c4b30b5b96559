//! Authentication and permissions of the explorer's server. explorer/tests has the tests of its pages.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use serde_json::{Value as Json, json};

use crate::support::{CliProcess, TestDirectory, assert_contains_all};

struct Server {
    child: Child,
    host: String,
    token: String,
}

impl Server {
    fn start(directory: &TestDirectory, arguments: &[&str]) -> Self {
        let mut command = CliProcess::build_command(&directory.join(""), arguments);
        let mut child = command.arg("--ui").stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
        let [_, _, host, token, ""] = line.split('/').collect::<Vec<_>>()[..] else { panic!("{line}") };
        Self { child, host: host.to_owned(), token: token.to_owned() }
    }

    /// Returns the status code and the full response.
    fn send_request(&self, line: &str, headers: &str, body: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        write!(stream, "{line} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response)
    }

    fn send_authorized_request(&self, method: &str, path: &str, body: &str) -> (u16, String) {
        self.send_request(&format!("{method} /{}/{path}", self.token), &format!("Host: {}\r\n", self.host), body)
    }

    fn run_query(&self, text: &str) -> Json {
        let (_, response) = self.send_authorized_request("POST", "api", &build_query_body(text));
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    fn query_error(&self, text: &str) -> String {
        self.run_query(text)["error"].as_str().unwrap().to_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn build_query_body(text: &str) -> String {
    json!({"action": "query", "job": "test", "text": text, "parameters": {}, "limit": 10}).to_string()
}

#[test]
fn request_requires_valid_token_host_and_origin() {
    let directory = TestDirectory::new();
    let (server, other) = (Server::start(&directory, &[]), Server::start(&directory, &[]));
    let (token, host) = (&server.token, &server.host);
    let port = host.strip_prefix("127.0.0.1:").unwrap();
    let (api, host_header) = (format!("POST /{token}/api"), format!("Host: {host}\r\n"));
    for (line, headers) in [
        ("GET /".to_owned(), host_header.clone()),
        ("POST /api".to_owned(), host_header.clone()),
        (format!("POST /{}/api", other.token), host_header.clone()),
        (format!("POST /{}/api", &token[..31]), host_header.clone()),
        (api.clone(), String::new()),
        (api.clone(), format!("Host: example.org:{port}\r\n")),
        (api.clone(), format!("{host_header}Origin: http://example.org\r\n")),
        (api.clone(), format!("{host_header}Origin: http://{}\r\n", other.host)),
        (api.clone(), format!("{host_header}Origin: null\r\n")),
    ] {
        assert_eq!(server.send_request(&line, &headers, &build_query_body("CREATE ()")).0, 403, "{line}\n{headers}");
    }
    let localhost_headers = format!("Host: localhost:{port}\r\nOrigin: http://localhost:{port}\r\n");
    assert_eq!(server.send_request(&api, &localhost_headers, &build_query_body("CREATE ()")).0, 200);
    assert_eq!(server.run_query("MATCH (n) RETURN count(n)")["rows"], json!([[1]]));
}

#[test]
fn server_serves_only_bundled_assets() {
    let directory = TestDirectory::new();
    directory.write_file("notes.txt", "private");
    let server = Server::start(&directory, &[]);
    assert_contains_all(
        &server.send_authorized_request("GET", "", "").1,
        &["200 OK", "default-src 'self'", "<title>Surmise"],
    );
    for path in ["notes.txt", "../notes.txt", "api"] {
        assert_eq!(server.send_authorized_request("GET", path, "").0, 404, "{path}");
    }
    assert_eq!(server.send_authorized_request("POST", "api", "{").0, 400);
}

#[test]
fn statements_have_no_file_access_and_respect_read_only() {
    let directory = TestDirectory::with_demo_files();
    let server = Server::start(&directory, &["db"]);
    for statement in ["IMPORT NODES FROM 'nodes.tsv'", "EXPORT (RETURN 1 AS n) TO 'n.csv'", "BACKUP TO 'copy'"] {
        assert_contains_all(&server.query_error(statement), &["file or network access"]);
    }
    assert_contains_all(&server.query_error("BEGIN; CREATE ()"), &["rolled back"]);
    assert_eq!(server.run_query("BEGIN; CREATE (); MATCH (n) RETURN count(n); COMMIT")["rows"], json!([[1]]));
    assert_contains_all(&Server::start(&directory, &["db", "--read-only"]).query_error("CREATE ()"), &["read-only"]);
}

#[test]
fn port_in_use_is_an_error() {
    let directory = TestDirectory::new();
    let server = Server::start(&directory, &[]);
    let port = server.host.split_once(':').unwrap().1;
    directory.run_cli(&["--ui", "--port", port], "").assert_fails(&["cannot listen", port]);
}
