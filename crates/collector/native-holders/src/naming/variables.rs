//! Names the variable that a root is part of.

use leakscan_symbols::{Global, Local, Piece, Place};

use super::fields::{Contents, Layout};
use super::standard_library::is_reserved;
use super::{ModuleType, Namer, short_name};
use crate::arch::WORD;
use crate::process::{Frame, Threads};
use crate::roots::{Origin, Root};

/// Where a path begins.
pub struct Variable {
    /// Such as `g_sessions`. None if it has no name.
    pub name: Option<String>,
    /// What follows the name, such as `in main()`. Without a name, it stands alone.
    pub scope: String,
    pub contents: Option<Contents>,
    /// The pointer's address, which is only nominal in a register.
    pub address: u64,
    pub value: u64,
}

impl Namer<'_> {
    /// The best known variable among roots that point at the same block.
    pub(super) fn variable_of(
        &mut self,
        origin: Origin,
        roots: &[Root],
        threads: &Threads,
    ) -> Option<Variable> {
        const MAX_TRIED: usize = 8;
        let variables = roots.iter().take(MAX_TRIED).map(|root| self.variable_at(origin, *root, threads));
        variables.min_by_key(|variable| variable.name.is_none())
    }

    fn variable_at(&mut self, origin: Origin, root: Root, threads: &Threads) -> Variable {
        let (process, address) = (self.process, root.address.unwrap_or(0));
        let unnamed = |scope: &str| Variable {
            name: None,
            scope: scope.to_owned(),
            contents: None,
            address,
            value: root.value,
        };
        let named = |global: Global, module: usize, scope: String| {
            let contents = global.type_id.map(|id| Contents {
                of: ModuleType { module, id },
                address: address - global.offset,
                layout: Layout::One,
            });
            Variable { name: Some(global_name(&global.name)), scope, contents, address, value: root.value }
        };
        match origin {
            Origin::Globals { module: index } => {
                let module = &process.modules[index];
                let scope = format!("in {}", module.file_name);
                match self.names(index).and_then(|names| names.global_at(address - module.bias)) {
                    Some(global) => {
                        named(global, index, if module.is_program { String::new() } else { scope })
                    }
                    None => unnamed(&format!("a global {scope}")),
                }
            }
            Origin::ProgramThreadLocals { thread } => {
                let offset = address - threads.all[thread].program_locals.start;
                let module = process.modules.iter().position(|module| module.is_program);
                let global =
                    module.and_then(|module| Some((self.names(module)?.thread_local_at(offset)?, module)));
                global.map_or(unnamed("a thread-local variable"), |(global, module)| {
                    named(global, module, "(thread-local)".into())
                })
            }
            Origin::Frame { thread, frame } => self
                .variable_in_frame(&threads.all[thread].frames[frame], root)
                .unwrap_or(unnamed("a thread's stack")),
            Origin::Thread { has_ended: false } => unnamed("a thread's own data"),
            Origin::Thread { has_ended: true } => unnamed("a thread that has ended"),
            Origin::Stack | Origin::Doubtful => unnamed("a thread's stack"),
        }
    }

    fn variable_in_frame(&mut self, frame: &Frame, root: Root) -> Option<Variable> {
        let index = self.process.module_at(frame.instruction)?;
        let module = &self.process.modules[index];
        let names = self.names(index)?;
        let function = names.function_at(frame.instruction - module.bias).map(|name| function_name(&name));
        let scope = |function: Option<&String>| format!("in {}", function.unwrap_or(&module.file_name));
        let locals = names.locals_at(frame.instruction - module.bias);
        let mut found = locals.iter().filter(|local| !is_reserved(&local.name)).filter_map(|local| {
            let of = ModuleType { module: index, id: local.type_id };
            let size = self.size_of(of);
            let (piece, offset) =
                local.pieces.iter().find_map(|piece| Some((piece, offset_in(piece, size, frame, root)?)))?;
            let layout =
                if piece.size.is_none() && root.address.is_some() { Layout::One } else { Layout::Scattered };
            Some((local, of, piece.offset.wrapping_add(offset), layout))
        });
        let address = root.address.unwrap_or(0);
        Some(match found.find(|(local, ..)| is_users(local)) {
            Some((local, of, offset, layout)) => Variable {
                name: Some(short_name(&local.name)),
                scope: scope(local.inlined_in.as_ref().map(|name| function_name(name)).or(function).as_ref()),
                contents: Some(Contents { of, address: address.wrapping_sub(offset), layout }),
                address,
                value: root.value,
            },
            None => Variable {
                name: None,
                scope: format!("a variable {}", scope(function.as_ref())),
                contents: None,
                address,
                value: root.value,
            },
        })
    }
}

/// An inlined method's `this` is mostly the standard library's, and says less than no name.
fn is_users(local: &Local) -> bool {
    local.inlined_in.is_none() || local.name != "this"
}

/// Where a root is in a piece of a variable of that size.
fn offset_in(piece: &Piece, size: u64, frame: &Frame, root: Root) -> Option<u64> {
    let start = match piece.place {
        Place::Register(number) => {
            return (root.address.is_none() && frame.register(number)? == root.value).then_some(0);
        }
        Place::AtRegister(number, offset) => frame.register(number)?.checked_add_signed(offset)?,
        Place::InFrame(offset) => frame.range.end.checked_add_signed(offset)?,
    };
    root.address?
        .checked_sub(start)
        .filter(|offset| offset.saturating_add(WORD) <= piece.size.unwrap_or(size))
}

fn function_name(name: &str) -> String {
    format!("{}()", short_name(&leakscan_symbols::shorten(name)))
}

/// A C compiler numbers a function's static variables, as in `cache.0`.
fn global_name(symbol: &str) -> String {
    let numbered = symbol.rsplit_once('.').filter(|(_, number)| number.parse::<u32>().is_ok());
    short_name(numbered.map_or(symbol, |(name, _)| name))
}
