//! The functions that are watched. Each takes at most six integers or pointers, and returns a status.

use core::ffi::{CStr, c_int};

pub type CudaArguments = [usize; 6];
pub type CudaStatus = c_int;

/// What a function does. The comments list its first arguments.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// Result, size.
    Allocate,
    /// Result, 32-bit size.
    AllocateSmall,
    /// Block.
    Free,
    /// Block, size, flags.
    Register,
    /// Block.
    Unregister,
    /// Result, size, properties.
    CreateHandle,
    /// Result.
    RetainHandle,
    /// Handle.
    ReleaseHandle,
    /// Address, size, offset, handle.
    Map,
    /// Address, size.
    Unmap,
    /// Result.
    CreateContext,
    /// Context.
    DestroyContext,
    /// Device.
    ResetDevice,
    /// It may end a device's primary context.
    MayResetDevice,
    /// Name, result, version.
    LookUpVersion,
    /// Name, result.
    LookUp,
}

/// Calls `$then!` with the table.
#[macro_export]
macro_rules! with_cuda_functions {
    ($then:ident) => {
        $then! {
            cudaHostAlloc: Allocate,
            cudaMallocHost: Allocate,
            cudaFreeHost: Free,
            cudaHostRegister: Register,
            cudaHostUnregister: Unregister,
            cudaDeviceReset: MayResetDevice,
            cudaGetDriverEntryPoint: LookUp,
            cudaGetDriverEntryPointByVersion: LookUpVersion,
            cuMemHostAlloc: Allocate,
            cuMemAllocHost: AllocateSmall,
            cuMemAllocHost_v2: Allocate,
            cuMemFreeHost: Free,
            cuMemHostRegister: Register,
            cuMemHostRegister_v2: Register,
            cuMemHostUnregister: Unregister,
            cuMemCreate: CreateHandle,
            cuMemRetainAllocationHandle: RetainHandle,
            cuMemRelease: ReleaseHandle,
            cuMemMap: Map,
            cuMemUnmap: Unmap,
            cuCtxCreate: CreateContext,
            cuCtxCreate_v2: CreateContext,
            cuCtxCreate_v3: CreateContext,
            cuCtxCreate_v4: CreateContext,
            cuCtxDestroy: DestroyContext,
            cuCtxDestroy_v2: DestroyContext,
            cuDevicePrimaryCtxReset: ResetDevice,
            cuDevicePrimaryCtxReset_v2: ResetDevice,
            cuDevicePrimaryCtxRelease: MayResetDevice,
            cuDevicePrimaryCtxRelease_v2: MayResetDevice,
            cuGetProcAddress: LookUpVersion,
            cuGetProcAddress_v2: LookUpVersion,
        }
    };
}

macro_rules! define {
    ($($name:ident: $effect:ident,)*) => {
        /// A CUDA function that is watched.
        #[allow(non_camel_case_types, missing_docs)]
        #[derive(Clone, Copy, PartialEq)]
        #[repr(u8)]
        pub enum CudaFunction { $($name,)* }

        impl CudaFunction {
            pub(crate) const ALL: &[Self] = &[$(Self::$name,)*];

            pub(crate) fn effect(self) -> Effect {
                match self { $(Self::$name => Effect::$effect,)* }
            }

            pub(crate) fn name(self) -> &'static CStr {
                let name = match self { $(Self::$name => concat!(stringify!($name), "\0"),)* };
                CStr::from_bytes_with_nul(name.as_bytes()).unwrap_or_default()
            }
        }
    };
}
with_cuda_functions!(define);

impl CudaFunction {
    pub(crate) fn exported_as(name: &[u8]) -> Option<Self> {
        let candidates = if name.starts_with(b"cu") { Self::ALL } else { &[] };
        candidates.iter().copied().find(|function| function.name().to_bytes() == name)
    }

    /// The function that `cuGetProcAddress` returns for a name and a version. The version matters only for
    /// `cuMemAllocHost`, whose size argument became wider.
    pub(crate) fn looked_up_as(name: &[u8], version: u32) -> Option<Self> {
        const WIDE_SIZES: u32 = 3020;
        match Self::exported_as(name)? {
            Self::cuMemAllocHost if version >= WIDE_SIZES => Some(Self::cuMemAllocHost_v2),
            function => Some(function),
        }
    }

    /// What CUDA itself answers when there is no driver.
    pub(crate) fn status_without_driver(self) -> CudaStatus {
        const INSUFFICIENT_DRIVER: CudaStatus = 35;
        const NOT_INITIALIZED: CudaStatus = 3;
        if self.name().to_bytes().starts_with(b"cuda") { INSUFFICIENT_DRIVER } else { NOT_INITIALIZED }
    }
}
