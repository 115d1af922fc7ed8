//! Tells a C++ object's class from its vtable, which works without debug information or symbols.

use std::rc::Rc;

use leakscan_symbols::demangle_type;

use super::{ModuleType, Namer, short_name};
use crate::arch::WORD;

const MAX_NAME_BYTES: usize = 2048;
const MAX_CLASSES: usize = 4096;

/// How a `shared_ptr`'s control block is laid out. Its count of owners follows the vtable's pointer.
struct Control {
    template: &'static str,
    /// Where the object is, or else the pointer to it.
    offset: u64,
    has_object: bool,
    /// libc++ counts from zero.
    count_bias: i32,
}

const CONTROLS: [Control; 5] = [
    Control { template: "_Sp_counted_ptr_inplace<", offset: 16, has_object: true, count_bias: 0 },
    Control { template: "_Sp_counted_ptr<", offset: 16, has_object: false, count_bias: 0 },
    Control { template: "_Sp_counted_deleter<", offset: 16, has_object: false, count_bias: 0 },
    Control { template: "__shared_ptr_emplace<", offset: 24, has_object: true, count_bias: 1 },
    Control { template: "__shared_ptr_pointer<", offset: 24, has_object: false, count_bias: 1 },
];

pub struct Class {
    /// For a control block, that of the object that it controls.
    name: String,
    module: usize,
    control: Option<&'static Control>,
}

/// An object whose class a vtable gave.
pub struct Object {
    pub name: String,
    pub address: u64,
    class: Rc<Class>,
}

impl Object {
    /// The module that has its vtable.
    pub fn module(&self) -> usize {
        self.class.module
    }
}

impl Namer<'_> {
    /// The object that begins at an address, or that `make_shared` put behind the control block there.
    pub(super) fn object_at(&mut self, address: u64) -> Option<Object> {
        let class =
            self.class_at(address).filter(|class| class.control.is_none_or(|control| control.has_object))?;
        let address = address + class.control.map_or(0, |control| control.offset);
        Some(Object { name: short_name(&class.name), address, class })
    }

    /// Its class in the debug information.
    pub(super) fn type_of(&mut self, object: &Object) -> Option<ModuleType> {
        let Class { name, module, .. } = &*object.class;
        let scope = outside_brackets(name).filter(|(_, letter)| *letter == ':').last();
        let id = self.names(*module)?.type_named(&name[scope.map_or(0, |(index, _)| index + 1)..])?;
        Some(ModuleType { module: *module, id })
    }

    /// How many `shared_ptr`s own the control block at an address, if it is one.
    pub fn shared_count(&mut self, address: u64) -> Option<u32> {
        let control = self.class_at(address)?.control?;
        u32::try_from((self.process.memory.word(address + WORD)? as i32).checked_add(control.count_bias)?)
            .ok()
    }

    /// Where the object of the control block at an address is, if that is another block.
    pub fn separate_object(&mut self, address: u64) -> Option<u64> {
        let control = self.class_at(address)?.control.filter(|control| !control.has_object)?;
        self.process.memory.word(address + control.offset)
    }

    /// The object of the `shared_ptr` at an address, if only its separate control block tells its class.
    pub(super) fn shared_object(&mut self, pointer: u64) -> Option<Object> {
        let [address, control] = self.process.memory.words(pointer)?;
        (self.separate_object(control)? == address).then_some(())?;
        let class = self.class_at(control)?;
        Some(Object { name: short_name(&class.name), address, class })
    }

    fn class_at(&mut self, address: u64) -> Option<Rc<Class>> {
        let vtable = self.process.memory.word(address)?;
        let module = self.process.module_at(vtable)?;
        if let Some(known) = self.classes.get(&vtable) {
            return known.clone();
        }
        let class = self.name_of_vtable(vtable, module).map(|name| {
            let control = CONTROLS.iter().find_map(|control| {
                Some((
                    control,
                    name.strip_prefix("std::")?.trim_start_matches("__1::").strip_prefix(control.template)?,
                ))
            });
            let name = control.map_or(&name[..], |(_, arguments)| first_argument(arguments));
            let name = name.trim_end_matches('*').to_owned();
            Rc::new(Class { name, module, control: control.map(|(control, _)| control) })
        });
        if self.classes.len() < MAX_CLASSES {
            self.classes.insert(vtable, class.clone());
        }
        class
    }

    fn name_of_vtable(&mut self, vtable: u64, module: usize) -> Option<String> {
        let process = self.process;
        let [offset_in_object, information, first_method] =
            process.memory.words(vtable.checked_sub(2 * WORD)?)?;
        if offset_in_object != 0 || !process.is_code(first_method) {
            return None;
        }
        if information == 0 {
            // It was compiled with -fno-rtti.
            let symbol = self.names(module)?.global_at(vtable - process.modules[module].bias)?;
            return Some(symbol.name.strip_prefix("{vtable(")?.strip_suffix(")}")?.to_owned());
        }
        let name = process.module_at(information).and_then(|_| process.memory.word(information + WORD))?;
        let bytes = process.module_at(name).map(|_| process.memory.bytes(name, MAX_NAME_BYTES))?;
        demangle_type(std::ffi::CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?)
    }
}

fn first_argument(arguments: &str) -> &str {
    let end = outside_brackets(arguments).find(|(_, letter)| *letter == ',');
    arguments[..end.map_or(arguments.len(), |(index, _)| index)].trim_end_matches(" const")
}

fn outside_brackets(name: &str) -> impl Iterator<Item = (usize, char)> {
    let mut depth = 0;
    name.char_indices().filter(move |(_, letter)| {
        depth += i32::from("<(".contains(*letter)) - i32::from(">)".contains(*letter));
        depth == 0
    })
}
