//! For `#[serde(with = …)]` on a [`Named`] enum: it is its position in a trace, and its word in JSON.

use leakscan_kinds::Named;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Writes the position or the word.
pub fn serialize<T: Named, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_unit_variant("", value.index() as u32, value.name())
}

/// Reads what [`serialize`] wrote.
pub fn deserialize<'de, T: Named, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    if deserializer.is_human_readable() {
        return T::from_name(&String::deserialize(deserializer)?).map_err(D::Error::custom);
    }
    T::ALL
        .get(u32::deserialize(deserializer)? as usize)
        .copied()
        .ok_or_else(|| D::Error::custom("no such variant"))
}

/// Reads a word, and takes one that a later release added for the default.
pub fn word_or_default<'de, T: Named + Default, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(T::from_name(&String::deserialize(deserializer)?).unwrap_or_default())
}

/// The same for an `Option` of such an enum.
pub mod optional {
    use super::{Deserialize, Deserializer, Named, Serialize, Serializer};

    #[derive(Deserialize, Serialize)]
    #[serde(transparent, bound = "")]
    struct Adapted<T: Named>(#[serde(with = "super")] T);

    /// Writes the position or the word, if there is one.
    pub fn serialize<T: Named, S: Serializer>(value: &Option<T>, serializer: S) -> Result<S::Ok, S::Error> {
        value.map(Adapted).serialize(serializer)
    }

    /// Reads what [`serialize`] wrote.
    pub fn deserialize<'de, T: Named, D: Deserializer<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
        Ok(Option::<Adapted<T>>::deserialize(deserializer)?.map(|adapted| adapted.0))
    }
}
