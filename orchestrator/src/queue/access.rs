//! Who is calling. On the socket the kernel says so, and on loopback a token does.

use anyhow::Context;
use axum::{
    extract::{ConnectInfo, Query, Request, State, connect_info::Connected},
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::Response,
    serve::IncomingStream,
};
use nix::unistd::{Uid, User};
use tokio::net::UnixListener;

use super::{
    api::{Answer, Refusal, Shared},
    store::Entry,
};

#[derive(Clone, Copy)]
pub struct Caller(pub u32);

impl Caller {
    pub fn name(self) -> String {
        User::from_uid(Uid::from_raw(self.0))
            .ok()
            .flatten()
            .map_or(format!("uid{}", self.0), |it| it.name)
    }

    /// Root and the server's own user, who can read its folder in any case.
    pub fn is_administrator(self) -> bool {
        self.0 == 0 || self.0 == Uid::current().as_raw()
    }

    pub fn may_read(self, entry: &Entry) -> bool {
        self.0 == entry.uid || self.is_administrator()
    }
}

#[derive(Clone)]
pub struct Peer(Option<Caller>);

impl Connected<IncomingStream<'_, UnixListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, UnixListener>) -> Self {
        Self(stream.io().peer_cred().ok().map(|it| Caller(it.uid())))
    }
}

pub async fn identify_peer(
    ConnectInfo(Peer(caller)): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Answer<Response> {
    Ok(pass_on(caller.context("the socket does not say who is calling")?, request, next).await)
}

pub async fn identify_token(
    State(server): Shared,
    Query(query): Query<Vec<(String, String)>>,
    request: Request,
    next: Next,
) -> Answer<Response> {
    let bearer = request
        .headers()
        .get(header::AUTHORIZATION)
        .and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
    let token =
        bearer.or(query.iter().find(|(key, _)| key == "token").map(|(_, token)| token.as_str()));
    let holder = server.store().holder_of(token.unwrap_or_default())?;
    let Some(uid) = holder else {
        let advice = "this needs your token; `morpho-orch jobs` prints the page's address with it";
        return Err(Refusal::new(StatusCode::UNAUTHORIZED, advice.into()));
    };
    Ok(pass_on(Caller(uid), request, next).await)
}

async fn pass_on(caller: Caller, mut request: Request, next: Next) -> Response {
    request.extensions_mut().insert(caller);
    let mut response = next.run(request).await;
    // Addresses hold a token, and answers hold users' text.
    let guards = [
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(guards.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
