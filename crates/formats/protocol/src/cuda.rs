//! What a successful CUDA call did to the host's pinned memory.

use leakscan_ring::Body;

use crate::StackId;
use crate::field::Field;

/// Page-locked memory that ends with its context.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PinnedBlock {
    /// Where it is.
    pub address: u64,
    /// The size asked for.
    pub size: u64,
    /// The stack that asked.
    pub stack: StackId,
    /// The context that was current.
    pub context: u64,
    /// That context's device.
    pub device: u32,
}

impl Field<'_> for PinnedBlock {
    fn words(&self) -> usize {
        5
    }

    fn write(&self, body: &mut Body) {
        [self.address, self.size, self.stack.0, self.context, self.device.into()]
            .into_iter()
            .for_each(|word| body.push(word));
    }

    fn read(words: &mut &[u64]) -> Option<Self> {
        let &[address, size, stack, context, device] = words.split_off(..5)? else { return None };
        Some(Self { address, size, stack: StackId(stack), context, device: device.try_into().ok()? })
    }
}

macro_rules! changes {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* })*) => {
        /// The subject of an [`Event::Cuda`](crate::Event::Cuda).
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[allow(missing_docs, reason = "the fields are the arguments of the call that a variant names")]
        pub enum CudaChange { $($(#[$doc])* $name { $($field: $type),* },)* }

        enum Tag { $($name,)* }

        impl Field<'_> for CudaChange {
            fn words(&self) -> usize {
                match self { $(Self::$name { $($field),* } => 1 $(+ $field.words())*,)* }
            }

            fn write(&self, body: &mut Body) {
                match self {
                    $(Self::$name { $($field),* } => {
                        body.push(Tag::$name as u64);
                        $($field.write(body);)*
                    })*
                }
            }

            fn read(words: &mut &[u64]) -> Option<Self> {
                let tag = u64::read(words)?;
                $(if tag == Tag::$name as u64 {
                    return Some(Self::$name { $($field: Field::read(words)?),* });
                })*
                None
            }
        }
    };
}

changes! {
    /// `cuMemHostAlloc` and its like.
    Allocated { block: PinnedBlock }
    /// `cuMemFreeHost`.
    Freed { address: u64 }
    /// `cuMemHostRegister`.
    Registered { block: PinnedBlock }
    /// `cuMemHostUnregister`.
    Unregistered { address: u64 }
    /// `cuMemCreate`, of memory on the host.
    HandleCreated { handle: u64, size: u64, stack: StackId }
    /// `cuMemRetainAllocationHandle`. This and the next three may also be about a device's memory.
    HandleRetained { handle: u64 }
    /// `cuMemRelease`.
    HandleReleased { handle: u64 }
    /// `cuMemMap`.
    Mapped { address: u64, size: u64, handle: u64 }
    /// `cuMemUnmap`.
    Unmapped { address: u64, size: u64 }
    /// `cuCtxCreate`, whose contexts are not primary.
    ContextCreated { context: u64 }
    /// `cuCtxDestroy`.
    ContextDestroyed { context: u64 }
    /// A device's primary context ended.
    DeviceReset { device: u32 }
}
