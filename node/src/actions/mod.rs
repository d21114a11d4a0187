//! Every operation, defined once. The CLI, the socket, the local web app and phones all come through here.

pub mod account;
mod context;
pub mod devices;
mod dispatch;
mod error;
mod expiry;
pub mod ids;
pub(crate) mod leftovers;
pub mod linked_files;
pub mod notifications;
pub mod pairing;
pub mod presence;
pub mod presets;
pub mod projects;
pub mod push;
pub mod secrets;
pub mod settings;
pub mod status;
pub mod ui;
pub mod usage;
pub mod work;

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

pub use self::{
    context::Context,
    dispatch::{Access, Caller, Listing},
    error::{ActionError, Fault},
};
pub(crate) use self::{dispatch::Request, expiry::Expiry};
use crate::engine::{Event, News};
pub use crate::store::Query;

pub type Result<T, E = ActionError> = std::result::Result<T, E>;

/// An action's output as JSON, or why there is none.
pub type Reply = Result<Box<RawValue>>;

/// The type is the action's params, and its doc comment is the action's description.
///
/// An action does no IO and never waits, so the simulator can run it: to wait, subscribe and then read.
pub trait Action: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &'static str;
    const ACCESS: Access;
    type Output: Serialize + DeserializeOwned + JsonSchema;

    /// The kind and id of a document that it will read, so that a burst of calls is served by one query.
    fn subject(&self) -> Option<(&'static str, &str)> {
        None
    }

    /// The free text in it that it will write down. Secrets are masked there before it runs.
    fn texts(&mut self) -> Vec<&mut String> {
        Vec::new()
    }

    fn run(self, cx: &mut Context<'_>) -> impl Future<Output = Result<Self::Output>> + Send;
}

pub static ACTIONS: &[Listing] = &[
    Listing::of::<account::Arrive>(),
    Listing::of::<account::Candidate>(),
    Listing::of::<account::Delete>(),
    Listing::of::<account::Host>(),
    Listing::of::<account::Join>(),
    Listing::of::<account::JoinedWith>(),
    Listing::of::<account::Leave>(),
    Listing::of::<account::UseRelay>(),
    Listing::of::<devices::Bar>(),
    Listing::of::<devices::Dropped>(),
    Listing::of::<devices::List>(),
    Listing::of::<devices::Remove>(),
    Listing::of::<devices::Rename>(),
    Listing::of::<ids::Complete>(),
    Listing::of::<linked_files::Approve>(),
    Listing::of::<linked_files::Compare>(),
    Listing::of::<linked_files::History>(),
    Listing::of::<linked_files::Link>(),
    Listing::of::<linked_files::List>(),
    Listing::of::<linked_files::Names>(),
    Listing::of::<linked_files::Unlink>(),
    Listing::of::<linked_files::Waiting>(),
    Listing::of::<notifications::Announce>(),
    Listing::of::<notifications::Dismiss>(),
    Listing::of::<notifications::List>(),
    Listing::of::<notifications::Read>(),
    Listing::of::<notifications::Send>(),
    Listing::of::<pairing::Invite>(),
    Listing::of::<pairing::Joiner>(),
    Listing::of::<pairing::Wait>(),
    Listing::of::<settings::Add>(),
    Listing::of::<settings::Export>(),
    Listing::of::<settings::Get>(),
    Listing::of::<settings::History>(),
    Listing::of::<settings::Import>(),
    Listing::of::<settings::List>(),
    Listing::of::<settings::Remove>(),
    Listing::of::<settings::Reset>(),
    Listing::of::<settings::Set>(),
    Listing::of::<settings::TellConflicts>(),
    Listing::of::<settings::Undo>(),
    Listing::of::<settings::Unset>(),
    Listing::of::<presence::Screen>(),
    Listing::of::<presence::Set>(),
    Listing::of::<presence::Show>(),
    Listing::of::<presence::Touch>(),
    Listing::of::<presets::Delete>(),
    Listing::of::<presets::Env>(),
    Listing::of::<presets::List>(),
    Listing::of::<presets::Save>(),
    Listing::of::<presets::Show>(),
    Listing::of::<projects::Introduce>(),
    Listing::of::<push::Add>(),
    Listing::of::<push::Except>(),
    Listing::of::<push::Log>(),
    Listing::of::<push::Received>(),
    Listing::of::<push::Register>(),
    Listing::of::<push::Remove>(),
    Listing::of::<push::Routes>(),
    Listing::of::<push::Test>(),
    Listing::of::<push::Unregister>(),
    Listing::of::<secrets::Delete>(),
    Listing::of::<secrets::Get>(),
    Listing::of::<secrets::List>(),
    Listing::of::<secrets::Pull>(),
    Listing::of::<secrets::Set>(),
    Listing::of::<secrets::Settle>(),
    Listing::of::<secrets::Share>(),
    Listing::of::<secrets::requests::Answer>(),
    Listing::of::<secrets::requests::Collect>(),
    Listing::of::<secrets::requests::Conclude>(),
    Listing::of::<secrets::requests::List>(),
    Listing::of::<secrets::requests::Raise>(),
    Listing::of::<status::CheckStore>(),
    Listing::of::<status::Show>(),
    Listing::of::<status::SyncWait>(),
    Listing::of::<status::Unsent>(),
    Listing::of::<usage::Check>(),
    Listing::of::<usage::Graphs>(),
    Listing::of::<usage::Ledger>(),
    Listing::of::<usage::Record>(),
    Listing::of::<usage::Review>(),
    Listing::of::<usage::Show>(),
    Listing::of::<work::Answer>(),
    Listing::of::<work::Ask>(),
    Listing::of::<work::Delete>(),
    Listing::of::<work::Done>(),
    Listing::of::<work::Exit>(),
    Listing::of::<work::Fail>(),
    Listing::of::<work::Gone>(),
    Listing::of::<work::List>(),
    Listing::of::<work::Merged>(),
    Listing::of::<work::Mute>(),
    Listing::of::<work::Note>(),
    Listing::of::<work::Observe>(),
    Listing::of::<work::Record>(),
    Listing::of::<work::Release>(),
    Listing::of::<work::Settle>(),
    Listing::of::<work::SettleDone>(),
    Listing::of::<work::Show>(),
    Listing::of::<work::Snooze>(),
    Listing::of::<work::Start>(),
    Listing::of::<work::Take>(),
    Listing::of::<work::Unmute>(),
    Listing::of::<work::Unsettle>(),
    Listing::of::<work::Update>(),
    Listing::of::<work::Wake>(),
    Listing::of::<work::Watched>(),
    Listing::of::<ui::Address>(),
    Listing::of::<ui::Announce>(),
    Listing::of::<ui::Qr>(),
];

/// What watchers are told of a step. A kind of document that is not named here is never shown to them.
pub(crate) async fn events(cx: &mut Context<'_>, news: &News) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for changed in &news.documents {
        let id = &changed.name.id;
        match changed.name.kind.as_str() {
            belfry_domain::devices::KIND => {
                events.push(Event::new("device", id, &devices::show(cx, id).await?))
            }
            belfry_domain::settings::KIND => {
                events.push(Event::new("settings", id, &settings::show(cx, id).await?))
            }
            belfry_domain::notifications::KIND => {
                events.push(Event::new("notification", id, &notifications::show(cx, id).await?))
            }
            belfry_domain::notifications::delivery::KIND => {
                events.push(Event::new("push", id, &push::show(cx, id).await?))
            }
            belfry_domain::notifications::route::KIND => {
                events.push(Event::new("pushRoute", id, &push::show_route(cx, id).await?))
            }
            belfry_domain::presence::KIND => {
                events.push(Event::new("presence", id, &presence::Show {}.run(cx).await?))
            }
            belfry_domain::work::KIND => {
                events.push(Event::new("work", id, &work::show(cx, id, &changed.after).await?))
            }
            belfry_domain::secrets::request::KIND => {
                events.push(Event::new("secretRequest", id, &secrets::requests::card(cx, id).await?))
            }
            belfry_domain::presets::KIND => {
                events.push(Event::new("preset", id, &belfry_domain::presets::Preset::read(&changed.after)))
            }
            belfry_domain::usage::ledger::PAGE_KIND => {
                events.push(Event::new("usageDay", id, &usage::page(&changed.after)))
            }
            _ => {}
        }
    }
    if news.network {
        events.push(Event::new("status", &cx.me().to_string(), &status::Show {}.run(cx).await?));
    }
    Ok(events)
}
