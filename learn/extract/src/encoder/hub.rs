//! Locates a model's files: in a local directory, or on the Hugging Face hub.
//!
//! It follows the conventions of the `huggingface_hub` library, and shares its cache: `HF_HOME`, `HF_HUB_CACHE`,
//! `HF_ENDPOINT`, `HF_TOKEN`, `HF_TOKEN_PATH` and `HF_HUB_OFFLINE`. A cached file is used without any request.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use surmise_common::{Error, ErrorKind, ExecutionContext, Result, expand_home};
use ureq::tls::{RootCerts, TlsConfig};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const DEFAULT_REVISION: &str = "main";
/// A download fails after this long without data.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const CANCELLATION_CHECK_INTERVAL: Duration = Duration::from_millis(50);
const DOWNLOAD_BUFFER_BYTES: usize = 1 << 16;
const BUFFERED_CHUNK_COUNT: usize = 64;

fn read_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_valid_segment(segment: &str) -> bool {
    segment.starts_with(|c: char| c.is_ascii_alphanumeric())
        && segment.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Where the files of one model are.
pub(super) enum ModelSource<'a> {
    Directory(PathBuf),
    Hub(HubRepository<'a>),
}

impl<'a> ModelSource<'a> {
    /// `model` is a directory, `owner/name` or `owner/name@revision`.
    pub fn new(model: &'a str, context: &'a ExecutionContext) -> Result<Self> {
        context.require_file_access()?;
        let local_path = expand_home(model);
        if local_path.is_dir() {
            return Ok(Self::Directory(local_path));
        }
        let (name, revision) = model.split_once('@').unwrap_or((model, DEFAULT_REVISION));
        if name.split('/').count() > 2 || !name.split('/').chain(revision.split('/')).all(is_valid_segment) {
            return Err(Error::query(format!(
                "the model `{model}` is neither a directory nor a hub name such as `owner/model` or `owner/model@revision`"
            )));
        }
        let cache_home = read_variable("XDG_CACHE_HOME").map_or_else(|| expand_home("~/.cache"), PathBuf::from);
        let home = read_variable("HF_HOME").map_or_else(|| cache_home.join("huggingface"), |path| expand_home(&path));
        let cache = read_variable("HF_HUB_CACHE").map_or_else(|| home.join("hub"), |path| expand_home(&path));
        let directory = cache.join(format!("models--{}", name.replace('/', "--")));
        let commit =
            std::fs::read_to_string(directory.join("refs").join(revision)).ok().map(|text| text.trim().to_owned());
        let commit =
            commit.or_else(|| directory.join("snapshots").join(revision).is_dir().then(|| revision.to_owned()));
        Ok(Self::Hub(HubRepository { name, revision, home, directory, commit, context }))
    }

    /// Returns the path of the first of `names` that the model has. Any of them in the cache takes precedence.
    pub fn find_file(&mut self, names: &[&str]) -> Result<Option<PathBuf>> {
        let find_in = |directory: &Path| names.iter().map(|name| directory.join(name)).find(|path| path.is_file());
        let repository = match self {
            Self::Directory(directory) => return Ok(find_in(directory)),
            Self::Hub(repository) => repository,
        };
        if let Some(path) = repository.get_cache_directory("snapshots").and_then(|snapshot| find_in(&snapshot)) {
            return Ok(Some(path));
        }
        names.iter().find_map(|name| repository.download_file(name).transpose()).transpose()
    }
}

/// One revision of a model on the hub, with its directory in the cache.
pub(super) struct HubRepository<'a> {
    name: &'a str,
    revision: &'a str,
    home: PathBuf,
    directory: PathBuf,
    /// The commit that the revision resolves to, once it is known. All files come from it.
    commit: Option<String>,
    context: &'a ExecutionContext,
}

/// What the thread that downloads a file reports.
enum DownloadEvent {
    Response { status: u16, commit: Option<String>, length: Option<u64> },
    Data(Vec<u8>),
    Finished,
}

impl HubRepository<'_> {
    /// Returns the commit's directory under `section`, which is `snapshots`, or `.no_exist` for files that it lacks.
    fn get_cache_directory(&self, section: &str) -> Option<PathBuf> {
        self.commit.as_ref().map(|commit| self.directory.join(section).join(commit))
    }

    fn read_token(&self) -> Option<String> {
        let path = read_variable("HF_TOKEN_PATH").map_or_else(|| self.home.join("token"), |path| expand_home(&path));
        let token = read_variable("HF_TOKEN").or_else(|| std::fs::read_to_string(path).ok())?;
        Some(token.trim().to_owned()).filter(|token| !token.is_empty())
    }

    /// Downloads `file` into the cache. Returns `None` if the model has no such file.
    fn download_file(&mut self, file: &str) -> Result<Option<PathBuf>> {
        let is_offline = read_variable("HF_HUB_OFFLINE")
            .is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()));
        match self.get_cache_directory(".no_exist") {
            Some(missing_files) if is_offline || missing_files.join(file).exists() => return Ok(None),
            None if is_offline => {
                let (name, directory) = (self.name, self.directory.display());
                return Err(Error::query(format!(
                    "the model `{name}` is not in {directory}, and HF_HUB_OFFLINE is set"
                )));
            }
            _ => {}
        }
        let endpoint = read_variable("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_ENDPOINT.to_owned());
        let revision = self.commit.as_deref().unwrap_or(self.revision).replace('/', "%2F");
        let url = format!("{}/{}/resolve/{revision}/{file}", endpoint.trim_end_matches('/'), self.name);
        self.receive_file(&url, file).map_err(|error| match error.kind() {
            ErrorKind::Cancelled => error,
            kind => {
                let hint = "Check the name, the network and HF_TOKEN, or give the path of a directory with the model";
                Error::new(kind, format!("could not download {url}: {error}. {hint}"))
            }
        })
    }

    fn receive_file(&mut self, url: &str, file: &str) -> Result<Option<PathBuf>> {
        // A blocking read cannot be cancelled, so it runs on a thread that ends once nothing receives its events.
        let ((sender, events), url, token) = (sync_channel(BUFFERED_CHUNK_COUNT), url.to_owned(), self.read_token());
        std::thread::Builder::new().spawn(move || {
            let outcome = stream_response(&url, token, &sender);
            sender.send(outcome.map(|()| DownloadEvent::Finished))
        })?;
        let DownloadEvent::Response { status, commit, length } = self.wait_for_event(&events)? else { return Ok(None) };
        match (status, self.get_cache_directory(".no_exist")) {
            (200, _) => {}
            (404, Some(missing_files)) => return write_cache_file(&missing_files.join(file), "").map(|()| None),
            _ => return Err(std::io::Error::other(format!("HTTP status {status}")).into()),
        }
        std::fs::create_dir_all(&self.directory)?;
        let (task, mut temp_file) = (
            self.context.start_task(&format!("Downloading {file}"), length),
            tempfile::NamedTempFile::new_in(&self.directory)?,
        );
        while let DownloadEvent::Data(bytes) = self.wait_for_event(&events)? {
            temp_file.write_all(&bytes)?;
            task.advance(bytes.len() as u64)?;
        }
        validate_content(temp_file.path(), file)?;
        temp_file.as_file().sync_all()?;
        // A mirror that names no commit gets a snapshot with the revision's name.
        let commit = self
            .commit
            .get_or_insert(commit.filter(|commit| is_valid_segment(commit)).unwrap_or(self.revision.to_owned()));
        let snapshot = self.directory.join("snapshots").join(&*commit);
        std::fs::create_dir_all(&snapshot)?;
        temp_file.persist(snapshot.join(file)).map_err(|failure| failure.error)?;
        if commit != self.revision {
            write_cache_file(&self.directory.join("refs").join(self.revision), commit)?;
        }
        Ok(Some(snapshot.join(file)))
    }

    fn wait_for_event(&self, events: &Receiver<std::io::Result<DownloadEvent>>) -> Result<DownloadEvent> {
        let start = Instant::now();
        loop {
            self.context.check_cancelled()?;
            match events.recv_timeout(CANCELLATION_CHECK_INTERVAL) {
                Ok(event) => return Ok(event?),
                Err(RecvTimeoutError::Timeout) if start.elapsed() < IDLE_TIMEOUT => {}
                Err(_) => return Err(std::io::Error::from(std::io::ErrorKind::TimedOut).into()),
            }
        }
    }
}

fn write_cache_file(path: &Path, content: &str) -> Result<()> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    Ok(std::fs::write(path, content)?)
}

/// Sends the response to a GET of `url`, then its body. The token is not sent on to the target of a redirect.
fn stream_response(
    url: &str,
    token: Option<String>,
    sender: &SyncSender<std::io::Result<DownloadEvent>>,
) -> std::io::Result<()> {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let config = ureq::Agent::config_builder().tls_config(tls).http_status_as_error(false);
    let timeout = Some(IDLE_TIMEOUT);
    let mut request = config.timeout_connect(timeout).timeout_recv_response(timeout).build().new_agent().get(url);
    if let Some(token) = token {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let response = request.call().map_err(ureq::Error::into_io)?;
    let send = |event| sender.send(Ok(event)).map_err(|_| std::io::Error::from(std::io::ErrorKind::BrokenPipe));
    let commit = response.headers().get("x-repo-commit").and_then(|value| value.to_str().ok()).map(str::to_owned);
    send(DownloadEvent::Response {
        status: response.status().as_u16(),
        commit,
        length: response.body().content_length(),
    })?;
    let (mut body, mut buffer) = (response.into_body().into_reader(), vec![0; DOWNLOAD_BUFFER_BYTES]);
    while let length @ 1.. = body.read(&mut buffer)? {
        send(DownloadEvent::Data(buffer[..length].to_vec()))?;
    }
    Ok(())
}

/// Rejects a response that is not the requested `file`, such as the page of a captive portal, so that it is not cached.
fn validate_content(path: &Path, file: &str) -> Result<()> {
    let mut start = Vec::new();
    std::fs::File::open(path)?.take(DOWNLOAD_BUFFER_BYTES as u64).read_to_end(&mut start)?;
    let is_valid = match file.rsplit('.').next() {
        Some("json") => serde_json::from_slice::<serde::de::IgnoredAny>(&std::fs::read(path)?).is_ok(),
        Some("safetensors") => start.get(size_of::<u64>()) == Some(&b'{'),
        Some("bin") => start.starts_with(b"PK") || start.starts_with(b"\x80"),
        _ => start.trim_ascii_start().first().is_some_and(|first| *first != b'<'),
    };
    if is_valid { Ok(()) } else { Err(Error::data(format!("the response is not a {file}"))) }
}
