//! The heap starts inside the module's initial memory. Growing a memory costs the host two system calls per instance,
//! which is more than a small hook takes, so most calls should never grow it.
#![allow(unsafe_code, reason = "hands raw memory to the allocator")]

use std::alloc::Layout;
use std::arch::wasm32::memory_grow;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use talc::base::Talc;
use talc::base::binning::Binning;
use talc::cell::TalcSyncCell;
use talc::source::Source;
use talc::wasm::WasmBinning;

const PAGE: usize = 64 * 1024;
/// The size of the first heap, and the least by which it grows.
const STEP: usize = 4 * PAGE;

static mut FIRST_HEAP: [MaybeUninit<u8>; STEP] = [MaybeUninit::uninit(); STEP];

#[global_allocator]
static ALLOCATOR: TalcSyncCell<Pages, WasmBinning> = TalcSyncCell::new_wasm(Pages { end: None });

#[derive(Debug)]
struct Pages {
    /// Where the newest heap ends.
    end: Option<NonNull<u8>>,
}

// SAFETY: `acquire` does not allocate.
unsafe impl Source for Pages {
    fn acquire<B: Binning>(talc: &mut Talc<Self, B>, layout: Layout) -> Result<(), ()> {
        let end = match talc.source.end {
            // SAFETY: nothing else names this static, and `end` is never unset, so it is claimed once.
            None => unsafe { talc.claim((&raw mut FIRST_HEAP).cast(), STEP) },
            Some(end) => {
                // The extra page covers the allocator's own records.
                let pages = (layout.size() + layout.align()).max(STEP).div_ceil(PAGE) + 1;
                let base = memory_grow::<0>(pages).checked_mul(PAGE).ok_or(())? as *mut u8;
                // SAFETY: the new pages belong to nobody, and `end` came from the allocator.
                unsafe {
                    if base == end.as_ptr() {
                        Some(talc.extend(end, base.wrapping_add(pages * PAGE)))
                    } else {
                        talc.claim(base, pages * PAGE)
                    }
                }
            }
        };
        talc.source.end = Some(end.ok_or(())?);
        Ok(())
    }
}
