//! Access control for the explorer. The token excludes other local users, the `Origin` check rejects cross-site
//! requests, and the `Host` check prevents DNS rebinding.

use tiny_http::Request;

use crate::{Error, ErrorKind, Result};

pub(super) struct Authenticator {
    port: u16,
    /// The first segment of every path. A cookie would also be sent to other servers on this host.
    token: String,
}

impl Authenticator {
    pub fn new(port: u16) -> Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes)
            .map_err(|error| Error::new(ErrorKind::Io, format!("cannot generate a random token: {error}")))?;
        Ok(Self { port, token: format!("{:032x}", u128::from_le_bytes(bytes)) })
    }

    pub fn format_url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    /// Returns the path of `request` after the token, or the reason for rejecting it.
    pub fn authorize_request<'a>(&self, request: &'a Request) -> Result<&'a str, &'static str> {
        let header = |name| request.headers().iter().find(|header| header.field.equiv(name)).map(|h| h.value.as_str());
        let host = header("Host").filter(|host| self.is_expected_host(host)).ok_or("The Host is not this server's.")?;
        if header("Origin").is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
            return Err("The request comes from another site.");
        }
        let path = request.url().split('?').next().unwrap_or_default().trim_start_matches('/');
        let authorized = path.split_once('/').filter(|(token, _)| self.is_valid_token(token));
        authorized
            .map(|(_, path)| path)
            .ok_or("Open the full URL that surmise printed, including its token and trailing slash.")
    }

    fn is_expected_host(&self, host: &str) -> bool {
        let (name, port) = host.split_once(':').unwrap_or((host, "80"));
        ["127.0.0.1", "localhost"].contains(&name) && port == self.port.to_string()
    }

    /// Compares `candidate` with the token in constant time.
    fn is_valid_token(&self, candidate: &str) -> bool {
        let differences = candidate
            .bytes()
            .zip(self.token.bytes())
            .fold(0, |accumulator, (a, b)| std::hint::black_box(accumulator | a ^ b));
        candidate.len() == self.token.len() && differences == 0
    }
}
