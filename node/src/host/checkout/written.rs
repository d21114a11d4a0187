//! The remote as the repository's own file spells it. Version 0.1 named projects by this, so what it stored is
//! found only as long as this reads a file the same way.

pub(super) fn remote_url(config: &str) -> Option<String> {
    let mut remote = None;
    let mut urls = Vec::new();
    for line in config.trim_start_matches('\u{feff}').lines().map(str::trim) {
        if let Some(header) = line.strip_prefix('[') {
            let section =
                header.split_once('"').filter(|(kind, _)| kind.trim().eq_ignore_ascii_case("remote"));
            remote = section.and_then(|(_, name)| name.split('"').next());
        } else if let (Some(name), Some((key, value))) = (remote, line.split_once('='))
            && key.trim().eq_ignore_ascii_case("url")
        {
            urls.push((name, unquote(value)));
        }
    }
    urls.into_iter()
        .filter(|(_, url)| !url.is_empty())
        .min_by_key(|(name, _)| *name != "origin")
        .map(|(_, url)| url)
}

/// A value without its quotes or the comment after it.
fn unquote(value: &str) -> String {
    let mut quoted = false;
    let before_comment = value.chars().take_while(|&c| {
        quoted ^= c == '"';
        quoted || !matches!(c, '#' | ';')
    });
    before_comment.filter(|&c| c != '"').collect::<String>().trim().into()
}
