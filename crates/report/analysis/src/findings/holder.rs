//! Who holds a finding's memory.

use leakscan_trace as trace;

use crate::{Container, Holder, HolderState};

/// The first scan that showed something, else the first. They come largest stack first.
pub fn of_largest<'a>(scans: impl Iterator<Item = &'a trace::Holder>) -> Option<Holder> {
    let scan = scans.min_by_key(|scan| scan.state.is_none())?.clone();
    let holder = Holder {
        state: scan.state,
        path: scan.path,
        container: scan.container,
        object: scan.object,
        cycle: scan.cycle,
        examined: scan.examined,
        agreeing: scan.agreeing,
        note: scan.note,
        native: scan.native,
        summary: String::new(),
    };
    Some(Holder { summary: summary(&holder), ..holder })
}

fn summary(holder: &Holder) -> String {
    if holder.native {
        return super::native_holder::summary(holder);
    }
    let object = holder.object.as_ref().map(|object| {
        let sides = object.shape.iter().flatten().map(u64::to_string).collect::<Vec<_>>().join("x");
        let words = [object.type_name.as_str(), sides.as_str(), object.dtype.as_deref().unwrap_or("")];
        words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    });
    let what = match &holder.container {
        Some(Container { type_name, length }) => {
            let contents: Vec<String> = length.iter().map(u64::to_string).chain(object).collect();
            Some(if contents.is_empty() {
                type_name.clone()
            } else {
                format!("{type_name} of {}", contents.join(" "))
            })
        }
        None => object,
    };
    let outlook = match holder.state {
        Some(HolderState::Reachable) => "gc.collect() will not help".to_owned(),
        Some(HolderState::Garbage) if holder.cycle.is_empty() => {
            "in a reference cycle; gc.collect() frees it".to_owned()
        }
        Some(HolderState::Garbage) => {
            format!("in a cycle of {}; gc.collect() frees it", holder.cycle.join(", "))
        }
        Some(HolderState::Unowned) => "no Python reference leads to it".to_owned(),
        None => holder.note.clone().unwrap_or_else(|| "the scan showed nothing".to_owned()),
    };
    what.into_iter().chain([outlook]).collect::<Vec<_>>().join("; ")
}
