use belfry_domain::settings::{Key, Scope, Settings, Sharing, Source, Type, Values, catalogue, scope};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Place, is_viewer, layer, load, parse_key};
use crate::actions::{Access, Action, Context, Result};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Effective {
    pub key: String,
    pub value: Value,
    /// The layer that won.
    pub source: Source,
}

/// A setting with all that a form needs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Described {
    #[serde(flatten)]
    pub effective: Effective,
    pub default: Value,
    /// Send it back with a change, which is then refused if the key has changed meanwhile.
    pub version: String,
    pub section: String,
    pub label: String,
    pub description: String,
    pub sharing: Sharing,
    pub acted_on: bool,
    pub locked: bool,
    /// By this caller.
    pub editable: bool,
    #[serde(flatten)]
    pub control: Control,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Control {
    /// `switch`, `number`, `choice`, `text`, `set`, `timeOfDay`, `timeZone` or `json`.
    #[serde(rename = "type")]
    pub kind: String,
    pub min: Option<i64>,
    pub max: Option<i64>,
    pub step: Option<f64>,
    pub unit: Option<String>,
    pub choices: Option<Vec<String>>,
}

/// The layers to read.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Layers {
    #[serde(flatten)]
    pub place: Place,
    /// What the caller read from `.ade/ade.yaml`, under dotted keys.
    pub team: Values,
    /// The same from `.ade/local.yaml`.
    pub local: Values,
    /// Leaves out the layers above this one.
    pub up_to: Option<Source>,
}

/// Gives a setting's value and the layer that it comes from.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Get {
    pub key: String,
    #[serde(flatten)]
    pub layers: Layers,
}

impl Action for Get {
    const NAME: &str = "settings.get";
    const ACCESS: Access = Access::Everyone;
    type Output = Effective;

    async fn run(self, cx: &mut Context<'_>) -> Result<Effective> {
        let key = parse_key(&self.key)?;
        Ok(Effective::of(&key, &self.layers.load(cx).await?))
    }
}

/// Lists every setting in the catalogue's order, then the custom keys that are set.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct List {
    #[serde(flatten)]
    pub layers: Layers,
}

impl Action for List {
    const NAME: &str = "settings.list";
    const ACCESS: Access = Access::Everyone;
    type Output = Vec<Described>;

    async fn run(self, cx: &mut Context<'_>) -> Result<Vec<Described>> {
        let Place { project, machine } = self.layers.place.clone();
        let named = Place { project: project.filter(|_| machine.is_none()), machine }.named(cx).await?;
        let settings = self.layers.load(cx).await?;
        let mut described = Vec::new();
        for key in settings.keys() {
            let target = super::layer_for(cx, &key, named.clone()).unwrap_or(Scope::Account);
            let version = scope::version(&*layer(cx, &target).await?, key.as_str());
            described.push(describe(&key, &settings, version, is_viewer(cx)));
        }
        Ok(described)
    }
}

impl Effective {
    pub(super) fn of(key: &Key, settings: &Settings) -> Self {
        let (value, source) = settings.resolve(key);
        Self { key: key.to_string(), value, source }
    }
}

impl Layers {
    async fn load(self, cx: &mut Context<'_>) -> Result<Settings> {
        let scopes = self.place.scopes(cx).await?;
        let settings = load(cx, scopes).await?.with(Source::Team, self.team).with(Source::Local, self.local);
        Ok(settings.up_to(self.up_to.unwrap_or(Source::Local)))
    }
}

fn describe(key: &Key, settings: &Settings, version: String, is_viewer: bool) -> Described {
    let setting = key.setting();
    let section = catalogue::SECTIONS
        .iter()
        .find(|section| section.settings.iter().any(|other| other.key == setting.key));
    Described {
        effective: Effective::of(key, settings),
        default: setting.default_value(),
        version,
        section: section.map_or("Custom", |section| section.title).into(),
        label: section.map_or(key.as_str(), |_| setting.label).into(),
        description: setting.description.into(),
        sharing: setting.sharing,
        acted_on: setting.acted_on,
        locked: setting.locked,
        editable: !(setting.locked || (setting.guarded && is_viewer)),
        control: control(setting.kind),
    }
}

fn control(kind: Type) -> Control {
    let plain = |kind: &str| Control {
        kind: kind.into(),
        min: None,
        max: None,
        step: None,
        unit: None,
        choices: None,
    };
    let among = |kind, choices: &[&str]| Control {
        choices: Some(choices.iter().map(|&choice| choice.into()).collect()),
        ..plain(kind)
    };
    match kind {
        Type::Switch => plain("switch"),
        Type::Number { min, max, decimals, unit } => Control {
            min: Some(min),
            max: Some(max),
            step: Some(1.0 / f64::from(10_u32.pow(decimals))),
            unit: Some(unit.symbol().to_owned()).filter(|symbol| !symbol.is_empty()),
            ..plain("number")
        },
        Type::Choice(choices) => among("choice", choices),
        Type::Text => plain("text"),
        Type::Set => plain("set"),
        Type::SetOf(choices) => among("set", choices),
        Type::TimeOfDay => plain("timeOfDay"),
        Type::TimeZone => plain("timeZone"),
        Type::Json => plain("json"),
    }
}
