//! Ranks the line that makes a leaked object above the lines that make its members.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::describe::Describer;
use super::groups::Group;
use crate::Finding;

/// `groups` has the group of each finding that has one. Afterwards, an owner stands where it would with its
/// members' growth, and they follow it.
pub fn rank(findings: Vec<Finding>, groups: &[Option<&Group>], describer: &Describer) -> Vec<Finding> {
    if describer.span.job.changes.owners.is_empty() {
        return findings;
    }
    let direct = direct_owners(&findings, groups, describer);
    let outermost = |position: usize| {
        let chain = std::iter::successors(direct[position], |&owner| direct[owner]);
        chain.take(findings.len()).last().filter(|&last| direct[last].is_none())
    };
    let owners: Vec<Option<usize>> = (0..findings.len()).map(outermost).collect();

    let mut findings: Vec<(usize, Finding)> = findings.into_iter().enumerate().collect();
    for (member, owner) in owners.iter().enumerate().filter_map(|(member, owner)| Some((member, (*owner)?))) {
        let (rate, minor) = (findings[member].1.bytes_per_epoch, findings[member].1.minor);
        let owner = &mut findings[owner].1;
        owner.bytes_per_epoch_with_members = Some(owner.rate_with_members().saturating_add(rate));
        owner.minor &= minor;
    }
    let ranks: Vec<_> =
        findings.iter().map(|(_, found)| (found.minor, Reverse(found.rate_with_members()))).collect();
    findings.sort_by_key(|&(position, _)| {
        let head = owners[position].unwrap_or(position);
        (ranks[head], head, owners[position].is_some())
    });
    let mut head = 0;
    let place = |(new, (old, finding)): (usize, (usize, Finding))| {
        head = if owners[old].is_some() { head } else { new };
        Finding { owner: owners[old].map(|_| head), ..finding }
    };
    findings.into_iter().enumerate().map(place).collect()
}

/// For each finding, the other one whose blocks own most of its growth.
fn direct_owners(
    findings: &[Finding],
    groups: &[Option<&Group>],
    describer: &Describer,
) -> Vec<Option<usize>> {
    let with_groups = groups.iter().enumerate().filter_map(|(position, group)| Some((position, (*group)?)));
    let finding_of: HashMap<_, _> = with_groups
        .flat_map(|(position, group)| group.sources.iter().map(move |&source| (source, position)))
        .collect();
    let owner_of = |position: usize| {
        let mut owned = BTreeMap::<usize, f64>::new();
        for (source, rate) in describer.by_source(groups[position]?) {
            let owner =
                describer.span.job.changes.owners.get(&source).and_then(|owner| finding_of.get(owner));
            owner.into_iter().for_each(|&owner| *owned.entry(owner).or_default() += rate);
        }
        let most =
            owned.into_iter().find(|&(_, rate)| rate * 2.0 > findings[position].bytes_per_epoch as f64);
        most.map(|(owner, _)| owner).filter(|&owner| owner != position)
    };
    (0..findings.len()).map(owner_of).collect()
}
