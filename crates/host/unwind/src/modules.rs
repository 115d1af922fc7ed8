//! The table of every module that a walk has met. It only grows, so an index never changes meaning.

use core::cell::UnsafeCell;
use core::ffi::CStr;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use leakscan_loader::ObjectFinder;

use crate::cfi::UnwindTables;
use crate::image::{Fingerprint, ModuleImage};

/// Frames in further modules are still walked, and have index 0.
pub const MAX_MODULES: usize = 4095;

/// Room for the names and build ids.
const TEXT_BYTES: usize = 256 * MAX_MODULES;

/// A module, as it was when it was loaded.
#[derive(Clone, Copy, Debug)]
pub struct ModuleInfo<'a> {
    /// What the loader added to the addresses in the file.
    pub bias: u64,
    /// The address of its dynamic section.
    pub dynamic: u64,
    /// Empty if it has none.
    pub build_id: &'a [u8],
    /// The loader's name for it: a path as given to `dlopen`, or empty for the main program.
    pub name: &'a CStr,
}

const UNWRITTEN: u8 = 0;
const LOADED: u8 = 1;
const UNLOADED: u8 = 2;

struct ModuleEntry {
    start: u64,
    end: u64,
    /// Where in `ModuleTable::text` the build id lies, followed by the name.
    text_offset: usize,
    build_id_len: usize,
    name_len: usize,
    bias: u64,
    dynamic: u64,
    tables: UnwindTables,
    fingerprint: Fingerprint,
}

struct ModuleSlot {
    /// Leaves `UNWRITTEN` with release once `module` is written, and is read with acquire.
    state: AtomicU8,
    module: UnsafeCell<MaybeUninit<ModuleEntry>>,
}

impl ModuleSlot {
    fn get(&self) -> Option<&ModuleEntry> {
        // SAFETY: a slot is written once, before its state first changes.
        (self.state.load(Acquire) != UNWRITTEN).then(|| unsafe { (*self.module.get()).assume_init_ref() })
    }

    fn get_if_loaded(&self) -> Option<&ModuleEntry> {
        self.get().filter(|_| self.state.load(Acquire) == LOADED)
    }
}

pub(crate) struct ModuleTable {
    /// The counters only hand out room; a slot's state publishes what is put there.
    slots_taken: AtomicUsize,
    text_taken: AtomicUsize,
    /// Some module found no room. Set with release before its rules are cached, read with acquire.
    overflowed: AtomicBool,
    slots: [ModuleSlot; MAX_MODULES],
    text: UnsafeCell<[u8; TEXT_BYTES]>,
}

// SAFETY: each slot and stretch of text is written by the one thread that took it, and read only
// after the slot's state has published it.
unsafe impl Sync for ModuleTable {}

impl ModuleTable {
    pub const fn new() -> Self {
        Self {
            slots_taken: AtomicUsize::new(0),
            text_taken: AtomicUsize::new(0),
            overflowed: AtomicBool::new(false),
            slots: [const {
                ModuleSlot { state: AtomicU8::new(UNWRITTEN), module: UnsafeCell::new(MaybeUninit::zeroed()) }
            }; MAX_MODULES],
            text: UnsafeCell::new([0; TEXT_BYTES]),
        }
    }

    fn slot_at(&self, index: u16) -> Option<&ModuleSlot> {
        self.slots.get(usize::from(index).checked_sub(1)?)
    }

    fn used_slots(&self) -> impl Iterator<Item = (u16, &ModuleSlot)> {
        (1..=u16::MAX).zip(self.slots.iter().take(self.slots_taken.load(Relaxed)))
    }

    pub fn is_loaded(&self, index: u16) -> bool {
        self.slot_at(index).and_then(ModuleSlot::get_if_loaded).is_some()
    }

    pub fn address_range(&self, index: u16) -> Option<core::ops::Range<u64>> {
        self.slot_at(index)?.get_if_loaded().map(|module| module.start..module.end)
    }

    pub fn module_info(&self, index: u16) -> Option<ModuleInfo<'_>> {
        let module = self.slot_at(index)?.get()?;
        // SAFETY: `add_module` filled this stretch, ending it with the name's only zero, before it
        // published the slot.
        unsafe {
            let text = self.text.get().cast::<u8>().add(module.text_offset);
            let name = core::slice::from_raw_parts(text.add(module.build_id_len), module.name_len + 1);
            Some(ModuleInfo {
                bias: module.bias,
                dynamic: module.dynamic,
                build_id: core::slice::from_raw_parts(text, module.build_id_len),
                name: CStr::from_bytes_with_nul_unchecked(name),
            })
        }
    }

    /// The index and the unwind tables of the module at `address`.
    pub fn locate_address(
        &self,
        address: u64,
        finder: &ObjectFinder,
        ask_loader: bool,
    ) -> Option<(u16, UnwindTables)> {
        let known = || {
            self.used_slots().find_map(|(index, slot)| {
                let module =
                    slot.get_if_loaded().filter(|module| (module.start..module.end).contains(&address))?;
                // glibc unloads its own plugins without calling `dlclose`.
                module.fingerprint.is_present().then_some((index, module.tables))
            })
        };
        if !ask_loader && let Some(found) = known() {
            return Some(found);
        }
        let image = ModuleImage::containing_address(address, finder)?;
        let index = self.reuse_index(&image).or_else(|| self.add_module(&image)).unwrap_or_else(|| {
            self.overflowed.store(true, Release);
            0
        });
        Some((index, image.tables))
    }

    /// If this module has been seen before, marks it as loaded again and returns its old index.
    fn reuse_index(&self, image: &ModuleImage) -> Option<u16> {
        let (index, slot) = self.used_slots().find(|&(index, slot)| {
            slot.get().is_some_and(|module| {
                (module.start, module.end) == (image.start, image.end)
                    && module.tables.is_at(image.tables)
                    && self
                        .module_info(index)
                        .is_some_and(|it| it.build_id == image.build_id && it.name.to_bytes() == image.name)
                    && module.fingerprint.is_present()
            })
        })?;
        slot.state.store(LOADED, Release);
        Some(index)
    }

    fn add_module(&self, image: &ModuleImage) -> Option<u16> {
        let (build_id_len, name_len) = (image.build_id.len(), image.name.len());
        let text_offset = reserve_room(&self.text_taken, build_id_len + name_len + 1, TEXT_BYTES)?;
        let position = reserve_room(&self.slots_taken, 1, MAX_MODULES)?;
        let slot = self.slots.get(position)?;
        let &ModuleImage { start, end, bias, dynamic, tables, fingerprint, .. } = image;
        // SAFETY: this thread alone took the slot and the stretch of text, whose last byte stays zero.
        unsafe {
            let text = self.text.get().cast::<u8>().add(text_offset);
            text.copy_from_nonoverlapping(image.build_id.as_ptr(), build_id_len);
            text.add(build_id_len).copy_from_nonoverlapping(image.name.as_ptr(), name_len);
            (*slot.module.get()).write(ModuleEntry {
                start,
                end,
                text_offset,
                build_id_len,
                name_len,
                bias,
                dynamic,
                tables,
                fingerprint,
            });
        }
        slot.state.store(LOADED, Release);
        // Threads that raced to add one module settle on its first entry.
        self.reuse_index(image).or(Some(position as u16 + 1))
    }

    /// Notes which modules have gone. Returns whether any may have.
    pub fn mark_unloaded(&self) -> bool {
        let mut any = self.overflowed.load(Acquire);
        for (_, slot) in self.used_slots() {
            if slot.get_if_loaded().is_some_and(|module| !module.fingerprint.is_present()) {
                any |= slot.state.swap(UNLOADED, AcqRel) == LOADED;
            }
        }
        any
    }
}

fn reserve_room(taken: &AtomicUsize, amount: usize, capacity: usize) -> Option<usize> {
    taken
        .fetch_update(Relaxed, Relaxed, |taken| taken.checked_add(amount).filter(|&sum| sum <= capacity))
        .ok()
}
