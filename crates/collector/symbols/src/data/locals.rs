//! The variables of a function that are in scope at one instruction, and where each is.

use gimli::{AttributeValue, Expression, Operation, RangeIter};

use super::TypeId;
use super::entries::{Entries, Entry, Unit, offset_of};
use crate::paged::PagedReader;

const MAX_LOCALS: usize = 1024;

/// A variable or a parameter.
#[derive(Clone, Debug)]
pub struct Local {
    /// As in the source.
    pub name: String,
    /// The inlined function that it belongs to, if it is not the frame's own.
    pub inlined_in: Option<String>,
    /// Its type.
    pub type_id: TypeId,
    /// Its parts that are in registers or in memory. An optimiser may spread it over several.
    pub pieces: Vec<Piece>,
}

/// A part of a [`Local`].
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    /// From the start of the variable.
    pub offset: u64,
    /// None for all of the variable.
    pub size: Option<u64>,
    /// Where it is.
    pub place: Place,
}

/// Where a [`Piece`] is. Registers have their DWARF numbers.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    /// In that register.
    Register(u16),
    /// In memory, at a register's value plus an offset.
    AtRegister(u16, i64),
    /// In memory, at an offset from the frame's top.
    InFrame(i64),
}

/// A function, an inlined call or a block that covers the instruction.
struct Scope {
    depth: isize,
    /// The entry of the innermost inlined call.
    inlined: Option<usize>,
    frame_base: Option<Place>,
}

pub fn in_scope(entries: &mut Entries, address: u64) -> Option<Vec<Local>> {
    let unit = entries.starts.clone().into_iter().find_map(|start| {
        let unit = (!entries.is_late()).then(|| entries.unit(start))??;
        covers(entries.dwarf.unit_ranges(&unit), address).then_some(unit)
    })?;
    let (mut cursor, mut scopes, mut locals) = (unit.entries(), Vec::<Scope>::new(), Vec::new());
    while let Some(entry) = cursor.next_dfs().ok()?.filter(|_| locals.len() < MAX_LOCALS) {
        let was_inside = !scopes.is_empty();
        scopes.retain(|scope| scope.depth < entry.depth());
        if was_inside && scopes.is_empty() {
            break;
        }
        let parent = scopes.last().filter(|scope| scope.depth + 1 == entry.depth());
        let is_here = || covers(entries.dwarf.die_ranges(&unit, entry), address);
        let (depth, offset) = (entry.depth(), offset_of(&unit, entry));
        match (entry.tag(), parent) {
            (gimli::DW_TAG_subprogram, _) if is_here() => {
                scopes.push(Scope { depth, inlined: None, frame_base: frame_base(&unit, entry) });
            }
            (gimli::DW_TAG_inlined_subroutine, Some(parent)) if is_here() => {
                scopes.push(Scope { depth, inlined: Some(offset), ..*parent });
            }
            (gimli::DW_TAG_lexical_block, Some(parent)) if is_here() || !has_ranges(entry) => {
                scopes.push(Scope { depth, ..*parent });
            }
            (gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter, Some(parent)) => {
                locals.extend(read_local(entries, &unit, entry, parent, address).map(|local| (depth, local)));
            }
            _ => {}
        }
    }
    locals.sort_by_key(|(depth, _)| *depth);
    Some(locals.into_iter().map(|(_, local)| local).collect())
}

fn has_ranges(entry: &Entry) -> bool {
    entry.has_attr(gimli::DW_AT_low_pc) || entry.has_attr(gimli::DW_AT_ranges)
}

fn covers(ranges: gimli::Result<RangeIter<PagedReader>>, address: u64) -> bool {
    let Ok(mut ranges) = ranges else { return false };
    std::iter::from_fn(|| ranges.next().ok()?).any(|range| (range.begin..range.end).contains(&address))
}

fn frame_base(unit: &Unit, function: &Entry) -> Option<Place> {
    let expression = function.attr(gimli::DW_AT_frame_base)?.exprloc_value()?;
    match expression.operations(unit.encoding()).next().ok()?? {
        Operation::CallFrameCFA => Some(Place::InFrame(0)),
        Operation::Register { register } => Some(Place::AtRegister(register.0, 0)),
        _ => None,
    }
}

fn read_local(
    entries: &mut Entries,
    unit: &Unit,
    entry: &Entry,
    scope: &Scope,
    address: u64,
) -> Option<Local> {
    let expression = match entry.attr_value(gimli::DW_AT_location)? {
        AttributeValue::Exprloc(expression) => expression,
        list => {
            let mut places = entries.dwarf.attr_locations(unit, list).ok()??;
            std::iter::from_fn(|| places.next().ok()?)
                .find(|place| (place.range.begin..place.range.end).contains(&address))?
                .data
        }
    };
    let (pieces, offset) = (read_pieces(unit, expression, scope.frame_base)?, offset_of(unit, entry));
    Some(Local {
        name: entries.inherited_name(offset)?,
        inlined_in: scope.inlined.and_then(|call| entries.inherited_name(call)),
        type_id: entries.inherited_type(offset)?,
        pieces,
    })
}

/// A piece that takes more than one operation is computed, and so is stored nowhere.
fn read_pieces(unit: &Unit, expression: Expression<PagedReader>, base: Option<Place>) -> Option<Vec<Piece>> {
    let (mut operations, mut pieces) = (expression.operations(unit.encoding()), Vec::new());
    let (mut offset, mut place, mut is_first) = (0u64, None, true);
    while let Some(operation) = operations.next().ok()? {
        place = match (operation, base) {
            (Operation::Piece { size_in_bits, .. }, _) => {
                pieces.extend(place.take().map(|place| Piece {
                    offset,
                    size: Some(size_in_bits / 8),
                    place,
                }));
                (offset, is_first) = (offset.checked_add(size_in_bits / 8)?, true);
                continue;
            }
            _ if !is_first => None,
            (Operation::Register { register }, _) => Some(Place::Register(register.0)),
            (Operation::RegisterOffset { register, offset, .. }, _) => {
                Some(Place::AtRegister(register.0, offset))
            }
            (Operation::FrameOffset { offset }, Some(Place::InFrame(_))) => Some(Place::InFrame(offset)),
            (Operation::FrameOffset { offset }, Some(Place::AtRegister(register, _))) => {
                Some(Place::AtRegister(register, offset))
            }
            _ => None,
        };
        is_first = false;
    }
    pieces.extend(place.map(|place| Piece { offset, size: None, place }));
    Some(pieces)
}
