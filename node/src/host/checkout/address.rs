//! From a repository's address to its project's name.

use std::net::IpAddr;

/// The host that git hands to SSH, and the user if the address has one.
pub(super) struct Login<'a> {
    pub(super) user: Option<&'a str>,
    pub(super) host: &'a str,
}

/// The name of the repository at `url`. `host_name` gives the host that SSH would connect to for a login.
pub(super) fn project(url: &str, host_name: impl FnOnce(&Login) -> Option<String>) -> String {
    let Some((login, path)) = over_ssh(url) else { return at_main_host(normalise(url)) };
    // The near end of a tunnel says nothing of which server is at the far end, and the alias does.
    let host = host_name(&login).filter(|host| !is_loopback(host)).unwrap_or_else(|| login.host.into());
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    at_main_host(normalise(&format!("ssh://{host}/{path}")))
}

/// One spelling for all of a repository's addresses, with no scheme, credentials, port or `.git`.
pub(super) fn normalise(url: &str) -> String {
    let (authority, path) = match (url.split_once("://"), url.split_once(':')) {
        (Some((_, rest)), _) => rest.split_once('/').unwrap_or((rest, "")),
        (None, Some((authority, path))) if !authority.contains('/') => (authority, path),
        _ => return without_suffix(url).into(),
    };
    let host = authority.rsplit('@').next().unwrap_or(authority);
    let host = host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(host, |(host, _)| host);
    let address = format!("{host}/{}", without_suffix(path).trim_start_matches('/'));
    // Forges ignore case, so two clones of one repository may differ in it. Local paths may not.
    if host.is_empty() { address } else { address.to_lowercase() }
}

fn without_suffix(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    path.strip_suffix(".git").unwrap_or(path).trim_end_matches('/')
}

/// The login and path of `ssh://user@host:port/path`, `user@host:path` or `[user@host:port]:path`.
fn over_ssh(url: &str) -> Option<(Login<'_>, &str)> {
    let (authority, path) = match url.split_once("://") {
        Some(("ssh" | "git+ssh" | "ssh+git", rest)) => rest.split_once('/')?,
        Some(_) => return None,
        None => url.split_once("]:").or_else(|| url.split_once(':'))?,
    };
    // Git takes the first for a local path, and the second for `helper::address`.
    if authority.contains('/') || path.starts_with(':') {
        return None;
    }
    let (user, host) = match authority.rsplit_once('@') {
        Some((user, host)) => (Some(user.trim_start_matches('[')), host),
        None => (None, authority),
    };
    let host = host.trim_start_matches('[');
    let host = match host.split_once(']') {
        Some((bracketed, _port)) => bracketed,
        None if host.parse::<IpAddr>().is_ok() => host,
        None => host.split_once(':').map_or(host, |(host, _port)| host),
    };
    Some((Login { user, host }, path))
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// Some forges serve SSH from a host of its own.
fn at_main_host(name: String) -> String {
    match name.split('/').collect::<Vec<_>>()[..] {
        ["ssh.github.com", ref path @ ..] => format!("github.com/{}", path.join("/")),
        ["altssh.gitlab.com", ref path @ ..] => format!("gitlab.com/{}", path.join("/")),
        ["altssh.bitbucket.org", ref path @ ..] => format!("bitbucket.org/{}", path.join("/")),
        ["ssh.dev.azure.com", "v3", organisation, project, repository] => {
            format!("dev.azure.com/{organisation}/{project}/_git/{repository}")
        }
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(url: &str) -> String {
        project(url, |login| (login.host == "tunnel").then(|| "127.0.0.1".into()))
    }

    #[test]
    fn every_address_of_a_repository_is_one_project() {
        for url in [
            "git@github.com:Acme/shop.git",
            "github.com:/acme/shop",
            "https://github.com/acme/shop/",
            "https://user:p@ss@GitHub.com:443/acme/shop.git",
            "ssh://git@github.com:22/acme/shop.git/",
            "git+ssh://git@ssh.github.com:443/acme/shop",
            "[git@github.com:22]:acme/shop",
        ] {
            assert_eq!(name(url), "github.com/acme/shop", "{url}");
        }
        assert_eq!(name("file:///srv/Shop.git"), name("/srv/Shop/.git"));
        assert_eq!(name("ssh://[::1]/shop"), name("ssh://[::1]:22/shop"));
        assert_eq!(name("git@[2001:db8::1]:shop"), name("https://[2001:db8::1]/shop"));
        assert_eq!(
            name("git@ssh.dev.azure.com:v3/acme/web/shop"),
            name("https://acme@dev.azure.com/acme/web/_git/shop")
        );
    }

    #[test]
    fn a_tunnel_keeps_its_alias() {
        assert_eq!(name("tunnel:acme/shop"), "tunnel/acme/shop");
    }
}
