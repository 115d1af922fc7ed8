//! The CUDA functions that the shim exports, for programs that link to them, and `dlsym` for
//! programs that look them up.

use leakscan_tracer::arch::{SavedCall, observe_then_jump};
use leakscan_tracer::cuda::{self, CudaFunction};
use leakscan_tracer::with_cuda_functions;

observe_then_jump!(#[unsafe(no_mangle)] fn dlsym, cuda::route_dlsym);

macro_rules! export {
    ($($name:ident: $effect:ident,)*) => {$(
        #[allow(non_snake_case)]
        mod $name {
            use super::*;

            unsafe extern "C" fn observer(call: &mut SavedCall) -> usize {
                // SAFETY: the stub below saved the call.
                unsafe { cuda::handle_exported_call(CudaFunction::$name, call) }
            }

            observe_then_jump!(#[unsafe(no_mangle)] fn $name, observer);
        }
    )*};
}
with_cuda_functions!(export);
