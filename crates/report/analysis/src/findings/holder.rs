//! Who holds a finding's memory.

use leakscan_trace as trace;

use crate::{Container, EarlierLength, EpochSource, Holder, HolderState, Report};

/// What the looks at one source have shown.
#[derive(Debug, Default)]
pub struct Looks {
    /// The latest that showed something, or else the latest.
    latest: trace::Holder,
    earlier: Option<EarlierLength>,
}

impl Looks {
    /// Returns whether that look is now the one to be reported.
    pub fn add(&mut self, look: &trace::Holder) -> bool {
        // One look may cover several sites of a source, and gives the largest first.
        let is_same_look = look.time_ns > 0 && look.time_ns == self.latest.time_ns;
        // To have been refused a look says less than any that was made.
        let rank = |look: &trace::Holder| (look.state.is_some(), look.examined > 0);
        let is_better = rank(look) > rank(&self.latest) || rank(look) == rank(&self.latest) && !is_same_look;
        if is_better {
            let before = std::mem::replace(&mut self.latest, look.clone());
            self.earlier = match (length_of(&before), length_of(look)) {
                _ if !is_same_container(&before, look) => None,
                (Some(length), now) if now != Some(length) => {
                    Some(EarlierLength { length, seconds: seconds_of(&before), epoch: None })
                }
                _ => self.earlier,
            };
        }
        is_better
    }
}

fn length_of(look: &trace::Holder) -> Option<u64> {
    look.container.as_ref()?.length
}

fn seconds_of(look: &trace::Holder) -> f64 {
    look.time_ns as f64 / 1e9
}

/// The shortest path to a container depends on which functions are running, but its own name does not.
fn is_same_container(one: &trace::Holder, other: &trace::Holder) -> bool {
    fn identity(look: &trace::Holder) -> Option<(trace::ProcessId, &str, &str)> {
        Some((look.process, &look.container.as_ref()?.type_name, look.path.as_ref()?.rsplit('.').next()?))
    }
    identity(one).is_some() && identity(one) == identity(other)
}

/// Says of each holder in which epoch it was seen.
pub fn date_looks(report: &mut Report) {
    let Report { findings, reserved, registered, survivors, timeline, epochs, runs, .. } = report;
    let epoch_at = |seconds: f64| {
        let next = timeline.partition_point(|row| row.seconds <= seconds);
        let epoch = timeline.get(next.checked_sub(1)?)?.epoch;
        // A long run has a row for only some of its epochs.
        let is_known = timeline.get(next).map_or(epochs.count + 1, |row| row.epoch) == epoch + 1;
        (is_known && epochs.source != EpochSource::Time).then_some(epoch)
    };
    let run_seconds = runs.iter().map(|run| run.seconds).fold(0.0, f64::max);
    let of_findings = [findings, reserved, registered].into_iter().flatten().map(|found| &mut found.holder);
    let of_survivors = survivors.iter_mut().flatten().map(|survivor| &mut survivor.holder);
    for holder in of_findings.chain(of_survivors).flatten().filter(|holder| holder.state.is_some()) {
        holder.epoch = epoch_at(holder.seconds);
        let mut text = match holder.epoch {
            Some(epoch) => format!("epoch {epoch} of {}", epochs.count),
            None => format!(
                "{} into a run of {}",
                duration(holder.seconds),
                duration(run_seconds.max(holder.seconds))
            ),
        };
        if let Some(earlier) = &mut holder.earlier {
            earlier.epoch = epoch_at(earlier.seconds);
            let when = match earlier.epoch.filter(|&epoch| holder.epoch.is_some_and(|now| now != epoch)) {
                Some(epoch) => format!("in epoch {epoch}"),
                None => format!("about {} earlier", duration(holder.seconds - earlier.seconds)),
            };
            text += &format!("; its length was {} {when}", earlier.length);
        }
        holder.as_of = Some(text);
    }
}

fn duration(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{:.0} ms", seconds * 1000.0),
        ..10.0 => format!("{seconds:.1} s"),
        ..180.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// The first source whose looks showed something, else the first. They come largest stack first.
pub fn of_largest<'a>(sources: impl Iterator<Item = &'a Looks>) -> Option<Holder> {
    let Looks { latest, earlier } = sources.min_by_key(|looks| looks.latest.state.is_none())?;
    let (scan, seconds) = (latest.clone(), seconds_of(latest));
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
        seconds,
        earlier: *earlier,
        ..Holder::default()
    };
    Some(Holder { summary: summary(&holder), ..holder })
}

fn summary(holder: &Holder) -> String {
    if holder.native {
        return super::native_holder::summary(holder);
    }
    let object = holder.object.as_ref().map(|object| {
        let sides = object.shape.iter().flatten().map(u64::to_string).collect::<Vec<_>>().join("x");
        // A "list of 7 bytes" would read as a size.
        let length = holder.container.as_ref().and_then(|container| container.length);
        let noun = length.filter(|_| object.type_name == "bytes");
        let noun = noun.map_or("", |length| if length == 1 { "object" } else { "objects" });
        let words = [object.type_name.as_str(), noun, sides.as_str(), object.dtype.as_deref().unwrap_or("")];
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
