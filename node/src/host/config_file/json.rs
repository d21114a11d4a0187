use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode},
};
use serde_json::Value;

use super::{Change, ConfigError, Step};

pub(super) fn parse(text: &str) -> Result<Value, ConfigError> {
    jsonc_parser::parse_to_serde_value(text, &OPTIONS).map_err(|error| ConfigError::Invalid {
        line: error.line_display(),
        reason: error.kind().to_string(),
    })
}

pub(super) fn edit(text: &str, steps: &[Step]) -> Option<String> {
    let root = CstRootNode::parse(text, &OPTIONS).ok()?;
    for Step { table, key, change } in steps {
        let table = table
            .iter()
            .try_fold(root.object_value_or_set(), |table, name| in_force(&table, name)?.object_value())?;
        let list = || in_force(&table, key)?.array_value();
        match change {
            Change::Add(value) => drop(table.append(key, input(value))),
            Change::Set(value) => in_force(&table, key)?.set_value(input(value)),
            Change::Remove => copies(&table, key).for_each(CstObjectProp::remove),
            Change::InsertAt(index, value) => drop(list()?.insert(*index, input(value))),
            Change::RemoveAt(index) => list()?.elements().into_iter().nth(*index)?.remove(),
        }
    }
    Some(root.to_string())
}

/// Of a key that is given more than once, readers take the last.
fn in_force(table: &CstObject, key: &str) -> Option<CstObjectProp> {
    copies(table, key).last()
}

fn copies(table: &CstObject, key: &str) -> impl Iterator<Item = CstObjectProp> {
    table.properties().into_iter().filter(move |property| property.decoded_name().as_deref() == Some(key))
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(switch) => CstInputValue::Bool(*switch),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}

/// Comments and trailing commas, and nothing else that the file's own program would refuse.
const OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};
