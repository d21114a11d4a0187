//! The document of one scope.
//!
//! | Field | Holds |
//! |---|---|
//! | `value/<key>` | The value; for a set, only `true` |
//! | `element/<key>/<element>` | Whether a set has the element, where that differs from the default |
//! | `history/…`, `told/…` | See [`history`] |

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    Key, Refusal, Sharing, Source, Values, catalogue,
    history::{self, Author},
};
use crate::{Cell, Edit, Fields};

/// A layer that is replicated.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Account,
    /// By its name, such as its git remote.
    Project(String),
    /// By device id.
    Machine(String),
}

impl Scope {
    pub fn from_id(id: &str) -> Option<Self> {
        match id.split_once('/') {
            Some(("project", remote)) => Some(Self::Project(remote.into())),
            Some(("machine", device)) => Some(Self::Machine(device.into())),
            _ => (id == "account").then_some(Self::Account),
        }
    }

    /// The id of its document.
    pub fn id(&self) -> String {
        match self {
            Self::Account => "account".into(),
            Self::Project(remote) => format!("project/{remote}"),
            Self::Machine(device) => format!("machine/{device}"),
        }
    }

    pub fn source(&self) -> Source {
        match self {
            Self::Account => Source::Account,
            Self::Project(_) => Source::Project,
            Self::Machine(_) => Source::Machine,
        }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("one layer holds at most {} KiB of settings; unset some, or keep large values in a file", SCOPE_BYTES >> 10)]
pub struct Full;

/// Where a write of `key` goes, if the caller has `named` a scope or not.
pub fn for_key(key: &Key, named: Option<Scope>, this_machine: Scope) -> Result<Scope, Refusal> {
    match (named, key.setting().sharing) {
        (Some(Scope::Project(_)), Sharing::Machine) => Err(Refusal::NotShared(key.to_string())),
        (Some(named), _) => Ok(named),
        (None, Sharing::Machine) => Ok(this_machine),
        (None, _) => Ok(Scope::Account),
    }
}

/// A project's layer as readers see it: its `own` document over that of a `former` name.
///
/// Sets join element by element. Where both set a key, the former value comes first in its history, so that
/// `undo` brings it back.
pub fn over(own: &Fields, former: &Fields) -> Fields {
    let mut joined = own.clone();
    for (field, cell) in former.cells() {
        // What was cleared before the former name got its value did not mean that value.
        let shows = own.cell(field).is_none_or(|ours| &*ours.json == "null" && ours.stamp < cell.stamp);
        if shows {
            let stamp = history::stamp_before(own, field, cell.stamp);
            joined.resolve(field.clone(), vec![Cell { stamp, json: cell.json.clone() }]);
        }
    }
    joined
}

/// Every key that the scope sets.
pub fn values(fields: &Fields) -> Values {
    let sets = fields.under("element/").filter_map(|(rest, _)| Some(rest.split_once('/')?.0));
    let keys: BTreeSet<_> = fields.under("value/").map(|(key, _)| key).chain(sets).collect();
    keys.into_iter().filter_map(|key| Some((key.into(), value(fields, key)?))).collect()
}

pub fn value(fields: &Fields, key: &str) -> Option<Value> {
    let stored = fields.get(&format!("value/{key}"));
    let Some(setting) = catalogue::find(key).filter(|setting| setting.kind.is_set()) else { return stored };
    let mut is_set = stored.is_some();
    let mut set = elements(Some(&setting.default_value()));
    for (element, cell) in fields.under(&format!("element/{key}/")) {
        let Some(is_in) = cell.value() else { continue };
        is_set = true;
        if is_in {
            set.insert(element.into())
        } else {
            set.remove(element)
        };
    }
    is_set.then(|| set.into_iter().collect())
}

/// The elements of a set's value.
pub fn elements(value: Option<&Value>) -> BTreeSet<String> {
    value
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .map(String::from)
        .collect()
}

/// Changes whenever the key does. A caller that acts on an old view sends it back.
pub fn version(fields: &Fields, key: &str) -> String {
    let prefix = format!("element/{key}/");
    let stamps =
        fields.under(&prefix).map(|(_, cell)| cell.stamp).chain(fields.stamp(&format!("value/{key}")));
    let stamp = stamps.max().unwrap_or_default();
    format!("{:x}-{:x}", stamp.micros, stamp.writer)
}

/// Sets each key to its checked value, or clears it. Keys that would not change are left out.
pub fn write(fields: &Fields, changes: &[(Key, Option<Value>)], author: &Author) -> Result<Edit, Full> {
    let size =
        |key: &Key, value: Option<&Value>| value.map_or(0, |value| room(key.as_str(), &value.to_string()));
    let added: usize = changes.iter().map(|(key, new)| size(key, new.as_ref())).sum();
    let freed: usize = changes.iter().map(|(key, _)| size(key, value(fields, key.as_str()).as_ref())).sum();
    let live =
        fields.under("value/").chain(fields.under("element/")).filter(|(_, cell)| &*cell.json != "null");
    if added > freed
        && live.map(|(key, cell)| room(key, &cell.json)).sum::<usize>() + added - freed > SCOPE_BYTES
    {
        return Err(Full);
    }
    let edits = changes.iter().map(|(key, new)| change(fields, key, new.clone(), author, false));
    let edit = edits.fold(Edit::new(), Edit::and);
    Ok(if edit.is_empty() { edit } else { history::tidy(fields).and(edit) })
}

/// Takes back the newest change that has not been taken back. After a conflict, that restores the loser.
pub fn undo(fields: &Fields, key: &Key, author: &Author) -> Option<Edit> {
    let mut standing = Vec::new();
    for entry in history::of(fields, key.as_str()) {
        if entry.record.is_undo {
            standing.pop();
        } else {
            standing.push(entry);
        }
    }
    let last = standing.pop()?.record;
    let current = value(fields, key.as_str());
    let restored = match standing.pop() {
        Some(previous) if previous.lost => previous.record.value,
        _ if last.merges && current != last.value => {
            // Other machines' elements have arrived since, and stay.
            let default = key.setting().default_value();
            let [now, after, before] =
                [current, last.value, last.was].map(|set| elements(set.as_ref().or(Some(&default))));
            Some((&(&now - &(&after - &before)) | &(&before - &after)).into_iter().collect())
        }
        _ => last.was,
    };
    Some(change(fields, key, restored, author, true))
}

fn change(fields: &Fields, key: &Key, new: Option<Value>, author: &Author, is_undo: bool) -> Edit {
    let was = value(fields, key.as_str());
    if was == new && !is_undo {
        return Edit::new();
    }
    let merges = key.setting().kind.is_set();
    let edit = match merges {
        true => change_set(fields, key, new.as_ref()),
        false => put(fields, format!("value/{key}"), json!(new)),
    };
    let record = history::Record { is_undo, merges, ..author.record(fields, key.as_str(), was, new) };
    edit.and(author.file(key.as_str(), &record))
}

/// Only the elements that change are written, so that what other machines change meanwhile stays.
fn change_set(fields: &Fields, key: &Key, new: Option<&Value>) -> Edit {
    let prefix = format!("element/{key}/");
    let default = elements(Some(&key.setting().default_value()));
    let wanted = if new.is_some() { elements(new) } else { default.clone() };
    let stored = fields.under(&prefix).map(|(element, _)| element);
    let touched: BTreeSet<_> =
        stored.chain(wanted.symmetric_difference(&default).map(String::as_str)).collect();
    let edit = put(fields, format!("value/{key}"), json!(new.map(|_| true)));
    touched.into_iter().fold(edit, |edit, element| {
        let is_in = wanted.contains(element);
        let differs = is_in != default.contains(element);
        edit.and(put(fields, format!("{prefix}{element}"), json!(differs.then_some(is_in))))
    })
}

/// Compares with `fields` and not with the document that is written, which may be only the top of them.
fn put(fields: &Fields, field: String, value: Value) -> Edit {
    if fields.get::<Value>(&field).unwrap_or_default() == value {
        return Edit::new();
    }
    Edit::new().mark(field, value)
}

/// The floor bounds the number of fields too.
fn room(key: &str, json: &str) -> usize {
    (key.len() + json.len()).max(128)
}

/// With its history this fits a document, and without it a phone's view.
const SCOPE_BYTES: usize = 256 << 10;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::testing::Replica;

    impl Replica {
        fn set(&mut self, key: &str, typed: &str) {
            let key = Key::parse(key).unwrap();
            let value = key.value(&json!(typed)).unwrap();
            let edit = write(&self.fields, &[(key, Some(value))], &self.author()).unwrap();
            self.apply(edit);
        }

        fn undo(&mut self, key: &str) -> Option<Value> {
            let edit = undo(&self.fields, &Key::parse(key).unwrap(), &self.author()).unwrap();
            self.apply(edit);
            value(&self.fields, key)
        }
    }

    const FONT: &str = "terminal.fontSize";
    const BRANCHES: &str = "permissions.protectedBranches";

    #[test]
    fn sets_merge_by_element_and_never_conflict() {
        let [mut a, mut b] = Replica::pair();
        a.set(BRANCHES, "main, production, release");
        b.set(BRANCHES, "main, master, production, hotfix");
        a.meet(&mut b);
        assert_eq!(value(&a.fields, BRANCHES), Some(json!(["hotfix", "main", "production", "release"])));
        assert_eq!(history::new_conflicts(&a.fields).0, []);
        assert_eq!(a.undo(BRANCHES), Some(json!(["main", "production", "release"])));
    }

    #[test]
    fn a_conflict_is_told_once_and_undo_restores_the_loser() {
        let [mut a, mut b] = Replica::pair();
        a.set(FONT, "11");
        a.meet(&mut b);
        a.set(FONT, "12");
        b.set(FONT, "14");
        a.meet(&mut b);

        let (losers, told) = history::new_conflicts(&a.fields);
        assert_eq!(losers.iter().map(|entry| &entry.record.value).collect::<Vec<_>>(), [&Some(json!(12))]);
        a.apply(told);
        assert_eq!(history::new_conflicts(&a.fields).0, []);
        assert_eq!([a.undo(FONT), a.undo(FONT), a.undo(FONT)], [Some(json!(12)), Some(json!(11)), None]);
    }

    #[test]
    fn taking_turns_and_agreeing_are_not_conflicts() {
        let [mut a, mut b] = Replica::pair();
        a.set(FONT, "11");
        b.set(FONT, "11");
        a.meet(&mut b);
        a.set(FONT, "12");
        a.meet(&mut b);
        b.set(FONT, "13");
        assert_eq!(history::new_conflicts(&b.fields).0, []);
    }

    #[test]
    fn a_busy_key_does_not_push_out_a_quiet_one() {
        let [mut a, _] = Replica::pair();
        a.set(FONT, "11");
        for lines in 1_000..1_500 {
            a.set("terminal.scrollback", &lines.to_string());
        }
        assert!(history::all(&a.fields).len() <= 2 * history::KEPT_ENTRIES + 1);
        assert_eq!(a.undo("terminal.scrollback"), Some(json!(1_498)));
        assert_eq!(a.undo(FONT), None);
    }

    #[test]
    fn a_former_name_shows_through_and_loses_nothing() {
        let [mut own, mut former] = Replica::pair();
        own.set(FONT, "11");
        own.set(BRANCHES, "main, release");
        for size in ["12", "13", "14"] {
            former.set(FONT, size);
        }
        former.set(BRANCHES, "main, hotfix");
        let joined = over(&own.fields, &former.fields);
        assert_eq!(value(&joined, BRANCHES), Some(json!(["hotfix", "main", "release"])));
        assert_eq!(value(&joined, FONT), Some(json!(11)));

        own.apply(undo(&joined, &Key::parse(FONT).unwrap(), &own.author()).unwrap());
        assert_eq!(value(&over(&own.fields, &former.fields), FONT), Some(json!(14)));
    }

    #[test]
    fn a_full_scope_refuses_more() {
        let [a, _] = Replica::pair();
        let keys = (0..3_000).map(|n| (Key::parse(&format!("custom.k{n}")).unwrap(), Some(json!(n))));
        assert_eq!(write(&a.fields, &keys.collect::<Vec<_>>(), &a.author()), Err(Full));
    }
}
