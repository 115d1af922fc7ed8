//! The shim, as a file for a job to load and in that job's memory.

use std::path::PathBuf;

use leakscan_protocol::{ATTACH_ENTRY, ATTACH_READY};
use object::read::elf::ElfFile64;
use object::{NativeEndian, Object};

use crate::memory::{Area, Memory};
use crate::module::Module;
use crate::rights::Rights;

pub const FILE_NAME: &str = "libleakshim";

/// A copy of the shim that one job may load.
pub struct Shim {
    /// As the job sees it.
    pub(crate) path: PathBuf,
    pub(crate) rights: Rights,
    build_id: Vec<u8>,
}

impl Shim {
    pub(crate) fn new(path: PathBuf, contents: &[u8], rights: Rights) -> Self {
        let file = ElfFile64::<NativeEndian>::parse(contents).ok();
        let build_id =
            file.and_then(|file| file.build_id().ok()?).expect("the shim is linked with a build id");
        Self { path, rights, build_id: build_id.to_vec() }
    }

    /// The function that takes requests, if this build of the shim has been loaded for that, from whatever path.
    pub(crate) fn find_entry(&self, memory: &Memory, areas: &[Area]) -> Option<u64> {
        let shims = areas.iter().filter(|area| area.file_name().starts_with(FILE_NAME));
        shims.filter_map(|area| Module::at(memory, area)).find_map(|module| {
            let address = |name: &std::ffi::CStr| Some(module.find_symbol(name.to_str().ok()?)?.start);
            let is_ready = module.has_note(&self.build_id) && memory.read::<u8>(address(ATTACH_READY)?)? != 0;
            address(ATTACH_ENTRY).filter(|_| is_ready)
        })
    }
}
