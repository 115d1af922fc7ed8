//! The two functions through which PyTorch allocates and frees the memory of every tensor on the processor.

use leakscan_tracer::arch::observe_then_jump;
use leakscan_tracer::real::Pointer;
use leakscan_tracer::torch;

// `c10::alloc_cpu`, which may throw.
observe_then_jump!(#[unsafe(export_name = "_ZN3c109alloc_cpuEm")] fn alloc_cpu, torch::route_allocation);

/// `c10::free_cpu`.
#[unsafe(export_name = "_ZN3c108free_cpuEPv")]
unsafe extern "C" fn free_cpu(block: Pointer) {
    // SAFETY: the block is the caller's.
    unsafe { torch::free_block(block) }
}
