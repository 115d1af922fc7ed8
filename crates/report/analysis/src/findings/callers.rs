//! Findings that grow under one line of the user's.

use std::collections::BTreeMap;

use crate::{CommonCaller, Finding, Frame, Role};

/// Smaller findings would only clutter a group.
const LEAST_SHARE: f64 = 0.01;

/// Puts each finding under the innermost line that it shares with another.
pub fn link(findings: &mut [Finding]) -> Vec<CommonCaller> {
    let mut sharing = BTreeMap::<&Frame, Vec<usize>>::new();
    for (position, finding) in findings.iter().enumerate() {
        for line in own_lines(finding) {
            let sharers = sharing.entry(line).or_default();
            sharers.extend((sharers.last() != Some(&position)).then_some(position));
        }
    }
    let mut members = BTreeMap::<&Frame, Vec<usize>>::new();
    for (position, finding) in findings.iter().enumerate() {
        if let Some(line) = own_lines(finding).into_iter().find(|line| sharing[line].len() > 1) {
            members.entry(line).or_default().push(position);
        }
    }
    let mut callers: Vec<CommonCaller> = members
        .into_iter()
        .filter(|(_, members)| members.len() > 1)
        .map(|(frame, members)| CommonCaller {
            frame: frame.clone(),
            bytes_per_epoch: members
                .iter()
                .map(|&member| findings[member].rate_with_members())
                .fold(0, i64::saturating_add),
            findings: members,
        })
        .collect();
    callers.sort_by_key(|caller| caller.findings[0]);
    for (position, caller) in callers.iter().enumerate() {
        caller.findings.iter().for_each(|&member| findings[member].common_caller = Some(position));
    }
    callers
}

/// The user's lines that call the blamed one in the largest stack, innermost first. The call of
/// `main` is above everything, and so says nothing.
fn own_lines(finding: &Finding) -> Vec<&Frame> {
    let blamed =
        finding.share >= LEAST_SHARE && finding.blame.as_ref().is_some_and(|frame| frame.role == Role::Own);
    // A member is listed under its owner.
    let frames = finding
        .stacks
        .first()
        .filter(|_| blamed && finding.owner.is_none())
        .into_iter()
        .flat_map(|stack| &stack.frames);
    let mut lines: Vec<&Frame> = frames.filter(|frame| frame.role == Role::Own).collect();
    if let Some(main) = lines.iter().rposition(|frame| frame.function == "main") {
        lines.truncate(main + 1);
    }
    lines.into_iter().skip(1).collect()
}
