//! Estimates which pages are resident where the kernel gives only a total for each area, as gVisor does.
//! An area can hold several neighbouring blocks and mappings, so its total has to be shared out.

use std::ops::Range;

use crate::arch::page_size;
use crate::system::residency::{RangeSet, Residency};
use crate::system::smaps::AreaUsage;

/// Memory is nearly always touched in full or not at all, and blocks more often than mappings. So each area's
/// total goes whole to as many of its `blocks` as it covers, then likewise to its `others`, and the rest
/// evenly to what remains.
pub fn estimate_residency(areas: &[AreaUsage], blocks: &[Range<u64>], others: &[Range<u64>]) -> Residency {
    let pages =
        |range: &Range<u64>| range.start / page_size() * page_size()..range.end.next_multiple_of(page_size());
    let in_blocks: RangeSet = blocks.iter().map(pages).collect();
    let mut edges: Vec<u64> =
        blocks.iter().chain(others).map(pages).flat_map(|it| [it.start, it.end]).collect();
    edges.sort_unstable();
    edges.dedup();

    let (mut resident, length) = (Vec::new(), |piece: &Range<u64>| piece.end - piece.start);
    for area in areas {
        let Range { start, end } = area.range;
        let later = &edges[edges.partition_point(|edge| *edge <= start)..];
        let inner = || later.iter().copied().take_while(|edge| *edge < end);
        let starts = [start].into_iter().chain(inner());
        let mut pieces: Vec<_> = starts.zip(inner().chain([end])).map(|(start, end)| start..end).collect();
        pieces.sort_by_key(|piece| (in_blocks.bytes_within(piece.clone()) == 0, length(piece)));
        let mut left = area.swap + if area.is_shared_memory { area.rss } else { area.anonymous };
        pieces.retain(|piece| {
            let fits = length(piece) <= left;
            if fits {
                left -= length(piece);
                resident.push(piece.clone());
            }
            !fits
        });
        let room = u128::from(pieces.iter().map(length).sum::<u64>());
        let share = |piece: &Range<u64>| (u128::from(length(piece)) * u128::from(left) / room) as u64;
        resident.extend(pieces.iter().map(|piece| piece.start..piece.start + share(piece)));
    }
    Residency { resident: resident.into_iter().collect(), ..Residency::default() }
}
