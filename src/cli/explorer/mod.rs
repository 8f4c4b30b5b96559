//! The explorer's HTTP server. It serves the static files in explorer/web, and runs the statements that they submit.

mod assets;
mod authenticator;
mod jobs;
mod json_encoding;

use std::io::Read;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value as Json, json};
use tiny_http::{Header, Method, Request, Response, Server};

use self::authenticator::Authenticator;
use self::jobs::JobRegistry;
use super::language::{complete_statement, tokenize};
use super::terminal::print_stderr;
use crate::{Database, Error, ErrorKind, Result};

const MAX_REQUEST_BYTES: usize = 16 << 20;

/// Even if content is injected into a page, it can only run this server's scripts and connect to this server.
const SECURITY_HEADERS: [(&str, &str); 5] = [
    ("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "same-origin"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Cache-Control", "no-store"),
];

/// A running server, which stops on drop.
pub(super) struct Explorer(Arc<ServerState>);

struct ServerState {
    server: Server,
    authenticator: Authenticator,
    jobs: JobRegistry,
}

/// The body of a POST request to `api`.
#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
enum ApiRequest {
    Query { job: String, text: String, parameters: Map<String, Json>, limit: usize },
    Progress { job: String },
    Cancel { job: String },
    Complete { before: String },
    Highlight { text: String },
}

struct HttpResponse {
    status: u16,
    content_type: &'static str,
    body: Vec<u8>,
}

impl Explorer {
    /// Starts the server on `port`. Port 0 selects any free port.
    pub fn start(database: &Database, port: u16) -> Result<Self> {
        let listen_error = |error: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Io, format!("the explorer cannot listen on port {port}: {error}. Try another --port"))
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| listen_error(&error))?;
        let authenticator = Authenticator::new(listener.local_addr()?.port())?;
        let server = Server::from_listener(listener, None).map_err(|error| listen_error(&error))?;
        let state = Arc::new(ServerState { server, authenticator, jobs: JobRegistry::new(database.clone()) });
        let listener_state = state.clone();
        std::thread::spawn(move || {
            for request in listener_state.server.incoming_requests() {
                let state = listener_state.clone();
                // If the thread cannot be spawned, dropping the request sends an error response.
                let _ = std::thread::Builder::new().spawn(move || state.handle_request(request));
            }
        });
        Ok(Self(state))
    }

    pub fn print_url(&self) {
        print_stderr(&format!("The explorer is at {}", self.0.authenticator.format_url()));
    }
}

impl Drop for Explorer {
    fn drop(&mut self) {
        self.0.server.unblock();
        self.0.jobs.close();
    }
}

impl ServerState {
    fn handle_request(&self, mut request: Request) {
        let HttpResponse { status, content_type, body } = self.route_request(&mut request);
        let mut response = Response::from_data(body).with_status_code(status);
        for (name, value) in SECURITY_HEADERS.into_iter().chain([("Content-Type", content_type)]) {
            response.add_header(Header::from_bytes(name, value).expect("the headers are ASCII"));
        }
        // Fails only if the client has disconnected.
        let _ = request.respond(response);
    }

    fn route_request(&self, request: &mut Request) -> HttpResponse {
        let path = match self.authenticator.authorize_request(request) {
            Ok(path) => path.to_owned(),
            Err(reason) => return HttpResponse::from_error(403, reason),
        };
        match (request.method(), assets::find_asset(&path)) {
            (Method::Get | Method::Head, Some(asset)) => {
                HttpResponse { status: 200, content_type: asset.media_type, body: asset.content.into() }
            }
            (Method::Post, _) if path == "api" => match read_api_request(request) {
                Ok(api_request) => HttpResponse::from_json(
                    self.handle_api_request(api_request).unwrap_or_else(|error| json!({"error": error.message()})),
                ),
                Err(error) => HttpResponse::from_error(400, &format!("The request is malformed: {error}")),
            },
            _ => HttpResponse::from_error(404, "There is no such page."),
        }
    }

    fn handle_api_request(&self, api_request: ApiRequest) -> Result<Json> {
        match api_request {
            ApiRequest::Query { job, text, parameters, limit } => {
                let parameters = parameters.into_iter().map(|(name, value)| (name, value.into()));
                self.jobs.run_job(job, &text, &parameters.collect(), limit)
            }
            ApiRequest::Progress { job } => Ok(json!({"tasks": self.jobs.get_progress(&job)})),
            ApiRequest::Cancel { job } => Ok(json!({"found": self.jobs.cancel_job(&job)})),
            ApiRequest::Complete { before } => {
                self.jobs.with_database(|database| Ok(json!(complete_statement(&before, &mut database.connect())?)))
            }
            ApiRequest::Highlight { text } => Ok(json!({"tokens": tokenize(&text)})),
        }
    }
}

fn read_api_request(request: &mut Request) -> std::io::Result<ApiRequest> {
    let mut body = Vec::new();
    request.as_reader().take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut body)?;
    if body.len() > MAX_REQUEST_BYTES {
        return Err(std::io::Error::other("it is over 16 MiB"));
    }
    Ok(serde_json::from_slice(&body)?)
}

impl HttpResponse {
    fn from_json(value: Json) -> Self {
        Self { status: 200, content_type: "application/json", body: value.to_string().into() }
    }

    fn from_error(status: u16, reason: &str) -> Self {
        Self { status, content_type: "text/plain; charset=utf-8", body: reason.into() }
    }
}
