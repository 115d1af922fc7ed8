//! The words for what holds the memory of C and C++ code.

use crate::{Container, Holder, HolderState};

/// All but the path, to follow "held by".
pub fn summary(holder: &Holder) -> String {
    let object = holder.object.as_ref().map(|object| object.type_name.as_str());
    match (holder.state, &holder.container) {
        (Some(HolderState::Reachable), Some(Container { type_name, length })) => match (length, object) {
            (Some(length), Some(object)) => format!("{type_name} of {length} {object}"),
            (Some(length), None) => format!("{type_name} of {length}"),
            (None, Some(object)) => format!("{type_name} of {object}"),
            (None, None) => "still reachable".to_owned(),
        },
        (Some(HolderState::Reachable), None) => "still reachable".to_owned(),
        (Some(HolderState::Garbage), _) if holder.cycle.is_empty() => {
            "a cycle that nothing else points to".to_owned()
        }
        (Some(HolderState::Garbage), _) => {
            format!("a cycle of {} that nothing else points to", holder.cycle.join(" and "))
        }
        (Some(HolderState::Unowned), _) => {
            format!(
                "nothing: no pointer to {} is left",
                object.map_or("it".to_owned(), |name| format!("the {name}"))
            )
        }
        (None, _) => holder.note.clone().unwrap_or_default(),
    }
}
