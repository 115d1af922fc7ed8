//! JSON, as described in `docs/json.md`.

use anyhow::Result;
use serde::Serialize;

use super::escape;

pub fn render(model: &impl Serialize) -> Result<String> {
    Ok(escape::json(&serde_json::to_string_pretty(model)?) + "\n")
}
