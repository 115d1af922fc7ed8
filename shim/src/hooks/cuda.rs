//! The CUDA functions that the shim exports, for programs that link to them.

use super::functions::{Function, Status, with_functions};
use super::{calls, providers};
use crate::arch::{SavedCall, observe_then_jump};

macro_rules! export {
    ($($name:ident: $effect:ident,)*) => {$(
        #[allow(non_snake_case)]
        mod $name {
            use super::*;

            extern "C" fn observer(call: &mut SavedCall) -> usize {
                answer(Function::$name, call)
            }

            observe_then_jump!(#[unsafe(no_mangle)] fn $name, observer);
        }
    )*};
}
with_functions!(export);

/// Makes the call, and has the stub go on to a function that returns its status.
fn answer(function: Function, call: &mut SavedCall) -> usize {
    extern "C" fn first_argument(status: Status) -> Status {
        status
    }

    let status = match providers::linked(function, call.return_address) {
        // SAFETY: the provider defines this function, and the arguments are the caller's.
        Some(real) => unsafe { calls::make(function, real, call.arguments) },
        None => function.status_without_driver(),
    };
    call.arguments[0] = status as usize;
    first_argument as *const () as usize
}
