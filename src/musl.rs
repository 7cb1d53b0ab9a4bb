//! Faster `memcpy`, `memmove` and `memcmp` for the static Linux program on x86-64.
//!
//! terrace copies and compares millions of short strings. musl compares one byte at a time, and copies with an
//! instruction that is slow to start. With musl's own functions, `generate` takes a fifth longer than with glibc.
//!
//! The linker takes a function from the C library only if the program lacks it, so these replace musl's.
//! Nothing here may copy or compare a slice, since the compiler does that by calling these very functions.
#![allow(unsafe_code)]

use std::arch::x86_64::__m128i;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{Ordering, compiler_fence};

/// The largest piece that is copied in one step. It fits in one vector register.
type Block = __m128i;

const BLOCK: usize = size_of::<Block>();

/// C's `memcpy`: copies `count` bytes.
///
/// # Safety
///
/// `from` must be valid for reading `count` bytes, and `to` for writing them.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn memcpy(to: *mut c_void, from: *const c_void, count: usize) -> *mut c_void {
    // SAFETY: The caller has promised the same.
    unsafe { copy(to.cast(), from.cast(), count) };
    to
}

/// C's `memmove`: copies `count` bytes between two places that may overlap.
///
/// # Safety
///
/// As for [`memcpy`].
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn memmove(to: *mut c_void, from: *const c_void, count: usize) -> *mut c_void {
    // SAFETY: The caller has promised the same.
    unsafe { copy(to.cast(), from.cast(), count) };
    to
}

/// C's `memcmp`: the difference of the first two bytes that are not equal, or zero.
///
/// # Safety
///
/// Both pointers must be valid for reading `count` bytes.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn memcmp(left: *const c_void, right: *const c_void, count: usize) -> c_int {
    let left = left.cast::<u8>();
    let right = right.cast::<u8>();
    // SAFETY: Every read ends at `count` or before it.
    unsafe {
        if count < 8 {
            for offset in 0..count {
                let difference = c_int::from(*left.add(offset)) - c_int::from(*right.add(offset));
                if difference != 0 {
                    return difference;
                }
            }
            return 0;
        }
        // The last word may overlap the one before it, whose bytes are then known to be equal.
        let last_word = count - 8;
        let mut offset = 0;
        loop {
            let different_bits = read::<u64>(left, offset) ^ read::<u64>(right, offset);
            if different_bits != 0 {
                let first = offset + different_bits.trailing_zeros() as usize / 8;
                return c_int::from(*left.add(first)) - c_int::from(*right.add(first));
            }
            if offset == last_word {
                return 0;
            }
            offset = last_word.min(offset + 8);
        }
    }
}

/// Copies `count` bytes between two places that may overlap.
#[inline(always)]
unsafe fn copy(to: *mut u8, from: *const u8, count: usize) {
    // SAFETY: In each arm with a type, `count` is between the size of that type and twice that size.
    unsafe {
        match count {
            0 => {}
            1 => copy_both_ends::<u8>(to, from, count),
            2..4 => copy_both_ends::<u16>(to, from, count),
            4..8 => copy_both_ends::<u32>(to, from, count),
            8..16 => copy_both_ends::<u64>(to, from, count),
            16..=32 => copy_both_ends::<Block>(to, from, count),
            _ => copy_blocks(to, from, count),
        }
    }
}

/// Copies the first and the last `Piece`, which together must cover all `count` bytes.
#[inline(always)]
unsafe fn copy_both_ends<Piece>(to: *mut u8, from: *const u8, count: usize) {
    let last_offset = count - size_of::<Piece>();
    // SAFETY: Both pieces lie within `count`. Both are read before either is written, so an overlap does no harm.
    unsafe {
        let first = read::<Piece>(from, 0);
        let last = read::<Piece>(from, last_offset);
        write(to, 0, first);
        write(to, last_offset, last);
    }
}

/// Copies more than one block, in the direction that reads each byte before it is overwritten.
#[inline(always)]
unsafe fn copy_blocks(to: *mut u8, from: *const u8, count: usize) {
    let last_offset = count - BLOCK;
    let starts_inside_source = to.addr().wrapping_sub(from.addr()) < count;
    // SAFETY: No offset is above `last_offset`, so each block lies within `count`.
    unsafe {
        let copy_block = |offset| {
            write(to, offset, read::<Block>(from, offset));
            // Without the fence, the compiler may turn the loop into a call of `memmove`.
            compiler_fence(Ordering::SeqCst);
        };
        if starts_inside_source {
            let first = read::<Block>(from, 0);
            let mut offset = last_offset;
            while offset > 0 {
                copy_block(offset);
                offset = offset.saturating_sub(BLOCK);
            }
            write(to, 0, first);
        } else {
            let last = read::<Block>(from, last_offset);
            let mut offset = 0;
            while offset < last_offset {
                copy_block(offset);
                offset += BLOCK;
            }
            write(to, last_offset, last);
        }
    }
}

#[inline(always)]
unsafe fn read<Piece>(start: *const u8, offset: usize) -> Piece {
    // SAFETY: The caller keeps the piece within its bytes.
    unsafe { start.add(offset).cast::<Piece>().read_unaligned() }
}

#[inline(always)]
unsafe fn write<Piece>(start: *mut u8, offset: usize, piece: Piece) {
    // SAFETY: The caller keeps the piece within its bytes.
    unsafe { start.add(offset).cast::<Piece>().write_unaligned(piece) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_any_length_and_overlap_equals_the_standard_one() {
        let mut random = fastrand::Rng::with_seed(1);
        let original: Vec<u8> = (0..300).map(|_| random.u8(..)).collect();
        let from = 100;
        for count in 0..=100 {
            for to in 0..=200 {
                let mut expected = original.clone();
                expected.copy_within(from..from + count, to);
                let mut bytes = original.clone();
                let start = bytes.as_mut_ptr().cast::<c_void>();
                let function = if to.abs_diff(from) < count { memmove } else { memcpy };
                // SAFETY: Both ranges lie within the 300 bytes.
                unsafe { assert_eq!(function(start.add(to), start.add(from), count), start.add(to)) };
                assert!(bytes == expected, "{count} bytes from {from} to {to}");
            }
        }
    }

    #[test]
    fn the_first_different_byte_decides_a_comparison() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in 0..50 {
            for equal in 0..=count {
                let left: Vec<u8> = (0..60).map(|_| random.u8(..)).collect();
                let mut right = left.clone();
                random.fill(&mut right[equal..]);
                // SAFETY: Both vectors are longer than `count`.
                let order = unsafe { memcmp(left.as_ptr().cast(), right.as_ptr().cast(), count) }.cmp(&0);
                assert_eq!(order, left[..count].cmp(&right[..count]), "{left:?} {right:?} {count}");
            }
        }
    }
}
