//! Why an action failed, sorted by who can put it right.

use std::{fmt::Display, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::StoreError;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ActionError {
    #[error("there is no action `{0}`; `belfry actions list` shows them all")]
    Unknown(String),
    /// The caller gave something that makes no sense.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// This caller may never do that.
    #[error("{0}")]
    Forbidden(String),
    /// It cannot be done in the present state, as when an answer comes too late.
    #[error("{0}")]
    Conflict(String),
    /// The relay is needed and was not reached. Worth trying again.
    #[error("{0}")]
    Unreachable(String),
    #[error(transparent)]
    Store(Arc<StoreError>),
}

/// A JSON-RPC error object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub code: i32,
    pub message: String,
}

impl Fault {
    pub const PARSE: i32 = -32700;
    pub const BAD_REQUEST: i32 = -32600;
    pub const UNKNOWN: i32 = -32601;
    pub const INVALID: i32 = -32602;
    pub const INTERNAL: i32 = -32603;
    pub const NOT_FOUND: i32 = 1;
    pub const FORBIDDEN: i32 = 2;
    pub const CONFLICT: i32 = 3;
    pub const UNREACHABLE: i32 = 4;
    /// A viewer's command succeeded, and its result could not be sent.
    pub const RESULT_WITHHELD: i32 = 5;
}

impl ActionError {
    pub fn invalid(cause: impl Display) -> Self {
        Self::Invalid(cause.to_string())
    }

    /// For work that the node does unasked: only a failing store is worth failing the step for.
    pub(crate) fn or_default<T: Default>(self) -> Result<T, StoreError> {
        tracing::error!(error = %self.unless_store()?, "skipped some of the node's own work");
        Ok(T::default())
    }

    pub(crate) fn unless_store(self) -> Result<Self, StoreError> {
        match self {
            Self::Store(error) => Err(Arc::into_inner(error).unwrap_or(StoreError::Damaged("record"))),
            other => Ok(other),
        }
    }
}

impl From<StoreError> for ActionError {
    fn from(error: StoreError) -> Self {
        Self::Store(error.into())
    }
}

impl From<ActionError> for Fault {
    fn from(error: ActionError) -> Self {
        let code = match error {
            ActionError::Unknown(_) => Self::UNKNOWN,
            ActionError::Invalid(_) => Self::INVALID,
            ActionError::NotFound(_) => Self::NOT_FOUND,
            ActionError::Forbidden(_) => Self::FORBIDDEN,
            ActionError::Conflict(_) => Self::CONFLICT,
            ActionError::Unreachable(_) => Self::UNREACHABLE,
            ActionError::Store(_) => Self::INTERNAL,
        };
        Self { code, message: error.to_string() }
    }
}
