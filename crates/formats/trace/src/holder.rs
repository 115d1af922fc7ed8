//! What keeps a site's blocks alive. Holds names and types, never the user's data.

use serde::{Deserialize, Serialize};

use crate::{HolderState, ProcessId, SiteId};

/// What one scan inside a Python host found for some of a site's surviving blocks.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Holder {
    /// Where the blocks are.
    pub process: ProcessId,
    /// Whose blocks they are.
    pub site: SiteId,
    /// When the host scanned.
    pub time_ns: u64,
    /// None when nothing could be shown; `note` then says why.
    #[serde(with = "crate::named::optional")]
    pub state: Option<HolderState>,
    /// For reachable blocks, the path from a module, class or frame.
    pub path: Option<String>,
    /// The container that most of the blocks share.
    pub container: Option<Container>,
    /// The objects that are or own the blocks.
    pub object: Option<HeldObject>,
    /// For garbage, the types in the cycle.
    #[serde(deserialize_with = "crate::list::bounded")]
    pub cycle: Vec<String>,
    /// The blocks that were looked for.
    pub examined: u32,
    /// Those of them that this record describes.
    pub agreeing: u32,
    /// A limit on what was shown.
    pub note: Option<String>,
    /// Whether the scan for C and C++ gave it. Stored as a [`NativeHolder`] after this record.
    #[serde(skip)]
    pub native: bool,
    /// The site whose blocks have these as members. Stored likewise.
    #[serde(skip)]
    pub owner: Option<SiteId>,
}

/// Says that the [`Holder`] before it is about C or C++ objects. The writer adds it, and a
/// [`Trace`](crate::Trace) has it folded into that holder.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct NativeHolder {
    /// See [`Holder::owner`].
    pub owner: Option<SiteId>,
}

/// A Python container.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Container {
    /// Its type.
    #[serde(rename = "type")]
    pub type_name: String,
    /// Its length.
    pub length: Option<u64>,
}

/// A Python object that is or owns a block.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct HeldObject {
    /// Its type.
    #[serde(rename = "type")]
    pub type_name: String,
    /// An array's or tensor's dimensions.
    pub shape: Option<Vec<u64>>,
    /// An array's or tensor's element type.
    pub dtype: Option<String>,
}
