//! Typed indexes. The n-th record of a kind in a trace defines id n of that kind.

use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($name:ident $target:literal),*) => {$(
        #[doc = concat!("Names a [`", $target, "`](crate::", $target, ") by its position.")]
        #[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
        pub struct $name(pub u32);

        impl $name {
            /// The position in its table.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids!(ProcessId "ProcessImage", ModuleId "Module", LocationId "Location", NodeId "Node", SiteId "Site");
